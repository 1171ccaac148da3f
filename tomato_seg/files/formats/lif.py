"""Leica's LIF files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import liffile

from tomato_seg.files.axes import scene_places
from tomato_seg.files.header import Header, Scene, Stored
from tomato_seg.files.samples import Encoding
from tomato_seg.files.units import calibration
from tomato_seg.files.windows import mapped

_WAVELENGTHS = "λΛ"  # Of emission and of excitation.


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a file. Each of its images is a scene, and so is each tile of a mosaic that was not merged."""
    with liffile.LifFile(path) as file:
        yield [
            Scene(
                " ".join([image.path, *(f"{axis}{index}" for axis, index in place.items())]),
                partial(_open_image, path, image, place),
            )
            for image in file.images
            if not image.is_flim
            for place in scene_places(image.sizes, _letters(list(image.sizes)))
        ]


def _letters(dimensions: list[str]) -> dict[str, str]:
    """Return our letter for each dimension that belongs to one image."""
    letters = {axis: axis for axis in dimensions if axis in set("TZCYXS")}
    for axis in dimensions:
        if axis in _WAVELENGTHS and (free := [each for each in "CS" if each not in letters.values()]):
            letters[axis] = free[0]
    if "Y" not in letters and (rows := next((axis for axis in "ZT" if axis in letters), None)):
        letters[rows] = "Y"  # A scan of one line, through depth or time.
    return letters


def _open_image(path: Path, image: Any, place: dict[str, int]) -> Stored:
    letters, sizes = _letters(list(image.sizes)), image.sizes
    if not {"Y", "X"} <= set(letters.values()):
        raise NotImplementedError(f"a LIF image with the axes {', '.join(sizes)}")
    kept = [axis for axis in sizes if axis in letters]
    steps = {
        letters[axis]: (at[1] - at[0], "s") if axis == "T" else ((at[1] - at[0]) * 1e6, "µm")
        for axis, at in image.coords.items()
        if axis in set("TZYX") and (axis, letters[axis]) != ("T", "Y")
    }
    channels = image.xml_element.findall("./Data/Image/ImageDescription/Channels/ChannelDescription")
    bits = int(channels[0].attrib["Resolution"])
    is_rgb = sizes.get("S") == 3 and "C" not in letters.values()
    header = Header(
        tuple(sizes[axis] for axis in kept),
        image.dtype,
        "".join(letters[axis] for axis in kept),
        Encoding("rgb", bits if bits < 8 * image.dtype.itemsize else None) if is_rgb else Encoding(),
        channel_names=_channel_names(image, channels),
        **calibration(steps),
    )
    block = image.memory_block
    if "S" in sizes or block.size != image.nbytes or block.offset <= 0:  # Colours are reversed, and rows padded.
        return Stored(header, lambda: image.asarray()[tuple(place.get(axis, slice(None)) for axis in sizes)])
    windows = mapped(path, block.offset, image.shape, image.dtype)
    windows = windows.at({list(sizes).index(axis): index for axis, index in place.items()})
    return Stored(header, windows.__array__, windows)


def _channel_names(image: Any, channels: list[Any]) -> list[str]:
    """Return the wavelengths of a sweep; else each channel's dye or, failing that, the colour that it is shown in."""
    for axis in _WAVELENGTHS:
        if axis in image.coords:
            return [f"{metres * 1e9:.4g} nm" for metres in image.coords[axis]]
    in_order = sorted(channels, key=lambda channel: int(channel.attrib["BytesInc"]))
    return [each.findtext("ChannelProperty[Key='DyeName']/Value") or each.get("LUTName") for each in in_order]
