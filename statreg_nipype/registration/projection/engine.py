"""Rigid registration of two images of one modality, from 1-D projections."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.errors import InputError
from ...core.filters import smooth
from ...core.geometry import from_parts
from ...core.image import Image
from ...core.resampling import resample_image
from ...core.threads import concurrently
from ...core.transforms import LinearTransform
from ...density.joint import Tuning
from ..contrast import suitable_metric
from ..linear import assess, descend_from, register_linear
from ..scene import Scene, centred_matrix, world_transform
from ..verdict import Verdict
from .fitting import NoOverlap
from .level import Level
from .rays import Projector

_LEVELS = {3: (10, 20, 36), 2: (15, 40, 150)}  # resolutions, as parts of the object's radius
_MOST_DISAGREEMENT = 0.025  # of the radius; 2 mm in a head


def _object_alone(scene: Scene, finest: float, radius: float) -> Image:
    """Without thin things apart from the object, such as a head holder. They would be in every projection."""
    image, coarse = scene.pyramid.at(finest), scene.pyramid.at(max(radius / 16, finest))
    some = coarse.data.ravel("K")[::29]
    if scene.ndim == 2 or not (some <= scene.threshold).any():
        return image
    background = np.median(some[some <= scene.threshold])
    bright = coarse.with_data(coarse.data > 0.4 * background + 0.6 * scene.threshold)
    body = coarse.with_data(smooth(bright, radius / 6).data > 0.45)
    if body.data.sum() < bright.data.sum() / 2:  # the object is itself thin, as vessels are
        return image
    kept = resample_image(body.with_data(np.minimum(8 * smooth(body, radius / 8).data, 1)), image)
    return image.with_data(background + kept.data * (image.data - background))


def _projector(device: str) -> type[Projector]:
    if device == "cpu":
        return Projector
    from .cuda import CudaProjector, require_gpu

    require_gpu()
    return CudaProjector


def _first_level(level: Level, start: np.ndarray) -> np.ndarray:
    """The sweeps reach furthest but can be misled, so the start itself, and centre on centre, are tried too."""
    found = [level.solve_coupled(start)]
    for other in (lambda: level.sweep(start), lambda: from_parts(start[:3, :3])):
        with suppress(NoOverlap):
            found.append(level.solve_coupled(other()))
    return max(found, key=level.correlation)


def align_projections(
    fixed: Scene, moving: Scene, start: LinearTransform, projector: type[Projector], coupled: bool
) -> LinearTransform:
    if moving.depth < fixed.depth:  # the bundles follow the fixed image's axes, and so fit a slab only if it is that
        return align_projections(moving, fixed, start.inverse(), projector, coupled).inverse()
    pixel, radius = max(scene.image.grid.spacing.min() for scene in (fixed, moving)), fixed.radius
    resolutions = sorted({max(radius / part, pixel) for part in _LEVELS[fixed.ndim]}, reverse=True)

    def prepared(scene: Scene) -> Scene:
        alone = scene.showing(_object_alone(scene, resolutions[-1], radius), resolutions[-1])
        alone.pyramid.build(resolutions)
        return alone

    scenes = concurrently(partial(prepared, fixed), partial(prepared, moving))
    levels = [Level(scenes[0], scenes[1], resolution, projector) for resolution in resolutions]
    pose = centred_matrix(fixed, moving, start) @ levels[0].fixed_pose
    pose = _first_level(levels[0], pose) if coupled else levels[0].sweep(pose)
    with suppress(NoOverlap):  # it has run off, which the verdict will say
        for level in levels[1:]:
            pose = level.solve_coupled(pose) if coupled else level.sweep(pose)
    return world_transform(fixed, moving, pose @ levels[0].fixed_pose.T)


def register_projection(
    fixed: Scene, moving: Scene, start: LinearTransform, device: str, coupled: bool
) -> tuple[LinearTransform, Verdict]:
    """Projections can agree where the images do not, so the sampled measure checks the result."""
    try:
        found = align_projections(fixed, moving, start, _projector(device), coupled)
    except NoOverlap as failure:
        raise InputError(
            f"{fixed.name} and {moving.name} do not overlap, so there is nothing to project; give an initial "
            "transform, or use the default method, which searches"
        ) from failure
    verdict, nearby = assess(fixed, moving, found, Tuning()), descend_from(fixed, moving, found, "rigid", "nmi", 1)
    points = fixed.centre + fixed.radius * np.vstack([np.eye(fixed.ndim), -np.eye(fixed.ndim)])
    apart = np.linalg.norm(found.map_points(points) - nearby.map_points(points), axis=1).mean()
    settled = verdict.trusted and apart < max(_MOST_DISAGREEMENT * fixed.radius, fixed.image.grid.spacing.min() / 2)
    aligned = found if settled else register_linear(fixed, moving, "rigid", "nmi", Tuning(), start, search=True)[0]
    if suitable_metric(fixed, moving, aligned) != "lncc":
        raise InputError(
            f"{fixed.name} and {moving.name} are not of one modality, or not of one object, so their projections "
            "cannot be compared; use the default method"
        )
    return found, verdict if settled else replace(
        verdict, doubt="the projections settled where the images do not fit best"
    )
