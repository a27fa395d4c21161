"""The node that moves a workflow's results into an output folder."""

import shutil
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, TraitedSpec, traits

from ..io.results import Results
from .base import Inputs, Interface


class _PublishInputs(Inputs):
    folder = Directory(exists=True, mandatory=True, nohash=True, desc="the results, laid out as they will stand")
    output_dir = traits.Str(mandatory=True, nohash=True)
    results_name = traits.Str(mandatory=True, desc="what they are called in superseded/")
    complaint = traits.Str(desc="what is missing from them, if anything")


class _PublishOutputs(TraitedSpec):
    complaint = traits.Str()


class PublishFolder(Interface):
    """Put results in place, whole or not at all. Earlier ones that differ move to superseded/."""

    input_spec, output_spec, _always_run = _PublishInputs, _PublishOutputs, True

    def compute(self, folder: Path) -> dict[str, Any]:
        with Results(Path(self.inputs.output_dir), self.inputs.results_name).publishing() as scratch:
            shutil.copytree(self.inputs.folder, scratch, dirs_exist_ok=True)
        return {"complaint": self.given("complaint") or ""}
