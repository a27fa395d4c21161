"""The files that a registration leaves, the same from a node as from the command."""

from pathlib import Path

from .. import __version__
from ..io.files import write_json
from ..io.images import save_image
from .pairwise import Registration

FORMAT_VERSION = 1
_FORWARD, _BACKWARD = "from-moving_to-fixed_mode-image_xfm", "from-fixed_to-moving_mode-image_xfm"
FSL_FILE = "from-moving_to-fixed_flirt.mat"
LINEAR_FILES = {"transform": f"{_FORWARD}.tfm", "summary": "registration.json", "warped_image": "warped.nii.gz"}
CURVATURE_FILES = LINEAR_FILES | {
    "transform": f"{_FORWARD}.h5",
    "displacement_field": f"{_FORWARD}.nii.gz",
    "inverse_transform": f"{_BACKWARD}.h5",
    "jacobian": "jacobian.nii.gz",
}


def save_registration(result: Registration, folder: Path, images: bool = True, fsl: bool = False) -> dict[str, Path]:
    """Write the transform and the summary and, with ``images``, all that follows from them.

    Returns the paths by role.
    """
    curved = result.model == "curvature"
    paths = {role: folder / name for role, name in (CURVATURE_FILES if curved else LINEAR_FILES).items()}
    summary = {
        "FormatVersion": FORMAT_VERSION,
        "SoftwareVersion": __version__,
        "Transform": result.model,
        "Method": result.method,
        "Metric": result.metric,
        "Direction": "maps points of the fixed image to points of the moving image",
        "Verdict": result.verdict.as_dict(),
    }
    result.transform.save(paths["transform"])
    if images:
        save_image(result.warped, paths["warped_image"])
    if images and curved:
        result.transform.save(paths["displacement_field"], fixed=result.fixed)
        result.transform.inverse().save(paths["inverse_transform"])
        save_image(result.jacobian, paths["jacobian"])
        summary["JacobianRange"] = [round(value, 4) for value in result.jacobian_range]
    write_json(paths["summary"], summary)
    paths = paths if images else {role: paths[role] for role in ("transform", "summary")}
    if fsl:
        paths["out_matrix_file"] = folder / FSL_FILE
        result.transform.save(paths["out_matrix_file"], format="fsl", fixed=result.fixed, moving=result.moving)
    return paths
