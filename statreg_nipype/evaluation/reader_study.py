"""The design and the scoring of a blinded reader study (Hahn 8.3, table 8.1)."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.errors import InputError
from ..core.geometry import apply_affine
from ..io.bids import subject_label
from ..io.files import read_json, reading
from ..io.tables import MISSING, parse_point, read_headed_rows

FORMAT_VERSION = 1
CERTAINTY = ("very uncertain", "uncertain", "certain", "very certain")
QUALITY = ("poor", "fair", "good")


def case_order(patients: int, random: np.random.Generator) -> list[tuple[int, int]]:
    """(patient, variant) for each case.

    A patient's two cases are half the study apart, and each variant is first as often.
    """
    order, first = random.permutation(patients), random.permutation((np.arange(patients) + random.integers(2)) % 2)
    return [
        (int(patient), int(variant) ^ half) for half in (0, 1) for patient, variant in zip(order, first, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _Reading:
    marks: np.ndarray
    certain: bool
    quality: int


def _read_versioned(path: Path) -> dict[str, Any]:
    if (content := read_json(path)).get("FormatVersion") != FORMAT_VERSION:
        raise InputError(f"{path}: it is not a reader study's file of format version {FORMAT_VERSION}")
    return content


def _readings(path: Path, key: dict[str, Any]) -> tuple[str, list[_Reading]]:
    saved = _read_versioned(path)
    if saved.get("Study") != key["Study"]:
        raise InputError(f"{path}: these answers belong to another study")
    with reading(path, "a reader's answers"):
        answers = saved["Answers"]
        if open_cases := [str(n) for n, a in enumerate(answers, 1) if None in (a["certainty"], a["quality"])]:
            raise InputError(f"{path}: these cases have no certainty or quality yet: {', '.join(open_cases)}")
        readings = []
        for case, answer in zip(key["Cases"], answers, strict=True):
            marks = [
                apply_affine(np.array(case["Slices"][m["slice"]]), np.array([m["u"], m["v"], 0]))
                for m in answer["marks"]
            ]
            readings.append(
                _Reading(
                    np.reshape(marks, (-1, 3)), answer["certainty"] >= CERTAINTY.index("certain"), answer["quality"]
                )
            )
        return str(saved["Reader"]), readings


def read_truth(path: Path) -> dict[str, np.ndarray]:
    header, (who, *axes), rows = read_headed_rows(path, ("subject", "x", "y", "z"), ("participant_id", "x", "y", "z"))
    foci: dict[str, list[np.ndarray]] = {}
    for line, row in rows:
        row = row + [""] * (len(header) - len(row))
        known = foci.setdefault(subject_label(row[who]), [])
        if any(row[axis].strip().lower() not in ("", MISSING) for axis in axes):
            known.append(parse_point(path, line, row, header, axes))
    return {subject: np.reshape(points, (-1, 3)) for subject, points in foci.items()}


def _matches(a: np.ndarray, b: np.ndarray, tolerance: float) -> int:
    """How many points pair off, one to one, within the tolerance."""
    near = np.linalg.norm(a[:, None] - b[None], axis=2) <= tolerance
    return int(near[linear_sum_assignment(near, maximize=True)].sum())


def _located(marks: np.ndarray, foci: np.ndarray, tolerance: float) -> bool:
    """Whether a known focus was marked; for a patient with none, whether nothing was."""
    return _matches(marks, foci, tolerance) > 0 if len(foci) else not len(marks)


def _percent(outcomes: list[bool]) -> float | None:
    return round(100 * float(np.mean(outcomes)), 1) if outcomes else None


def _scores(cases: list[tuple[np.ndarray | None, list[_Reading]]], tolerance: float) -> dict[str, float | None]:
    every = [one for _, readings in cases for one in readings]
    judged = [(one, foci) for foci, readings in cases if foci is not None for one in readings]
    sure = [(one, foci) for one, foci in judged if one.certain]
    pairs = [pair for _, readings in cases for pair in combinations(readings, 2)]
    return {
        "Correct number of foci (%)": _percent([len(one.marks) == len(foci) for one, foci in judged]),
        "Correct location (%)": _percent([_located(one.marks, foci, tolerance) for one, foci in judged]),
        "Certainty (%)": _percent([one.certain for one in every]),
        "Correct number of foci, certain only (%)": _percent([len(one.marks) == len(foci) for one, foci in sure]),
        "Correct location, certain only (%)": _percent([_located(one.marks, foci, tolerance) for one, foci in sure]),
        "Observer reliability (%)": _percent(
            [len(a.marks) == len(b.marks) == _matches(a.marks, b.marks, tolerance) for a, b in pairs]
        ),
        "Quality (0 to 2)": round(float(np.mean([one.quality for one in every])), 2),
    }


def score_study(study: Path, answers: list[Path], truth: Path | None, tolerance: float) -> list[list[Any]]:
    """The table: a row of headings, then one row a measure and one column a variant."""
    key, readers = _read_versioned(study / "key.json"), {}
    for path in answers:
        name, readings = _readings(path, key)
        if name in readers:
            raise InputError(f"{path}: it is a second file from the same reader; give only their latest")
        readers[name] = readings
    foci = read_truth(truth) if truth else {}
    if truth and (unknown := sorted({case["Subject"] for case in key["Cases"]} - set(foci))):
        raise InputError(f"{truth}: it has no row for subject {', '.join(unknown)}")
    cases = list(zip(key["Cases"], *readers.values(), strict=True))
    columns = [
        _scores(
            [(foci.get(case["Subject"]), readings) for case, *readings in cases if case["Variant"] == variant],
            tolerance,
        )
        for variant in (0, 1)
    ]
    return [
        ["measure", *key["Variants"]],
        *([measure, columns[0][measure], columns[1][measure]] for measure in columns[0]),
    ]
