"""Finding a subject's scans in a BIDS-like folder. BIDS has no SPECT; docs/data.md gives our reading of it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .files import extension, read_json, stem
from .images import EXTENSIONS

_STATE_LABEL = re.compile(r"(inter|post|peri)?ictal\d*")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


@dataclass(frozen=True)
class Study:
    """One ictal or postictal scan, with what it is compared to. ``entities`` tell it from the subject's others."""

    ictal: Path
    interictal: Path
    mri: Path | None = None
    entities: str = ""
    state: str = "ictal"
    injection_delay: float | None = None

    def __post_init__(self) -> None:
        for role in ("ictal", "interictal", "mri"):  # nodes run in folders of their own
            object.__setattr__(self, role, (path := getattr(self, role)) and Path(path).absolute())


def subject_label(text: str) -> str:
    """A label as people type it, with or without "sub-"."""
    label = re.sub("^sub-", "", text.strip().rstrip("/"), flags=re.IGNORECASE)
    if not label or re.search(r"[/\\\x00-\x1f]", label):
        raise InputError(f"{text!r} cannot be a subject's label")
    return label


def subject_folders(root: Path, labels: list[str] | None = None) -> dict[str, Path]:
    """The chosen subjects' folders, or all, by label."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    found = {
        path.name[4:]: path
        for path in sorted(root.absolute().iterdir())
        if path.is_dir() and path.name.lower().startswith("sub-")
    }
    if not found:
        raise InputError(f"{root}: it has no sub-* folder")
    if missing := [label for label in labels or [] if label not in found]:
        raise InputError(f"{root}: there is no subject {', '.join(missing)}")
    return {label: found[label] for label in labels} if labels else found


def _entities(path: Path, subject: Path) -> dict[str, str]:
    """From the session folder and the file's name, keys in lower case."""
    words = [*path.relative_to(subject).parts[:-1], *stem(path).removeprefix(subject.name).split("_")]
    pairs = [word.split("-", 1) for word in words if "-" in word]
    sessions = {value.lower() for key, value in pairs if key.lower() == "ses"}
    if len(sessions) > 1:
        raise InputError(f"{path}: its name and its folder give different sessions")
    return {key.lower(): value for key, value in pairs if key.lower() != "sub"}


def _images(subject: Path, datatypes: tuple[str, ...], suffixes: tuple[str, ...]) -> list[Path]:
    """Image files and DICOM folders; of a header and its data, the header."""
    found = [
        path
        for path in sorted([*subject.glob("*/*"), *subject.glob("*/*/*")])
        if path.parent.name.lower() in datatypes
        and (path.parent.parent == subject or path.parent.parent.name.lower().startswith("ses-"))
        and not path.name.startswith(".")
        and (path.is_dir() or (extension(path) in EXTENSIONS and extension(path) not in _PICTURES))
        and stem(path).rpartition("_")[2].lower() in suffixes
    ]
    headers = {(path.parent, stem(path)) for path in found if extension(path).startswith(".hdr")}
    return [path for path in found if not (extension(path).startswith(".img") and (path.parent, stem(path)) in headers)]


def sidecar(path: Path) -> dict[str, Any]:
    """The JSON file beside an image, with its keys in lower case; empty if there is none."""
    siblings = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    beside = [other for other in siblings if stem(other) == stem(path) and extension(other) == ".json"]
    return {key.lower(): value for key, value in read_json(beside[0]).items()} if beside else {}


def injection_delay(path: Path) -> float | None:
    """Seconds from the seizure's onset to the injection."""
    value = sidecar(path).get("injectiondelay")
    if value is None or str(value).strip().lower() in ("", "n/a"):
        return None
    if not (number := re.fullmatch(r"(-?\d+(?:\.\d+)?)\s*s?", str(value).strip())):
        raise InputError(f"{path}: InjectionDelay in its sidecar must be a number of seconds")
    return float(number[1])


def _state(path: Path, entities: dict[str, str]) -> str | None:
    stated = sidecar(path)
    labels = [
        *(entities.get(key, "") for key in ("ses", "task", "acq")),
        *(stated.get(key, "") for key in ("seizurestate", "taskname")),
    ]
    matches = [_STATE_LABEL.fullmatch(re.sub(r"[-_ ]", "", str(label).lower())) for label in labels]
    states = {f"{match[1] or ''}ictal".removeprefix("peri") for match in matches if match}
    if len(states) > 1:
        raise InputError(f"{path}: it is labelled both {' and '.join(sorted(states))}")
    return states.pop() if states else None


def _choose(role: str, candidates: list[Path], ictal: Path, subject: Path) -> Path:
    """The only candidate, or the only one in the ictal scan's session."""
    session = _entities(ictal, subject).get("ses")
    together = [path for path in candidates if session and _entities(path, subject).get("ses") == session]
    if len(chosen := together or candidates) > 1:
        listed = ", ".join(str(path.relative_to(subject.parent)) for path in chosen)
        raise InputError(
            f"{subject.name}: more than one {role} could go with {ictal.name}: {listed}; choose with "
            f"--{role.split()[0]}-filter"
        )
    return chosen[0]


def _matching(paths: list[Path], wanted: str | None, subject: Path) -> list[Path]:
    words = set(wanted.lower().split("_")) if wanted else set()
    return [path for path in paths if words <= {f"{k}-{v}".lower() for k, v in _entities(path, subject).items()}]


def find_studies(subject: Path, interictal_filter: str | None = None, mri_filter: str | None = None) -> list[Study]:
    """Pair each ictal and postictal scan. A filter such as "ses-pre_run-1" keeps the candidates with those entities."""
    states = {
        path: _state(path, _entities(path, subject)) for path in _images(subject, ("spect", "pet"), ("spect", "pet"))
    }
    seizures = [path for path, state in states.items() if state in ("ictal", "postictal")]
    baselines = _matching([path for path, state in states.items() if state == "interictal"], interictal_filter, subject)
    all_mris = _images(subject, ("anat",), ("t1w",))
    mris = _matching(all_mris, mri_filter, subject)
    if not seizures or not baselines:
        seen = ", ".join(f"{path.name} ({state or 'unlabelled'})" for path, state in states.items()) or "no scan"
        raise InputError(
            f"{subject.name}: no {'interictal' if seizures else 'ictal or postictal'} scan to use in spect/ "
            f"or pet/; found {seen}"
        )
    if all_mris and not mris:
        raise InputError(
            f"{subject.name}: no T1w matches {mri_filter}; found {', '.join(path.name for path in all_mris)}"
        )
    studies: dict[str, Study] = {}
    for ictal in seizures:
        entities = "_".join(f"{key}-{value}" for key, value in _entities(ictal, subject).items())
        if entities in studies:
            raise InputError(
                f"{subject.name}: {studies[entities].ictal.name} and {ictal.name} have the same entities; add run- to "
                "tell them apart"
            )
        # An interictal FDG PET is no baseline for a perfusion SPECT.
        alike = [path for path in baselines if path.parent.name.lower() == ictal.parent.name.lower()]
        if not alike:
            raise InputError(
                f"{subject.name}: {ictal.name} is in {ictal.parent.name}/ but no interictal scan is; both "
                "must be of one tracer"
            )
        interictal, mri = (
            _choose("interictal scan", alike, ictal, subject),
            _choose("mri", mris, ictal, subject) if mris else None,
        )
        studies[entities] = Study(ictal, interictal, mri, entities, str(states[ictal]), injection_delay(ictal))
    return list(studies.values())
