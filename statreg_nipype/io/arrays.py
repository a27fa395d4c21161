"""From the arrays that libraries hand over to an ``Image``, and back."""

from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..core.geometry import from_parts, lower
from ..core.image import Image

_EXACT_IN_FLOAT32 = 2**24
_AXIS_CODES = {"R": (0, 1), "L": (0, -1), "A": (1, 1), "P": (1, -1), "S": (2, 1), "I": (2, -1)}


def as_image(
    stored: np.ndarray,
    affine: np.ndarray,
    oriented: bool,
    name: str,
    scaling: tuple[float, float] = (1, 0),
    frame_seconds: float = 1.0,
) -> Image:
    """Copy voxels, indexed [x, y, z, ...], into float32. Idle trailing axes go, and one axial slice is a 2-D image."""
    if stored.dtype.kind not in "buif":
        raise InputError(f"{name}: its voxels are not real numbers (they are colour or complex values)")
    ndim = len(affine) - 1
    if stored.ndim < 2:
        raise InputError(f"{name}: an image needs at least two axes")
    space, frames = (*stored.shape, 1)[:ndim], [n for n in stored.shape[ndim:] if n > 1]
    if len(frames) > 1:
        raise InputError(f"{name}: it has {ndim + len(frames)} axes; images have 2 or 3, and series one more")
    if ndim == 3 and space[2] == 1 and np.allclose(affine[2, :2], 0, atol=1e-6):
        space, affine = space[:2], lower(affine, 2)
    dtype = stored.dtype.newbyteorder("=")
    wide = dtype.kind in "iu" and dtype.itemsize > 2 and max(int(stored.max()), -int(stored.min())) > _EXACT_IN_FLOAT32
    data: np.ndarray = np.array(stored, np.float64 if wide else np.float32, order="F").reshape(
        (*space, *frames), order="F"
    )
    if scaling != (1, 0):
        data *= scaling[0]
        data += scaling[1]
    whole = dtype.kind in "iu" and scaling == (1, 0)
    return Image(data, affine, oriented, name, dtype if whole else None, frame_seconds)


def storable(image: Image) -> np.ndarray:
    """The data in the type to store it in: the integer type it came in, if it still fits that, or else floats."""
    data, dtype = image.data, image.stored_dtype
    if dtype is not None:
        with np.errstate(invalid="ignore"):
            whole = data.astype(dtype)
        if np.array_equal(whole, data):
            return whole
    return data.astype(np.uint8) if data.dtype == bool else data


def axis_directions(codes: str) -> np.ndarray:
    """Unit columns for ``codes``, such as LPS, which name where each stored axis points."""
    axes = [_AXIS_CODES.get(code, (-1, 0)) for code in codes.upper()]
    if sorted(axis for axis, _ in axes) != [0, 1, 2]:
        raise InputError(f"{codes!r} is not an orientation: give one of R/L, A/P and S/I for each axis, as in LPS")
    return np.column_stack([sign * np.eye(3)[axis] for axis, sign in axes])


def orient(image: Image, codes: str) -> Image:
    """Give an unoriented volume its sides."""
    directions = axis_directions(codes)
    if image.oriented or image.ndim == 2:
        return image
    return replace(image, affine=from_parts(directions * image.grid.spacing), oriented=True)
