"""Opening and writing files. Nothing half-written ever stands under its final name."""

import filecmp
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import InputError, StatregError

PathLike = str | os.PathLike[str]


def extension(path: Path) -> str:
    """The lower-case extension, with the one before it if that is ``.gz``."""
    return "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:]).lower()


def stem(path: Path) -> str:
    return path.name[: len(path.name) - len(extension(path))]


def require_present(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into one line that names the file."""
    require_present(path)
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    try:
        yield
    except (StatregError, MemoryError):
        raise
    except PermissionError as failure:
        raise InputError(f"{path}: permission denied") from failure
    except Exception as failure:
        detail = (str(failure).strip().splitlines() or [type(failure).__name__])[-1][:160]
        raise InputError(
            f"{path}: not readable as {kind}; it is truncated, damaged or something else ({detail})"
        ) from failure


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` only once all have been written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        yield Path(scratch)
        for written in sorted(Path(scratch).iterdir()):
            written.replace(folder / written.name)


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """A scratch path that becomes ``path`` when the block ends well."""
    with staging(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def write_text(path: PathLike, text: str) -> None:
    with writing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: PathLike, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_json(path: PathLike) -> dict[str, Any]:
    with reading(Path(path), "JSON"):
        return dict(json.loads(Path(path).read_bytes()))


def same_result(first: Path, second: Path) -> bool:
    """Whether two of our outputs are alike.

    HDF5 and DICOM files hold the time, and follow from the files beside them.
    """
    both = first.is_file() and second.is_file()
    return both and (extension(first) in (".h5", ".dcm") or filecmp.cmp(first, second, shallow=False))


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[PathLike | None]) -> None:
    """Refuse to write over an input, or into an input folder."""
    sources = [Path(source) for source in inputs if source and Path(source).exists()]
    for output in outputs:
        for source in sources:
            if (output.exists() and output.samefile(source)) or output.resolve().is_relative_to(source.resolve()):
                raise InputError(f"{output}: writing here would change the input {source}; choose another place")
