"""JPEG, PNG, GIF, WebP and the other everyday formats."""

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
from tomato_seg.files.messages import without_log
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
        header = _header(image, mode, frames)
        if plugin == "Png" and frames == 1:
            stored = _still_png(path, image, header)
        elif plugin == "Jpeg" and mode != "CMYK":
            stored = Stored(header, partial(_decode_jpeg, path, file.tell(), image, header))
        elif plugin == "Ppm" and _is_deep_pnm(image):
            stored = _deep_pnm(path, image, header)
        else:
            stored = Stored(header, partial(_decode, image, mode, header))
        if image.mode == "P" and frames == 1:
            stored = stored._replace(decode_indices=lambda: np.asarray(image))
        yield only_scene(with_map_data(stored, path, _GDAL_DRIVERS.get(plugin, plugin.upper())))


def _header(image: Any, mode: str, frames: int) -> Header:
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
    if 8 * len(content) < header.count("YX") // 64 and b"\xff\xcc" not in content[:first_scan]:
        raise EOFError("it is too short for the size that it claims")  # Huffman codes take a bit a block at least.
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
    return Stored(header, partial(_decode_png, path))


def _decode_png(path: Path) -> np.ndarray:
    with without_log("imagecodecs", "Interlace handling"):  # libpng says so of every interlaced file.
        return imagecodecs.png_decode(path.read_bytes())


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
    windows = mapped(path, offset, header.shape, dtype.newbyteorder(">"))
    return Stored(replace(header, dtype=dtype, encoding=encoding), windows.__array__, windows)


def _is_deep_pnm(image: Any) -> bool:
    """Return whether a PNM file is binary, and of a depth for which Pillow has no plain reader."""
    codec, _, _, arguments = image.tile[0]
    return codec == "ppm" and (arguments[-1] + 1).bit_count() == 1
