"""The one way in and out for images, whatever their format or kind."""

import os
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.image import Image
from . import nibabel_images, rire
from .arrays import orient
from .files import PathLike, extension, reading, writing

# The other readers are imported where they are used: SimpleITK and pydicom are slow to load.
_ITK_READABLE = (".nrrd", ".nhdr", ".mha", ".mhd", ".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")
_ITK_WRITABLE = (".nrrd", ".mha", ".png", ".tif", ".tiff")
EXTENSIONS = (*nibabel_images.EXTENSIONS, *_ITK_READABLE, ".dcm")


def library_of(source: Any) -> str:
    """Which library's object this is, judged without importing any."""
    packages = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    return next((name for name in ("nibabel", "SimpleITK", "itk") if name in packages), "")


def is_dicom_path(path: Path) -> bool:
    """DICOM files go by any name, so this is every folder, and every file not named as another format."""
    return path.is_dir() or extension(path) not in (*nibabel_images.EXTENSIONS, *_ITK_READABLE)


def _read(path: Path) -> Image:
    with reading(path, "an image"):
        if path.name.lower() == rire.HEADER or (path.is_dir() and rire.named_file(path, rire.HEADER)):
            return rire.read_volume(path if path.is_dir() else path.parent)
        if is_dicom_path(path):
            from . import dicom

            return dicom.read(path)
        if extension(path) in nibabel_images.EXTENSIONS:
            return nibabel_images.read(path)
        from . import itk_images

        return itk_images.read(path)


def load_image(source: Any, assume_orientation: str | None = None, name: str = "image") -> Image:
    """Read a file or DICOM folder, or convert a nibabel, SimpleITK or itk image.

    ``assume_orientation``, such as "LPS", says where the stored axes point. It applies only where the source does not
    say. ``name`` is what messages call an image that has no path.
    """
    if isinstance(source, Image):
        image = source
    elif isinstance(source, str | os.PathLike):
        image = _read(Path(source))
    elif library_of(source) == "nibabel" and (file := source.get_filename()) and not source.in_memory:
        with reading(Path(file), "an image"):
            image = nibabel_images.from_nibabel(source, file)
    elif library_of(source) == "nibabel":
        image = nibabel_images.from_nibabel(source, name)
    elif library_of(source):
        from . import itk_images

        image = (itk_images.from_itk if library_of(source) == "itk" else itk_images.from_sitk)(source, name)
    else:
        raise InputError(
            f"{name}: give a path, an Image(data, affine), or a nibabel, SimpleITK or itk image, not "
            f"{type(source).__name__}"
        )
    return orient(image, assume_orientation) if assume_orientation else image


def like_source(image: Image, source: Any) -> Any:
    """The image as the same kind of object as ``source``. A path's kind is ``Image``."""
    if library_of(source) == "nibabel":
        return nibabel_images.to_nibabel(image)
    if library_of(source):
        from . import itk_images

        return itk_images.to_itk(image) if library_of(source) == "itk" else itk_images.to_sitk(image)
    return image


def check_writable(path: PathLike) -> None:
    if extension(Path(path)) not in (writable := nibabel_images.WRITABLE + _ITK_WRITABLE):
        raise InputError(f"{path}: images are written as {', '.join(writable)}")


def save_image(source: Any, path: PathLike) -> None:
    """Write any image that ``load_image`` takes, in the format that the name implies."""
    check_writable(path)
    image = load_image(source)
    with writing(path) as scratch:
        if extension(scratch) in nibabel_images.WRITABLE:
            nibabel_images.write(nibabel_images.to_nibabel(image), scratch)
        else:
            from . import itk_images

            itk_images.write(image, scratch)
