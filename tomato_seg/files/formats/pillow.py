"""JPEG, GIF, WebP and the other everyday formats."""

import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from tomato_seg.files.formats.maps import with_map_data
from tomato_seg.files.header import Header, Scene, Stored, only_scene
from tomato_seg.files.picture import GREY_MODES, plain_mode
from tomato_seg.files.samples import Encoding
from tomato_seg.files.windows import mapped

_ORIENTATION_TAG = 274
_END_OF_JPEG = b"\xff\xd9"
_GDAL_DRIVERS = {"Ppm": "PNM", "Avif": None}  # The others have Pillow's name, in capitals.


@contextmanager
def open_file(path: Path, plugin: str) -> Iterator[list[Scene]]:
    """Open a file with the Pillow plugin of this name."""
    # `Image.open` refuses a 200 MP photograph by a process-wide limit; here the available memory decides. The JPEG
    # plugin also sees only the photograph in a phone's MPO file, not its depth or gain maps.
    reader = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    with path.open("rb") as file, reader(file) as image:
        frames = getattr(image, "n_frames", 1)
        # Later frames may bring colours and holes that the first lacks.
        mode = "RGBA" if frames > 1 else "CMYK" if image.mode == "CMYK" else plain_mode(image)
        header = _header(image, mode, frames, is_lossy=_is_lossy(path, plugin))
        if plugin == "Jpeg" and mode != "CMYK":
            stored = Stored(header, partial(_decode_jpeg, path, file.tell(), image, header))
        elif plugin == "Ppm" and _is_deep_pnm(image):
            stored = _deep_pnm(path, image, header)
        else:
            stored = Stored(header, partial(_decode, image, mode, header))
        if image.mode == "P" and frames == 1:
            stored = stored._replace(decode_indices=lambda: np.asarray(image))
        yield only_scene(with_map_data(stored, path, _GDAL_DRIVERS.get(plugin, plugin.upper())))


def _is_lossy(path: Path, plugin: str) -> bool:
    if plugin != "WebP":
        return plugin in ("Jpeg", "Avif")
    with path.open("rb") as file:
        file.seek(12)
        while (kind := file.read(4)) not in (b"VP8 ", b"VP8L", b""):
            size = int.from_bytes(file.read(4), "little")
            file.seek(16 if kind == b"ANMF" else size + size % 2, 1)  # An animation's frame has chunks within.
    return kind == b"VP8 "


def _header(image: Any, mode: str, frames: int, *, is_lossy: bool) -> Header:
    pixel = np.asarray(Image.new(mode, (1, 1)))
    samples = pixel.shape[2:]
    return Header(
        shape=(*[frames] * (frames > 1), image.height, image.width, *samples),
        dtype=pixel.dtype,
        axes="T" * (frames > 1) + "YX" + "S" * len(samples),
        encoding=Encoding(
            model="bands" if mode in GREY_MODES else "cmyk" if mode == "CMYK" else "rgb",
            alpha=samples[0] - 1 if mode.endswith("A") else None,
            profile=image.info.get("icc_profile"),
            lossy=is_lossy,
        ),
        orientation=orientation_of(image),
    )


def orientation_of(image: Any) -> int:
    """Return the EXIF orientation of a Pillow image."""
    with suppress(SyntaxError, ValueError, struct.error):  # Viewers show a photograph whose EXIF block is damaged.
        return Image.Image.getexif(image).get(_ORIENTATION_TAG, 1)  # PNG's own method would decode the pixels.
    return 1


def _decode(image: Any, mode: str, header: Header) -> np.ndarray:
    if "T" not in header.axes:
        with closing(image):  # Frees Pillow's own copy of the pixels.
            return np.asarray(image if image.mode == mode else image.convert(mode))
    frames = np.empty(header.shape, header.dtype)
    for index, frame in enumerate(frames):
        image.seek(index)
        frame[...] = image.convert(mode)
    return frames


def _decode_jpeg(path: Path, first_scan: int, image: Any, header: Header) -> np.ndarray:
    """Use libjpeg directly, which spares two copies. It would fill a cut-off file with grey, so Pillow judges those."""
    content = path.read_bytes()
    if content.rfind(_END_OF_JPEG, first_scan) < 0:
        return _decode(image, image.mode, header)
    if 8 * len(content) < header.count("YX") // 64 and b"\xff\xcc" not in content[:first_scan]:
        raise EOFError("it is too short for the size that it claims")  # Huffman codes take a bit a block at least.
    return imagecodecs.jpeg8_decode(content)


def _deep_pnm(path: Path, image: Any, header: Header) -> Stored:
    """Read the samples as they lie. Pillow would rescale them one by one in Python, and cut colour to 8 bits."""
    _, _, offset, (_, white) = image.tile[0]
    dtype, bits = np.dtype(np.uint16 if white > 255 else np.uint8), white.bit_length()
    encoding = replace(header.encoding, bits=None if bits == 8 * dtype.itemsize else bits)
    windows = mapped(path, offset, header.shape, dtype.newbyteorder(">"))
    return Stored(replace(header, dtype=dtype, encoding=encoding), windows.__array__, windows)


def _is_deep_pnm(image: Any) -> bool:
    """Return whether a PNM file is binary, and of a depth for which Pillow has no plain reader."""
    codec, _, _, arguments = image.tile[0]
    return codec == "ppm" and (arguments[-1] + 1).bit_count() == 1
