"""Resampling an image onto a grid, once, through any transform."""

from dataclasses import replace

import numpy as np

from .errors import InputError
from .fields import DisplacementField, for_each_point
from .geometry import apply_affine, lift
from .image import Grid, Image
from .jit import kernel
from .sampling import as_rows, values_at
from .threads import run_parts
from .transforms import LinearTransform, Transform, chain, identity
from .voxel import apply_matrix, is_inside, trilinear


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
    width = out.shape[2]
    xs, ys, zs = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    u, v, w = vectors[0], vectors[1], vectors[2]
    for part in range(first, last):
        k, j = divmod(part, out.shape[1])
        row = out[k, j]
        for i in range(width):
            xs[i], ys[i], zs[i] = apply_matrix(to_volume, i, j, k)
        if u.size:
            for i in range(width):
                x, y, z = apply_matrix(to_field, np.float32(i), np.float32(j), np.float32(k))
                if is_inside(u, x, y, z):
                    shift = trilinear(u, x, y, z)[0], trilinear(v, x, y, z)[0], trilinear(w, x, y, z)[0]
                    dx, dy, dz = apply_matrix(shift_to_volume, shift[0], shift[1], shift[2])
                    xs[i], ys[i], zs[i] = xs[i] + dx, ys[i] + dy, zs[i] + dz
        for i in range(width):
            x, y, z = xs[i], ys[i], zs[i]
            if not is_inside(volume, x, y, z):
                row[i] = outside
            elif nearest:
                row[i] = volume[np.uint32(z + 0.5), np.uint32(y + 0.5), np.uint32(x + 0.5)]
            else:
                row[i] = trilinear(volume, x, y, z)[0]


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
    field = vectors, to_field.astype(np.float32), (to_index @ shift).astype(np.float32)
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
            f"{image.name} is {image.ndim}-D, the reference {grid.ndim}-D and the transform {transform.ndim}-D: they must agree"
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
