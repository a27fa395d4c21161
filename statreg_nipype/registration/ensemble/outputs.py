"""The files that an ensemble registration leaves, the same from a node as from the command."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ... import __version__
from ...core.resampling import resample_image
from ...core.threads import concurrently
from ...io.files import write_json
from ...io.images import save_image
from ...io.tables import write_rows, write_table
from . import motion
from .align import Ensemble

FORMAT_VERSION = 1


def _save_series(result: Ensemble, path: Path) -> None:
    """A frame that could not be aligned is left where it was, so that the timing holds."""
    assert result.series
    frames = np.empty(result.series.data.shape[::-1], np.float32)
    for index, member in enumerate(result.members):
        frames[index] = (resample_image(member, member) if index in result.failures else result.warped(index)).data.T
    save_image(replace(result.series, data=frames.T, stored_dtype=None), path)


def save_ensemble(result: Ensemble, folder: Path, images: bool = True) -> dict[str, Any]:
    """Returns the paths by role. A member that could not be aligned gets no transform."""
    names = {index: f"member-{index + 1:03d}" for index in result.aligned}
    paths: dict[str, Any] = {
        "transforms": [folder / f"{name}_xfm.tfm" for name in names.values()],
        "members_table": folder / "members.tsv",
        "motion_table": folder / "motion.tsv",
        "summary": folder / "ensemble.json",
    }
    for index, path in zip(names, paths["transforms"], strict=True):
        result.from_reference(index).save(path)
    if images and result.series:
        _save_series(result, path := folder / "warped.nii.gz")
        paths["warped_images"] = [path]
    elif images:
        paths["warped_images"] = warped = [folder / f"{name}_warped.nii.gz" for name in names.values()]
        concurrently(
            *(partial(lambda i, to: save_image(result.warped(i), to), *job) for job in zip(names, warped, strict=True))
        )
    rows = [
        [index + 1, Path(member.name).name, index in names, result.failures.get(index)]
        for index, member in enumerate(result.members)
    ]
    write_rows(paths["members_table"], [["member", "name", "aligned", "reason"], *rows])
    write_table(paths["motion_table"], motion.COLUMNS, motion.motion_table(result))
    summary = {
        "FormatVersion": FORMAT_VERSION,
        "SoftwareVersion": __version__,
        "Transform": result.method.model,
        "Assignment": "hard" if result.method.hard else "soft",
        "ReferenceMember": result.reference + 1,
        "Direction": "maps points of the reference member to points of each member",
        "NotAligned": [index + 1 for index in sorted(result.failures)],
    }
    write_json(paths["summary"], summary)
    return paths
