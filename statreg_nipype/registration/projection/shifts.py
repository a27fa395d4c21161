"""The 1-D problems: the shift between two profiles, found globally and to a fraction of a sample."""

import numpy as np


def best_shift(fixed: np.ndarray, moving: np.ndarray, periodic: bool) -> float:
    """The s, in samples, for which ``moving[i + s]`` is nearest to ``fixed[i]`` in the mean square.

    Every whole shift is tried; profiles that are not periodic must keep two thirds in common. Between the best one
    and each neighbour the interpolated profile is linear in s, so the least squares have a closed form.
    """
    size = len(fixed)
    if periodic:  # a turn cannot change the mean
        fixed, moving = fixed - fixed.mean(), moving - moving.mean()
    reach = size // 2 if periodic else size // 3
    places = np.arange(size) + np.arange(-reach - 1, reach + 2)[:, None]
    shifted, seen = moving[places % size], periodic | ((places >= 0) & (places < size))
    costs = ((shifted - fixed) ** 2 * seen).sum(1)[1:-1] / seen.sum(1)[1:-1]
    # A long shift must fit clearly better: profiles are often nearly flat or symmetric.
    costs = (costs + 1e-12 * fixed.var() + 1e-300) * (1 + 8 * np.abs(np.arange(-reach, reach + 1)) / max(reach, 1))
    best = int(costs.argmin()) + 1
    both = seen[best - 1] & seen[best + 1]
    gap, options = (fixed - shifted[best])[both], []
    for side in (-1, 1):
        slope = (shifted[best + side] - shifted[best])[both]
        share = float(np.clip(gap @ slope / (slope @ slope + 1e-300), 0, 1))
        options.append((float(((gap - share * slope) ** 2).sum()), side * share))
    return best - 1 - reach + min(options)[1]
