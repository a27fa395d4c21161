"""Estimates of spread that a focus does not inflate."""

import numpy as np

_SD_PER_MAD = 1.4826
_CLIP = 3.0
_SD_OF_CLIPPED_NORMAL = 0.9866


def robust_spread(deviations: np.ndarray) -> float:
    """The SD about zero of the normal bulk: the median's estimate, refined on the values within three SDs."""
    sizes = np.abs(deviations)
    spread = _SD_PER_MAD * float(np.median(sizes))
    for _ in range(2):
        spread = float(np.sqrt(np.mean(sizes[sizes <= _CLIP * spread] ** 2, dtype=float))) / _SD_OF_CLIPPED_NORMAL
    return spread + 1e-30
