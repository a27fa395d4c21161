"""Options and output that several commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import click

from ..core.errors import InputError, StatregError
from ..spect.options import DEFAULT_SMOOTHING

PATH = click.Path(path_type=Path)


class ManyValues(click.Command):
    """Lets an option whose metavar ends in "..." take several values after one flag, which click does not.

    Where the command has arguments, they must come first for that.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = {flag for option in self.params if (option.metavar or "").endswith("...") for flag in option.opts}
        last = [option for option in self.params if isinstance(option, click.Argument)][-1:]
        ends = {choice for argument in last for choice in getattr(argument.type, "choices", ())}
        spread: list[str] = []
        for word in args:
            if (
                len(spread) > 1
                and spread[-2] in flags
                and not word.startswith("-")
                and (not ends or ends & set(spread))
            ):
                spread.append(spread[-2])
            spread.append(word)
        return super().parse_args(ctx, spread)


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
    help="Threads to use: in all, or for each job on a cluster.  [default: every core, or 1]",
)


def execution_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that say where a workflow runs. The command gets them as ``execution``."""

    @wraps(command)
    def with_execution(**options: Any) -> Any:
        from ..core.threads import use_threads
        from ..workflows.execution import Execution

        chosen = {name: options.pop(name) for name in ("plugin", "plugin_settings", "num_threads", "work_dir")}
        execution = Execution.from_options(**chosen)
        with use_threads(execution.cores):
            return command(execution=execution, **options)

    for option in (
        click.option("--plugin-settings", "--use-plugin", type=PATH, help="A YAML file with plugin and plugin_args."),
        click.option("--plugin", metavar="NAME", help="Nipype's Linear, MultiProc, SLURM, SLURMGraph, SGE or PBS."),
        click.option("-w", "--work-dir", "--work_dir", type=PATH, help="Keep intermediate files here, for reruns."),
        threads_option,
    ):
        option(with_execution)
    return with_execution


def spect_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that become ``SpectSettings``."""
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
            click.option("--ensemble", is_flag=True, help="Refine the alignment with all the subject's scans at once."),
            click.option("--normative-sd", type=PATH, help="Healthy variation in MNI space; see 'statreg normative'."),
            click.option("--atlas", type=PATH, help="A label image in MNI space, instead of CerebrA."),
            click.option(
                "--atlas-labels", type=PATH, help="Its table of index and name.  [default: the .tsv beside it]"
            ),
            click.option(
                "--export-dicom", is_flag=True, help="Also write the fused result as a DICOM series in the MRI's study."
            ),
            orientation_option,
        ]
    ):
        command = option(command)
    return command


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


def check_paths(outputs: list[Path | None], sources: list[Path | None]) -> None:
    from ..io.files import protect_inputs, require_present

    for source in filter(None, sources):
        require_present(source)
    protect_inputs(filter(None, outputs), sources)


def run_into(
    output: Path, name: str, workflow: Any, execution: Any, sources: list[Any], options: Any, label: str, jobs: int = 1
) -> None:
    """Run a workflow whose node "publish" fills the output folder, unless what stands there is current."""
    from .. import __version__
    from ..io.fingerprints import fingerprint
    from ..io.results import Results
    from ..workflows.running import run_workflow, work_folder

    check_paths([output, execution.work_dir], sources)
    results, made_from = Results(output, name), fingerprint([__version__, sources, options])
    if results.is_current(made_from):
        return
    if any(source and output.resolve() / path == source.resolve() for source in sources for path in results.standing()):
        raise InputError(f"{output}: an input is one of the results there, which this run would replace")
    results.retire()
    with progress(label) as advance, work_folder(execution, output) as base:
        complaint = run_workflow(workflow, execution, base, jobs, advance).of("publish").complaint
    if complaint:
        raise StatregError(f"{complaint}. The other results are in {output}")
    results.seal(made_from)


def run_subjects(finders: dict[str, Any], output: Path, execution: Any, **options: Any) -> None:
    """Run the SPECT workflow, and say what it found. ``finders`` give each subject's studies."""
    from ..reports.pages import place
    from ..spect.derivatives import StudyResults, significant
    from ..workflows import SpectSettings
    from ..workflows.cohort import run_cohort

    settings = SpectSettings(**options)
    settings.check_files()
    with progress(f"Analysing {len(finders)} subject{'s' * (len(finders) > 1)}") as advance:
        failures = run_cohort(finders, output, settings, execution, advance)
    for subject in finders:
        if subject in failures and len(finders) == 1:
            raise StatregError(failures[subject])
        if subject in failures:
            click.echo(f"sub-{subject} failed: {failures[subject]}", err=True)
        for study in StudyResults.below(output / f"sub-{subject}"):
            found = [f"{place(row)} (p = {row['p_fwe']:.2g})" for row in significant(study.clusters, "hyper")]
            click.echo(f"{study.prefix}: {'increase at ' + '; '.join(found) if found else 'no significant increase'}")
    if failures:
        named = ", ".join(f"sub-{subject}" for subject in failures)
        raise StatregError(f"{len(failures)} of {len(finders)} subjects failed: {named}")
