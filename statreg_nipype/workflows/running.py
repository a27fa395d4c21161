"""Running the SPECT workflow for a subject, and saying in plain words why it failed."""

import logging
import re
import tempfile
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

from ..core.errors import InputError, StatregError
from ..io.bids import Study
from ..reports.publishing import publish_failure
from ..spect.atlas import Atlas, load_mni_image
from .spect import SpectSettings, init_spect_subject_wf

_ROLES = {"ictal": "the ictal scan", "interictal": "the interictal scan", "mri": "the MRI"}
# Nipype hands a node's exception on only as the text of its traceback.
_LAST_ERROR = re.compile(
    r"^\s*(?:statreg_nipype\.core\.errors\.\w+: (.*)|([\w.]+(?:Error|Exception)\b.*))$", re.MULTILINE
)


def check_settings(settings: SpectSettings) -> None:
    """Read the files that every subject needs, so that a bad one stops the run before it starts."""
    if settings.atlas:
        Atlas.load(settings.atlas, settings.atlas_labels)
    if settings.normative_sd:
        load_mni_image(settings.normative_sd, least_cover=0.5)


def _message(failure: Exception, studies: list[Study], folder: Path) -> str:
    """The cause, naming the user's files rather than our copies of them."""
    ours, other = (_LAST_ERROR.findall(str(failure)) or [("", repr(failure))])[-1]
    text = ours or f"it stopped unexpectedly ({other})"
    for number, study in enumerate(studies, 1):
        originals = {
            "ictal": study.ictal,
            "interictal": study.interictal,
            "normalized_image": study.interictal,
            "anatomy": study.mri or study.ictal,
        }
        for copy, original in originals.items():
            pattern = re.escape(str(folder / f"study_{number}")) + rf"/\w+/{copy}\.nii"
            text = re.sub(pattern, str(original.absolute()).replace("\\", "\\\\"), text)
    return text


def _without_paths(text: str, studies: list[Study]) -> str:
    """For the page: a path may hold the patient's name."""
    named = {
        str(path.absolute()): role for study in studies for key, role in _ROLES.items() if (path := getattr(study, key))
    }
    for path in sorted(named, key=len, reverse=True):
        text = re.sub(re.escape(path) + r"(/[^:]*(?=:))?", named[path], text)
    text = re.sub(r" \([^()]*[/\\].*\)", "", text)  # a library's own words, which may quote a path
    return re.sub(r"(?<!\S)/[^:]*", "a file", text)


def run_subject(
    subject: str,
    find_studies: Callable[[], list[Study]],
    output: Path,
    settings: SpectSettings,
    work_dir: Path | None = None,
    on_step: Callable[[float], None] | None = None,
) -> None:
    """Write the subject's results, or a page that says why there are none and raise ``StatregError``.

    ``on_step`` hears the share of the steps that are done.
    """
    logging.getLogger("nipype").disabled = True
    for name in ("workflow", "interface", "utils"):
        logging.getLogger(f"nipype.{name}").disabled = True
    studies: list[Study] = []
    with nullcontext(work_dir) if work_dir else tempfile.TemporaryDirectory(prefix="statreg-") as base:
        name = "sub_" + re.sub(r"\W", "_", subject, flags=re.ASCII) + f"_{zlib.crc32(subject.encode()):08x}"
        folder = Path(base).resolve() / name
        try:
            studies = find_studies()
            if settings.export_dicom and not all(study.mri for study in studies):
                raise InputError("a DICOM export is drawn on the MRI, and there is none")
            workflow = init_spect_subject_wf(subject, studies, output, name, **asdict(settings))
            workflow.base_dir = str(folder.parent)
            workflow.config["execution"] |= {"crashdump_dir": str(folder), "stop_on_first_crash": "true"}
            steps, done = [node for node in workflow.list_node_names() if not node.endswith("putnode")], []

            def count(node: object, status: str) -> None:
                if status == "end" and on_step:
                    done.append(node)
                    on_step(len(done) / len(steps))

            workflow.run("Linear", plugin_args={"status_callback": count})
        except Exception as failure:
            message = str(failure) if isinstance(failure, StatregError) else _message(failure, studies, folder)
            publish_failure(output, subject, _without_paths(message, studies))
            raise StatregError(message) from failure
