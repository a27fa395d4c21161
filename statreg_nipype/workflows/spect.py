"""The SPECT subtraction workflow (Hahn 8.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nipype import Merge, Node, Workflow

from ..core.errors import InputError
from ..interfaces import (
    ApplyTransform,
    CheckSides,
    CurvatureRegistration,
    PrepareScans,
    RigidRegistration,
    SPECTClusters,
    SPECTNormalization,
    SPECTSubtraction,
    TemplateRegistration,
)
from ..interfaces.spect import AlignTogether
from ..interfaces.spect_outputs import CollectStudy, PublishSubject
from ..io.arrays import axis_directions
from ..io.bids import Study
from ..io.files import PathLike
from ..spect.atlas import Atlas, labels_beside, load_mni_image
from ..spect.options import DEFAULT_SMOOTHING, SPECT_STIFFNESS
from .graphs import Graph, Source, absolute

_MAPS = ("difference", "classic_z", "z", "mask")
_STEP_GB = 1.0  # the largest step, with a 1 mm MRI


@dataclass(frozen=True)
class SpectSettings:
    """The choices that hold for every study of a run."""

    curvature: bool = True
    smoothing: float = DEFAULT_SMOOTHING
    normative_sd: PathLike | None = None
    atlas: PathLike | None = None
    atlas_labels: PathLike | None = None
    assume_orientation: str | None = None
    export_dicom: bool = False
    num_threads: int = 1
    ensemble: bool = False

    def __post_init__(self) -> None:
        if not 4 <= self.smoothing <= 30:
            raise InputError(f"the smoothing must be from 4 to 30 mm, not {self.smoothing:g}")
        if self.atlas_labels and not self.atlas:
            raise InputError("atlas labels need the atlas image that they name")
        if self.assume_orientation:
            axis_directions(self.assume_orientation)
        for name, path in absolute(
            normative_sd=self.normative_sd, atlas=self.atlas, atlas_labels=self.atlas_labels
        ).items():
            object.__setattr__(self, name, path)

    def check_files(self) -> None:
        """Read the files that every subject needs, so that a bad one stops the run before it starts."""
        if self.atlas:
            Atlas.load(self.atlas, self.atlas_labels)
        if self.normative_sd:
            load_mni_image(self.normative_sd, least_cover=0.5)


def _add_alignment(graph: Graph, scans: Node, chosen: SpectSettings, others: Sequence[PathLike]) -> dict[str, Source]:
    """The rigid transforms and the template's fit, with the evidence for each."""
    ictal, interictal, anatomy, has_mri = ((scans, name) for name in ("ictal", "interictal", "anatomy", "has_mri"))
    rigid, fusing = (
        graph.add(name, RigidRegistration(output_warped_image=False), _STEP_GB, fixed_image=fixed, moving_image=moving)
        for name, fixed, moving in (("spect_to_spect", ictal, interictal), ("spect_to_anatomy", anatomy, ictal))
    )
    between, to_ictal = (rigid, "transform"), (fusing, "transform")
    both = {"ictal_image": ictal, "interictal_image": interictal}
    if chosen.ensemble:
        refine = AlignTogether(
            other_scans=[str(Path(p).absolute()) for p in others], assume_orientation=chosen.assume_orientation
        )
        starts = {"spect_start": between, "anatomy_start": to_ictal}
        together = graph.add("together", refine, _STEP_GB, fixed_image=anatomy, has_mri=has_mri, **both, **starts)
        between, to_ictal = (together, "spect_transform"), (together, "anatomy_transform")
    template = graph.add("template", TemplateRegistration(), _STEP_GB, image=anatomy, is_mri=has_mri)
    placed = {"anatomy_transform": to_ictal, "head_frame": (template, "head_frame"), "anatomy": anatomy}
    sides = graph.add("check_sides", CheckSides(), _STEP_GB, spect_transform=between, **both, **placed)
    return placed | {
        "rigid_transform": between,
        "template_transform": (template, "transform"),
        "brain_mask": (template, "brain_mask"),
        "has_mri": has_mri,
        "sides": (sides, "evidence"),
        "spect_summary": (rigid, "summary"),
        "anatomy_summary": (fusing, "summary"),
        "template_verdict": (template, "verdict"),
    }


def _add_matching(graph: Graph, scans: Node, aligned: dict[str, Source], curvature: bool) -> dict[str, Source]:
    """Both scans on one scale and on the analysis grid."""
    ictal, brain = (scans, "ictal"), aligned["brain_mask"]
    between, to_ictal = aligned["rigid_transform"], aligned["anatomy_transform"]
    carry = ApplyTransform(invert_transform_flags=[True], interpolation="nearest", output_image="brain.nii")
    ictal_brain = graph.add("ictal_brain", carry, input_image=brain, reference_image=ictal, transforms=to_ictal)
    normalise = graph.add(
        "normalise",
        SPECTNormalization(),
        ictal_image=ictal,
        interictal_image=(scans, "interictal"),
        transform=between,
        brain_mask=(ictal_brain, "output_image"),
    )
    normalised, made = (normalise, "normalized_image"), {"intensity_map": (normalise, "intensity_map")}
    if curvature:
        # Its verdict would only repeat the rigid step's, on fewer samples.
        stiff = CurvatureRegistration(
            metric="ssd", stiffness=SPECT_STIFFNESS, linear="none", output_warped_image=False, keep_untrusted=True
        )
        guides = {"initial_moving_transform": between, "fixed_image_mask": (normalise, "agreement_mask")}
        correction = graph.add("curvature", stiff, fixed_image=ictal, moving_image=normalised, **guides)
        between = made["curvature_transform"] = (correction, "transform")
    # Each scan is resampled once, straight onto the analysis grid. NaN marks what it did not cover.
    both = graph.link(Node(Merge(2), "chain", run_without_submitting=True), in1=to_ictal, in2=between)
    for role, source, route in (("ictal", ictal, to_ictal), ("interictal", normalised, (both, "out"))):
        step = ApplyTransform(interpolation="linear", default_value=float("nan"), output_image=f"{role}.nii")
        node = graph.add(f"resample_{role}", step, input_image=source, reference_image=brain, transforms=route)
        made[role] = (node, "output_image")
    return made


def _add_statistics(graph: Graph, made: dict[str, Source], chosen: SpectSettings) -> dict[str, Source]:
    """The maps and their clusters."""
    shared = {"interictal_image": made["interictal"], "template_transform": made["template_transform"]}
    step = SPECTSubtraction(smoothing=chosen.smoothing, **absolute(normative_sd=chosen.normative_sd))
    subtraction = graph.add("subtract", step, ictal_image=made["ictal"], brain_mask=made["brain_mask"], **shared)
    maps = {key: (subtraction, key) for key in _MAPS}
    table = chosen.atlas_labels or (labels_beside(Path(chosen.atlas)) if chosen.atlas else None)
    clusters = graph.add(
        "clusters", SPECTClusters(**absolute(atlas=chosen.atlas, atlas_labels=table)), **shared, **maps
    )
    return maps | {key: (clusters, key) for key in ("cluster_map", "table", "statistics")}


def _add_sink(graph: Graph, subject: str, output_dir: PathLike, studies: Source) -> None:
    graph.add("publish", PublishSubject(subject=subject, **absolute(output_dir=output_dir)), _STEP_GB, studies=studies)


def init_spect_subtraction_wf(
    name: str = "spect_subtraction_wf",
    *,
    output_dir: PathLike | None = None,
    subject: str = "01",
    entities: str = "",
    state: str = "ictal",
    injection_delay: float | None = None,
    other_scans: Sequence[PathLike] = (),
    **settings: Any,
) -> Workflow:
    """Compare one ictal scan with an interictal scan. ``settings`` are the fields of ``SpectSettings``.

    With ``output_dir``, the report and the derivatives are written there, named by ``subject`` and ``entities``.
    ``other_scans`` are more SPECT scans of the subject, which join in where ``ensemble`` is set.

    Inputs (``inputnode``)
        ictal, interictal, mri : absolute paths of files or DICOM folders. The MRI may be left unset.

    Outputs (``outputnode``)
        ictal, interictal : aligned and on one scale, on a 2.5 mm grid in the space of the MRI (or the ictal scan).
        difference, classic_z, z, mask, cluster_map : on the same grid.
        table : the clusters.
        spect_transform, anatomy_transform, template_transform : map ictal points to interictal, MRI points to ictal,
            and MRI points to MNI.
        derivatives : a folder with all of these under BIDS-style names.
    """
    chosen, roles = SpectSettings(**settings), ("ictal", "interictal", "mri")
    graph = Graph(name, chosen.num_threads)
    inputs, prepare = graph.inputs(*roles), PrepareScans(assume_orientation=chosen.assume_orientation)
    scans = graph.add("prepare", prepare, _STEP_GB, **{role: (inputs, role) for role in roles})
    made = _add_alignment(graph, scans, chosen, other_scans)
    made |= _add_matching(graph, scans, made, chosen.curvature)
    made |= _add_statistics(graph, made, chosen)
    facts = {
        "Subject": subject,
        "Entities": entities,
        "State": state,
        "InjectionDelay": injection_delay,
        "Ensemble": chosen.ensemble,
        "CurvatureCorrection": chosen.curvature,
        "SmoothingFWHM": chosen.smoothing,
        "NormativeSD": bool(chosen.normative_sd),
        "CustomAtlas": bool(chosen.atlas),
        "AssumedOrientation": chosen.assume_orientation,
    }
    export = {"dicom_source": (inputs, "mri")} if chosen.export_dicom else {}
    collect = graph.add("collect", CollectStudy(facts=facts), _STEP_GB, **made, **export)
    shown = ("ictal", "interictal", *_MAPS, "cluster_map", "table", "anatomy_transform", "template_transform")
    between = made.get("curvature_transform", made["rigid_transform"])
    graph.outputs(spect_transform=between, derivatives=(collect, "folder"), **{key: made[key] for key in shown})
    if output_dir:
        _add_sink(graph, subject, output_dir, (collect, "folder"))
    return graph.workflow


def init_spect_subject_wf(
    subject: str, studies: list[Study], output_dir: PathLike, name: str = "subject_wf", **settings: Any
) -> Workflow:
    """One ``init_spect_subtraction_wf`` for each of a subject's studies, and one report of all in ``output_dir``."""
    graph = Graph(name, SpectSettings(**settings).num_threads)
    gather = Node(Merge(len(studies)), "gather", run_without_submitting=True)
    every_scan = {scan for study in studies for scan in (study.ictal, study.interictal)}
    for number, study in enumerate(studies, 1):
        part = init_spect_subtraction_wf(
            f"study_{number}",
            subject=subject,
            entities=study.entities,
            state=study.state,
            injection_delay=study.injection_delay,
            other_scans=sorted(every_scan - {study.ictal, study.interictal}),
            **settings,
        )
        part.get_node("inputnode").inputs.trait_set(
            **absolute(ictal=study.ictal, interictal=study.interictal, mri=study.mri)
        )
        graph.workflow.connect(part, "outputnode.derivatives", gather, f"in{number}")
    _add_sink(graph, subject, output_dir, (gather, "out"))
    return graph.workflow
