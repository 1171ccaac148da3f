"""The size of a voxel and the time between frames, as files state them."""

import math
from collections.abc import Mapping
from typing import Any

from tomato_seg.runtime.lengths import converted, spelled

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


def _positive(value: Any) -> float | None:
    try:
        size = abs(float(value))  # A stack taken top down has a negative step.
    except (TypeError, ValueError):
        return None
    return size if 0 < size < math.inf else None
