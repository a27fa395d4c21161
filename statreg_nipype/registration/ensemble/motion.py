"""Motion parameters and framewise displacement, under the column names of fMRIPrep."""

from typing import Any

import numpy as np

from ...core.geometry import lift, nearest_rotation
from .align import Ensemble

PARAMETERS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
COLUMNS = (*PARAMETERS, "framewise_displacement")
_HEAD_RADIUS = 50.0  # mm, as in Power et al. (2012)


def motion_parameters(matrix: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """How far the centre moves in RAS mm, and the radians of the rotation Rz Ry Rx about it."""
    matrix, r, point = lift(matrix), nearest_rotation(matrix), np.append(np.append(centre, 0)[:3], 1)
    angles = np.arctan2(r[2, 1], r[2, 2]), -np.arcsin(np.clip(r[2, 0], -1, 1)), np.arctan2(r[1, 0], r[0, 0])
    return np.append((matrix @ point - point)[:3], angles)


def motion_table(result: Ensemble) -> list[dict[str, Any]]:
    """One row a member, about the centre of the reference's grid. None marks what is not known."""
    centre = result.members[result.reference].grid.centre
    values = np.full((len(result.members), len(PARAMETERS)), np.nan)
    for index in result.aligned:
        values[index] = motion_parameters(result.from_reference(index).matrix, centre)
    changes = np.diff(values, axis=0, prepend=np.nan)
    turns = np.abs((changes[:, 3:] + np.pi) % (2 * np.pi) - np.pi)
    rows = np.column_stack([values, np.abs(changes[:, :3]).sum(1) + _HEAD_RADIUS * turns.sum(1)])
    return [
        {
            name: None if np.isnan(value) else round(float(value), 6) + 0.0
            for name, value in zip(COLUMNS, row, strict=True)
        }
        for row in rows
    ]
