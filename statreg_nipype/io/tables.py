"""Tables: the TSV files that we write, and lists of points as people save them."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from .files import PathLike, reading, write_text

POINT_EXTENSIONS = (".csv", ".tsv", ".txt")
MISSING = "n/a"


def _cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = MISSING if value is None else str(value)
    is_number = re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) and not is_number else text


def write_rows(path: PathLike, rows: Iterable[Iterable[Any]], delimiter: str = "\t") -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    write_text(path, text.getvalue())


def write_table(path: PathLike, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    write_rows(path, [columns, *([row[column] for column in columns] for row in rows)])


def read_table(path: PathLike) -> list[dict[str, str]]:
    """One of our own tables."""
    with reading(Path(path), "a table"), Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _heading(cell: str) -> str:
    return re.sub(r"\s*[(\[_ ]\s*mm\s*[)\]]?$", "", cell.strip().lower())


def column_of(header: list[str], *names: str) -> int | None:
    """Where the first of these headings is."""
    headings = [_heading(cell) for cell in header]
    return next((headings.index(name) for name in names if name in headings), None)


def _is_remark(row: list[str]) -> bool:
    """A comment, or a row that only gives the unit."""
    units = {cell.strip(" ()[]-").lower() for cell in row}
    return row[0].startswith("#") or units <= {"", "mm"}


def read_headed_rows(path: Path, *layouts: Sequence[str]) -> tuple[list[str], list[int], list[tuple[int, list[str]]]]:
    """A user's table, from the first line that has every heading of one of the layouts.

    Returns the headings, where that layout's columns are, and the rows below with their line numbers.
    """
    with reading(path, "a table in UTF-8"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    for start, line in enumerate(lines):
        for delimiter in "\t,;| ":
            header = next(csv.reader([line.lstrip("#").strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
            names = [_heading(cell) for cell in header]
            for layout in layouts:
                if all(name in names for name in layout):
                    if any(names.count(name) > 1 for name in layout):
                        raise InputError(f"{path}: line {start + 1} has two columns of the same name")
                    body = csv.reader(
                        (text.strip(" ") for text in lines[start + 1 :]), delimiter=delimiter, skipinitialspace=True
                    )
                    rows = [(start + 1 + body.line_num, row) for row in body if "".join(row).strip()]
                    rows = [(n, row) for n, row in rows if row != header and not _is_remark(row)]
                    return header, [names.index(name) for name in layout], rows
    raise InputError(f"{path}: no line has the headings {', '.join(layouts[-1])}")


@dataclass(frozen=True, eq=False)
class PointTable:
    """Points, with the other columns that came with them."""

    points: np.ndarray
    header: list[str]
    columns: list[int]
    rows: list[list[str]]

    def save(self, path: PathLike, points: np.ndarray) -> None:
        """Write the table with these points in place of its own."""
        rows = [list(row) for row in self.rows]
        for row, point in zip(rows, points, strict=True):
            for column, value in zip(self.columns, point, strict=True):
                row[column] = f"{value:.6f}"
        write_rows(path, [self.header, *rows], "," if Path(path).suffix.lower() == ".csv" else "\t")


def parse_point(path: Path, line: int, row: list[str], header: list[str], columns: list[int]) -> np.ndarray:
    if "".join(row[len(header) :]).strip():
        raise InputError(f"{path}: line {line} has more cells than there are headings")
    with suppress(ValueError, IndexError):
        # No coordinate in mm needs a thousands separator, so a comma inside a cell is a decimal comma.
        point = np.array([float(row[column].replace(",", ".").replace("\N{MINUS SIGN}", "-")) for column in columns])
        if np.isfinite(point).all():
            return point
    raise InputError(f"{path}: line {line} does not give {len(columns)} numbers for a point")


def read_points(path: PathLike) -> PointTable:
    """A table with columns x, y and (in 3-D) z."""
    header, columns, rows = read_headed_rows(Path(path), "xyz", "xy")
    if not rows:
        raise InputError(f"{path}: the table has no points")
    points = np.array([parse_point(Path(path), line, row, header, columns) for line, row in rows])
    return PointTable(points, header, columns, [row for _, row in rows])
