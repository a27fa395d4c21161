"""K: Parzen windows on the bin grid, with widths chosen by leave-one-out likelihood (Hahn 4.3.1 and 4.3.2)."""

from functools import lru_cache

import numpy as np

WIDTHS = 0.4 * 1.4 ** np.arange(9)  # Gaussian SDs in bins. The bounds keep the likelihood of binned data finite.
_OUTLIER_SHARE = 1e-3  # without it, one stray sample would decide the width


@lru_cache(maxsize=512)
def window(bins: int, width: float) -> np.ndarray:
    """The matrix that smooths a histogram. Each column sums to one, so no mass is lost at the ends."""
    offsets = np.subtract.outer(np.arange(bins), np.arange(bins)) / width
    weights = np.exp(-0.5 * np.minimum(offsets**2, 50)) * (offsets**2 < 50)
    return weights / weights.sum(0)


def smooth_histogram(counts: np.ndarray, widths: tuple[float, float]) -> np.ndarray:
    """The discrete Parzen estimate (4.11), over the last two axes."""
    return window(counts.shape[-2], widths[0]) @ counts @ window(counts.shape[-1], widths[1]).T


def leave_one_out_likelihood(counts: np.ndarray, widths: tuple[float, float]) -> float:
    """The mean log density at each sample of the estimate made from the others (4.4)."""
    own = np.outer(*(window(bins, width).diagonal() for bins, width in zip(counts.shape[-2:], widths, strict=True)))
    filled, rest = counts > 0, np.maximum(counts.sum((-2, -1), keepdims=True) - 1, 1)
    others = np.maximum(((smooth_histogram(counts, widths) - own) / rest)[filled], 0)
    return float((counts[filled] * np.log(others + _OUTLIER_SHARE / own.size)).sum() / max(counts.sum(), 1))


def best_widths(counts: np.ndarray) -> tuple[float, float]:
    """Climb to the pair of ``WIDTHS`` with the highest likelihood (4.5), for joint histograms of whole counts."""
    scores: dict[tuple[int, int], float] = {}
    best = (2, 2)
    while True:
        here = best
        for i, j in [here, *((here[0] + a, here[1] + b) for a, b in ((1, 0), (-1, 0), (0, 1), (0, -1)))]:
            if (i, j) not in scores and 0 <= i < len(WIDTHS) and 0 <= j < len(WIDTHS):
                scores[i, j] = leave_one_out_likelihood(counts, (WIDTHS[i], WIDTHS[j]))
        best = max(scores, key=scores.__getitem__)
        if best == here:
            return float(WIDTHS[best[0]]), float(WIDTHS[best[1]])
