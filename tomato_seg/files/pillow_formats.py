"""JPEG, PNG, GIF, WebP and the other everyday formats."""

import logging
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

from tomato_seg.files.header import Header, Stored
from tomato_seg.files.picture import Picture
from tomato_seg.files.samples import Encoding
from tomato_seg.files.windows import mapped

_ORIENTATION_TAG = 274
_END_OF_JPEG = b"\xff\xd9"
_GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"}

# libpng says this of every interlaced file, and then decodes it correctly.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace handling" not in record.getMessage())


@contextmanager
def open_with_pillow(path: Path, plugin: str) -> Iterator[Stored]:
    """Open a file with the Pillow plugin of this name."""
    # `Image.open` refuses a 200 MP photograph by a process-wide limit; here the available memory decides. The JPEG
    # plugin also sees only the photograph in a phone's MPO file, not its depth or gain maps.
    reader = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    with path.open("rb") as file, reader(file) as image:
        frames = getattr(image, "n_frames", 1)
        mode = _plain_mode(image, frames)
        header = _header(image, mode, frames)
        if plugin == "Png" and frames == 1:
            yield _still_png(path, image, header)
        elif plugin == "Jpeg" and mode != "CMYK":
            yield Stored(header, partial(_decode_jpeg, path, file.tell(), image, header))
        elif plugin == "Ppm" and _is_deep_pnm(image):
            yield _deep_pnm(path, image, header)
        else:
            yield Stored(header, lambda: _decode(image, mode, header))


def from_pillow(image: Image.Image) -> Picture:
    """Return the colours of an open Pillow image, on its own grid of pixels: no EXIF turn or profile is applied."""
    mode = "RGB" if image.mode == "CMYK" else _plain_mode(image, 1)
    data = np.asarray(image if image.mode == mode else image.convert(mode))
    mask = data[..., -1] > 0 if mode.endswith("A") else None
    if mode.startswith("RGB"):
        return Picture(data[..., :3], mask, channel_axis=-1, color_space="rgb")
    return Picture(data[..., 0] if mode == "LA" else data, mask, channel_axis=None, color_space="raw")


def _plain_mode(image: Any, frames: int) -> str:
    """Return the mode that holds every frame with no palette, and with transparency as a sample."""
    if frames > 1:  # Later frames may bring colours and holes that the first lacks.
        return "RGBA"
    if image.mode == "CMYK" or (image.mode in _GREY_MODES and image.mode[0] in "IF"):
        return image.mode
    return ("L" if image.mode in _GREY_MODES else "RGB") + "A" * image.has_transparency_data


def _header(image: Any, mode: str, frames: int) -> Header:
    pixel = np.asarray(Image.new(mode, (1, 1)))
    samples = pixel.shape[2:]
    return Header(
        shape=(*[frames] * (frames > 1), image.height, image.width, *samples),
        dtype=pixel.dtype,
        axes="T" * (frames > 1) + "YX" + "S" * len(samples),
        encoding=Encoding(
            model="bands" if mode in _GREY_MODES else "cmyk" if mode == "CMYK" else "rgb",
            alpha=samples[0] - 1 if mode.endswith("A") else None,
            profile=image.info.get("icc_profile"),
            lossy=image.format == "JPEG",
        ),
        orientation=_orientation(image),
    )


def _orientation(image: Any) -> int:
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
    return imagecodecs.jpeg8_decode(content)


def _still_png(path: Path, image: Any, header: Header) -> Stored:
    """Use libpng, since Pillow cuts 16-bit colour to 8 bits."""
    chunks = _png_chunks(path)
    depth, color_type = chunks[b"IHDR"][8:10]
    is_color, has_alpha = bool(color_type & 2), bool(color_type & 4) or "transparency" in image.info
    samples = (3 if is_color else 1) + has_alpha
    if b"eXIf" in chunks:
        late = Image.Image()
        late.info["exif"] = chunks[b"eXIf"]
        header = replace(header, orientation=_orientation(late))
    header = replace(
        header,
        shape=(image.height, image.width, *[samples] * (samples > 1)),
        dtype=np.dtype(np.uint16 if depth == 16 else np.uint8),
        axes="YXS" if samples > 1 else "YX",
        encoding=replace(
            header.encoding, model="rgb" if is_color else "bands", alpha=samples - 1 if has_alpha else None
        ),
    )
    return Stored(header, lambda: imagecodecs.png_decode(path.read_bytes()))


def _png_chunks(path: Path) -> dict[bytes, bytes]:
    """Return the header and EXIF chunks. ImageMagick puts the latter after the pixels, where Pillow has not looked."""
    chunks = {}
    with path.open("rb") as file:
        file.seek(8)
        while len(start := file.read(8)) == 8 and start[4:] != b"IEND":
            end = file.tell() + int.from_bytes(start[:4])
            if start[4:] in (b"IHDR", b"eXIf"):
                chunks[start[4:]] = file.read(end - file.tell())
            file.seek(end + 4)
    return chunks


def _deep_pnm(path: Path, image: Any, header: Header) -> Stored:
    """Read the samples as they lie. Pillow would rescale them one by one in Python, and cut colour to 8 bits."""
    _, _, offset, (_, white) = image.tile[0]
    dtype, bits = np.dtype(np.uint16 if white > 255 else np.uint8), white.bit_length()
    encoding = replace(header.encoding, bits=None if bits == 8 * dtype.itemsize else bits)
    windows = mapped(path.absolute(), offset, header.shape, dtype.newbyteorder(">"))
    return Stored(replace(header, dtype=dtype, encoding=encoding), windows.__array__, None, windows)


def _is_deep_pnm(image: Any) -> bool:
    """Return whether a PNM file is binary, and of a depth for which Pillow has no plain reader."""
    codec, _, _, arguments = image.tile[0]
    return codec == "ppm" and (arguments[-1] + 1).bit_count() == 1
