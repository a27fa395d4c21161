"""Transforms as SimpleITK and itk hold them, in LPS."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.fields import BSplineField, DisplacementField
from ..core.geometry import flip_ras_lps, from_parts
from ..core.image import Image
from ..core.transforms import LinearTransform, Transform, chain
from . import itk_images
from .linear_files import lps_matrix


def flipped(vectors: Image) -> Image:
    """Vectors from RAS to LPS, or back."""
    return vectors.with_data(vectors.data * flip_ras_lps(vectors.ndim).diagonal()[:-1].astype(vectors.data.dtype))


def field_to_sitk(field: DisplacementField) -> sitk.Image:
    return itk_images.to_sitk(flipped(field.as_image()), vectors=True)


def field_from_sitk(image: sitk.Image, name: str) -> DisplacementField:
    if image.GetNumberOfComponentsPerPixel() != image.GetDimension():
        raise InputError(f"{name}: it is an image, but not an ITK displacement field (one vector a voxel)")
    vectors = Image(
        np.moveaxis(sitk.GetArrayViewFromImage(image).T, 0, -1), itk_images.grid_of(image).affine, name=name
    )
    if not np.isfinite(vectors.data).all():
        raise InputError(f"{name}: the displacement field holds values that are not numbers")
    return DisplacementField.from_image(flipped(vectors))


def to_sitk(transform: Transform) -> sitk.Transform:
    if isinstance(transform, LinearTransform):
        matrix = lps_matrix(transform)
        return sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist())
    if isinstance(transform, DisplacementField):
        return sitk.DisplacementFieldTransform(sitk.Cast(field_to_sitk(transform), sitk.sitkVectorFloat64))
    if isinstance(transform, BSplineField):
        images = [itk_images.to_sitk(frame) for frame in flipped(transform.coefficients).frames()]
        return sitk.BSplineTransform(images, transform.order)
    return sitk.CompositeTransform([to_sitk(part) for part in reversed(transform.parts)])  # ITK applies the last first


def from_sitk(transform: sitk.Transform, name: str) -> Transform:
    transform, ndim = transform.Downcast(), transform.GetDimension()
    if transform.IsLinear():
        # Asking where points go honours every kind's centre and parameters.
        origin, *ends = (np.array(transform.TransformPoint(point)) for point in np.eye(ndim + 1, ndim, -1).tolist())
        return LinearTransform(flip_ras_lps(ndim) @ from_parts((ends - origin).T, origin) @ flip_ras_lps(ndim))
    if isinstance(transform, sitk.CompositeTransform):
        numbers = reversed(range(transform.GetNumberOfTransforms()))
        return chain(*(from_sitk(transform.GetNthTransform(number), name) for number in numbers))
    if isinstance(transform, sitk.DisplacementFieldTransform):
        return field_from_sitk(transform.GetDisplacementField(), name)
    if isinstance(transform, sitk.BSplineTransform):
        images = transform.GetCoefficientImages()
        vectors = np.stack([sitk.GetArrayViewFromImage(image).T for image in images], axis=-1)
        return BSplineField(flipped(Image(vectors, itk_images.grid_of(images[0]).affine)), transform.GetOrder())
    raise InputError(f"{name}: an ITK {transform.GetName()} is not supported")


# SimpleITK and itk cannot share objects, but each reads the other's files exactly.


def to_itk(transform: Transform) -> Any:
    try:
        import itk
    except ImportError as failure:
        raise InputError("itk is not installed; it comes with the extra [itk]") from failure

    with tempfile.TemporaryDirectory() as folder:
        sitk.WriteTransform(to_sitk(transform), path := str(Path(folder, "transform.h5")))
        return itk.transformread(path)[0]


def from_itk(transform: Any, name: str) -> Transform:
    import itk

    with tempfile.TemporaryDirectory() as folder:
        itk.transformwrite([transform], path := str(Path(folder, "transform.h5")))
        return from_sitk(sitk.ReadTransform(path), name)


def read(path: Path, as_field: bool) -> Transform:
    if as_field:
        return field_from_sitk(sitk.ReadImage(str(path)), str(path))
    with tempfile.TemporaryDirectory() as folder:
        # ITK picks its reader by the lower-case extension.
        (link := Path(folder, "transform" + path.suffix.lower())).symlink_to(path.resolve())
        return from_sitk(sitk.ReadTransform(str(link)), str(path))
