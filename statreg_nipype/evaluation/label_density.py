"""A label's spatial density, by Parzen windows with leave-one-out widths (Hahn 6.11)."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree

from ..core.geometry import apply_affine, from_parts
from ..core.image import Grid, Image
from ..core.resampling import resample_image
from ..core.sampling import as_rows, values_at
from ..density.parzen import best_widths, smooth_histogram
from .labels import Label, thinned

LEAST_SD = 0.25  # mm; no rater is surer than this, and it stands in where there is one rating, or ratings that agree
_MOST_BINS = 300_000
_SEARCH_MARGIN, _KERNEL_REACH = 4, 4.5
_TAIL_SHARE = 1e-3


def _point_grid(points: np.ndarray) -> Grid:
    """Bins about as far apart as neighbouring samples, with one at the mean."""
    apart = np.median(KDTree(points).query(thinned(points, 500), 2)[0][:, 1]) if len(points) > 1 else 0.0
    size, mean = max(LEAST_SD, apart / 2), points.mean(0)
    while (np.ptp(points, axis=0) / size + 2 * _SEARCH_MARGIN).prod() > _MOST_BINS:
        size *= 1.1
    centred = Grid((1,) * len(mean), from_parts(size * np.eye(len(mean)), mean))
    return _around(centred, points)


def _around(lattice: Grid, points: np.ndarray) -> Grid:
    index = apply_affine(np.linalg.inv(lattice.affine), points)
    return lattice.part(np.floor(index.min(0)) - _SEARCH_MARGIN, np.ceil(index.max(0)) + _SEARCH_MARGIN + 1)


def _histograms(label: Label) -> tuple[Grid, np.ndarray, np.ndarray]:
    """Whole counts, from which the widths are chosen, and counts that keep each point's place within its bin."""
    if label.masks:
        finest = min((mask.grid for mask in label.masks), key=lambda grid: grid.voxel_volume)
        grid = _around(finest, np.vstack([mask.grid.corners for mask in label.masks]))
        counts = np.sum([resample_image(mask, grid, interpolation="nearest").data for mask in label.masks], axis=0)
        return grid, counts, counts
    points = np.vstack(label.point_sets)
    grid = _point_grid(points)
    index, (counts, shares) = apply_affine(np.linalg.inv(grid.affine), points), np.zeros((2, *grid.shape), np.float32)
    np.add.at(counts, tuple(np.rint(index).astype(int).T), 1)
    for corner in product((0, 1), repeat=grid.ndim):
        nodes = np.floor(index) + corner
        np.add.at(shares, tuple(nodes.astype(int).T), (1 - np.abs(index - nodes)).prod(1))
    return grid, counts, shares


class LabelDensity:
    """The estimate on the label's bounding box, and beyond it a faint tail that falls with the distance from the label.

    Without the tail the divergence would be infinite once two labels part, and with a floor it would go flat.
    """

    def __init__(self, label: Label) -> None:
        grid, counts, shares = _histograms(label)
        widths = best_widths(counts, grid.ndim, least=1 if label.masks else 3)
        extra = np.maximum(np.ceil(_KERNEL_REACH * np.array(widths)).astype(int) - _SEARCH_MARGIN, 0)
        mass = smooth_histogram(np.pad(shares / shares.sum(), np.column_stack([extra, extra])).T, widths[::-1]).T
        self.image = Image(
            np.asfortranarray(mass / np.float32(grid.voxel_volume)), grid.part(-extra, grid.shape + extra).affine
        )
        self.widths = grid.spacing * widths
        self._tail = _TAIL_SHARE * float((mass**2).sum()) / grid.voxel_volume
        self._tree = KDTree(thinned(label.outline, 4000), balanced_tree=False)

    def values(self, points: np.ndarray) -> np.ndarray:
        """Without the tail. Points are taken from the box's centre, which keeps float32 exact."""
        centre = self.image.grid.centre
        near = Image(self.image.data, from_parts(np.eye(len(centre)), -centre) @ self.image.affine)
        return np.asarray(np.maximum(values_at(near, as_rows(points - centre), outside=0), 0))  # rounding can go below

    def mean_log(self, points: np.ndarray, weights: np.ndarray) -> float:
        """The weighted sum of the log density, with the tail."""
        values = self.values(points).astype(float)
        faint = values < 3 * self._tail
        total = float(weights[~faint] @ np.log(values[~faint]))
        if faint.any():
            # Distances are dear, so a systematic sample stands for the faint points.
            running, count = np.cumsum(weights[faint]), 1500
            drawn, times = np.unique(
                np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1]), return_counts=True
            )
            distances = self._tree.query(points[faint][drawn], eps=0.01)[0]
            tail = np.log(self._tail) - distances / self.widths.mean()
            with np.errstate(divide="ignore"):
                total += running[-1] / count * float(times @ np.maximum(np.log(values[faint][drawn]), tail))
        return total
