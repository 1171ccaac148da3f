"""The options that methods share. Nothing here needs numba."""

import math
from typing import Any

from tomato_seg.core.request import TREE_CUT
from tomato_seg.runtime.checks import check_count, check_number
from tomato_seg.runtime.lengths import check_length
from tomato_seg.runtime.options import Option, array, choice, count, number, numbers, switch
from tomato_seg.runtime.progress import check_callback

WIDEST_WINDOW = 31
LARGEST_SIGMA = 100


def _check_window(name: str, value: Any) -> int:
    if check_count(name, value, 3) % 2 == 0 or value > WIDEST_WINDOW:
        raise ValueError(f"{name} must be odd, from 3 to {WIDEST_WINDOW}, not {value}")
    return int(value)


def _check_axis(name: str, value: Any) -> int | None:
    return None if value is None else check_count(name, value, least=-4)


def _check_axes(name: str, value: Any) -> str:
    letters = value.upper() if isinstance(value, str) else ""
    if len(set(letters)) != len(letters) or not set("YX") <= set(letters) <= set("TZYXC"):
        raise ValueError(f"{name} takes Y and X, and may take T, Z and C, each once; not {value!r}")
    return letters


def _check_spacing(name: str, value: Any) -> tuple[float, ...]:
    if isinstance(value, str) or not hasattr(value, "__len__"):
        raise ValueError(f"{name} must have one number for each spatial axis, not {value!r}")
    return tuple(check_number(name, size, strict=True) for size in value)


def _check_range(name: str, value: Any) -> tuple[float, float]:
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(f"{name} must be two values, black and white, not {value!r}")
    black = check_number(name, value[0], least=-math.inf)
    return black, check_number(f"{name}'s white", value[1], least=black, strict=True)


def _parse_axis(text: str) -> int | None:
    return None if text.lower() == "none" else int(text)


WINDOW = Option(
    "window",
    "Odd width of the window in which pixels are neighbours; a wider one jumps thin gaps.",
    "int",
    check=_check_window,
    parse=int,
    metavar="PIXELS",
)
SIGMA = number(
    "sigma", "PIXELS", "Smoothing before all else, in pixels of the finest axis; 0 is none.", most=LARGEST_SIGMA
)
OBJECT_SIZE = Option(
    "object_size",
    'The width of a typical object: in pixels of the finest axis, or with a unit, such as "160m" or "12um".',
    "float or str",
    check=check_length,
    parse=float,
    metavar="WIDTH",
)

SMALL = choice(
    "small",
    ("discard", "merge"),
    "Whether clusters under the minimum size become 0, or join the most similar segment that they touch.",
    default=None,
)
CONNECTED = switch("connected", "Split segments whose pixels do not touch; the window jumps gaps.", default=None)
MIN_SCORE = number(
    "min_score",
    "SCORE",
    'For "peaks": how sure the network must be of an object, from 0 to 1; higher gives fewer false ones.',
    most=1,
)
CUT = (*TREE_CUT, MIN_SCORE, SMALL, CONNECTED)
MARKERS = array(
    "markers",
    "array of int",
    "Instead of a cut: scribbles with ids from 1, on 0. Each valid pixel gets the id whose object it is a part of.",
)

COLOR_SPACE = choice(
    "color_space",
    ("auto", "rgb", "bgr", "raw"),
    'What the channels are. "auto" follows the file, or else takes three channels as RGB.',
    default="auto",
)
CHANNEL_AXIS = Option(
    "channel_axis",
    'The axis of the channels, or none. "auto" follows the file, or else takes a last axis of 16 or less.',
    'int, None or "auto"',
    default="auto",
    words=("auto",),
    check=_check_axis,
    parse=_parse_axis,
    metavar="N|none",
)
AXES = Option(
    "axes",
    "A letter for each stored axis, such as TYX or ZCYX: T is time, and C the channels. Labels come as (T)(Z)YX.",
    "str",
    check=_check_axes,
    parse=str,
    metavar="LETTERS",
)
MASK = array("mask", "array of bool", "The pixels to use. The others get label 0, as do NaN, infinities and alpha 0.")
SPACING = Option(
    "spacing",
    "The size of a voxel along each spatial axis. By default the file's.",
    "sequence of float",
    check=_check_spacing,
    parse=numbers,
    metavar="(Z,)Y,X",
)
VALUE_RANGE = Option(
    "value_range",
    "The values that mean black and white; values beyond are clipped.",
    "(float, float)",
    check=_check_range,
    parse=numbers,
    metavar="BLACK,WHITE",
)
LAYOUT = (COLOR_SPACE, CHANNEL_AXIS, MASK, SPACING, VALUE_RANGE)  # The options of `as_pixels`.

TRACK = switch("track", "Give each object or region of a time lapse or video one id for all its frames.", default=False)
WORKERS = count("workers", "N", "Threads; all usable cores by default. The labels never depend on it.")
PROGRESS = Option(
    "progress",
    "Called often, from any thread, with the share done, from 0 to 1. An exception that it raises abandons the run.",
    "callable",
    check=check_callback,
)
