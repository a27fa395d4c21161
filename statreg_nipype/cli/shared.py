"""Options and output that several commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..spect.options import DEFAULT_SMOOTHING

if TYPE_CHECKING:
    from ..workflows import SpectSettings

PATH = click.Path(path_type=Path)

orientation_option = click.option(
    "--assume-orientation",
    metavar="AXES",
    help="Where the stored axes point, such as LPS, for images that do not say. It decides left and right.",
)
threads_option = click.option(
    "--nprocs",
    "--n-cpus",
    "--n_cpus",
    "--threads",
    "num_threads",
    type=click.IntRange(1),
    metavar="N",
    help="Threads to use.  [default: every core]",
)


def spect_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that become ``SpectSettings``, and --work-dir."""
    for option in reversed(
        [
            click.option(
                "--curvature/--no-curvature",
                default=True,
                show_default=True,
                help="Correct small distortions between the SPECT scans.",
            ),
            click.option(
                "--smoothing",
                default=DEFAULT_SMOOTHING,
                show_default=True,
                metavar="MM",
                help="FWHM of the z map's smoothing.",
            ),
            click.option("--normative-sd", type=PATH, help="Healthy variation in MNI space; see 'statreg normative'."),
            click.option("--atlas", type=PATH, help="A label image in MNI space, instead of CerebrA."),
            click.option(
                "--atlas-labels", type=PATH, help="Its table of index and name.  [default: the .tsv beside it]"
            ),
            click.option(
                "--export-dicom", is_flag=True, help="Also write the fused result as a DICOM series in the MRI's study."
            ),
            orientation_option,
            threads_option,
            click.option(
                "-w",
                "--work-dir",
                "--work_dir",
                type=PATH,
                help="Keep intermediate files here, so that a rerun is quicker.",
            ),
        ]
    ):
        command = option(command)
    return command


def spect_settings(**options: Any) -> "SpectSettings":
    from ..core.threads import usable_cores
    from ..io.arrays import axis_directions
    from ..workflows import SpectSettings
    from ..workflows.running import check_settings

    if options.get("assume_orientation"):
        axis_directions(options["assume_orientation"])
    options["num_threads"] = options.get("num_threads") or usable_cores()
    settings = SpectSettings(**options)
    check_settings(settings)
    return settings


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and one line in a log. Gives the function that moves it, to a share of the whole."""
    if not sys.stderr.isatty():
        click.echo(f"{label} ...", err=True)
        yield lambda share: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(label), total=None)
        yield lambda share: bar.update(task, total=1, completed=share)


def show_findings(output: Path, subject: str) -> None:
    from ..reports.pages import place
    from ..spect.derivatives import StudyResults, significant

    for study in StudyResults.below(output / f"sub-{subject}"):
        found = [f"{place(row)} (p = {row['p_fwe']:.2g})" for row in significant(study.clusters, "hyper")]
        click.echo(f"{study.prefix}: {'increase at ' + '; '.join(found) if found else 'no significant increase'}")
