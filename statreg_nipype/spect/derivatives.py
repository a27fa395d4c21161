"""The names and sidecars of one study's results. Reports and the reader study read them back through this module."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.image import Image
from ..core.transforms import LinearTransform
from ..io.files import read_json
from ..io.images import load_image
from ..io.tables import MISSING, read_table
from .options import SIGNIFICANCE

FORMAT_VERSION = 1
SUMMARY, FAILURE = "summary.json", "failure.json"

# Role: the end of its file name, and its sidecar's description. {space} is T1w, or ictal where there is no MRI.
FILES = {
    "anatomy": ("desc-preproc_{suffix}.nii.gz", "The image that results are shown on, with its axes put in RAS order"),
    "ictal": ("space-{space}_desc-ictal_spect.nii.gz", "The ictal scan, aligned"),
    "interictal": (
        "space-{space}_desc-interictal_spect.nii.gz",
        "The interictal scan, aligned and on the ictal scan's scale",
    ),
    "difference": ("space-{space}_desc-difference_spect.nii.gz", "Ictal minus interictal, unthresholded"),
    "classic_z": (
        "space-{space}_desc-classic_zmap.nii.gz",
        "Classic SISCOM: the difference in SDs of the whole brain, unthresholded",
    ),
    "z": ("space-{space}_desc-smoothed_zmap.nii.gz", "The smoothed difference over its local noise, unthresholded"),
    "mask": ("space-{space}_desc-analysed_mask.nii.gz", "The brain, as far as both scans cover it"),
    "cluster_map": ("space-{space}_desc-clusters_dseg.nii.gz", "Each cluster's rank in the table"),
    "fusion": (
        "space-{space}_desc-fusion_zmap.nii.gz",
        "z in the significant clusters, on the anatomical image's own grid",
    ),
    "rigid_transform": (
        "from-interictal_to-ictal_mode-image_desc-rigid_xfm.tfm",
        "Maps ictal points to interictal points, rigidly",
    ),
    "curvature_transform": (
        "from-interictal_to-ictal_mode-image_desc-curvature_xfm.h5",
        "Maps ictal points to interictal points: the rigid map and its correction",
    ),
    "anatomy_transform": ("from-ictal_to-T1w_mode-image_xfm.tfm", "Maps MRI points to ictal points"),
    "template_transform": (
        "from-MNI152NLin2009cSym_to-{space}_mode-image_xfm.h5",
        "Maps the patient's points to MNI points",
    ),
    "table": ("clusters.tsv", "Clusters of increase and decrease, the most credible first"),
}
_TEXT_COLUMNS = ("sign", "side", "region")


def file_name(prefix: str, role: str, has_mri: bool) -> str:
    return f"{prefix}_" + FILES[role][0].format(
        space="T1w" if has_mri else "ictal", suffix="T1w" if has_mri else "spect"
    )


def read_clusters(path: Path) -> list[dict[str, Any]]:
    return [
        {key: None if text == MISSING else text if key in _TEXT_COLUMNS else float(text) for key, text in row.items()}
        for row in read_table(path)
    ]


def significant(clusters: list[dict[str, Any]], sign: str | None = None) -> list[dict[str, Any]]:
    return [row for row in clusters if row["p_fwe"] < SIGNIFICANCE and sign in (None, row["sign"])]


class StudyResults:
    """One finished study, from the path of its summary."""

    def __init__(self, summary: Path) -> None:
        self.folder, self.prefix, self.summary = (
            summary.parent,
            summary.name.removesuffix(f"_{SUMMARY}"),
            read_json(summary),
        )
        if self.summary.get("FormatVersion") != FORMAT_VERSION:
            raise InputError(f"{summary}: its format version is not {FORMAT_VERSION}, the one that this release reads")
        self._images: dict[str, Image] = {}

    @classmethod
    def below(cls, folder: Path) -> list["StudyResults"]:
        return [
            cls(path)
            for path in sorted(folder.rglob(f"sub-*_{SUMMARY}"))
            if ".partial-" not in str(path.relative_to(folder))
        ]

    def path(self, role: str) -> Path:
        return self.folder / file_name(self.prefix, role, self.summary["HasMRI"])

    def image(self, role: str) -> Image:
        if role not in self._images:
            self._images[role] = load_image(self.path(role))
        return self._images[role]

    @cached_property
    def clusters(self) -> list[dict[str, Any]]:
        return read_clusters(self.path("table"))

    @property
    def head_frame(self) -> LinearTransform:
        return LinearTransform(np.array(self.summary["HeadFrame"]))
