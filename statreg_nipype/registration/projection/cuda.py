"""Projection on a GPU, through numba-cuda. The volume stays on the card, and only the 1-D sums come back."""

import warnings
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda

from ...core.errors import InputError
from ...core.image import Image
from .rays import Bundle, Matrix, Projector, ray_sum

_THREADS = 128


def require_gpu() -> None:
    if not cuda.is_available():
        raise InputError('device "cuda" needs an NVIDIA GPU and the extra [cuda], and one of them is missing')


def _for_device(helper: Any) -> Any:
    """One of our CPU helpers, and those that it calls, compiled from the same source for the GPU."""
    source = helper.py_func
    used = {name: source.__globals__.get(name) for name in source.__code__.co_names}
    helpers = {name: _for_device(value) for name, value in used.items() if hasattr(value, "py_func")}
    return cuda.jit(device=True)(FunctionType(source.__code__, source.__globals__ | helpers))


_ray_sum = _for_device(ray_sum)


def cast(volume: Any, m: Matrix, rays: Any, surface: Any) -> None:
    """One thread a ray."""
    thread = cuda.grid(1)
    row, ray = thread // surface.shape[1], thread % surface.shape[1]
    if row < surface.shape[0]:
        surface[row, ray] = _ray_sum(volume, m, rays, ray, row)


def marginalise(surface: Any, sums: Any) -> None:
    """One thread for each column's sum, and then one for each row's."""
    thread, total = cuda.grid(1), 0.0
    rows, columns = surface.shape
    if thread < columns:
        for row in range(rows):
            total += surface[row, thread]
        sums[thread] = total
    elif thread < columns + rows:
        for column in range(columns):
            total += surface[thread - columns, column]
        sums[thread] = total


@cache
def _kernels() -> tuple[Any, Any]:
    return cuda.jit(cast), cuda.jit(marginalise)


class CudaProjector(Projector):
    def __init__(self, image: Image) -> None:
        super().__init__(image)
        self._on_card = cuda.to_device(self._volume)
        self._buffers: dict[Bundle, tuple[Any, Any, Any]] = {}

    def _sums(self, bundle: Bundle, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = bundle.rows, len(bundle.rays)
        if bundle not in self._buffers:
            surface, sums = (
                cuda.device_array((rows, columns), np.float32),
                cuda.device_array(rows + columns, np.float64),
            )
            self._buffers[bundle] = cuda.to_device(bundle.rays), surface, sums
        (rays, surface, sums), (casting, summing) = self._buffers[bundle], _kernels()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # a coarse level cannot fill a card
            casting[-(-rows * columns // _THREADS), _THREADS](self._on_card, matrix, rays, surface)
            summing[-(-(rows + columns) // _THREADS), _THREADS](surface, sums)
        found = sums.copy_to_host()
        return found[:columns], found[columns:]
