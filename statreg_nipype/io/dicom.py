"""DICOM volumes: a series of slices in a folder, an enhanced multi-frame file, or a reconstructed NM file.

Geometry is read from the tags and never filled in, because a default could mirror the patient. Messages quote no tag
that could name a person.
"""

import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.misc import is_dicom

from ..core.errors import InputError
from ..core.geometry import flip_ras_lps, from_parts
from ..core.image import Image, check_size
from .arrays import as_image
from .files import reading

_WARNINGS = threading.RLock()
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


@dataclass(frozen=True)
class _Slice:
    header: pydicom.Dataset
    frame: int
    position: np.ndarray | None
    axes: np.ndarray | None  # the directions of a row and of a column
    pixel_size: np.ndarray  # along a row, then along a column
    slope: float
    intercept: float


@contextmanager
def quietly() -> Iterator[None]:
    """Hide pydicom's remarks, which quote tag values. Warning filters are global, so one thread goes at a time."""
    with _WARNINGS, warnings.catch_warnings(action="ignore"):
        yield


def _numbers(holder: pydicom.Dataset, keyword: str) -> np.ndarray | None:
    value = holder.get(keyword)
    return None if value is None or value == "" else np.array(value, float)


def _image_type(header: pydicom.Dataset) -> list[str]:
    return [str(word).strip().upper() for word in np.atleast_1d(header.get("ImageType") or [])]


def _frame_count(header: pydicom.Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _frame_tag(header: pydicom.Dataset, frame: int, group: str, keyword: str) -> np.ndarray | None:
    """A frame's tag, wherever its kind of file keeps it."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    groups = [*own, *header.get("SharedFunctionalGroupsSequence", [])]
    holders = [
        *(item for g in groups for item in g.get(group, [])),
        header,
        *header.get("DetectorInformationSequence", []),
    ]
    return next((value for holder in holders if (value := _numbers(holder, keyword)) is not None), None)


def _slices(header: pydicom.Dataset) -> list[_Slice]:
    slices = []
    for frame in range(_frame_count(header)):
        pixel_size = _frame_tag(header, frame, "PixelMeasuresSequence", "PixelSpacing")
        if pixel_size is None:
            raise InputError(f"{header.filename}: it does not give its pixel spacing")
        axes = _frame_tag(header, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
        slope = _frame_tag(header, frame, "PixelValueTransformationSequence", "RescaleSlope")
        intercept = _frame_tag(header, frame, "PixelValueTransformationSequence", "RescaleIntercept")
        position = _frame_tag(header, frame, "PlanePositionSequence", "ImagePositionPatient")
        axes = axes.reshape(2, 3) if axes is not None and axes.any() else None
        if pixel_size.shape != (2,) or not (pixel_size > 0).all():
            raise InputError(f"{header.filename}: its pixel spacing is not two positive numbers")
        if axes is not None and not np.allclose(axes @ axes.T, np.eye(2), atol=0.02):
            raise InputError(f"{header.filename}: its row and column directions are not perpendicular unit vectors")
        if position is not None and position.shape != (3,):
            raise InputError(f"{header.filename}: its position is not three numbers")
        slices.append(_Slice(header, frame, position, axes, pixel_size[::-1], float(slope or 1), float(intercept or 0)))
    return slices


def _objection(header: pydicom.Dataset) -> str | None:
    """Why a file cannot be part of a volume, if it cannot."""
    kind = _image_type(header)
    if "Rows" not in header or header.get("SamplesPerPixel", 1) != 1 or "LOCALIZER" in kind:
        return "it holds no grey-level slices"
    if header.get("Modality") == "NM" and {"TOMO", "GATED TOMO"} & set(kind):
        return "it holds raw projections (TOMO), not a reconstructed volume (RECON TOMO)"
    if header.get("Modality") == "NM" and _frame_count(header) > 1 and "RECON TOMO" not in kind:
        return "it is a nuclear medicine image but not one reconstructed volume (RECON TOMO)"
    if header.get("SOPClassUID", "").startswith(_SECONDARY_CAPTURE) and "ImagePositionPatient" not in header:
        return "it is a screen capture"
    return None


def series_headers(path: Path) -> list[pydicom.Dataset]:
    """The headers of the one volume in a file or folder. Other files in the folder are passed over."""
    series: dict[str, dict[str, pydicom.Dataset]] = defaultdict(dict)
    objections = []
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if not file.is_file() or not is_dicom(file):
            continue
        with reading(file, "DICOM"):
            header = pydicom.dcmread(file, stop_before_pixels=True)
        if "Rows" not in header and "Image Storage" in getattr(
            header.file_meta.get("MediaStorageSOPClassUID"), "name", ""
        ):
            raise InputError(f"{file}: the DICOM file is truncated")
        if objection := _objection(header):
            objections.append(objection)
        else:
            series[header.get("SeriesInstanceUID", "")][header.get("SOPInstanceUID", str(file))] = header
    found = [list(files.values()) for files in series.values()]
    volumes = [files for files in found if sum(map(_frame_count, files)) > 3] or found
    if not volumes:
        cause = max(objections, key=len, default="it holds no DICOM image, nor is it in another format we read")
        raise InputError(f"{path}: {cause}")
    if len(volumes) > 1:
        listed = "; ".join(
            f"series {files[0].get('SeriesNumber')} ({files[0].get('Modality')}, "
            f"{sum(map(_frame_count, files))} slices)"
            for files in volumes
        )
        raise InputError(f"{path}: it holds several volumes, so put the one you mean in a folder of its own: {listed}")
    return volumes[0]


def _stack_by_spacing(slices: list[_Slice], name: str) -> tuple[list[_Slice], np.ndarray, bool]:
    """For slices with no positions of their own. In NM, the sign of the spacing says which way they run."""
    first = slices[0]
    signed = _numbers(first.header, "SpacingBetweenSlices")
    spacing = signed or _numbers(first.header, "SliceThickness") or (1.0 if len(slices) == 1 else None)
    if spacing is None:
        raise InputError(f"{name}: it gives neither slice positions nor a slice spacing")
    if len({id(piece.header) for piece in slices}) > 1:
        slices = sorted(slices, key=lambda piece: (int(piece.header.get("InstanceNumber") or 0), piece.frame))
        signed = None
    elif "SliceVector" in first.header and len(slices) > 1:
        order = np.argsort(first.header.SliceVector)
        if not np.array_equal(np.sort(first.header.SliceVector), np.arange(len(slices)) + 1):
            raise InputError(f"{name}: its frames are not the slices of one volume")
        slices = [slices[frame] for frame in order]
    axes = np.eye(3)[:2] if first.axes is None else first.axes
    return slices, np.cross(*axes) * spacing, first.axes is not None and (bool(signed) or len(slices) == 1)


def _stack_by_position(slices: list[_Slice], name: str) -> tuple[list[_Slice], np.ndarray, bool]:
    axes = np.array([piece.axes for piece in slices])
    if np.ptp(axes, axis=0).max() > 1e-3 or np.ptp([piece.pixel_size for piece in slices], axis=0).max() > 1e-3:
        raise InputError(f"{name}: its slices differ in direction or pixel size")
    positions = np.array([piece.position for piece in slices])
    order = np.argsort(positions @ np.cross(*axes[0]))
    steps = np.diff(positions[order], axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    if lengths.min() < 1e-3:
        raise InputError(f"{name}: several slices share one position, as in a series of volumes")
    if np.abs(steps - steps.mean(0)).max() > 0.05 * lengths.mean() + 0.01:
        raise InputError(
            f"{name}: its slices are {lengths.min():.3g} to {lengths.max():.3g} mm apart; some may be missing"
        )
    return [slices[number] for number in order], steps.mean(0), True


def _pixels(header: pydicom.Dataset) -> np.ndarray:
    """A file's stored values, indexed [frame, row, column]."""
    with reading(Path(str(header.filename)), "DICOM"):
        return pydicom.pixels.pixel_array(str(header.filename)).reshape(-1, header.Rows, header.Columns)


def read(path: Path) -> Image:
    with quietly():
        headers = series_headers(path)
        if len({(header.Columns, header.Rows) for header in headers}) > 1:
            raise InputError(f"{path}: its slices differ in size")
        shape = (headers[0].Columns, headers[0].Rows, sum(map(_frame_count, headers)))
        check_size(str(path), shape)
        slices = [piece for header in headers for piece in _slices(header)]
        own_positions = len(headers) > 1 or "PerFrameFunctionalGroupsSequence" in headers[0]
        placed = (
            len(slices) > 1 and own_positions and all(s.position is not None and s.axes is not None for s in slices)
        )
        slices, step, oriented = (_stack_by_position if placed else _stack_by_spacing)(slices, str(path))
        pixels: dict[int, Any] = {id(header): _pixels(header) for header in headers}
    data = np.empty(shape, np.float32, order="F")
    for number, piece in enumerate(slices):
        data[:, :, number] = pixels[id(piece.header)][piece.frame].T * np.float32(piece.slope) + piece.intercept
    first = slices[0]
    if not oriented or first.axes is None:
        lps = from_parts(np.diag([*first.pixel_size, np.linalg.norm(step)]))
    else:
        linear = np.column_stack([*(first.axes * first.pixel_size[:, None]), step])
        lps = from_parts(linear, 0.0 if first.position is None else first.position)
    return as_image(data, flip_ras_lps(3) @ lps, oriented, str(path))
