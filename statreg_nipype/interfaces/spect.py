"""The steps of SPECT subtraction as nodes."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, traits

from ..core.resampling import resample_image
from ..core.transforms import LinearTransform
from ..io.images import load_image
from ..io.tables import write_table
from ..io.transforms import load_transform
from ..spect import template
from ..spect.atlas import Atlas, load_mni_image
from ..spect.clusters import COLUMNS, find_clusters
from ..spect.correction import agreement_mask
from ..spect.normalisation import fit_intensity_map
from ..spect.options import DEFAULT_SMOOTHING
from ..spect.scans import load_scan, prepare_scans, prepare_spect
from ..spect.sides import check_sides, check_upright
from ..spect.subtraction import Subtraction, subtract
from ..spect.together import align_together
from .base import Inputs, Interface, image_input


def _file(desc: str, mandatory: bool = False) -> Any:
    return File(exists=True, desc=desc, mandatory=mandatory)


class _PrepareInputs(Inputs):
    # Plain strings, so that a missing file gets our message and not a trait's.
    ictal = traits.Any(mandatory=True, desc="the ictal scan, in any format")
    interictal = traits.Any(mandatory=True, desc="the interictal scan")
    mri = traits.Any(desc="the MRI, if there is one")
    assume_orientation = traits.Either(None, traits.Str(), desc="such as LPS, for scans that do not state theirs")


class _PrepareOutputs(TraitedSpec):
    ictal = _file("NaN where it holds no data")
    interictal = _file("NaN where it holds no data")
    anatomy = _file("the MRI, or without one the ictal scan")
    has_mri = traits.Bool()


class PrepareScans(Interface):
    """Check a patient's scans, and write them as NIfTI with RAS axes."""

    input_spec, output_spec = _PrepareInputs, _PrepareOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        mri = self.given("mri")
        ictal, interictal, anatomy = prepare_scans(
            self.inputs.ictal, self.inputs.interictal, mri, self.given("assume_orientation")
        )
        return {"ictal": ictal, "interictal": interictal, "anatomy": anatomy, "has_mri": mri is not None}


class _TogetherInputs(Inputs):
    fixed_image = _file("the MRI, or the ictal scan again", True)
    ictal_image = _file("the ictal scan", True)
    interictal_image = _file("the interictal scan", True)
    has_mri = traits.Bool(mandatory=True)
    other_scans = traits.List(desc="the subject's other SPECT scans, in any format")
    assume_orientation = traits.Either(None, traits.Str(), desc="for the other scans")
    spect_start = _file("maps ictal points to interictal points", True)
    anatomy_start = _file("maps anatomy points to ictal points", True)


class _TogetherOutputs(TraitedSpec):
    spect_transform = _file("maps ictal points to interictal points")
    anatomy_transform = _file("maps anatomy points to ictal points")


class AlignTogether(Interface):
    """Refine a study's two rigid transforms by ensemble registration of all the subject's scans."""

    input_spec, output_spec = _TogetherInputs, _TogetherOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        given, paths = self.inputs, {f"{role}_transform": folder / f"{role}.tfm" for role in ("spect", "anatomy")}
        transforms = align_together(
            load_image(given.ictal_image),
            load_image(given.interictal_image),
            load_image(given.fixed_image) if given.has_mri else None,
            [
                prepare_spect(load_scan(path, self.given("assume_orientation")))
                for path in self.given("other_scans") or []
            ],
            [load_transform(path) for path in (given.spect_start, given.anatomy_start)],
        )
        for transform, path in zip(transforms, paths.values(), strict=True):
            transform.save(path)
        return paths


class _TemplateInputs(Inputs):
    image = image_input("the patient's MRI or perfusion SPECT", mandatory=True)
    is_mri = traits.Bool(True, usedefault=True)


class _TemplateOutputs(TraitedSpec):
    transform = _file("maps the patient's points to MNI points")
    brain_mask = _file("in the patient's space, on the 2.5 mm grid that the analysis uses")
    head_frame = traits.List(desc="the 4x4 RAS matrix from an upright head to the patient")
    verdict = traits.Dict()


class TemplateRegistration(Interface):
    """Fit the bundled MNI152 template to a patient."""

    input_spec, output_spec = _TemplateInputs, _TemplateOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        result = template.register_template(load_image(self.inputs.image), self.inputs.is_mri)
        result.require_trusted()
        check_upright(self.inputs.image, frame := template.head_frame(result.transform))
        result.transform.save(path := folder / "from-template_to-patient_mode-image_xfm.h5")
        mask = template.brain_mask(result.transform, template.analysis_grid(result.transform))
        return {
            "transform": path,
            "brain_mask": mask,
            "head_frame": frame.matrix.tolist(),
            "verdict": result.verdict.as_dict(),
        }


class _SidesInputs(Inputs):
    ictal_image = _file("the ictal scan", True)
    interictal_image = _file("the interictal scan", True)
    anatomy = _file("the MRI, or the ictal scan again", True)
    spect_transform = _file("maps ictal points to interictal points, rigidly", True)
    anatomy_transform = _file("maps anatomy points to ictal points", True)
    head_frame = traits.List(mandatory=True, desc="from TemplateRegistration")


class _SidesOutputs(TraitedSpec):
    evidence = traits.Dict(desc="each scan's tilt, and how well it fits when mirrored")


class CheckSides(Interface):
    """Fail if a SPECT scan is upside down, or a mirror image of the scan that it was aligned with."""

    input_spec, output_spec = _SidesInputs, _SidesOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        given = self.inputs
        images = [load_image(path) for path in (given.anatomy, given.ictal_image, given.interictal_image)]
        steps = [load_transform(path) for path in (given.anatomy_transform, given.spect_transform)]
        ictal, interictal = check_sides(images, steps, LinearTransform(given.head_frame))
        return {"evidence": {"ictal": ictal, "interictal": interictal}}


class _NormalizationInputs(Inputs):
    ictal_image = image_input("the scan whose scale is kept", mandatory=True)
    interictal_image = image_input("the scan to rescale", mandatory=True)
    transform = _file("maps ictal points to interictal points; leave it out if they are aligned")
    brain_mask = _file("in the ictal scan's space; limits the fit")


class _NormalizationOutputs(TraitedSpec):
    normalized_image = _file("the interictal scan on the ictal scale, still on its own grid")
    agreement_mask = _file("on the ictal grid: where the scans agree, which leaves out the foci")
    intensity_map = traits.Dict(desc="slope, intercept and both background thresholds")


class SPECTNormalization(Interface):
    """Put the interictal scan on the ictal scan's scale, by the principal axis of their joint density."""

    input_spec, output_spec = _NormalizationInputs, _NormalizationOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        ictal, interictal = load_image(self.inputs.ictal_image), load_image(self.inputs.interictal_image)
        transform = load_transform(self.inputs.transform) if self.given("transform") else None
        fit = fit_intensity_map(
            ictal, interictal, transform, load_image(self.inputs.brain_mask) if self.given("brain_mask") else None
        )
        normalised = fit.apply(interictal)
        return {
            "normalized_image": normalised,
            "agreement_mask": agreement_mask(ictal, normalised, transform),
            "intensity_map": asdict(fit),
        }


class _SubtractionInputs(Inputs):
    ictal_image = image_input("the ictal scan", mandatory=True)
    interictal_image = image_input("aligned, normalised, and on the ictal image's grid", mandatory=True)
    brain_mask = _file("on the same grid; without it, the brain is found by a threshold")
    smoothing = traits.Float(DEFAULT_SMOOTHING, usedefault=True, desc="FWHM in mm")
    normative_sd = File(exists=True, requires=["template_transform"], desc="healthy variation, in MNI space")
    template_transform = _file("maps the images' points to MNI points")


class _SubtractionOutputs(TraitedSpec):
    difference = _file("ictal minus interictal")
    classic_z = _file("the difference in SDs of the whole brain")
    z = _file("the smoothed difference over its local noise")
    mask = _file("what was analysed")


class SPECTSubtraction(Interface):
    """The difference and z maps of two aligned, normalised scans."""

    input_spec, output_spec = _SubtractionInputs, _SubtractionOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        ictal, interictal, brain, normative = (
            load_image(self.inputs.ictal_image),
            load_image(self.inputs.interictal_image),
            None,
            None,
        )
        if self.given("brain_mask"):
            brain = load_image(self.inputs.brain_mask)
        if self.given("normative_sd"):
            in_mni = load_mni_image(self.inputs.normative_sd, least_cover=0.5)
            normative = resample_image(in_mni, ictal, load_transform(self.inputs.template_transform), "nearest")
        return vars(subtract(ictal, interictal, brain, self.inputs.smoothing, normative))


class _ClustersInputs(Inputs):
    difference = _file("from SPECTSubtraction", True)
    classic_z = _file("from SPECTSubtraction", True)
    z = _file("from SPECTSubtraction", True)
    mask = _file("from SPECTSubtraction", True)
    interictal_image = _file("the scan that was subtracted", True)
    template_transform = _file("maps the images' points to MNI points", True)
    atlas = _file("a label image in MNI space; by default CerebrA")
    atlas_labels = _file("its table, with columns index and name")


class _ClustersOutputs(TraitedSpec):
    table = _file("the clusters, the most credible first")
    cluster_map = _file("each cluster's rank")
    statistics = traits.Dict(desc="the map's smoothness, and the hypoperfusion asymmetry index")


class SPECTClusters(Interface):
    """The table of clusters, with their family-wise p values, sides and regions."""

    input_spec, output_spec = _ClustersInputs, _ClustersOutputs

    def compute(self, folder: Path) -> dict[str, Any]:
        maps = Subtraction(*(load_image(self.given(name)) for name in ("difference", "classic_z", "z", "mask")))
        atlas = Atlas.load(self.given("atlas"), self.given("atlas_labels"))
        found = find_clusters(
            maps, load_image(self.inputs.interictal_image), load_transform(self.inputs.template_transform), atlas
        )
        write_table(table := folder / "clusters.tsv", list(COLUMNS), found.rows)
        statistics = {
            "SmoothnessFWHM": found.field.fwhm,
            "Resels": found.field.resels[3],
            "HypoperfusionAsymmetry": found.hypoperfusion_asymmetry,
        }
        return {"table": table, "cluster_map": found.labels, "statistics": statistics}
