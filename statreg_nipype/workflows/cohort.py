"""SPECT subtraction for a cohort: one job a subject, each of which runs that subject's workflow in its own process."""

import gc
import re
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nipype import Workflow
from nipype.interfaces.base import TraitedSpec, traits

from .. import __version__
from ..core.errors import InputError, StatregError
from ..interfaces.base import Inputs, Interface
from ..io.bids import Study
from ..io.fingerprints import fingerprint
from ..reports.group import GroupResults
from ..reports.publishing import SubjectResults
from ..spect.atlas import labels_beside
from .execution import Execution
from .graphs import Graph, voxel_gb
from .running import run_workflow, work_folder
from .spect import SpectSettings, init_spect_subject_wf

_ROLES = {"ictal": "the ictal scan", "interictal": "the interictal scan", "mri": "the MRI"}


def _node_name(subject: str) -> str:
    return "sub_" + re.sub(r"\W", "_", subject, flags=re.ASCII) + f"_{zlib.crc32(subject.encode()):08x}"


def _made_from(studies: list[Study], settings: SpectSettings) -> str:
    table = labels_beside(Path(settings.atlas)) if settings.atlas and not settings.atlas_labels else None
    return fingerprint(
        [__version__, [asdict(study) for study in studies], asdict(settings) | {"num_threads": 0}, table]
    )


def _with_users_paths(text: str, studies: list[Study], folder: Path) -> str:
    """Name the user's files rather than our copies of them."""
    for number, study in enumerate(studies, 1):
        originals = {"ictal": study.ictal, "anatomy": study.mri or study.ictal}
        for copy, original in (originals | dict.fromkeys(("interictal", "normalized_image"), study.interictal)).items():
            pattern = re.escape(str(folder / f"study_{number}")) + rf"/\w+/{copy}\.nii"
            text = re.sub(pattern, str(original).replace("\\", "\\\\"), text)
    return text


def _without_paths(text: str, studies: list[Study]) -> str:
    """For the page: a path may hold the patient's name."""
    named = {str(path): role for study in studies for key, role in _ROLES.items() if (path := getattr(study, key))}
    for path in sorted(named, key=len, reverse=True):
        text = re.sub(re.escape(path) + r"(/[^:]*(?=:))?", named[path], text)
    text = re.sub(r" \([^()]*[/\\].*\)", "", text)  # a library's own words, which may quote a path
    return re.sub(r"(?<!\S)/[^:]*", "a file", text)


class _SubjectInputs(Inputs):
    subject = traits.Str(mandatory=True)
    studies = traits.List(mandatory=True, nohash=True, desc="Study objects with absolute paths")
    settings = traits.Dict(nohash=True, desc="the fields of SpectSettings")
    output_dir = traits.Str(mandatory=True, nohash=True)
    work_dir = traits.Str(nohash=True, desc="keeps the steps' files; without it they go when the subject is done")


class _SubjectOutputs(TraitedSpec):
    failure = traits.Str(desc="why there is no result; empty if there is one")


class SubjectJob(Interface):
    """Write a subject's results, or a page that says why there are none. The node finishes either way."""

    input_spec, output_spec, _always_run = _SubjectInputs, _SubjectOutputs, True

    def compute(self, folder: Path) -> dict[str, Any]:
        given, base = self.inputs, Path(self.given("work_dir") or folder)
        studies, name = list(given.studies), _node_name(given.subject)
        settings = SpectSettings(**given.settings | {"num_threads": given.num_threads})
        results, made_from = SubjectResults(Path(given.output_dir), given.subject), _made_from(studies, settings)
        if results.is_current(made_from):
            return {"failure": ""}
        workflow = init_spect_subject_wf(given.subject, studies, given.output_dir, name, **asdict(settings))
        workflow.config["execution"]["stop_on_first_crash"] = "true"
        try:
            run_workflow(workflow, Execution("Linear"), base).of("publish")
        except StatregError as failure:
            message = _with_users_paths(str(failure), studies, base / name)
            results.publish_failure(_without_paths(message, studies))
            return {"failure": message}
        finally:
            shutil.rmtree(folder / name, ignore_errors=True)
            gc.collect()  # images are caught in cycles, and a worker goes on to more subjects
        results.seal(made_from)
        return {"failure": ""}


def init_spect_cohort_wf(
    subjects: dict[str, list[Study]],
    output_dir: Path,
    name: str = "cohort_wf",
    work_dir: Path | None = None,
    **settings: Any,
) -> Workflow:
    """One node for each subject, by label, which writes in ``output_dir``. ``settings`` are ``SpectSettings``' fields.

    A subject whose results there are current is not computed again. Each node's output ``failure`` is empty, or says
    why its subject has no result.
    """
    chosen = SpectSettings(**settings)
    graph = Graph(name, chosen.num_threads)
    for subject, studies in subjects.items():
        job = SubjectJob(
            subject=subject, studies=studies, settings=asdict(chosen), output_dir=str(output_dir.absolute())
        )
        if work_dir:
            job.inputs.work_dir = str(work_dir.resolve())
        scans = max(voxel_gb(filter(None, (study.ictal, study.interictal, study.mri))) for study in studies)
        graph.add(_node_name(subject), job, round(1.0 + 6 * scans, 1))
    return graph.workflow


def run_cohort(
    finders: dict[str, Callable[[], list[Study]]],
    output: Path,
    settings: SpectSettings,
    execution: Execution,
    on_step: Callable[[float], None] | None = None,
) -> dict[str, str]:
    """Every subject ends with a page, whatever happens to the others. Returns why those that failed did."""
    due, failures = {}, {}
    for subject, find in finders.items():
        results = SubjectResults(output, subject)
        try:
            studies = find()
            if settings.export_dicom and not all(study.mri for study in studies):
                raise InputError("a DICOM export is drawn on the MRI, and there is none")
        except StatregError as failure:
            failures[subject] = str(failure)
            results.publish_failure(_without_paths(str(failure), []))
            continue
        if not results.is_current(_made_from(studies, settings)):
            results.retire()  # now, since its job may wait in a queue or never end
            due[subject] = studies
    if due or failures:
        with suppress(FileNotFoundError):  # a run for another subject is doing the same
            GroupResults(output).retire()
    if due:
        chosen = asdict(settings) | {"num_threads": execution.threads_for(len(due))}
        name = f"cohort_{fingerprint(list(due))[:8]}"  # so that runs for other subjects can share a work folder
        with work_folder(execution, output) as base:
            workflow = init_spect_cohort_wf(due, output, name, execution.work_dir, **chosen)
            outcome = run_workflow(workflow, execution, base, len(due), on_step)
        for subject, studies in due.items():
            if node := outcome.outputs.get(_node_name(subject)):
                failures |= {subject: node.failure} if node.failure else {}
            else:
                failures[subject] = outcome.causes.get(_node_name(subject), outcome.general_cause)
                SubjectResults(output, subject).publish_failure(_without_paths(failures[subject], studies))
    return {subject: failures[subject] for subject in finders if subject in failures}
