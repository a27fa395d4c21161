"""Checks that a scan's header has not turned or mirrored the patient."""

import numpy as np

from ..core.errors import AlignmentError
from ..core.geometry import rotation_degrees
from ..core.image import Image
from ..core.transforms import LinearTransform, Transform, chain
from ..registration.linear import information_after_descent
from ..registration.scene import Scene

MAX_TILT = 80  # degrees. No head lies like this in a scanner, but a reversed axis is recovered as a half turn.
MIRROR_MARGIN = 1.04


def check_upright(name: str, frame: LinearTransform) -> float:
    """``frame`` takes an upright head into the scan. Returns its angle in degrees."""
    if (tilt := rotation_degrees(frame.matrix)) > MAX_TILT:
        raise AlignmentError(
            f"{name}: the head lies turned by {tilt:.0f} degrees, which suggests an upside-down or back-to-front scan; "
            "its header is probably wrong, and may have left and right swapped"
        )
    return tilt


def _check_unmirrored(fixed: Image, moving: Image, transform: LinearTransform, frame: LinearTransform) -> float:
    """Stop if ``moving`` fits clearly better when mirrored. Heads are symmetric enough to align well either way.

    ``frame`` takes an upright head into ``fixed``. Returns the information when mirrored, relative to that as stored.
    """
    mirrored = chain(frame.inverse(), LinearTransform(np.diag([-1.0, 1, 1, 1])), frame, transform)
    assert isinstance(mirrored, LinearTransform)
    as_stored, as_mirrored = information_after_descent(Scene(fixed), Scene(moving), [transform, mirrored])
    if (ratio := float(as_mirrored / as_stored)) > MIRROR_MARGIN:
        raise AlignmentError(
            f"{moving.name} fits {fixed.name} {ratio - 1:.0%} better when mirrored, "
            "so one of them probably has left and right swapped"
        )
    return ratio


def check_sides(images: list[Image], steps: list[Transform], frame: LinearTransform) -> list[dict[str, float]]:
    """Check each image after the first against the one before it, to which ``steps`` aligned it.

    ``frame`` takes an upright head into the first image. Returns the evidence for each of the others.
    """
    evidence = []
    for fixed, moving, step in zip(images, images[1:], steps, strict=False):
        assert isinstance(step, LinearTransform)
        onward = LinearTransform(step.matrix @ frame.matrix)
        tilt = check_upright(moving.name, onward)
        evidence.append({"TiltDegrees": tilt, "MirroredFit": _check_unmirrored(fixed, moving, step, frame)})
        frame = onward
    return evidence
