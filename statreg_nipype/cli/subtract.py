from pathlib import Path
from typing import Any

import click

from .shared import PATH, check_paths, execution_options, run_subjects, spect_options


@click.command()
@click.option(
    "--ictal", type=PATH, required=True, help="The scan injected during the seizure: a file or a DICOM folder."
)
@click.option("--interictal", type=PATH, required=True, help="The scan between seizures.")
@click.option("--mri", type=PATH, help="The patient's MRI, best a T1.")
@click.option("-o", "--output", type=PATH, required=True, help="The folder for the results.")
@click.option("--subject", default="01", show_default=True, help="The label in file names and on the report.")
@click.option("--postictal", is_flag=True, help="The --ictal scan was injected after the seizure.")
@click.option(
    "--injection-delay", type=float, metavar="SECONDS", help="From onset to injection.  [default: from the sidecar]"
)
@spect_options
@execution_options
def subtract(
    ictal: Path,
    interictal: Path,
    mri: Path | None,
    output: Path,
    subject: str,
    postictal: bool,
    injection_delay: float | None,
    execution: Any,
    **options: Any,
) -> None:
    """Subtract one patient's SPECT scans, from loose files.

    Writes the report sub-01.html, and below sub-01/ the maps, the transforms and the cluster table.
    """
    from ..io import bids

    subject = bids.subject_label(subject)
    check_paths([output, execution.work_dir], [ictal, interictal, mri])
    delay = bids.injection_delay(ictal) if injection_delay is None else injection_delay
    study = bids.Study(ictal, interictal, mri, "", "postictal" if postictal else "ictal", delay)
    run_subjects({subject: lambda: [study]}, output, execution, **options)
    click.echo(f"Report: {output / f'sub-{subject}.html'}")
