"""The bundled MNI152 template, and how it is fitted to a patient."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ..core.filters import Pyramid, smooth
from ..core.geometry import from_parts, nearest_rotation
from ..core.image import Grid, Image
from ..core.resampling import resample_image
from ..core.sampling import scatter_points
from ..core.transforms import LinearTransform, Transform
from ..io.images import load_image
from ..registration.landmarks import register_landmarks
from ..registration.pairwise import Registration, register
from ..registration.scene import checked

DATA = Path(__file__).parents[1] / "data"
CSF, GREY, WHITE = 19, 43, 55  # in the template's T1
BRAIN_CENTRE = np.array([0.0, -18.0, 8.0])
_RESOLUTION = 3.0  # mm; finer would not change a region's name at the resolution of SPECT
_STIFFNESS = 4.0


@cache
def bundled(name: str) -> Image:
    return replace(load_image(DATA / f"{name}.nii.gz"), name="the MNI152 template")


def perfusion(t1: Image, brain: Image) -> Image:
    """Tracer uptake as the template's tissues would show it: grey matter 1, white a third, the scalp a little."""
    inside, outside = np.interp(t1.data, [CSF, GREY, WHITE], [0, 1, 0.35]), np.interp(t1.data, [5, 25], [0, 0.12])
    return t1.with_data((brain.data * inside + (1 - brain.data) * outside).astype(np.float32))


@cache
def _targets() -> tuple[Image, Image, Image]:
    """The T1, the look of a SPECT, and the brain with a margin, at the working resolution."""
    t1, brain = (Pyramid(bundled(name)).at(2.0) for name in ("T1w", "brain_mask"))
    margin = brain.with_data(smooth(brain, 8.0).data > 0.05)
    return Pyramid(t1).at(_RESOLUTION), smooth(perfusion(t1, brain), 13.0), margin


def register_template(image: Image, is_mri: bool) -> Registration:
    """Map a patient's points to MNI coordinates: affinely from a SPECT, and with a smooth field too from an MRI."""
    t1, spect, margin = _targets()
    if not is_mri:
        return register(image, spect, "affine")
    # The mask lets a skull-stripped MRI fit as well as a whole head.
    coarse = Pyramid(checked(image)).at(_RESOLUTION)
    return register(coarse, t1, "curvature", moving_mask=margin, stiffness=_STIFFNESS)


def brain_mask(to_template: Transform, grid: Grid) -> Image:
    """The brain and about 3 mm round it, where the blur of SPECT still puts cortex."""
    mask = resample_image(smooth(_brain_2mm(), 8.0), grid, to_template)
    return mask.with_data(mask.data > 0.2)


@cache
def _brain_2mm() -> Image:
    return Pyramid(bundled("brain_mask")).at(2.0)


def head_frame(to_template: Transform) -> LinearTransform:
    """The rigid map from an upright head's coordinates, about the centre of the brain, to the patient's."""
    affine = to_template.parts[-1]
    assert isinstance(affine, LinearTransform)
    near = affine.inverse().map_points(scatter_points(_brain_2mm(), 2000).T)
    fitted = register_landmarks(to_template.map_points(near), near, "affine")
    return LinearTransform(from_parts(nearest_rotation(fitted.matrix), fitted.map_points(BRAIN_CENTRE)))


def analysis_grid(to_template: Transform, spacing: float = 2.5) -> Grid:
    """A grid along the world's axes that holds the patient's brain with room to spare."""
    points = to_template.parts[-1].inverse().map_points(scatter_points(_brain_2mm(), 20_000).T)
    corners = np.array([np.floor((points.min(0) - 18) / spacing), np.ceil((points.max(0) + 18) / spacing)]) * spacing
    return Grid.around(corners, spacing)
