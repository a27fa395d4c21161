"""Results on the MRI's own grid."""

from typing import Any

import numpy as np
from scipy import ndimage

from ..core.image import Grid, Image
from ..core.resampling import resample_image
from .options import CLUSTER_Z


def isolate(z: Image, cluster_map: Image, clusters: list[dict[str, Any]]) -> Image:
    """z in the given clusters and in a rim round them, so that it can be interpolated; zero elsewhere."""
    chosen, kept = np.isin(cluster_map.volume, [row["cluster"] for row in clusters]), np.zeros_like(z.volume)
    for box in ndimage.find_objects(chosen.view(np.uint8)):
        near = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        rim = ndimage.maximum_filter(chosen[near], 3) & (np.abs(z.volume[near]) < CLUSTER_Z)
        kept[near] = z.volume[near] * (chosen[near] | rim)
    return z.with_volume(kept, z.grid)


def fuse(isolated: Image, grid: Grid) -> Image:
    """The clusters on a finer grid, cut where the table cuts them."""
    fine = resample_image(isolated, grid)
    fine.data[np.abs(fine.data) < CLUSTER_Z] = 0
    return fine


def burn_in(anatomy: Image, fusion: Image, levels: int) -> Image:
    """The anatomy in the lower three quarters of the grey scale, and increases at its top, where a threshold finds
    them.
    """
    top = max(float(np.percentile(anatomy.data[::4, ::4, ::4], 99.8)), 1e-30)
    grey = np.clip(anatomy.data * np.float32(0.75 * levels / top), 0, 0.75 * levels)
    return anatomy.with_data(np.where(fusion.data > 0, np.float32(levels), grey))
