"""Resampling an image onto a grid, once, through any transform."""

from dataclasses import replace

import numpy as np

from .errors import InputError
from .fields import DisplacementField, for_each_point
from .geometry import apply_affine, lift
from .image import Grid, Image
from .jit import helper, kernel
from .sampling import as_rows, values_at
from .threads import run_parts
from .transforms import LinearTransform, Transform, chain, identity
from .voxel import BATCH, VALUE, add_displacements, interpolate, is_inside, locate, new_batch


@helper
def _place_along_row(matrix: np.ndarray, start: int, j: int, k: int, rows: np.ndarray) -> None:
    for axis in range(3):
        step = np.float32(matrix[axis, 0])
        origin = np.float32(matrix[axis, 0] * start + matrix[axis, 1] * j + matrix[axis, 2] * k + matrix[axis, 3])
        for n in range(BATCH):
            rows[axis, n] = origin + step * np.float32(np.int32(n))


@kernel
def _resample_rows(
    first: int,
    last: int,
    volume: np.ndarray,
    to_volume: np.ndarray,
    vectors: np.ndarray,
    to_field: np.ndarray,
    shift_to_volume: np.ndarray,
    nearest: bool,
    outside: float,
    out: np.ndarray,
) -> None:
    """Fill rows of ``out``. Its indices reach the volume's by a matrix, plus a displacement where there is a field."""
    batch, field_batch = new_batch(), new_batch()
    rows, field_rows, width = batch[0], field_batch[0], out.shape[2]
    for part in range(first, last):
        k, j = divmod(part, out.shape[1])
        for start in range(0, width, BATCH):
            _place_along_row(to_volume, start, j, k, rows)
            if vectors.size:
                _place_along_row(to_field, start, j, k, field_rows)
                add_displacements(vectors, field_batch, shift_to_volume, rows)
            row = out[k, j, start : start + BATCH]
            if nearest:
                for n in range(len(row)):
                    x, y, z = rows[0, n], rows[1, n], rows[2, n]
                    inside = is_inside(volume, x, y, z)
                    row[n] = volume[np.uint32(z + 0.5), np.uint32(y + 0.5), np.uint32(x + 0.5)] if inside else outside
            else:
                locate(volume.shape, batch)
                interpolate(volume, batch, False)
                for n in range(len(row)):
                    value = rows[VALUE, n]
                    row[n] = value if is_inside(volume, rows[0, n], rows[1, n], rows[2, n]) else outside


def _resample_fused(
    frame: Image, grid: Grid, parts: tuple[Transform, ...], nearest: bool, outside: float
) -> np.ndarray:
    """The fast path, for matrices with at most one displacement field among them."""
    to_world, shift = lift(grid.affine), np.diag([1.0, 1.0, 1.0, 0.0])
    vectors, to_field = np.empty((3, 0, 0, 0), np.float32), np.eye(4)
    for part in parts:
        if isinstance(part, DisplacementField):
            vectors, to_field, shift = part.vectors, part.grid.to_index @ to_world, np.diag([1.0, 1.0, 1.0, 0.0])
        elif isinstance(part, LinearTransform):
            to_world, shift = lift(part.matrix) @ to_world, lift(part.matrix) @ shift
    out, to_index = np.empty(grid.volume_shape, np.float32), frame.grid.to_index
    field = vectors, to_field, (to_index @ shift).astype(np.float32)
    arguments = frame.volume, to_index @ to_world, *field, nearest, np.float32(outside), out
    run_parts(_resample_rows, out.shape[0] * out.shape[1], out.size, *arguments)
    return out


def _resample_pointwise(
    frame: Image, grid: Grid, transform: Transform, interpolation: str, outside: float
) -> np.ndarray:
    from scipy import ndimage

    to_index, limits = np.linalg.inv(frame.affine), np.array(frame.grid.shape) - 0.5
    order = 3 if interpolation == "cubic" else 0
    data = ndimage.spline_filter(frame.data, mode="mirror", output=np.float32) if order else frame.data
    linear = frame.with_volume(frame.volume, frame.grid) if interpolation == "linear" else None

    def values(points: np.ndarray) -> np.ndarray:
        moved = transform.map_points(points)
        if linear:
            return values_at(linear, as_rows(moved), outside)
        index = apply_affine(to_index, moved)
        found = ndimage.map_coordinates(data, index.T, order=order, mode="mirror", prefilter=False)
        return np.where(((index >= -0.5) & (index < limits)).all(1), found, outside)

    out = np.empty(grid.size, np.result_type(data.dtype, np.float32) if interpolation == "nearest" else np.float32)
    for_each_point(values, grid, out)
    return out


def resample_image(
    image: Image,
    onto: Image | Grid,
    transform: Transform | None = None,
    interpolation: str = "linear",
    outside: float = 0.0,
) -> Image:
    """The image on another grid. ``transform`` maps that grid's points to the image's. A series keeps its frames."""
    grid, oriented = (onto.grid, onto.oriented) if isinstance(onto, Image) else (onto, image.oriented)
    transform = chain(transform or identity(image.ndim))
    if not image.ndim == grid.ndim == transform.ndim:
        raise InputError(
            f"{image.name} is {image.ndim}-D, the reference {grid.ndim}-D and the transform "
            f"{transform.ndim}-D: they must agree"
        )
    nearest = interpolation == "nearest"
    curved = [part for part in transform.parts if not isinstance(part, LinearTransform)]
    simple = len(curved) <= 1 and all(isinstance(part, DisplacementField) for part in curved)
    # Wide labels would not survive the kernel's float32.
    fused = simple and (interpolation == "linear" or (nearest and np.can_cast(image.data.dtype, np.float32)))
    volumes = [
        _resample_fused(frame, grid, transform.parts, nearest, outside)
        if fused
        else _resample_pointwise(frame, grid, transform, interpolation, outside)
        for frame in image.frames()
    ]
    data = np.stack(volumes).reshape(-1, *grid.shape[::-1]) if image.is_series else volumes[0].reshape(grid.shape[::-1])
    return replace(
        image.with_data(data.T, grid), oriented=oriented, stored_dtype=image.stored_dtype if nearest else None
    )
