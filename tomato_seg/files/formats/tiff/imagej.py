"""ImageJ's calibration of values, and its names for channels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tomato_seg.files.header import Stored, with_values
from tomato_seg.runtime.warn import warn

_STRAIGHT_LINE, _NONE, _OPTICAL_DENSITY = 0, 20, 21
_POLYNOMIALS = (0, 1, 2, 3, 17, 18, 19)
_CURVES: dict[int, Callable[..., np.ndarray]] = {  # By ImageJ's number for the function.
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b,
    6: lambda x, a, b: a * np.where(x == 0, -1000, np.log(b * x)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    8: lambda x, a, b, c, d: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0),
    9: lambda x, a, b, c: np.where(x > c, a + b * np.log(x - c), np.nan),
    10: lambda x, a, b, c, d: np.where((a <= x) & (x < d), c * ((x - a) / (d - x)) ** (1 / b), 0),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    12: lambda x, a, b, c, d: a + (b - a) * np.exp(-((x - c) ** 2) / (2 * d * d)),
    13: lambda x, a, b, c: a * (1 - np.exp(-b * x)) + c,
}


def channel_names(notes: dict[str, Any], count: int) -> list[str]:
    """Return the labels of the first planes, if every slice and time point repeats them."""
    given = notes.get("Labels", [])
    labels = [label.partition("\n")[0] for label in ([given] if isinstance(given, str) else given)]
    return labels[:count] if count > 1 and labels == labels[:count] * (len(labels) // count) else []


def calibrated(stored: Stored, notes: dict[str, Any]) -> Stored:
    """Return an image with the values that ImageJ measures. It stores signed 16-bit data this way too."""
    header = stored.header
    if notes.get("cf", _NONE) == _NONE or header.dtype not in (np.uint8, np.uint16) or "S" in header.axes:
        return stored
    table = _table(notes, np.iinfo(header.dtype).max + 1)
    return stored if table is None else with_values(stored, partial(np.take, table), table.dtype)


def _table(notes: dict[str, Any], size: int) -> np.ndarray | None:
    """Return the measured value of each stored one."""
    function, stored = notes["cf"], np.arange(size, dtype=np.float64)
    coefficients = [float(notes[name]) for name in (f"c{power}" for power in range(9)) if name in notes]
    if function == _STRAIGHT_LINE and coefficients == [-32768, 1] and size > 256:
        return (stored - 32768).astype(np.int16)
    with np.errstate(all="ignore"):
        if function == _OPTICAL_DENSITY:  # ImageJ has it for 8 bits only.
            return None if size > 256 else (0.434294481 * np.log(255 / np.maximum(stored, 0.5))).astype(np.float32)
        if function in _POLYNOMIALS and coefficients:
            values = np.polyval(coefficients[::-1], stored)
        elif function in _CURVES and len(coefficients) >= (needed := _CURVES[function].__code__.co_argcount - 1):
            values = _CURVES[function](stored, *coefficients[:needed])
        else:
            warn(f"ImageJ's calibration function {function} is not known, so the values are the stored ones")
            return None
        return (values.clip(min=0) if notes.get("zeroclip") else values).astype(np.float32)
