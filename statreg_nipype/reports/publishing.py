"""Putting a subject's results in the output folder."""

import shutil
from pathlib import Path

from .. import __version__
from ..io.files import write_json
from ..io.results import Results
from ..spect.derivatives import FAILURE, FORMAT_VERSION, StudyResults
from .pages import write_page
from .subject import write_subject_page


class SubjectResults(Results):
    def __init__(self, output: Path, subject: str) -> None:
        super().__init__(output, f"sub-{subject}")
        self.subject, self._failure = subject, Path(self.name, f"{self.name}_{FAILURE}")

    def standing(self) -> list[Path]:
        """Known by their names. Files that others put in the subject's folder are not ours."""
        below = [path.relative_to(self.output) for path in (self.output / self.name).rglob("*") if path.is_file()]
        ours = [path for path in below if any(part.startswith(f"{self.name}_") for part in path.parts[-2:])]
        return [Path(f"{self.name}.html")] * (self.output / f"{self.name}.html").is_file() + ours

    def worth_keeping(self) -> bool:
        return not (self.output / self._failure).exists()

    def _describe_data_set(self) -> None:
        if not (description := self.output / "dataset_description.json").exists():
            made_by = [{"Name": "statreg_nipype", "Version": __version__}]
            content = {"Name": "SPECT subtraction", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
            write_json(description, content | {"GeneratedBy": made_by})

    def publish(self, studies: list[Path]) -> Path:
        with self.publishing() as scratch:
            for study in studies:
                shutil.copytree(study, scratch / self.name, dirs_exist_ok=True)
            write_subject_page(scratch / f"{self.name}.html", self.subject, StudyResults.below(scratch / self.name))
        self._describe_data_set()
        return self.output / f"{self.name}.html"

    def publish_failure(self, reason: str) -> None:
        with self.publishing() as scratch:
            write_json(scratch / self._failure, {"FormatVersion": FORMAT_VERSION, "Reason": reason})
            write_page(scratch / f"{self.name}.html", "failure.html", subject=self.subject, reason=reason)
        self._describe_data_set()
