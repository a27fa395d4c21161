"""Target registration error: how far a transform sends points from where a reference transform does."""

from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.filters import Pyramid
from ..core.image import Image
from ..core.sampling import scatter_points
from ..density.quantiser import background_threshold
from ..io.transforms import load_transform
from ..registration.scene import checked


def head_points(image: Image, count: int = 200) -> np.ndarray:
    """RAS points spread evenly through the object, the dark tissue that it encloses included."""
    from scipy import ndimage

    coarse = Pyramid(checked(image)).at(float(image.grid.extent.max()) / 64)
    bright = coarse.volume > background_threshold(coarse.volume)
    filled = np.array([ndimage.binary_fill_holes(plane) for plane in bright], np.float32)
    return scatter_points(coarse.with_volume(filled, coarse.grid), count)[: image.ndim].T.astype(float)


def target_registration_error(transform: Any, reference: Any, targets: Any) -> np.ndarray:
    """The distance in mm at each RAS target of the fixed image. Transforms are anything ``load_transform`` takes."""
    points = np.atleast_2d(targets)
    if not points.size:
        raise InputError("there are no targets")
    found, truth = (load_transform(source).map_points(points) for source in (transform, reference))
    return np.linalg.norm(found - truth, axis=1)
