"""Names for places in MNI space."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.geometry import apply_affine
from ..core.image import Image
from ..core.resampling import resample_image
from ..io.files import PathLike, stem
from ..io.images import load_image
from ..io.tables import read_headed_rows
from .template import DATA, bundled

MIDLINE_MM = 4.0  # nearer than this to the mid-plane, SPECT cannot tell the side
_REACH_MM = 10
_MNI_BOX = np.array([[-90.0, -126.0, -72.0], [90.0, 90.0, 108.0]])


def side_of(mni: np.ndarray) -> str:
    return "midline" if abs(mni[0]) < MIDLINE_MM else "right" if mni[0] > 0 else "left"


def load_mni_image(path: PathLike, least_cover: float) -> Image:
    """A user's image in MNI space. One on the standard MNI box whose origin was lost, as ISAS's was, is put back."""
    image = load_image(path)
    if image.ndim != 3 or image.is_series or not image.oriented:
        raise InputError(f"{path}: an image in MNI space must be one volume that states its orientation")
    image = image.with_data(np.nan_to_num(image.data, posinf=0, neginf=0))
    grid, brain = image.grid, bundled("brain_mask")
    extent = np.abs(image.affine[:3, :3]) @ (np.array(grid.shape) - 1)
    if np.allclose(extent, np.ptp(_MNI_BOX, axis=0), atol=0.5) and np.linalg.norm(grid.centre - _MNI_BOX.mean(0)) > 10:
        image.affine[:3, 3] += _MNI_BOX.mean(0) - grid.centre
    coarse = brain.grid.with_spacing(3.0)
    inside = resample_image(brain, coarse).data > 0.5
    filled = resample_image(image, coarse, interpolation="nearest").data != 0
    total = np.count_nonzero(image.data) * grid.voxel_volume / coarse.voxel_volume
    if (filled & inside).sum() <= max(least_cover * inside.sum(), 0.5 * min(total, inside.sum())):
        raise InputError(f"{path}: it does not cover the MNI152 brain, so it is not in MNI space")
    return image


def labels_beside(atlas: Path) -> Path | None:
    return table if (table := atlas.with_name(f"{stem(atlas)}.tsv")).exists() else None


def _read_names(path: Path) -> dict[int, str]:
    _, (index, name), rows = read_headed_rows(path, ("id", "name"), ("index", "label"), ("index", "name"))
    for line, row in rows:
        if len(row) <= max(index, name) or not row[index].strip().isdigit():
            raise InputError(f"{path}: line {line} does not give a label's whole number and its name")
    return {int(row[index]): row[name].strip() for _, row in rows}


@dataclass(frozen=True, eq=False)
class Atlas:
    labels: Image
    names: dict[int, str]

    @classmethod
    def load(cls, image: PathLike | None = None, table: PathLike | None = None) -> "Atlas":
        """CerebrA, or a label image in MNI space. Its table of index and name is by default the .tsv beside it."""
        if image is None:
            return cls(bundled("CerebrA"), _read_names(DATA / "CerebrA.tsv"))
        labels, table = load_mni_image(image, least_cover=0), table or labels_beside(Path(image))
        if not np.array_equal(labels.data, np.rint(labels.data)):
            raise InputError(f"{image}: an atlas must hold whole numbers, one for each region")
        return cls(labels, _read_names(Path(table)) if table else {})

    def region_at(self, mni: np.ndarray) -> str | None:
        """The label that prevails round a point, nearer voxels counting more. A peak often falls in a sulcus."""
        offsets = np.indices((2 * _REACH_MM + 1,) * 3).reshape(3, -1).T - _REACH_MM
        squares = (offsets**2).sum(1)
        index = np.rint(apply_affine(np.linalg.inv(self.labels.affine), mni + offsets)).astype(int)
        near = (squares <= _REACH_MM**2) & ((index >= 0) & (index < self.labels.grid.shape)).all(1)
        labels, which = np.unique(self.labels.data[tuple(index[near].T)], return_inverse=True)
        votes = np.bincount(which, np.exp(-squares[near] / 18.0), len(labels)) * (labels != 0)
        if not votes.any():
            return None
        label = int(labels[votes.argmax()])
        return self.names.get(label, f"label {label}")
