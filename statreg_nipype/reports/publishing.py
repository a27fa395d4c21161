"""Putting a subject's results in the output folder.

The folder never mixes two runs, and an earlier run is never lost: if it differs, it moves into superseded/ as a zip
file.
"""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .. import __version__
from ..io.files import same_result, write_json, writing
from ..spect.derivatives import FAILURE, FORMAT_VERSION, StudyResults
from .pages import write_page, write_subject_page


def _our_files(root: Path, subject: str) -> list[Path]:
    """Relative paths, the page first. Files that others put in the subject's folder are not ours."""
    name = f"sub-{subject}"
    below = [path.relative_to(root) for path in sorted((root / name).rglob("*")) if path.is_file()]
    ours = [path for path in below if any(part.startswith(f"{name}_") for part in path.parts[-2:])]
    return [Path(f"{name}.html")] * (root / f"{name}.html").is_file() + ours


def _retire(output: Path, subject: str, successor: Path) -> None:
    earlier = _our_files(output, subject)
    unchanged = all(same_result(output / path, successor / path) for path in earlier)
    if not unchanged and not (output / f"sub-{subject}" / f"sub-{subject}_{FAILURE}").exists():
        names = (output / "superseded" / f"sub-{subject}_{number}.zip" for number in count(1))
        with (
            writing(next(name for name in names if not name.exists())) as scratch,
            zipfile.ZipFile(scratch, "w", strict_timestamps=False) as archive,
        ):
            for path in earlier:
                archive.write(output / path, path)
    for path in earlier:
        (output / path).unlink()
    for folder in sorted({output / parent for path in earlier for parent in path.parents[:-1]}, reverse=True):
        if not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def _publishing(output: Path, subject: str) -> Iterator[Path]:
    """A scratch copy of the output folder.

    The old page goes first and the new one comes last, so a page means a whole result.
    """
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=output) as name:
        yield (scratch := Path(name))
        _retire(output, subject, scratch)
        for path in reversed(_our_files(scratch, subject)):
            (output / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch / path).replace(output / path)
    if not (description := output / "dataset_description.json").exists():
        made_by = [{"Name": "statreg_nipype", "Version": __version__}]
        write_json(
            description,
            {"Name": "SPECT subtraction", "BIDSVersion": "1.10.0", "DatasetType": "derivative", "GeneratedBy": made_by},
        )


def publish_results(output: Path, subject: str, studies: list[Path]) -> Path:
    with _publishing(output, subject) as scratch:
        for study in studies:
            shutil.copytree(study, scratch / f"sub-{subject}", dirs_exist_ok=True)
        write_subject_page(scratch / f"sub-{subject}.html", subject, StudyResults.below(scratch / f"sub-{subject}"))
    return output / f"sub-{subject}.html"


def publish_failure(output: Path, subject: str, reason: str) -> None:
    with _publishing(output, subject) as scratch:
        write_json(
            scratch / f"sub-{subject}" / f"sub-{subject}_{FAILURE}", {"FormatVersion": FORMAT_VERSION, "Reason": reason}
        )
        write_page(scratch / f"sub-{subject}.html", "failure.html", subject=subject, reason=reason)
