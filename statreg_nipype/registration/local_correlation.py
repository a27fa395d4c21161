"""Local normalised cross-correlation, for samples that come cell by cell."""

import numpy as np

from ..core.filters import filter_axis
from ..core.jit import kernel
from ..core.sampling import block_count
from ..core.threads import run_parts
from ..core.voxel import ZERO, block_range
from ..density.joint import Samples

_WINDOW = np.array([1.0, 2.0, 1.0]) / 4
_CEILING = 1.3
_NOISE_FLOOR = 0.03  # of an image's variance; a window flatter than this counts for little


@kernel
def _cell_sums(
    first: int, last: int, cells: np.ndarray, fixed: np.ndarray, moving: np.ndarray, centre: float, sums: np.ndarray
) -> None:
    for part in range(first, last):
        _, start, stop = block_range(part, len(cells))
        for cell in range(start, stop):
            total = squares = products = ZERO
            for n in range(fixed.shape[1]):
                value = moving[cell, n] - centre
                total, squares, products = total + value, squares + value * value, products + value * fixed[cell, n]
            sums[0, cells[cell]], sums[1, cells[cell]], sums[2, cells[cell]] = total, squares, products


@kernel
def _correlate(cells: np.ndarray, fixed: np.ndarray, floor: float, sums: np.ndarray, out: np.ndarray) -> float:
    """The mean cost of the windows, and its derivatives by their three sums."""
    # The floor goes into the covariance too. Otherwise a field would gain by pulling edges into flat windows.
    total, shared_floor = 0.0, np.sqrt(floor * np.float32(_NOISE_FLOOR))
    for cell in range(len(cells)):
        at, count, fixed_mean, fixed_variance = cells[cell], fixed[0, cell], fixed[1, cell], fixed[2, cell]
        mean = sums[0, at] / count
        variance = max(sums[1, at] / count - mean * mean, ZERO) + floor
        norm = 1 / np.sqrt(variance * fixed_variance)
        correlation = min((sums[2, at] / count - mean * fixed_mean + shared_floor) * norm, 1.1)
        total += np.log(_CEILING - correlation)
        rate = 1 / ((_CEILING - correlation) * count * len(cells))
        by_covariance, by_variance = -rate * norm, rate * correlation / (2 * variance)
        out[0, at] = -by_covariance * fixed_mean - 2 * by_variance * mean
        out[1, at], out[2, at] = by_variance, by_covariance
    return total / len(cells)


@kernel
def _slopes(
    first: int,
    last: int,
    cells: np.ndarray,
    fixed: np.ndarray,
    moving: np.ndarray,
    centre: float,
    by_sums: np.ndarray,
    out: np.ndarray,
) -> None:
    for part in range(first, last):
        _, start, stop = block_range(part, len(cells))
        for cell in range(start, stop):
            a, b, c = by_sums[0, cells[cell]], by_sums[1, cells[cell]], by_sums[2, cells[cell]]
            for n in range(fixed.shape[1]):
                out[cell, n] = a + (b + b) * (moving[cell, n] - centre) + c * fixed[cell, n]


class LocalCorrelation:
    """The mean of log(1.3 - r) over windows of three cells an axis, so that windows which match well count for more.

    It takes one alignment, and every sample.
    """

    def __init__(self, samples: Samples, cells: np.ndarray, shape: tuple[int, ...]) -> None:
        """``cells`` are flat indices into a lattice of ``shape``; each owns an equal run of the samples."""
        self._cells, self._shape = cells, shape
        self._fixed = ((samples.fixed - samples.fixed.mean()) / (samples.fixed.std() or 1)).reshape(len(cells), -1)
        self._centre, self._floor = samples.moving.mean(), np.float32(_NOISE_FLOOR * samples.moving.var() or 1)
        count = self._window_sums(np.ones_like(self._fixed), ZERO)[0, cells]
        mean, mean_square = self._window_sums(self._fixed, ZERO)[:2, cells] / count
        self._fixed_moments = np.stack([count, mean, np.maximum(mean_square - mean**2, 0) + np.float32(_NOISE_FLOOR)])

    def _windowed(self, maps: np.ndarray) -> np.ndarray:
        maps = maps.reshape(3, *self._shape)
        for axis in (1, 2, 3):
            if maps.shape[axis] > 1:
                maps = filter_axis(maps, axis, _WINDOW, -1)  # symmetric, so it is its own adjoint
        return maps.reshape(3, -1)

    def _window_sums(self, values: np.ndarray, centre: np.float32) -> np.ndarray:
        sums = np.zeros((3, np.prod(self._shape)), np.float32)
        run_parts(
            _cell_sums, block_count(len(values)), values.size // 4, self._cells, self._fixed, values, centre, sums
        )
        return self._windowed(sums)

    def __call__(self, moving: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = moving.reshape(self._fixed.shape)
        sums = self._window_sums(values, self._centre)
        by_sums, slopes = np.zeros_like(sums), np.empty_like(values)
        cost = _correlate(self._cells, self._fixed_moments, self._floor, sums, by_sums)
        arguments = self._cells, self._fixed, values, self._centre, self._windowed(by_sums), slopes
        run_parts(_slopes, block_count(len(values)), values.size // 4, *arguments)
        return np.array([cost]), slopes.reshape(moving.shape)
