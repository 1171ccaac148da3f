"""Nikon's ND2 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from tomato_seg.files.axes import scene_places
from tomato_seg.files.header import Header, Scene, Stored
from tomato_seg.files.samples import Encoding
from tomato_seg.files.units import calibration
from tomato_seg.files.windows import Slices, Windows, shape_of
from tomato_seg.runtime.warn import warn


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a file, whose stage positions are its scenes."""
    with nd2.ND2File(path) as file:
        names = [point.name for loop in file.experiment if loop.type == "XYPosLoop" for point in loop.parameters.points]
        yield [
            Scene(names[place["P"]] or "" if "P" in place else "", partial(_open_image, path.absolute(), file, place))
            for place in scene_places(file.sizes, "TZCYXS")
        ]


def _open_image(path: Path, file: Any, place: dict[str, int]) -> Stored:
    if (taken := file.attributes.sequenceCount) < (planned := len(file.loop_indices)):
        warn(f"the acquisition stopped after {taken} of {planned} frames; the others are 0")
    letters, bits = "".join(file.sizes), file.attributes.bitsPerComponentSignificant
    chunks = tuple(length if axis in "CYXS" else 1 for axis, length in file.sizes.items())
    windows = Windows(file.shape, file.dtype, partial(_read, path), chunks)
    windows = windows.at({letters.index(axis): index for axis, index in place.items()})
    is_rgb = "S" in letters and "C" not in letters
    channels = file.metadata.channels or []
    volume = channels[0].volume if channels else None
    sizes = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True) if volume else ()
    steps = {axis: (size, "µm") for axis, size, is_calibrated in sizes if is_calibrated}
    header = Header(
        windows.shape,
        windows.dtype,
        "".join(axis for axis in letters if axis not in place),
        Encoding("rgb", bits if bits < 8 * file.dtype.itemsize else None) if is_rgb else Encoding(),
        channel_names=[each.channel.name for each in channels],
        **calibration(steps | {"T": (_milliseconds(file), "ms")}),
    )
    return Stored(header, windows.__array__, windows)


def _milliseconds(file: Any) -> float | None:
    """Return the time between frames: as measured if the file has that, else as planned."""
    for loop in file.experiment:
        if loop.type in ("TimeLoop", "NETimeLoop"):
            period = loop.parameters if loop.type == "TimeLoop" else loop.parameters.periods[0]
            return period.periodDiff.avg or period.periodMs
    return None


def _read(path: Path, slices: Slices) -> np.ndarray:
    with nd2.ND2File(path) as file:
        loops = [length for axis, length in file.sizes.items() if axis not in "CYXS"]
        numbers = np.arange(np.prod(loops, dtype=int)).reshape(loops)[slices[: len(loops)]]
        order = np.argsort([axis in "CS" for axis in file.sizes], kind="stable")  # As in the file and in a picture.
        values = np.empty(np.take(shape_of(slices), order), file.dtype).transpose(np.argsort(order))
        step = -1 if "S" in file.sizes else 1  # Colours are stored as blue, green and red.
        for place, number in np.ndenumerate(numbers):
            # A frame is a view of the mapped file, so none may outlive this line.
            values[place] = file.read_frame(number)[..., ::step][slices[len(loops) :]]
    return values
