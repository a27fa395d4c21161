from pathlib import Path

import click

from .shared import PATH, progress, spect_settings, threads_option
from .spect import run_participants


@click.command()
@click.argument("output", type=PATH)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Other seeds give other patients.")
@threads_option
def demo(output: Path, seed: int, num_threads: int | None) -> None:
    """Simulate three patients and analyse them.

    Two have a planted focus and one has none. The scans go in OUTPUT/bids and the reports in OUTPUT/results. Nothing
    is downloaded.
    """
    import numpy as np

    from ..io.bids import subject_folders
    from ..reports.group import write_group
    from ..reports.pages import place
    from ..spect.demo import write_demo_data

    with progress("Simulating three patients"):
        planted = write_demo_data(output / "bids", seed)
    run_participants(
        subject_folders(output / "bids", list(planted)), output / "results", spect_settings(num_threads=num_threads)
    )
    for truth, row in zip(planted.values(), write_group(output / "results", list(planted)), strict=True):
        peak = [row[axis] for axis in "xyz"]
        click.echo(f"\n{row['participant_id']}")
        click.echo("  planted: " + (f"{place(truth)}, at {np.round(truth['ras'])} mm" if truth else "no focus"))
        click.echo(
            "  found:   "
            + (f"{place(row)}, at {np.round(peak)} mm" if row["significant_increases"] else "nothing significant")
        )
        if truth and row["significant_increases"]:
            click.echo(f"           {np.linalg.norm(np.subtract(peak, truth['ras'])):.1f} mm from the planted centre")
    click.echo(f"\nOpen {output / 'results' / 'group.html'}")
