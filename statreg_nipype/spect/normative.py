"""Healthy variation from a site's own control pairs, after the ISAS approach (McNally et al. 2005)."""

from collections.abc import Iterable

import numpy as np

from ..core.errors import InputError
from ..core.filters import smooth
from ..core.image import Image
from ..core.resampling import resample_image
from ..io.transforms import load_transform
from .derivatives import StudyResults
from .subtraction import smooth_within
from .template import bundled

MIN_PAIRS = 5
_POOLING_MM = 16.0  # a variance from a few pairs is noisy, so neighbours lend it theirs


def normative_sd(controls: Iterable[StudyResults]) -> Image:
    """The SD between two scans of a healthy person, in MNI space, in percent of the mean brain count."""
    grid = bundled("brain_mask").grid.with_spacing(3.0)
    squares, counts, pairs = np.zeros(grid.shape), np.zeros(grid.shape), 0
    for control in controls:
        difference, mask = control.image("difference"), control.image("mask").data > 0
        change = smooth_within(difference, mask, control.summary["SmoothingFWHM"])
        change = 100 * (change - np.median(change[mask])) / control.image("ictal").data[mask].mean()
        from_template = load_transform(control.path("template_transform")).inverse()
        in_mni = resample_image(
            difference.with_data(np.where(mask, change, np.nan)), grid, from_template, outside=np.nan
        )
        squares, counts, pairs = squares + np.nan_to_num(in_mni.data) ** 2, counts + np.isfinite(in_mni.data), pairs + 1
    if pairs < MIN_PAIRS:
        raise InputError(f"a normative image needs at least {MIN_PAIRS} control pairs, and there are {pairs}")
    pooled, weight = (smooth(Image(values, grid.affine), _POOLING_MM).data for values in (squares, counts))
    return Image(np.sqrt(pooled / np.maximum(weight, 1e-6)) * (counts >= pairs / 2), grid.affine)
