"""Zarr arrays, and OME-Zarr images and plates from version 0.1 to 0.6."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from tomato_seg.files.axes import bare_header
from tomato_seg.files.header import Header, Scene, Stored
from tomato_seg.files.samples import Encoding
from tomato_seg.files.units import calibration
from tomato_seg.files.windows import Slices, Windows
from tomato_seg.files.zarr_input import Pyramid, ome_notes, open_array, scenes_in
from tomato_seg.runtime.lengths import converted, spelled

_PRIMARIES = ["FF0000", "00FF00", "0000FF"]


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a Zarr folder. A scene's name is its folder within it."""
    yield [Scene(name, partial(_open_image, path.absolute() / name)) for name in scenes_in(path)]


def _open_image(path: Path) -> Stored:
    pyramid = Pyramid.at(path) if "multiscales" in ome_notes(path) else None
    finest = path if pyramid is None else path / pyramid.multiscale["datasets"][0]["path"]
    array = open_array(finest)
    header = bare_header(array.shape, array.dtype)
    windows = Windows(array.shape, array.dtype, partial(_read, finest), array.chunks)
    if pyramid is not None:
        single = {axis: 0 for axis, letter in enumerate(pyramid.letters) if letter in "TCZ" and array.shape[axis] == 1}
        windows = windows.at(single)
        header = _header(pyramid, windows, "".join(each for at, each in enumerate(pyramid.letters) if at not in single))
    return Stored(header, windows.__array__, windows)


def _header(pyramid: Pyramid, windows: Windows, letters: str) -> Header:
    kept = letters.replace("C", "")
    units = [spelled(axis.get("unit")) for axis in pyramid.multiscale["axes"]]
    scales, places = (
        {axis: (value, unit) for axis, value, unit in zip(pyramid.letters, values, units, strict=True) if axis in kept}
        for values in map(np.ndarray.tolist, pyramid.placement)
    )
    known = calibration(scales)
    if known["unit"] is None and set(known["voxel_size"].values()) == {1}:
        known["voxel_size"] = {}
    origin = {axis: converted(place, unit, known["unit"]) for axis, (place, unit) in places.items() if axis in "ZYX"}

    channels = ome_notes(pyramid.path).get("omero", {}).get("channels", [])
    # Three 8-bit channels are a colour image, unless the file tints them as stains.
    is_rgb = "C" in letters and windows.shape[letters.index("C")] == 3 and windows.dtype == np.uint8
    is_rgb = is_rgb and [str(each.get("color")).upper() for each in channels] in ([], _PRIMARIES)
    return Header(
        windows.shape,
        windows.dtype,
        letters.replace("C", "S") if is_rgb else letters,
        Encoding(model="rgb" if is_rgb else "bands", from_array=True),
        origin=origin if any(origin.values()) else {},
        channel_names=[each.get("label") for each in channels],
        **known,
    )


def _read(path: Path, slices: Slices) -> np.ndarray:
    return open_array(path)[slices]
