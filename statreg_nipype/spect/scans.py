"""Bringing a patient's scans, however they were stored, to the one form that the workflow uses."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from scipy import ndimage

from ..core.errors import InputError
from ..core.filters import Pyramid
from ..core.image import Image
from ..core.threads import concurrently
from ..io.images import load_image
from ..registration.scene import checked

_FINEST_SPECT_MM = 2.0  # a SPECT resliced to an MRI's grid holds nothing finer
_HEAD_MM = (60, 2500)


def load_scan(source: Any, assume_orientation: str | None = None) -> Image:
    """A volume whose sides are known, with its axes in the order nearest to RAS."""
    image = load_image(source, assume_orientation)
    if image.ndim != 3:
        raise InputError(f"{image.name}: it is a single slice, not a volume")
    checked(image)
    if not image.oriented:
        raise InputError(
            f"{image.name}: it does not say which side is left, and a guess could name the wrong side; "
            "state its orientation with --assume-orientation"
        )
    width = float(image.grid.extent.max())
    if not _HEAD_MM[0] < width < _HEAD_MM[1]:
        raise InputError(f"{image.name}: it is {width:.3g} mm across, which is no head; check its length unit")
    order = io_orientation(image.affine)
    data = np.asfortranarray(apply_orientation(image.data, order))
    return replace(image, data=data, affine=image.affine @ inv_ornt_aff(order, image.data.shape))


def prepare_spect(scan: Image) -> Image:
    """The scan at no needless resolution, with NaN where it holds no data.

    Patches of exact zeros are where it was masked, padded or cut off. Subtracted as counts, they would look like foci.
    """
    blank = ndimage.maximum_filter(ndimage.minimum_filter(scan.volume == 0, (1, 3, 3)), (1, 3, 3))
    measured = np.where(blank | np.isinf(scan.volume), np.float32(np.nan), scan.volume)
    return Pyramid(scan.with_volume(measured, scan.grid)).at(_FINEST_SPECT_MM)


def prepare_scans(
    ictal: Any, interictal: Any, mri: Any = None, assume_orientation: str | None = None
) -> tuple[Image, Image, Image]:
    """The two SPECT scans, and the anatomy to show them on: the MRI, or without one the ictal scan."""
    sources = (ictal, interictal) if mri is None else (mri, ictal, interictal)
    *anatomy, first, second = concurrently(*(partial(load_scan, source, assume_orientation) for source in sources))
    if np.array_equal(first.data, second.data, equal_nan=True):
        raise InputError(f"{first.name} and {second.name} hold the same voxels; give two different scans")
    first, second = prepare_spect(first), prepare_spect(second)
    shown = anatomy[0] if anatomy else first
    return first, second, replace(checked(shown), stored_dtype=shown.stored_dtype)
