"""Projections as bundles of rays, and their sums on the CPU (A.1 and A.2)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...core.image import Image
from ...core.jit import helper, kernel
from ...core.threads import run_parts
from ...core.voxel import trilinear

LEVELS = 3
Matrix = tuple[float, ...]
"""The top three rows of a 4x4 matrix."""


@helper
def ray_sum(volume: np.ndarray, m: Matrix, rays: np.ndarray, ray: int, row: int) -> float:
    """One ray's weighted sum. ``cuda`` compiles the same source for a GPU.

    A ray is its first point, its step, its number of samples, its first weight, and that weight's rise at each
    step. ``m`` takes these points, with the row as their third coordinate, to voxel indices.
    """
    a, b, c, da, db = rays[ray, 0], rays[ray, 1], np.float32(row), rays[ray, 2], rays[ray, 3]
    x, dx = m[0] * a + m[1] * b + m[2] * c + m[3], m[0] * da + m[1] * db
    y, dy = m[4] * a + m[5] * b + m[6] * c + m[7], m[4] * da + m[5] * db
    z, dz = m[8] * a + m[9] * b + m[10] * c + m[11], m[8] * da + m[9] * db
    total, weight, rise = np.float32(0), rays[ray, 5], rays[ray, 6]
    for sample in range(int(rays[ray, 4])):
        n = np.float32(sample)
        total += (weight + n * rise) * trilinear(volume, x + n * dx, y + n * dy, z + n * dz)[0]
    return float(total)


@kernel
def _cast(first: int, last: int, volume: np.ndarray, m: Matrix, rays: np.ndarray, surface: np.ndarray) -> None:
    for row in range(first, last):
        for ray in range(len(rays)):
            surface[row, ray] = ray_sum(volume, m, rays, ray, row)


@dataclass(frozen=True, eq=False)
class Bundle:
    """The same rays in each of ``rows`` parallel planes. ``frame`` takes (a, b, row) to the world.

    The weights of one plane sum to one. ``rings`` is how many rays each level of a cylinder has.
    """

    frame: np.ndarray
    rays: np.ndarray
    rows: int
    rings: tuple[int, ...] = ()

    @classmethod
    def cylinder(cls, frame: np.ndarray, rows: int, radius: float, step: float, levels: int = LEVELS) -> "Bundle":
        """Each level inwards has half the radius and half the rays. A sample counts by the area that it stands for."""
        innermost, parts = max(round(2 * np.pi * radius / step / 2 ** (levels - 1)), 4), []
        edges = np.append(0, radius / 2 ** np.arange(levels)[::-1])
        for level, (inner, outer) in enumerate(pairwise(edges)):
            count, samples = innermost << level, max(round((outer - inner) / step), 1)
            angles, length = np.arange(count) * 2 * np.pi / count, (outer - inner) / samples
            outwards, first = np.column_stack([np.cos(angles), np.sin(angles)]), inner + length / 2
            weights = np.array([first, length]) * 2 * length / (count * radius**2)
            parts.append(np.hstack([first * outwards, length * outwards, np.tile([samples, *weights], (count, 1))]))
        return cls(frame, np.vstack(parts).astype(np.float32), rows, tuple(map(len, parts)))

    @classmethod
    def parallel(cls, frame: np.ndarray, rows: int, half_width: float, step: float) -> "Bundle":
        """One ray a row, across a rectangle."""
        samples = max(round(2 * half_width / step), 1)
        length = 2 * half_width / samples
        return cls(
            frame, np.array([[length / 2 - half_width, 0, length, 0, samples, 1 / samples, 0]], np.float32), rows
        )

    def lifted(self, by_ray: np.ndarray) -> np.ndarray:
        """The mean at each angle of the outermost level, to which the inner ones are carried by interpolation."""
        total = np.zeros(1)
        for ring in np.split(by_ray.astype(float), np.cumsum(self.rings)[:-1]):
            places = np.arange(len(ring)) * len(total) / len(ring)
            total = np.interp(places, np.arange(len(total)), total, period=len(total)) + len(ring) * ring
        return total / self.rows

    def matrix(self, to_index: np.ndarray) -> Matrix:
        return tuple((to_index @ self.frame)[:3].ravel().astype(np.float32))


class Projector:
    """An image that can be projected."""

    def __init__(self, image: Image) -> None:
        self._volume, self._to_index = image.volume, image.grid.to_index

    def _sums(self, bundle: Bundle, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        surface = np.empty((bundle.rows, len(bundle.rays)), np.float32)
        run_parts(
            _cast, bundle.rows, bundle.rows * int(bundle.rays[:, 4].sum()), self._volume, matrix, bundle.rays, surface
        )
        return surface.sum(0, dtype=float), surface.sum(1, dtype=float)

    def profiles(self, bundle: Bundle, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean intensity at each angle and in each row, once ``pose`` has carried the bundle into the image.

        A profile along which the bundle does not extend is empty.
        """
        by_ray, by_row = self._sums(bundle, bundle.matrix(self._to_index @ pose))
        return bundle.lifted(by_ray) if bundle.rings else np.empty(0), by_row if bundle.rows > 1 else np.empty(0)
