"""Aligning all of a patient's scans as one ensemble."""

from dataclasses import replace

import numpy as np

from ..core.errors import AlignmentError
from ..core.image import Image
from ..core.transforms import LinearTransform, Transform, chain
from ..registration.ensemble.align import register_ensemble


def _placed(image: Image, from_ictal: Transform) -> Image:
    assert isinstance(from_ictal, LinearTransform)
    return replace(image, affine=np.linalg.inv(from_ictal.matrix) @ image.affine)


def align_together(
    ictal: Image, interictal: Image, mri: Image | None, others: list[Image], starts: list[Transform]
) -> list[Transform]:
    """Refine the maps from ictal points to interictal, and from MRI points to ictal. ``others`` only lend support."""
    to_interictal, to_ictal = starts
    needed = [ictal, _placed(interictal, to_interictal), *([_placed(mri, to_ictal.inverse())] if mri else [])]
    result = register_ensemble(needed + others, local_contrast=False)
    if any(index < len(needed) for index in result.failures):
        raise AlignmentError(result.complaint)
    found = result.transforms
    return [chain(found[1], to_interictal), chain(to_ictal, found[2].inverse()) if mri else to_ictal]
