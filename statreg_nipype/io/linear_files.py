"""Linear transforms as text: ITK's .tfm, written here so that a command need not load SimpleITK, and FSL's matrices."""

import numpy as np

from ..core.errors import InputError
from ..core.geometry import flip_ras_lps, from_parts
from ..core.image import Image
from ..core.transforms import LinearTransform


def lps_matrix(transform: LinearTransform) -> np.ndarray:
    return flip_ras_lps(transform.ndim) @ transform.matrix @ flip_ras_lps(transform.ndim)


def _line(numbers: np.ndarray) -> str:
    return " ".join(repr(number + 0.0) for number in numbers.ravel().tolist())


def itk_text(transform: LinearTransform) -> str:
    matrix, ndim = lps_matrix(transform), transform.ndim
    return (
        f"#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_{ndim}_{ndim}\n"
        f"Parameters: {_line(matrix[:-1, :-1])} {_line(matrix[:-1, -1])}\nFixedParameters: {_line(np.zeros(ndim))}\n"
    )


def _world_to_fsl(image: Image) -> np.ndarray:
    """FSL counts millimetres along the voxel axes, with the first reversed where they form a right-handed set."""
    if image.ndim != 3:
        raise InputError(f"{image.name}: FSL matrices are for 3-D images")
    scaled = from_parts(np.diag(image.grid.spacing))
    if image.oriented and np.linalg.det(image.affine) > 0:
        scaled[0] = [-scaled[0, 0], 0, 0, scaled[0, 0] * (image.grid.shape[0] - 1)]
    return scaled @ np.linalg.inv(image.affine)


def fsl_text(transform: LinearTransform, fixed: Image, moving: Image) -> str:
    """FLIRT's matrix runs the other way, from the moving image to the fixed."""
    matrix = _world_to_fsl(fixed) @ transform.inverse().matrix @ np.linalg.inv(_world_to_fsl(moving))
    return "".join(_line(row) + "\n" for row in matrix)


def from_fsl(matrix: np.ndarray, fixed: Image, moving: Image) -> LinearTransform:
    return LinearTransform(np.linalg.inv(_world_to_fsl(fixed)) @ matrix @ _world_to_fsl(moving)).inverse()
