"""The nodes that name a study's results and put a subject's in place. No other node knows the output tree."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, InputMultiObject, TraitedSpec, traits

from ..io.files import read_json
from ..io.images import load_image
from ..reports.publishing import SubjectResults
from ..spect.collection import collect_study
from ..spect.derivatives import FILES
from .base import Inputs, Interface

GATHERED = [role for role in FILES if role != "fusion"]


class _CollectInputs(Inputs):
    facts = traits.Dict(mandatory=True, desc="what the summary says of the study and the settings")
    has_mri = traits.Bool(mandatory=True)
    brain_mask = File(exists=True, mandatory=True)
    head_frame = traits.List(mandatory=True)
    intensity_map = traits.Dict(mandatory=True)
    statistics = traits.Dict(mandatory=True)
    sides = traits.Dict(mandatory=True)
    spect_summary = File(exists=True, mandatory=True)
    anatomy_summary = File(exists=True, mandatory=True)
    template_verdict = traits.Dict(mandatory=True)
    dicom_source = traits.Any(desc="the MRI as given; set it to export a DICOM series")


for _role in GATHERED:
    _CollectInputs.add_class_trait(_role, File(exists=True, desc=FILES[_role][1]))


class _CollectOutputs(TraitedSpec):
    folder = Directory(exists=True, desc="the study's derivatives, laid out as below sub-X/")


class CollectStudy(Interface):
    """Give one study's files their BIDS-style names and sidecars, and fuse the result with the anatomy."""

    input_spec, output_spec = _CollectInputs, _CollectOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        given = self.inputs
        verdicts = {"spect": read_json(given.spect_summary)["Verdict"], "template": given.template_verdict}
        if given.has_mri:
            verdicts["anatomy"] = read_json(given.anatomy_summary)["Verdict"]
        covered = round(float(100 * load_image(given.mask).data.sum() / load_image(given.brain_mask).data.sum()))
        summary = (
            given.facts
            | given.statistics
            | {"HasMRI": given.has_mri, "BrainCoveredPercent": covered, "Normalisation": given.intensity_map}
        )
        summary |= {"Verdicts": verdicts, "Sides": given.sides, "HeadFrame": given.head_frame}
        files = {role: Path(self.given(role)) for role in GATHERED if self.given(role)}
        collect_study(folder / "study", files, summary, self.given("dicom_source"))
        return {"folder": folder / "study"}


class _PublishInputs(Inputs):
    studies = InputMultiObject(Directory(exists=True), mandatory=True, nohash=True, desc="from CollectStudy")
    subject = traits.Str(mandatory=True)
    output_dir = traits.Str(mandatory=True, nohash=True)


class _PublishOutputs(TraitedSpec):
    report = File(exists=True, desc="the subject's page")


class PublishSubject(Interface):
    """Draw the subject's report, and move it and the derivatives into the output folder."""

    input_spec, output_spec, _always_run = _PublishInputs, _PublishOutputs, True

    def compute(self, folder: Path) -> dict[str, Any]:
        given = self.inputs
        return {"report": SubjectResults(Path(given.output_dir), given.subject).publish(list(map(Path, given.studies)))}
