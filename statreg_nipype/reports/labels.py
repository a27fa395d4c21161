"""The table and the page of a label evaluation."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..evaluation.divergence import LabelScores
from ..io.files import write_json
from ..io.tables import write_table
from .pages import write_page
from .plots import Plot

_AXES = ("x, to the right", "y, to the front", "z, upwards")


def _plot(name: str, fixed: np.ndarray, moving: np.ndarray) -> Plot:
    """Seen along the axis in which the two differ least."""
    both = np.vstack([fixed, moving])
    telling = both.std(0) + 2 * np.abs(fixed.mean(0) - moving.mean(0))
    x, y = np.sort(np.argsort(-telling, kind="stable")[:2])
    plot = Plot(name, f"{_AXES[x]} (mm)", f"{_AXES[y]} (mm)", 245, 235, equal=True)
    return plot.dots(fixed[:, x], fixed[:, y], "fixed, mapped").dots(moving[:, x], moving[:, y], "moving")


def write_label_report(folder: Path, scores: LabelScores) -> dict[str, Path]:
    paths = {
        role: folder / f"label_kl.{kind}" for role, kind in (("summary", "json"), ("table", "tsv"), ("report", "html"))
    }
    rows = [{"label": name, **asdict(score)} for name, score in scores.labels.items()]
    write_json(paths["summary"], scores.as_dict())
    write_table(paths["table"], list(rows[0]), rows)
    plots = [_plot(name, *outlines) for name, outlines in scores.outlines.items()]
    write_page(paths["report"], "labels.html", scores=scores.as_dict(), plots=plots)
    return paths
