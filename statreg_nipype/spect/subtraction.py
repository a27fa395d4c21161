"""The difference between an ictal and an interictal scan, and how far it stands out from the noise."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.errors import InputError
from ..core.filters import smooth
from ..core.image import Image
from ..density.quantiser import background_threshold
from .options import DEFAULT_SMOOTHING
from .robust import robust_spread

_MIN_VOLUME_ML = 100
_LEAST_NOISE = 0.002  # of the mean level; below this, differences are interpolation error and not counts
_LEVELS = 8
_GLAND_CHANGE = 0.3  # of the median brain count


@dataclass(frozen=True, eq=False)
class Subtraction:
    """Maps on one grid. ``difference`` covers all that both scans do; the z maps are zero outside ``mask``."""

    difference: Image
    classic_z: Image
    z: Image
    mask: Image


def smooth_within(image: Image, mask: np.ndarray, fwhm: float) -> np.ndarray:
    """A local mean that takes nothing from outside the mask."""
    weights = smooth(image.with_data(mask), fwhm).data
    return smooth(image.with_data(np.where(mask, image.data, 0)), fwhm).data / np.maximum(weights, 1e-6) * mask


def _noise_by_level(change: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The SD at each voxel: a constant variance plus one that grows as the square of the count level.

    The first is mostly reconstruction noise, and the second the day-to-day variation of perfusion.
    """
    groups = np.array_split(np.argsort(level, kind="stable"), _LEVELS)
    squares = np.array([np.mean(level[group] ** 2, dtype=float) for group in groups])
    variances = np.array([robust_spread(change[group]) ** 2 for group in groups])
    weights = 1 / np.sqrt(variances * np.median(variances))
    design = np.column_stack([np.ones(_LEVELS), squares / squares.mean()])
    constant, growing = np.linalg.lstsq(design * weights[:, None], variances * weights)[0]
    shape = np.sqrt(max(constant, 0.05 * variances.mean()) + max(growing, 0) * level**2 / squares.mean())
    return shape * robust_spread(change / shape)


def _spill_from_outside(difference: Image, brain: np.ndarray, level: float) -> np.ndarray:
    """Where a change is only the skirt of a larger one outside the brain, such as a salivary gland's.

    From each voxel we climb the smoothed change. A focus in the cortex ends the climb in or at the brain.
    """
    height = np.ascontiguousarray(np.abs(smooth(difference, 8.0).data))
    far = smooth(difference.with_data(brain), 10.0).data < 0.1  # about 5 mm outside
    sources = (height == ndimage.maximum_filter(height, 3)) & (height > _GLAND_CHANGE * level) & far
    if not sources.any():
        return sources
    own = np.arange(height.size).reshape(height.shape)
    target, best = own.copy(), height.copy()
    padded_height, padded_own = np.pad(height, 1, constant_values=-1), np.pad(own, 1)
    for offset in np.ndindex(3, 3, 3):
        window = tuple(slice(start, start + size) for start, size in zip(offset, height.shape, strict=True))
        higher = padded_height[window] > best
        target[higher], best[higher] = padded_own[window][higher], padded_height[window][higher]
    while not np.array_equal(further := target.ravel()[target], target):
        target = further
    return sources.ravel()[target]


def subtract(
    ictal: Image,
    interictal: Image,
    brain: Image | None = None,
    smoothing: float = DEFAULT_SMOOTHING,
    normative_sd: Image | None = None,
) -> Subtraction:
    """Subtract scans that are aligned, normalised and on one grid, as ``brain`` and ``normative_sd`` must be too.

    NaN marks where a scan has no data. Of ``normative_sd`` only the pattern is used: the scale is this patient's.
    """
    for other in (interictal, brain, normative_sd):
        if other and (other.data.shape != ictal.data.shape or not np.allclose(other.affine, ictal.affine, atol=1e-3)):
            raise InputError(f"{other.name} is not on the grid of {ictal.name}")
    covered = np.isfinite(ictal.data) & np.isfinite(interictal.data)
    a, b = (np.where(covered, scan.data, 0) for scan in (ictal, interictal))
    mean, difference = (a + b) / 2, ictal.with_data(a - b)
    mask = covered & (brain.data > 0 if brain else True)
    if mask.any():
        threshold = background_threshold(np.minimum(mean, np.percentile(mean[mask], 99 if brain else 100)))
        mask &= mean > (0.5 if brain else 1) * threshold
        if brain:
            mask &= ~_spill_from_outside(
                difference, brain.data > 0, float(np.median(mean[mask])) if mask.any() else np.inf
            )
    if mask.sum() * ictal.grid.voxel_volume < _MIN_VOLUME_ML * 1000:
        raise InputError(f"{ictal.name} and {interictal.name} share less than {_MIN_VOLUME_ML} ml of brain")
    floor = _LEAST_NOISE * float(mean[mask].mean())
    classic = (difference.data - difference.data[mask].mean()) / max(float(difference.data[mask].std()), floor) * mask

    change, level = (smooth_within(image, mask, smoothing)[mask] for image in (difference, ictal.with_data(mean)))
    level = level - np.abs(change) / 2  # the lower of the two scans, so that a focus does not raise its own noise
    # A mean at the mask's edge rests on fewer voxels, and is noisier by about this factor.
    change = (change - np.median(change)) * smooth(ictal.with_data(mask), smoothing).data[mask] ** 0.25
    pattern = np.ones_like(change)
    if normative_sd:
        known = normative_sd.data > 0
        nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
        pattern = normative_sd.data[tuple(nearest)][mask]
        pattern = np.maximum(pattern / np.median(pattern), 1)  # a few pairs cannot show that a place is quiet
    z = np.zeros_like(difference.data)
    z[mask] = change / np.maximum(pattern * _noise_by_level(change / pattern, level), floor)
    return Subtraction(
        difference, ictal.with_data(classic.astype(np.float32)), ictal.with_data(z), ictal.with_data(mask)
    )
