"""The voxel size and frame interval in the dialects of TIFF that microscopes and their programs write."""

import math
import re
from typing import Any, NamedTuple

METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "nm": 1e-9, "Å": 1e-10, "pm": 1e-12, "inch": 0.0254}
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3, "µs": 1e-6, "min": 60.0, "h": 3600.0, "hr": 3600.0}
_SPELLINGS = {"um": "µm", "\u03bcm": "µm", "micron": "µm", "microns": "µm", "in": "inch", "pixel": None, "": None}
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}
_PLACEHOLDER_RESOLUTIONS = (1, 72, 96)  # What programs write when they do not know.

Length = tuple[Any, str | None]


class Calibration(NamedTuple):
    """The fields of `Header` with these names."""

    voxel_size: dict[str, float]
    unit: str | None
    frame_interval: float | None


def read_calibration(tiff: Any, series: Any) -> Calibration:
    """Return the calibration of a tifffile series, with all lengths in the unit of X."""
    if series.kind == "ome":
        lengths, interval = _from_ome(tiff.ome_metadata, tiff.series.index(series))
    elif series.kind == "lsm":
        lengths = {axis: (tiff.lsm_metadata[f"VoxelSize{axis}"] * 1e6, "µm") for axis in "ZYX"}
        interval = tiff.lsm_metadata.get("TimeIntervall")
    elif series.kind == "svs" and (microns := re.search(r"\|MPP = ([\d.]+)", series.keyframe.description)):
        lengths, interval = dict.fromkeys("YX", (microns[1], "µm")), 0
    else:
        notes = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
        lengths, interval = _from_resolution(series.keyframe, notes, tiff.is_imagej)

    known = {axis: (size, _spelled(unit)) for axis, (value, unit) in lengths.items() if (size := _positive(value))}
    unit = known.get("X", known.get("Z", (1, None)))[1]
    sizes = {
        axis: size * (METRES[own] / METRES[unit] if own in METRES and unit in METRES else 1)
        for axis, (size, own) in known.items()
    }
    return Calibration(sizes, unit, _positive(interval))


def _positive(value: Any) -> float | None:
    try:
        size = abs(float(value))  # A stack taken top down has a negative step.
    except (TypeError, ValueError):
        return None
    return size if 0 < size < math.inf else None


def _spelled(unit: object) -> str | None:
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), str(unit or ""))
    return _SPELLINGS.get(text, text)


def _from_ome(xml: str, index: int) -> tuple[dict[str, Length], float]:
    from xml.etree import ElementTree

    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[index]
    lengths: dict[str, Length] = {
        axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"
    }
    return lengths, _in_seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))


def _from_resolution(page: Any, notes: dict[str, Any], is_imagej: bool) -> tuple[dict[str, Length], float]:
    interval = _in_seconds(notes.get("finterval"), notes.get("tunit", "s"))
    unit = notes.get("unit") or _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit", 2))
    (x_pixels, x_length), (y_pixels, y_length) = (page.tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "XY")
    width, height = x_length / (x_pixels or math.inf), y_length / (y_pixels or math.inf)
    is_placeholder = (
        width == height and unit in (None, "inch") and x_pixels / (x_length or 1) in _PLACEHOLDER_RESOLUTIONS
    )
    if is_placeholder and "spacing" not in notes:
        return {}, interval
    depth = notes.get("spacing", 1 if is_imagej else None)  # ImageJ leaves out a step of 1.
    lengths = {"Z": (depth, notes.get("zunit", unit)), "Y": (height, notes.get("yunit", unit)), "X": (width, unit)}
    return lengths, interval


def _in_seconds(value: Any, unit: object) -> float:
    return (_positive(value) or 0) * _SECONDS.get(_spelled(unit) or "s", 0)
