"""HTML pages. Each is one file that loads nothing from elsewhere, and users' text is escaped wherever it goes."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from .. import __version__
from ..io.files import write_text
from ..spect import options
from ..spect.derivatives import StudyResults, significant
from .slices import data_uri
from .spect_figures import DIFFERENCE_PERCENT, Z_RANGE, StudyFigures

_MOST_PICTURED = 20


def place(cluster: dict[str, Any]) -> str:
    """A cluster's side and region in words."""
    region = cluster["region"] or "no named region"
    return f"Midline, {region}" if cluster["side"] == "midline" else f"{cluster['side'].upper()} side, {region}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"uri": data_uri, "place": place, "p": lambda p: "< 0.001" if p < 0.001 else f"{p:.3f}"}
    environment.globals |= {"version": __version__, "options": options, "significant": significant, "z_range": Z_RANGE}
    return environment


def write_page(path: Path, template: str, **content: Any) -> None:
    write_text(path, _templates().get_template(template).render(content))


def _pictured(clusters: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The clusters that get pictures: the significant ones, increases first; and then the others."""
    found = significant(clusters, "hyper") + significant(clusters, "hypo")
    return found, [row for row in clusters if row not in found][:_MOST_PICTURED]


def write_subject_page(path: Path, subject: str, studies: list[StudyResults]) -> None:
    sections = [(study, StudyFigures(study), *_pictured(study.clusters)) for study in studies]
    libraries = {name: version(name) for name in ("nipype", "numba", "numpy", "scipy", "nibabel")}
    write_page(
        path,
        "subject.html",
        subject=subject,
        sections=sections,
        libraries=libraries,
        difference_percent=DIFFERENCE_PERCENT,
    )
