"""Ensemble registration as a node."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, InputMultiObject, TraitedSpec, traits

from ..registration import options
from ..registration.ensemble.align import register_ensemble
from ..registration.ensemble.outputs import save_ensemble
from ..reports.ensemble import write_ensemble_page
from .base import Inputs, Interface, image_input


class _EnsembleInputs(Inputs):
    images = InputMultiObject(image_input("a member"), mandatory=True, desc="the members; a 4-D file is its frames")
    transform = traits.Enum(*options.LINEAR_TRANSFORMS, usedefault=True)
    mask = image_input("the region of interest, in the first member's space")
    assignment = traits.Enum(*options.ASSIGNMENTS, usedefault=True, desc="hard is the paper's nearest cluster")
    clusters = traits.Int(desc="their number; chosen for each level if not given")
    local_contrast = traits.Bool(True, usedefault=True, desc="compare local contrast at the finest level")
    assume_orientation = traits.Str(desc="such as LPS, for images that do not state theirs")
    output_warped_image = traits.Bool(True, usedefault=True, desc="write the resampled images too")
    keep_untrusted = traits.Bool(False, usedefault=True, desc="go on without the members that could not be aligned")


class _EnsembleOutputs(TraitedSpec):
    transforms = traits.List(File(exists=True), desc="for each aligned member, from the first one's points to its own")
    warped_images = traits.List(File(exists=True), desc="on the first aligned member's grid; one file for a series")
    members_table = File(exists=True, desc="which members were aligned, and why others were not")
    motion_table = File(exists=True, desc="motion parameters and framewise displacement")
    summary = File(exists=True)
    report = File(exists=True, desc="the page, with the joint scatter before and after")
    folder = Directory(exists=True, desc="holds all of these")
    complaint = traits.Str(desc="names the members that could not be aligned; empty if there are none")


class EnsembleRegistration(Interface):
    """Align many images of any modalities at once. The node fails if one of them cannot be aligned."""

    input_spec, output_spec = _EnsembleInputs, _EnsembleOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        names = ("images", "transform", "mask", "assignment", "clusters", "local_contrast", "assume_orientation")
        result, folder = register_ensemble(**{name: self.given(name) for name in names}), folder / "ensemble"
        if not self.inputs.keep_untrusted:
            result.require_trusted()
        paths = save_ensemble(result, folder, self.inputs.output_warped_image)
        write_ensemble_page(report := folder / "ensemble.html", result)
        return paths | {"report": report, "folder": folder, "complaint": result.complaint if result.failures else ""}
