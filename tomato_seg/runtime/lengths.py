"""Units of length, as files and users spell them."""

import re
from collections.abc import Sequence
from typing import Any

from tomato_seg.runtime.checks import check_number

METRES = {
    **{"km": 1e3, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "nm": 1e-9, "Å": 1e-10, "pm": 1e-12},
    **{"inch": 0.0254, "ft": 0.3048, "ftUS": 1200 / 3937},
}
LONG_NAMES = {
    **{"km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter", "µm": "micrometer", "nm": "nanometer"},
    **{"Å": "angstrom", "pm": "picometer", "inch": "inch"},
}
_SYMBOLS = {"um": "µm", "\u03bcm": "µm", "in": "inch", "px": None, "": None}  # Their case matters: Mm is not mm.
_WORDS: dict[str, str | None] = {name: unit for unit, name in LONG_NAMES.items()}
_WORDS |= {"micron": "µm", "inches": "inch", "foot": "ft", "feet": "ft", "pixel": None}


def converted(length: float, old: str | None, new: str | None) -> float:
    """Return a length in another unit, or as it is if either unit is not known."""
    return length * (METRES[old] / METRES[new]) if old in METRES and new in METRES else length


def spelled(unit: object) -> str | None:
    """Return our spelling of a unit. ImageJ escapes what is not ASCII, and some writers escape that again."""
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), str(unit or ""))
    word = text.lower().replace("metre", "meter")
    return _SYMBOLS.get(text, _WORDS.get(word, _WORDS.get(word.removesuffix("s"), text)))


def check_length(name: str, value: Any) -> float | str:
    """Return a number of pixels as a float, or a length with a unit, such as "160m", as it is."""
    if not isinstance(value, str):
        return check_number(name, value, strict=True)
    size, unit = _split(name, value)
    check_number(name, size, strict=True)
    return value if unit else size


def in_pixels(name: str, length: Any, spacing: Sequence[float] | None, unit: str | None) -> Any:
    """Return a checked length in pixels of the finest axis, given the `spacing` of an image in its `unit`."""
    if not isinstance(length, str):
        return length
    if not spacing or spelled(unit) not in METRES:
        raise ValueError(
            f"{name} is {length}, but the image does not say how large its pixels are, or in which unit; "
            f"give {name} as a number of pixels"
        )
    pixels = float(f"{converted(*_split(name, length), spelled(unit)) / min(spacing):.12g}")
    if pixels < 1:
        raise ValueError(f"{name} is {length}, which is less than a pixel of {min(spacing):g} {unit}")
    return pixels


def _split(name: str, text: str) -> tuple[float, str | None]:
    parts = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\S*)\s*", text)
    if not parts or spelled(parts[2]) not in (*METRES, None):
        raise ValueError(f"{name} must be a number of pixels, or a length in km, m, ft, mm, um or nm; not {text!r}")
    return float(parts[1]), spelled(parts[2])
