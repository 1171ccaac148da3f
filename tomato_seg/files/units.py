"""Units of length and time, as files spell them."""

import math
import re
from collections.abc import Mapping
from typing import Any

METRES = {
    **{"m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "nm": 1e-9, "Å": 1e-10, "pm": 1e-12},
    **{"inch": 0.0254, "ft": 0.3048, "ftUS": 1200 / 3937},
}
LONG_NAMES = {
    **{"m": "meter", "cm": "centimeter", "mm": "millimeter", "µm": "micrometer", "nm": "nanometer"},
    **{"Å": "angstrom", "pm": "picometer", "inch": "inch"},
}
_SPELLINGS = {name: unit for unit, name in LONG_NAMES.items()} | {"in": "inch", "pixel": None, "": None}
_SPELLINGS |= dict.fromkeys(("um", "\u03bcm", "micron", "microns"), "µm")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("µs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}

Quantity = tuple[Any, str | None]  # A number and its unit as the file gives them; either may be missing.


def calibration(steps: Mapping[str, Quantity]) -> dict[str, Any]:
    """Return a header's `voxel_size`, `unit` and `frame_interval`, given the steps along any of T, Z, Y and X."""
    known = {axis: (size, spelled(unit)) for axis, (value, unit) in steps.items() if (size := _positive(value))}
    interval, time_unit = known.pop("T", (0, None))
    unit = known.get("X", known.get("Z", (1, None)))[1]
    return {
        "voxel_size": {axis: converted(size, own, unit) for axis, (size, own) in known.items()},
        "unit": unit,
        "frame_interval": interval * _SECONDS.get(time_unit or "", 0) or None,
    }


def converted(length: float, old: str | None, new: str | None) -> float:
    """Return a length in another unit, or as it is if either unit is not known."""
    return length * (METRES[old] / METRES[new]) if old in METRES and new in METRES else length


def spelled(unit: object) -> str | None:
    """Return our spelling of a unit. ImageJ escapes what is not ASCII, and some writers escape that again."""
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), str(unit or ""))
    return _SPELLINGS.get(text, text)


def _positive(value: Any) -> float | None:
    try:
        size = abs(float(value))  # A stack taken top down has a negative step.
    except (TypeError, ValueError):
        return None
    return size if 0 < size < math.inf else None
