"""The penalty that keeps a displacement field from folding."""

import numpy as np

from ..core.jit import helper, kernel
from ..core.threads import run_parts

LEAST_VOLUME = 0.25  # the Jacobian determinant below which the penalty starts
_SAFE_SQUARED_NORM = 0.38  # a displacement gradient smaller than this cannot bring the determinant that low


@helper
def _cofactor(matrix: np.ndarray, a: int, b: int) -> float:
    a1, a2, b1, b2 = (a + 1) % 3, (a + 2) % 3, (b + 1) % 3, (b + 2) % 3
    return matrix[a1, b1] * matrix[a2, b2] - matrix[a1, b2] * matrix[a2, b1]


@kernel
def _edge_bounds(nodes: np.ndarray, start: int, strides: np.ndarray, norms: np.ndarray) -> None:
    """For a row of cells, a bound on the squared norm of the displacement gradient: the worst edge along each axis."""
    worst = np.empty_like(norms)
    for n in range(len(norms)):
        norms[n] = 0
    for b in range(3):
        for n in range(len(norms)):
            worst[n] = 0
        for edge in range(4):
            low = start + (edge & 1) * strides[(b + 1) % 3] + (edge >> 1) * strides[(b + 2) % 3]
            i, j = np.uint64(low), np.uint64(low + strides[b])
            for n in range(np.uint64(len(norms))):
                x, y, z = (
                    nodes[0, j + n] - nodes[0, i + n],
                    nodes[1, j + n] - nodes[1, i + n],
                    nodes[2, j + n] - nodes[2, i + n],
                )
                squared = x * x + y * y + z * z
                worst[n] = squared if squared > worst[n] else worst[n]
        for n in range(len(norms)):
            norms[n] += worst[n]


@kernel
def _penalise(
    first: int, last: int, layers: np.ndarray, field: np.ndarray, weight: float, forces: np.ndarray, out: np.ndarray
) -> None:
    """For each layer of cells: its penalty, and the least determinant at any corner (or ``LEAST_VOLUME``)."""
    _, nz, ny, nx = field.shape
    nodes, pushes, deep = field.reshape(3, -1), forces.reshape(3, -1), nz > 1
    strides, jacobian, norms = np.array([1, nx, nx * ny * deep]), np.empty((3, 3)), np.empty(nx - 1, np.float32)
    for layer in layers[first:last]:
        penalty, least = 0.0, LEAST_VOLUME
        for row in range(ny - 1):
            start = (layer * ny + row) * nx
            _edge_bounds(nodes, start, strides, norms)
            for column in range(nx - 1):
                if norms[column] < _SAFE_SQUARED_NORM:
                    continue
                for corner in range(8 if deep else 4):
                    at = start + column + (corner & 1) + (corner >> 1 & 1) * strides[1] + (corner >> 2) * strides[2]
                    for b in range(3):
                        low = at - (corner >> b & 1) * strides[b]
                        for a in range(3):
                            jacobian[a, b] = nodes[a, low + strides[b]] - nodes[a, low] + (a == b)
                    determinant = 0.0
                    for a in range(3):
                        determinant += jacobian[a, 0] * _cofactor(jacobian, a, 0)
                    shortfall = LEAST_VOLUME - determinant
                    if shortfall > 0:
                        penalty, least = penalty + weight * shortfall**2, min(least, determinant)
                        for b in range(3 if deep else 2):
                            low = at - (corner >> b & 1) * strides[b]
                            for a in range(3):
                                push = -2 * weight * shortfall * _cofactor(jacobian, a, b)
                                pushes[a, low + strides[b]] += push
                                pushes[a, low] -= push
        out[0, layer], out[1, layer] = penalty, least


def penalise_folding(field: np.ndarray, weight: float, forces: np.ndarray) -> tuple[float, float]:
    """Add the penalty's gradient to ``forces``. Returns the penalty and the least determinant, capped at the limit."""
    layers = np.arange(max(field.shape[1] - 1, 1))
    out = np.empty((2, len(layers)))
    for apart in (layers[::2].copy(), layers[1::2].copy()):  # neighbouring layers share nodes
        run_parts(_penalise, len(apart), field.size // 6, apart, field, weight, forces, out)
    return float(out[0].sum()), float(out[1].min())
