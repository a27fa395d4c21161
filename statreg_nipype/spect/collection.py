"""Writing one study's derivatives."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..core.image import Image
from ..core.threads import concurrently
from ..io.files import PathLike, stem, write_json
from ..io.images import load_image, save_image
from .clusters import COLUMNS
from .derivatives import FILES, FORMAT_VERSION, SUMMARY, file_name, read_clusters, significant
from .fusion import burn_in, fuse, isolate


def collect_study(root: Path, files: dict[str, Path], summary: dict[str, Any], dicom_source: PathLike | None) -> None:
    """Lay ``files``, by role, out below ``root`` as they will be below the subject's folder."""
    has_mri, entities = summary["HasMRI"], summary["Entities"]
    prefix = "_".join(filter(None, (f"sub-{summary['Subject']}", entities)))
    folder = root.joinpath(*(word for word in entities.split("_") if word.startswith("ses-")), "spect")
    folder.mkdir(parents=True)
    images = {role: load_image(path) for role, path in files.items() if path.suffix == ".nii"}
    clusters = significant(read_clusters(files["table"]))
    images["fusion"] = fuse(isolate(images["z"], images["cluster_map"], clusters), images["anatomy"].grid)

    def write(role: str, content: Image | Path) -> None:
        path = folder / file_name(prefix, role, has_mri)
        if isinstance(content, Path):
            shutil.copyfile(content, path)
        else:
            save_image(replace(content, data=np.nan_to_num(content.data)) if role.endswith("ictal") else content, path)
        columns = {name: {"Description": text} for name, text in COLUMNS.items()} if role == "table" else {}
        write_json(folder / f"{stem(path)}.json", {"Description": FILES[role][1], **columns})

    contents: dict[str, Image | Path] = {**files, **images}
    concurrently(*(partial(write, *item) for item in contents.items() if has_mri or item[0] != "anatomy_transform"))
    if dicom_source:
        from ..io.dicom_export import LEVELS, write_series

        description = f"SPECT {'increases' if significant(clusters, 'hyper') else 'no significant increase'} {entities}"
        fused = burn_in(images["anatomy"], images["fusion"], LEVELS)
        write_series(
            fused,
            folder / f"{prefix}_desc-fusion_dicom",
            Path(dicom_source),
            summary["Subject"],
            f"RESEARCH {description}".strip(),
        )
    write_json(
        folder / f"{prefix}_{SUMMARY}", {"FormatVersion": FORMAT_VERSION, "SoftwareVersion": __version__, **summary}
    )
