"""Results on the MRI's own grid."""

from typing import Any

import numpy as np
from scipy import ndimage

from ..core.image import Grid, Image
from ..core.resampling import resample_image
from .options import CLUSTER_Z


def cluster_z(z: Image, cluster_map: Image, clusters: list[dict[str, Any]], grid: Grid) -> Image:
    """z inside the given clusters and zero elsewhere, with outlines as smooth as the grid allows."""
    chosen = np.isin(cluster_map.data, [row["cluster"] for row in clusters])
    rim = ndimage.maximum_filter(chosen, 3) & (cluster_map.data == 0) & (np.abs(z.data) < CLUSTER_Z)
    fine = resample_image(z.with_data(z.data * (chosen | rim)), grid)
    fine.data[np.abs(fine.data) < CLUSTER_Z] = 0
    return fine


def burn_in(anatomy: Image, fusion: Image, levels: int) -> Image:
    """The anatomy in the lower three quarters of the grey scale, and increases at its top, where a threshold finds them."""
    top = max(float(np.percentile(anatomy.data[::4, ::4, ::4], 99.8)), 1e-30)
    grey = np.clip(anatomy.data * np.float32(0.75 * levels / top), 0, 0.75 * levels)
    return anatomy.with_data(np.where(fusion.data > 0, np.float32(levels), grey))
