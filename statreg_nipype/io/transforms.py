"""The one way in and out for transforms, whatever their format or kind."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, require_choice
from ..core.fields import BSplineField, DisplacementField, as_field
from ..core.image import Grid
from ..core.transforms import LinearTransform, Transform, chain
from . import linear_files, nibabel_images, rire
from .files import PathLike, extension, reading, write_text, writing
from .images import library_of, load_image

_ITK = (".tfm", ".txt", ".mat", ".h5", ".hdf5")
_FIELDS = (".nii", ".nii.gz", ".nrrd", ".mha")


def _fsl_images(path: PathLike, fixed: Any, moving: Any) -> tuple[Any, Any]:
    if fixed is None or moving is None:
        raise InputError(f"{path}: an FSL matrix has a meaning only beside its own fixed and moving images")
    return load_image(fixed), load_image(moving)


def _read(path: Path, fixed: Any, moving: Any) -> Transform:
    with reading(path, "a transform"):
        if extension(path) not in (readable := (*_ITK, *_FIELDS, ".fsl", *rire.TABLE_EXTENSIONS)):
            raise InputError(f"{path}: transforms are read from {', '.join(readable)}")
        if extension(path) in rire.TABLE_EXTENSIONS:
            return rire.read_table(path).transform()
        with path.open("rb") as file:
            start = file.read(256)
        if extension(path) == ".fsl" or (extension(path) == ".mat" and b"\0" not in start):  # ITK's .mat is binary
            matrix = np.array(path.read_text(encoding="utf-8-sig").replace(",", " ").split(), float).reshape(4, 4)
            return linear_files.from_fsl(matrix, *_fsl_images(path, fixed, moving))
        if extension(path) == ".txt" and b"Transform" not in start:
            raise InputError(f"{path}: a bare matrix does not say which convention it follows; if FSL's, name it .fsl")
        from . import itk_transforms

        return itk_transforms.read(path, as_field=extension(path) in _FIELDS)


def load_transform(source: Any, fixed: Any = None, moving: Any = None) -> Transform:
    """Read a file, or convert a SimpleITK or itk transform or a RAS matrix.

    Files are ITK's (.tfm, .txt, .mat, .h5), ITK displacement fields (.nii, .nii.gz, .nrrd, .mha), or FSL matrices (a
    text .mat or .fsl), which need the ``fixed`` and ``moving`` images that they were made for. RIRE's tables
    (.trans, .standard) load with To as the fixed image.
    """
    if isinstance(source, Transform):
        return source
    if isinstance(source, str | os.PathLike):
        return _read(Path(source), fixed, moving)
    if isinstance(source, np.ndarray):
        return LinearTransform(source)
    if library_of(source) not in ("SimpleITK", "itk"):
        raise InputError(
            f"a transform is a path, a matrix, or a SimpleITK or itk transform, not {type(source).__name__}"
        )
    from . import itk_transforms

    return (itk_transforms.from_itk if library_of(source) == "itk" else itk_transforms.from_sitk)(
        source, "the transform"
    )


def _own_grid(transform: Transform) -> Grid | None:
    """A grid over the part of space where a transform bends."""
    for number, part in enumerate(transform.parts):
        if isinstance(part, DisplacementField | BSplineField):
            grid = part.grid if isinstance(part, DisplacementField) else part.dense_grid
            if number == 0:
                return grid
            return Grid.around(chain(*transform.parts[:number]).inverse().map_points(grid.corners), grid.spacing.min())
    return None


def _write_field(field: DisplacementField, path: Path) -> None:
    from . import itk_transforms

    if extension(path).startswith(".nii"):
        nibabel_images.write(nibabel_images.vector_nifti(itk_transforms.flipped(field.as_image())), path)
    else:
        itk_transforms.sitk.WriteImage(itk_transforms.field_to_sitk(field), str(path), useCompression=True)


def save_transform(
    transform: Transform, path: PathLike, format: str | None = None, fixed: Any = None, moving: Any = None
) -> None:
    """Write as ITK does, by the name's extension; or, with ``format="fsl"`` or the extension .fsl, as an FSL matrix.

    An image's extension gives one displacement field for the whole transform, on the grid of ``fixed`` if that is
    given. An FSL matrix needs both ``fixed`` and ``moving``.
    """
    kind = extension(Path(path))
    require_choice("transform format", format := format or ("fsl" if kind == ".fsl" else "itk"), ("itk", "fsl"))
    if isinstance(transform, LinearTransform) and format == "fsl":
        write_text(path, linear_files.fsl_text(transform, *_fsl_images(path, fixed, moving)))
    elif isinstance(transform, LinearTransform) and kind in (".tfm", ".txt"):
        write_text(path, linear_files.itk_text(transform))
    elif format == "fsl" or (kind == ".mat" and not isinstance(transform, LinearTransform)):
        raise InputError(f"{path}: this format holds only linear transforms; use .h5 or .nii.gz")
    elif kind in _FIELDS:
        if not (grid := _own_grid(transform) if fixed is None else load_image(fixed).grid):
            raise InputError(f"{path}: to write a linear transform as a field, give the fixed image")
        with writing(path) as scratch:
            _write_field(as_field(transform, grid), scratch)
    elif kind in _ITK:
        with writing(path) as scratch:
            transform.to_sitk().WriteTransform(str(lower := scratch.with_suffix(kind)))
            lower.rename(scratch)
    else:
        raise InputError(f"{path}: transforms are written as {', '.join((*_ITK, *_FIELDS, '.fsl'))}")
