"""Raters' points and curves: Slicer's .mrk.json and .fcsv, and tables. All come out in RAS mm."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from .files import extension, read_json, reading
from .tables import POINT_EXTENSIONS, column_of, parse_point, read_headed_rows

EXTENSIONS = (".fcsv", ".json", *POINT_EXTENSIONS)
_LABEL_HEADINGS = ("label", "name", "landmark", "fiducial", "structure", "point", "id")
_SIGNS = {"RAS": (1, 1, 1), "0": (1, 1, 1), "LPS": (-1, -1, 1), "1": (-1, -1, 1)}
_MM_A_UNIT = {"mm": 1.0, "um": 1e-3}
_CURVE_STEP, _MOST_CURVE_POINTS = 0.5, 5000


@dataclass(frozen=True, eq=False)
class Mark:
    """One point, or the points along one curve."""

    label: str
    points: np.ndarray


def _to_ras(path: Path, system: Any) -> np.ndarray:
    if str(system).strip().upper() not in _SIGNS:
        stated = f"is {system!r}" if system else "is not stated"
        raise InputError(f"{path}: its coordinate system {stated}; it must be RAS or LPS, which decides left and right")
    return np.array(_SIGNS[str(system).strip().upper()], float)


def _read_table(path: Path) -> list[Mark]:
    from_slicer = extension(path) == ".fcsv"
    header, columns, rows = read_headed_rows(path, "ras", "lps", "xyz", *([] if from_slicer else ["xy"]))
    stated = re.search(r"coordinate ?system\W*?=\W*(\w+)", path.read_text(encoding="utf-8-sig"), re.IGNORECASE)
    system = {"r": "RAS", "l": "LPS"}.get(header[columns[0]].strip().lower()[0])
    signs = _to_ras(path, system or (stated[1] if stated else None if from_slicer else "RAS"))[: len(columns)]
    named, defined = column_of(header, *_LABEL_HEADINGS), column_of(header, "defined")
    others = [name.strip() for at, name in enumerate(header) if name.strip() and at not in (*columns, defined)]
    if named is None and others:  # matching rows by their order instead could pair the wrong points
        raise InputError(f"{path}: no column is headed label or name; if {others[0]!r} holds the labels, head it so")
    # Slicer puts each point's status after the last heading, and 2 means placed.
    status, placed = (len(header), ("2", "")) if from_slicer else (defined, ("1", "true", ""))
    marks = []
    for number, (line, row) in enumerate(rows, 1):
        if len(row) < len(header) and (from_slicer or system):
            raise InputError(f"{path}: line {line} has fewer cells than there are headings")
        flag = row[status].strip().lower() if status is not None and status < len(row) else ""
        if flag not in placed and (flag.isdecimal() or flag == "false"):
            continue
        label = str(number) if named is None else row[named] if named < len(row) else ""
        if not label.strip():
            raise InputError(f"{path}: line {line} has no label")
        point = parse_point(path, line, row[: len(header)] if from_slicer else row, header, columns)
        marks.append(Mark(label, signs * point[None]))
    return marks


def _along_curve(points: np.ndarray, closed: bool, straight: bool) -> np.ndarray:
    """Evenly spaced points of the spline through the control points."""
    from scipy.interpolate import make_interp_spline

    points = np.vstack([points, points[0]]) if closed else points
    points = points[np.append(True, np.linalg.norm(np.diff(points, axis=0), axis=1) > 1e-6)]
    if len(points) < 2:
        return points
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    count = int(min(along[-1] / _CURVE_STEP + 2, _MOST_CURVE_POINTS))
    degree, ends = (1, None) if straight or len(points) < 3 + closed else (3, "periodic" if closed else "natural")
    points[-1] = points[0] if closed else points[-1]
    return np.asarray(
        make_interp_spline(along, points, degree, bc_type=ends)(np.linspace(0, along[-1], count, not closed))
    )


def _read_markups(path: Path) -> list[Mark]:
    content, marks = read_json(path), []
    with reading(path, "Slicer's markups"):
        for markup in content["markups"]:
            unit = markup.get("coordinateUnits", "mm")
            if (unit := unit if isinstance(unit, str) else unit[0]) not in _MM_A_UNIT:
                raise InputError(f"{path}: its length unit is {unit!r}, not mm or um")
            scale = _MM_A_UNIT[unit] * _to_ras(path, markup.get("coordinateSystem"))
            placed = [p for p in markup.get("controlPoints", []) if p.get("positionStatus", "defined") == "defined"]
            if not placed:
                continue
            points = np.array([point["position"] for point in placed], float).reshape(len(placed), 3) * scale
            if not np.isfinite(points).all():
                raise InputError(f"{path}: a point's position is not three numbers")
            labels = [str(point.get("label") or number) for number, point in enumerate(placed, 1)]
            if (kind := markup.get("type", "Fiducial")) == "Fiducial":
                marks += [Mark(label, point[None]) for label, point in zip(labels, points, strict=True)]
            elif kind in ("Line", "Curve", "ClosedCurve"):
                # Slicer labels a curve's points NAME-1, NAME-2 and so on.
                name = markup.get("name") or re.sub(r"-?\d+$", "", labels[0]) or path.name.split(".")[0]
                marks.append(Mark(name, _along_curve(points, kind == "ClosedCurve", kind == "Line")))
            else:
                raise InputError(f"{path}: a markup of type {kind!r} is neither points nor a curve")
    return marks


def read_marks(path: Path) -> list[Mark]:
    """In a table of coordinates alone, the rows' numbers are the labels."""
    marks = _read_markups(path) if extension(path) == ".json" else _read_table(path)
    if not marks:
        raise InputError(f"{path}: it has no placed point")
    return marks
