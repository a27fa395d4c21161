"""``register_ensemble``: the way in to ensemble registration."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ...core.errors import AlignmentError, InputError, require_choice
from ...core.image import Image
from ...core.resampling import resample_image
from ...core.threads import concurrently, use_threads
from ...core.transforms import LinearTransform, chain, identity
from ...io.images import load_image
from ..options import ASSIGNMENTS, LINEAR_TRANSFORMS
from ..scene import Scene, check_comparable, checked, world_transform
from .descent import Method
from .strategy import align

log = logging.getLogger(__name__)

MAX_MEMBERS, MAX_CLUSTERS = 5000, 64


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A result. ``transforms[i]`` maps points of the first member to points of member i."""

    transforms: list[LinearTransform]
    failures: dict[int, str]
    """Why each member that could not be aligned could not, by its index. Its transform means nothing."""
    method: Method
    members: list[Image] = field(repr=False)
    series: Image | None = field(default=None, repr=False)
    """The 4-D image, if the members are its frames."""

    @property
    def trusted(self) -> bool:
        return not self.failures

    @property
    def aligned(self) -> list[int]:
        return [index for index in range(len(self.members)) if index not in self.failures]

    @property
    def reference(self) -> int:
        """The first member that was aligned. Resampled images and motion parameters are relative to it."""
        return min(self.aligned, default=0)

    def from_reference(self, index: int) -> LinearTransform:
        found = chain(self.transforms[self.reference].inverse(), self.transforms[index])
        assert isinstance(found, LinearTransform)
        return found

    def warped(self, index: int) -> Image:
        return resample_image(self.members[index], self.members[self.reference], self.from_reference(index))

    @property
    def complaint(self) -> str:
        named = [f"{self.members[index].name} ({reason})" for index, reason in sorted(self.failures.items())]
        more = f"; and {len(named) - 5} more" if len(named) > 5 else ""
        return f"{len(named)} of {len(self.members)} members could not be aligned: {'; '.join(named[:5])}{more}"

    def require_trusted(self) -> None:
        if self.failures:
            raise AlignmentError(self.complaint)


def _load_members(images: Any, assume_orientation: str | None) -> tuple[list[Image], Image | None]:
    single = isinstance(images, str | os.PathLike) or hasattr(images, "affine") or hasattr(images, "GetSpacing")
    sources = [images] if single else list(images)
    loaded = concurrently(
        *(partial(load_image, source, assume_orientation, f"member {n}") for n, source in enumerate(sources, 1))
    )
    members = []
    for number, image in enumerate(loaded, 1):
        name = f"member {number}" if image.name == "image" and len(loaded) > 1 else image.name
        frames = enumerate(image.frames(), 1)
        members += [replace(frame, name=f"{name}, frame {n}" if image.is_series else name) for n, frame in frames]
    if not 2 <= len(members) <= MAX_MEMBERS:
        raise InputError(f"an ensemble has from 2 to {MAX_MEMBERS} images or frames, not {len(members)}")
    for member in members[1:]:
        check_comparable(members[0], member)
    return members, loaded[0] if len(loaded) == 1 else None


def _fault(member: Image) -> str:
    """What keeps a member from taking part at all, such as being blank."""
    try:
        checked(member)
    except InputError as failure:
        return str(failure).removeprefix(f"{member.name}: ")
    return ""


def register_ensemble(
    images: Sequence[Any] | Any,
    transform: str = "rigid",
    *,
    mask: Any = None,
    assignment: str = "soft",
    clusters: int | None = None,
    local_contrast: bool = True,
    assume_orientation: str | None = None,
    num_threads: int | None = None,
) -> Ensemble:
    """Align several images of any modalities at once. Each is anything that ``load_image`` takes.

    Parameters
    ----------
    images : a list; a 4-D image counts as its frames.
    transform : "rigid" or "affine".
    mask : the region of interest, in the first member's space.
    assignment : "soft", or "hard" for the paper's nearest cluster.
    clusters : their number; chosen for each level if not given.
    local_contrast : whether the finest level compares local contrast rather than intensity.

    More than 16 members of one contrast form one cluster, whatever the last three say. The result's ``failures``
    names the members that could not be aligned, and ``require_trusted()`` raises if there are any.
    """
    require_choice("transform", transform, LINEAR_TRANSFORMS)
    require_choice("assignment", assignment, ASSIGNMENTS)
    if clusters is not None and not 1 <= clusters <= MAX_CLUSTERS:
        raise InputError(f"the number of clusters must be from 1 to {MAX_CLUSTERS}, not {clusters}")
    method = Method(transform, assignment == "hard", clusters, local_contrast)
    with use_threads(num_threads):
        members, series = _load_members(images, assume_orientation)
        region = None if mask is None else load_image(mask, assume_orientation, "the mask")
        if region:
            check_comparable(members[0], region)
        failures = {index: fault for index, member in enumerate(members) if (fault := _fault(member))}
        usable = [index for index in range(len(members)) if index not in failures]
        if len(usable) < 2:
            raise InputError(f"{members[min(failures)].name}: {failures[min(failures)]}")
        scenes = concurrently(*(partial(Scene, members[d], region if d == usable[0] else None) for d in usable))
        poses, strays = align(scenes, method)
    transforms = [identity(members[0].ndim)] * len(members)
    for index, scene, pose in zip(usable[1:], scenes[1:], poses[1:], strict=True):
        transforms[index] = world_transform(scenes[0], scene, pose @ np.linalg.inv(poses[0]))
    result = Ensemble(transforms, failures | {usable[d]: why for d, why in strays.items()}, method, members, series)
    if result.failures:
        log.warning("%s.", result.complaint)
    return result
