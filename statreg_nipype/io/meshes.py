"""Surface meshes, in LPS and saying so, as Slicer expects."""

from pathlib import Path

import numpy as np

from ..core.errors import InputError
from .files import PathLike, extension, write_text

_EXTENSIONS = (".vtk", ".ply", ".obj")


def check_mesh_name(path: PathLike) -> None:
    if extension(Path(path)) not in _EXTENSIONS:
        raise InputError(f"{path}: meshes are written as {', '.join(_EXTENSIONS)}")


def _lines(rows: np.ndarray, pattern: str) -> str:
    return "".join(pattern.format(*row) + "\n" for row in rows.tolist())


def save_mesh(path: PathLike, vertices: np.ndarray, faces: np.ndarray) -> None:
    """``vertices`` are in RAS mm."""
    check_mesh_name(path)
    lps, point, kind = vertices * [-1, -1, 1], "{:.4f} {:.4f} {:.4f}", extension(Path(path))
    if kind == ".obj":
        text = "# SPACE=LPS\n" + _lines(lps, f"v {point}") + _lines(faces + 1, "f {} {} {}")
    elif kind == ".ply":
        text = f"ply\nformat ascii 1.0\ncomment SPACE=LPS\nelement vertex {len(lps)}\n"
        text += "".join(f"property float {axis}\n" for axis in "xyz")
        text += f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
        text += _lines(lps, point) + _lines(faces, "3 {} {} {}")
    else:
        text = f"# vtk DataFile Version 3.0\nstatreg SPACE=LPS\nASCII\nDATASET POLYDATA\nPOINTS {len(lps)} float\n"
        text += _lines(lps, point) + f"POLYGONS {len(faces)} {4 * len(faces)}\n" + _lines(faces, "3 {} {} {}")
    write_text(path, text)
