from functools import partial
from pathlib import Path
from typing import Any

import click

from ..core.errors import InputError
from .shared import PATH, ManyValues, execution_options, run_subjects, spect_options

_LEVELS = ("participant", "group")


@click.command(cls=ManyValues)
@click.argument("bids_dir", type=PATH)
@click.argument("output", metavar="OUTPUT_DIR", type=PATH)
@click.argument("level", type=click.Choice(_LEVELS, False))
@click.option(
    "--participant-label",
    "--participant_label",
    "labels",
    multiple=True,
    metavar="LABEL...",
    help="Only these subjects, with or without 'sub-'.",
)
@click.option(
    "--interictal-filter",
    metavar="ENTITIES",
    help="Which interictal scan to use where there are several, such as run-2.",
)
@click.option("--mri-filter", metavar="ENTITIES", help="Which T1w to use where there are several, such as ses-preop.")
@click.option(
    "--skip-bids-validation",
    "--skip_bids_validator",
    is_flag=True,
    expose_value=False,
    help="Accepted for BIDS App runners; BIDS has no SPECT to validate.",
)
@spect_options
@execution_options
def spect(
    bids_dir: Path,
    output: Path,
    level: str,
    labels: tuple[str, ...],
    interictal_filter: str | None,
    mri_filter: str | None,
    execution: Any,
    **options: Any,
) -> None:
    """Run SPECT subtraction on a BIDS-like data set.

    Scans are files or DICOM folders named *_spect in spect/, or *_pet in pet/. Each is labelled ictal, postictal or
    interictal by ses-, task- or acq-, or by SeizureState in its sidecar. A T1w in any session's anat/ is used.

    'participant' writes sub-X.html and sub-X/ for each subject; 'group' then writes group.tsv and group.html.
    """
    from ..io.bids import find_studies, subject_folders, subject_label
    from ..io.files import protect_inputs

    folders = subject_folders(bids_dir, [subject_label(word) for text in labels for word in text.split(",") if word])
    for place in (output, execution.work_dir or output):
        if place.exists() and place.samefile(bids_dir):
            raise InputError(
                f"{place}: this is the input data set; write to another folder, such as "
                f"{place / 'derivatives' / 'statreg'}"
            )
        protect_inputs([place], subject_folders(bids_dir).values())
    if level == "group":
        from ..reports.group import write_group

        missing = [row["participant_id"] for row in write_group(output, list(folders)) if row["status"] != "finished"]
        click.echo(f"Report: {output / 'group.html'}" + (f" (no result for {', '.join(missing)})" if missing else ""))
    else:
        finders = {label: partial(find_studies, path, interictal_filter, mri_filter) for label, path in folders.items()}
        run_subjects(finders, output, execution, **options)
        click.echo(f"Reports: {output / 'sub-*.html'}")
