"""SimpleITK and itk images, and the formats read through them: NRRD, MetaImage and 2-D pictures."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.geometry import flip_ras_lps, from_parts
from ..core.image import Grid, Image, check_size
from .arrays import as_image, storable
from .files import extension

_PICTURES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


def affine_from_itk(origin: Sequence[float], spacing: Sequence[float], direction: Any) -> np.ndarray:
    size, ndim = len(origin), min(len(origin), 3)
    linear = np.reshape(direction, (size, size)) * np.array(spacing)
    return flip_ras_lps(ndim) @ from_parts(linear[:ndim, :ndim], np.array(origin)[:ndim])


def _itk_geometry(image: Image) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Origin, spacing and direction; a series gets a time axis."""
    lps, spacing = flip_ras_lps(image.ndim) @ image.affine, image.grid.spacing
    origin, direction = lps[:-1, -1], lps[:-1, :-1] / spacing
    if image.is_series:
        return np.append(origin, 0), np.append(spacing, image.frame_seconds), from_parts(direction)
    return origin, spacing, direction


def _from_array(array: np.ndarray, source: Any, direction: Any, name: str, oriented: bool = True) -> Image:
    spacing = tuple(source.GetSpacing())
    data = array.T if array.ndim == len(spacing) else np.moveaxis(array.T, 0, -1)
    affine = affine_from_itk(tuple(source.GetOrigin()), spacing, direction)
    check_size(name, data.shape)
    return as_image(data, affine, oriented, name, frame_seconds=spacing[3] if len(spacing) > 3 else 1.0)


def from_sitk(source: sitk.Image, name: str) -> Image:
    check_size(name, source.GetSize())
    return _from_array(sitk.GetArrayViewFromImage(source), source, source.GetDirection(), name)


def from_itk(source: Any, name: str) -> Image:
    import itk

    return _from_array(itk.array_view_from_image(source), source, itk.array_from_matrix(source.GetDirection()), name)


def _place(result: Any, image: Image, as_direction: Any) -> Any:
    origin, spacing, direction = _itk_geometry(image)
    result.SetOrigin(origin.tolist())
    result.SetSpacing(spacing.tolist())
    result.SetDirection(as_direction(direction))
    return result


def to_sitk(image: Image, vectors: bool = False) -> sitk.Image:
    """With ``vectors``, the last axis holds components rather than time."""
    array = np.moveaxis(image.data.T, 0, -1) if vectors else storable(image).T
    placed_like = image.frames()[0] if vectors else image
    return _place(sitk.GetImageFromArray(array, isVector=vectors), placed_like, lambda d: d.ravel().tolist())


def to_itk(image: Image) -> Any:
    import itk

    result = itk.image_from_array(np.ascontiguousarray(storable(image).T))
    return _place(result, image, lambda d: itk.matrix_from_array(np.ascontiguousarray(d)))


def grid_of(source: Any) -> Grid:
    return Grid(source.GetSize(), affine_from_itk(source.GetOrigin(), source.GetSpacing(), source.GetDirection()))


def _states_orientation(path: Path) -> bool:
    """ITK reads a header that gives no directions as LPS, without saying so."""
    with path.open("rb") as file:
        header = file.read(16384)
    stated = (
        rb"^\s*(TransformMatrix|Orientation|Rotation)\s*="
        if extension(path) in (".mha", ".mhd")
        else rb"^space:\s*(RAS|LAS|LPS|right-|left-)"
    )
    return bool(re.search(stated, header, re.MULTILINE | re.IGNORECASE))


def read(path: Path) -> Image:
    reader, picture = sitk.ImageFileReader(), extension(path) in _PICTURES
    reader.SetFileName(str(path))
    if not picture:
        reader.SetImageIO("MetaImageIO" if extension(path) in (".mha", ".mhd") else "NrrdImageIO")
    reader.ReadImageInformation()
    check_size(str(path), (*reader.GetSize(), reader.GetNumberOfComponents()))
    source = reader.Execute()
    array = sitk.GetArrayViewFromImage(source)
    if picture and source.GetNumberOfComponentsPerPixel() > 1:
        array = array[..., :3] @ _LUMINANCE if array.shape[-1] >= 3 else array[..., 0]
    return _from_array(array, source, source.GetDirection(), str(path), not picture and _states_orientation(path))


def write(image: Image, path: Path) -> None:
    if extension(path) == ".png":
        if image.data.ndim != 2 or image.data.min() < 0 or image.data.max() > 65535:
            raise InputError(f"{path.name}: PNG holds only 2-D images with values from 0 to 65535")
        image = image.with_data(np.rint(image.data).astype(np.uint8 if image.data.max() < 255.5 else np.uint16))
    sitk.WriteImage(to_sitk(image), str(path), useCompression=True)
