"""The SPECT subtraction workflow (Hahn 8.2)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nipype import IdentityInterface, Merge, Node, Workflow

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
from ..interfaces.spect_outputs import CollectStudy, PublishSubject
from ..io.bids import Study
from ..io.files import PathLike
from ..spect.options import DEFAULT_SMOOTHING, SPECT_STIFFNESS

_MAPS = ("difference", "classic_z", "z", "mask")
OUTPUTS = (
    "ictal",
    "interictal",
    *_MAPS,
    "cluster_map",
    "table",
    "spect_transform",
    "anatomy_transform",
    "template_transform",
    "derivatives",
)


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

    def __post_init__(self) -> None:
        if not 4 <= self.smoothing <= 30:
            raise InputError(f"the smoothing must be from 4 to 30 mm, not {self.smoothing:g}")
        if self.atlas_labels and not self.atlas:
            raise InputError("atlas labels need the atlas image that they name")


def _new_workflow(name: str) -> Workflow:
    workflow = Workflow(name=name)
    workflow.config["execution"] = {
        "hash_method": "content",  # PrepareScans rewrites its files on every run
        "remove_unnecessary_outputs": "false",
        "crashfile_format": "txt",
        "poll_sleep_duration": 0.1,
        "create_report": "false",
    }
    return workflow


def _link(workflow: Workflow, target: Node, **sources: tuple[Node, str]) -> Node:
    """Feed a node's inputs, each from a node's output."""
    for name, (source, output) in sources.items():
        workflow.connect(source, output, target, name)
    return target


def _files(**paths: PathLike | None) -> dict[str, str]:
    return {name: str(Path(path).absolute()) for name, path in paths.items() if path}


def _sink(subject: str, output_dir: PathLike, threads: int) -> Node:
    return Node(PublishSubject(subject=subject, **_files(output_dir=output_dir)), "publish", n_procs=threads)


def init_spect_subtraction_wf(
    name: str = "spect_subtraction_wf",
    *,
    output_dir: PathLike | None = None,
    subject: str = "01",
    entities: str = "",
    state: str = "ictal",
    injection_delay: float | None = None,
    **settings: Any,
) -> Workflow:
    """Compare one ictal scan with an interictal scan. ``settings`` are the fields of ``SpectSettings``.

    With ``output_dir``, the report and the derivatives are written there, named by ``subject`` and ``entities``.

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
    chosen, workflow = SpectSettings(**settings), _new_workflow(name)

    def add(node_name: str, interface: Any, **sources: tuple[Node, str]) -> Node:
        return _link(workflow, Node(interface, node_name, n_procs=chosen.num_threads), **sources)

    inputs = Node(IdentityInterface(["ictal", "interictal", "mri"], mandatory_inputs=False), "inputnode")
    scans = add(
        "prepare",
        PrepareScans(assume_orientation=chosen.assume_orientation),
        **{key: (inputs, key) for key in ("ictal", "interictal", "mri")},
    )
    ictal, interictal, anatomy = (scans, "ictal"), (scans, "interictal"), (scans, "anatomy")

    rigid = add(
        "spect_to_spect", RigidRegistration(output_warped_image=False), fixed_image=ictal, moving_image=interictal
    )
    fusing = add(
        "spect_to_anatomy", RigidRegistration(output_warped_image=False), fixed_image=anatomy, moving_image=ictal
    )
    template = add("template", TemplateRegistration(), image=anatomy, is_mri=(scans, "has_mri"))
    to_ictal, to_mni, brain, frame = (
        (fusing, "transform"),
        (template, "transform"),
        (template, "brain_mask"),
        (template, "head_frame"),
    )
    sides = add(
        "check_sides",
        CheckSides(),
        ictal_image=ictal,
        interictal_image=interictal,
        anatomy=anatomy,
        spect_transform=(rigid, "transform"),
        anatomy_transform=to_ictal,
        head_frame=frame,
    )

    ictal_brain = add(
        "ictal_brain",
        ApplyTransform(invert_transform_flags=[True], interpolation="nearest", output_image="brain.nii"),
        input_image=brain,
        reference_image=ictal,
        transforms=to_ictal,
    )
    normalise = add(
        "normalise",
        SPECTNormalization(),
        ictal_image=ictal,
        interictal_image=interictal,
        transform=(rigid, "transform"),
        brain_mask=(ictal_brain, "output_image"),
    )
    normalised, between = (normalise, "normalized_image"), (rigid, "transform")
    if chosen.curvature:
        # Its verdict would only repeat the rigid step's, on fewer samples.
        stiff = CurvatureRegistration(
            metric="ssd", stiffness=SPECT_STIFFNESS, linear="none", output_warped_image=False, keep_untrusted=True
        )
        between = (
            add(
                "curvature",
                stiff,
                fixed_image=ictal,
                moving_image=normalised,
                initial_moving_transform=between,
                fixed_image_mask=(normalise, "agreement_mask"),
            ),
            "transform",
        )

    # Each scan is resampled once, straight onto the analysis grid. NaN marks what it did not cover.
    both = _link(workflow, Node(Merge(2), "chain", run_without_submitting=True), in1=to_ictal, in2=between)
    aligned = {
        role: (
            add(
                f"resample_{role}",
                ApplyTransform(interpolation="linear", default_value=float("nan"), output_image=f"{role}.nii"),
                input_image=source,
                reference_image=brain,
                transforms=route,
            ),
            "output_image",
        )
        for role, source, route in (("ictal", ictal, to_ictal), ("interictal", normalised, (both, "out")))
    }
    subtraction = add(
        "subtract",
        SPECTSubtraction(smoothing=chosen.smoothing, **_files(normative_sd=chosen.normative_sd)),
        ictal_image=aligned["ictal"],
        interictal_image=aligned["interictal"],
        brain_mask=brain,
        template_transform=to_mni,
    )
    maps = {key: (subtraction, key) for key in _MAPS}
    clusters = add(
        "clusters",
        SPECTClusters(**_files(atlas=chosen.atlas, atlas_labels=chosen.atlas_labels)),
        interictal_image=aligned["interictal"],
        template_transform=to_mni,
        **maps,
    )
    clusters.overwrite = bool(chosen.atlas)  # the table beside a user's atlas is not in the hash
    results = aligned | maps | {key: (clusters, key) for key in ("cluster_map", "table")}
    results |= {"anatomy_transform": to_ictal, "template_transform": to_mni}

    facts = {
        "Subject": subject,
        "Entities": entities,
        "State": state,
        "InjectionDelay": injection_delay,
        "CurvatureCorrection": chosen.curvature,
        "SmoothingFWHM": chosen.smoothing,
        "NormativeSD": bool(chosen.normative_sd),
        "CustomAtlas": bool(chosen.atlas),
        "AssumedOrientation": chosen.assume_orientation,
    }
    collect = add(
        "collect",
        CollectStudy(facts=facts),
        anatomy=anatomy,
        has_mri=(scans, "has_mri"),
        brain_mask=brain,
        head_frame=frame,
        rigid_transform=(rigid, "transform"),
        intensity_map=(normalise, "intensity_map"),
        statistics=(clusters, "statistics"),
        sides=(sides, "evidence"),
        spect_summary=(rigid, "summary"),
        anatomy_summary=(fusing, "summary"),
        template_verdict=(template, "verdict"),
        **results,
        **({"curvature_transform": between} if chosen.curvature else {}),
        **({"dicom_source": (inputs, "mri")} if chosen.export_dicom else {}),
    )
    _link(
        workflow,
        Node(IdentityInterface(list(OUTPUTS)), "outputnode"),
        spect_transform=between,
        derivatives=(collect, "folder"),
        **results,
    )
    if output_dir:
        _link(workflow, _sink(subject, output_dir, chosen.num_threads), studies=(collect, "folder"))
    return workflow


def init_spect_subject_wf(
    subject: str, studies: list[Study], output_dir: PathLike, name: str = "subject_wf", **settings: Any
) -> Workflow:
    """One ``init_spect_subtraction_wf`` for each of a subject's studies, and one report of them all in
    ``output_dir``.
    """
    workflow, gather = _new_workflow(name), Node(Merge(len(studies)), "gather", run_without_submitting=True)
    for number, study in enumerate(studies, 1):
        described: dict[str, Any] = {
            "entities": study.entities,
            "state": study.state,
            "injection_delay": study.injection_delay,
        }
        part = init_spect_subtraction_wf(f"study_{number}", subject=subject, **described, **settings)
        part.get_node("inputnode").inputs.trait_set(
            **_files(ictal=study.ictal, interictal=study.interictal, mri=study.mri)
        )
        workflow.connect(part, "outputnode.derivatives", gather, f"in{number}")
    _link(workflow, _sink(subject, output_dir, SpectSettings(**settings).num_threads), studies=(gather, "out"))
    return workflow
