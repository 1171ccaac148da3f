"""Which stored axis is which, and the move to the one order that a `Picture` has."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np

from tomato_seg.files.header import Header, Stored
from tomato_seg.files.messages import UnreadableImageError
from tomato_seg.files.samples import Encoding
from tomato_seg.image.options import AXES
from tomato_seg.image.pixels import MOST_AUTO_CHANNELS

ChannelAxis = int | Literal["auto"] | None

# By EXIF orientation: whether to reverse the stored rows, to reverse the columns, and then to swap the two.
_TURNS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


def name_axes(stored: Stored, axes: str | None, channel_axis: ChannelAxis) -> Stored:
    """Return an open image with the axes that the user names, or else with the file's own but for single planes."""
    if axes is not None and channel_axis != "auto":
        raise ValueError("give axes or channel_axis, not both")
    if axes is not None:
        named = checked_axes(axes, stored.header.shape)
    elif channel_axis != "auto":
        named = _around_channels(stored.header, channel_axis)
    else:
        return _without_single_axes(stored)
    return stored._replace(header=_renamed(stored.header, named))


def _renamed(header: Header, named: str) -> Header:
    header = replace(header, is_video=header.is_video and named[0] == "T")
    if header.scanner_grid:
        in_file = dict(zip(header.axes, named, strict=True))
        grid = replace(header.scanner_grid, axes="".join(in_file.get(axis, "?") for axis in header.scanner_grid.axes))
        header = replace(header, scanner_grid=grid)
    samples = header.axes.find("S")
    if samples < 0:
        return replace(header, axes=named)
    if named[samples] == "C":
        return replace(header, axes=named.replace("C", "S"))
    return replace(header, axes=named, encoding=Encoding(nodata=header.encoding.nodata))  # Slices, tagged as colours.


def _without_single_axes(stored: Stored) -> Stored:
    """Return a stack of one plane or time point as that image, whichever program wrote it."""
    header = stored.header
    single = {place: 0 for place, axis in enumerate(header.axes) if axis in "TZ?" and header.shape[place] == 1}
    is_bare = header.encoding.model == "unknown"  # Such an array is taken as `segment` takes it.
    if not single or header.is_video or is_bare:
        return stored
    kept = [place not in single for place in range(len(header.axes))]
    header = replace(header, shape=tuple(compress(header.shape, kept)), axes="".join(compress(header.axes, kept)))
    return stored._replace(header=header, windows=stored.windows and stored.windows.at(single))


def checked_axes(axes: str, shape: tuple[int, ...]) -> str:
    """Return `axes` in capitals, if they name each axis of `shape`."""
    if len(letters := AXES.checked(axes)) != len(shape):
        raise ValueError(f"axes needs a letter for each axis of the stored shape {shape}, not {axes!r}")
    return letters


def _around_channels(header: Header, channel_axis: int | None) -> str:
    ndim = len(header.shape)
    if channel_axis is not None and (
        not isinstance(channel_axis, int | np.integer) or not -ndim <= channel_axis < ndim
    ):
        raise ValueError(f"channel_axis {channel_axis!r} is not an axis of the stored shape {header.shape}")
    position = None if channel_axis is None else channel_axis % ndim
    others = [axis for index, axis in enumerate(header.axes) if index != position]
    if not set(others) <= set("TZYX") or not set("YX") <= set(others):
        if len(others) not in (2, 3):
            raise ValueError(
                f"that channel_axis leaves {len(others)} spatial axes of the stored shape {header.shape}; "
                "there must be 2 or 3, or give axes such as TZCYX"
            )
        others = list("ZYX"[-len(others) :])
    if position is not None:
        others.insert(position, "C")
    return "".join(others)


def bare_axes(shape: tuple[int, ...]) -> str:
    """Return the axes of an array that comes with no tags, as far as its shape tells."""
    if len(shape) == 2:
        return "YX"
    if len(shape) in (3, 4) and shape[-1] <= MOST_AUTO_CHANNELS:
        return "ZYXC"[-len(shape) :]
    return "?" * len(shape)


def bare_header(shape: tuple[int, ...], dtype: np.dtype) -> Header:
    """Return the header of an array that comes with no tags."""
    if dtype.kind == "O":
        raise UnreadableImageError("it is not an image but Python objects, like Cellpose's _seg.npy; save PNG or TIFF")
    if dtype.kind not in "biuf" or len(shape) < 2:
        raise UnreadableImageError(f"an array of shape {shape} and type {dtype} is not an image")
    return Header(shape, dtype, bare_axes(shape), Encoding(model="unknown"))


def scene_places(sizes: Mapping[str, int], own: Collection[str]) -> list[dict[str, int]]:
    """Return each place along the axes that are not an image's `own`, such as stage positions."""
    others = {axis: length for axis, length in sizes.items() if axis not in set(own)}
    return [dict(zip(others, place, strict=True)) for place in np.ndindex(*others.values())]


def arrange(array: np.ndarray, axes: str) -> np.ndarray:
    """Return `array` with axes (T)(Z)YXC; the last holds all channels and samples, even if there is just one."""
    order = [axes.index(axis) for axis in "TZYXCS" if axis in axes]
    array = array.transpose(order)
    return array.reshape(*array.shape[: sum(axis in "TZYX" for axis in axes)], -1)


def swaps_sides(orientation: int) -> bool:
    """Return whether a viewer shows the stored rows as columns."""
    return orientation in _TURNS and _TURNS[orientation][2]


def stored_window(rows: slice, columns: slice, header: Header) -> tuple[slice, slice]:
    """Return the stored rows and columns that a viewer shows at these."""
    *flips, swap = _TURNS.get(header.orientation, (False, False, False))
    spans = zip((columns, rows) if swap else (rows, columns), flips, map(header.count, "YX"), strict=True)
    rows, columns = (slice(size - span.stop, size - span.start) if flip else span for span, flip, size in spans)
    return rows, columns


def turn_upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """Return a C-contiguous (..., Y, X, C) array, turned as the EXIF `orientation` asks."""
    array = np.ascontiguousarray(array)
    if orientation not in _TURNS:
        return array
    rows, columns, swap = _TURNS[orientation]
    pixels = array.view(f"V{array.shape[-1] * array.itemsize}")  # Whole pixels move several times faster.
    pixels = pixels[..., :: -1 if rows else 1, :: -1 if columns else 1, :]
    return (pixels.swapaxes(-3, -2) if swap else pixels).copy().view(array.dtype)
