"""Transforms. Each maps points of the fixed image to points of the moving image, in RAS millimetres."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from .errors import InputError
from .geometry import apply_affine


class Transform(ABC):
    @property
    @abstractmethod
    def ndim(self) -> int: ...

    @abstractmethod
    def _map(self, points: np.ndarray) -> np.ndarray:
        """Map float64 points of shape (n, ndim)."""

    @abstractmethod
    def inverse(self) -> "Transform": ...

    @property
    def parts(self) -> tuple["Transform", ...]:
        """The simple transforms that a point passes through, in order."""
        return (self,)

    def map_points(self, points: Any) -> np.ndarray:
        """Map one RAS point, or any array of them along its last axis."""
        points = np.asarray(points, float)
        if points.shape[-1:] != (self.ndim,):
            raise InputError(f"a {self.ndim}-D transform cannot map points of shape {points.shape}")
        return self._map(points.reshape(-1, self.ndim)).reshape(points.shape)

    # The three methods below are the one place where core looks down to io, and only when they are called.

    def to_sitk(self) -> Any:
        """The same mapping as a SimpleITK transform, in LPS."""
        from ..io.itk_transforms import to_sitk

        return to_sitk(self)

    def to_itk(self) -> Any:
        """The same mapping as an itk transform, in LPS. Needs the extra ``[itk]``."""
        from ..io.itk_transforms import to_itk

        return to_itk(self)

    def save(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write in the format that the name implies; see ``io.transforms.save_transform``."""
        from ..io.transforms import save_transform

        save_transform(self, path, **options)


@dataclass(frozen=True, eq=False)
class LinearTransform(Transform):
    """A rigid or affine map, as a homogeneous matrix."""

    matrix: np.ndarray

    def __post_init__(self) -> None:
        matrix = np.array(self.matrix, float)
        if matrix.shape not in ((3, 3), (4, 4)) or not np.allclose(matrix[-1], np.eye(len(matrix))[-1]):
            raise InputError("a linear transform is a 4x4 (in 2-D, 3x3) matrix whose last row is 0 ... 0 1")
        if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:-1, :-1]) < len(matrix) - 1:
            raise InputError("the transform's matrix is singular or holds values that are not numbers")
        object.__setattr__(self, "matrix", matrix)

    @property
    def ndim(self) -> int:
        return len(self.matrix) - 1

    def _map(self, points: np.ndarray) -> np.ndarray:
        return apply_affine(self.matrix, points)

    def inverse(self) -> "LinearTransform":
        return LinearTransform(np.linalg.inv(self.matrix))


@dataclass(frozen=True, eq=False)
class Chain(Transform):
    """Transforms that a point passes through, first to last. Build one with ``chain``."""

    steps: tuple[Transform, ...]

    @property
    def ndim(self) -> int:
        return self.steps[0].ndim

    @property
    def parts(self) -> tuple[Transform, ...]:
        return self.steps

    def _map(self, points: np.ndarray) -> np.ndarray:
        return reduce(lambda moved, step: step._map(moved), self.steps, points)

    def inverse(self) -> Transform:
        return chain(*(step.inverse() for step in reversed(self.steps)))


def identity(ndim: int) -> LinearTransform:
    return LinearTransform(np.eye(ndim + 1))


def chain(*transforms: Transform) -> Transform:
    """The transform that passes a point through these in turn. Neighbouring linear ones are merged."""
    if len({transform.ndim for transform in transforms}) != 1:
        raise InputError("a chain needs at least one transform, and cannot mix 2-D and 3-D")
    steps: list[Transform] = []
    for part in (part for transform in transforms for part in transform.parts):
        if steps and isinstance(previous := steps[-1], LinearTransform) and isinstance(part, LinearTransform):
            steps[-1] = LinearTransform(part.matrix @ previous.matrix)
        else:
            steps.append(part)
    return steps[0] if len(steps) == 1 else Chain(tuple(steps))
