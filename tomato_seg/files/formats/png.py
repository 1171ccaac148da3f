"""Still PNG images through libpng, since Pillow cuts 16-bit colour to 8 bits."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from tomato_seg.files.formats import pillow
from tomato_seg.files.formats.maps import with_map_data
from tomato_seg.files.header import Header, Scene, Stored, only_scene
from tomato_seg.files.messages import without_log
from tomato_seg.files.samples import Encoding

_MEANINGFUL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"iCCP", b"eXIf", b"acTL")
_TEXTS_WITH_ORIENTATION = (b"XML:com.adobe.xmp\0", b"Raw profile type exif\0")
_PALETTE = 3  # A colour type. Its bit 2 says colour, and its bit 4 alpha.


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a file. Pillow decodes an animation."""
    chunks = list(_meaningful_chunks(path))
    kinds = {chunk[4:8] for chunk in chunks}
    if b"acTL" in kinds:
        with pillow.open_file(path, "Png") as scenes:
            yield scenes
        return
    # Pillow sees just these chunks. It would refuse a long note, and miss EXIF that comes after the pixels.
    image = PngImageFile(io.BytesIO(b"".join([b"\x89PNG\r\n\x1a\n", *chunks, b"\0\0\0\0IDAT"])))
    depth, color_type = chunks[0][16:18]
    is_color, has_alpha = bool(color_type & 2), bool(color_type & 4) or b"tRNS" in kinds
    samples = (3 if is_color else 1) + has_alpha
    header = Header(
        shape=(image.height, image.width, *[samples] * (samples > 1)),
        dtype=np.dtype(np.uint16 if depth == 16 else np.uint8),
        axes="YXS" if samples > 1 else "YX",
        encoding=Encoding(
            model="rgb" if is_color else "bands",
            alpha=samples - 1 if has_alpha else None,
            profile=image.info.get("icc_profile"),
        ),
        orientation=pillow.orientation_of(image),
    )
    indices = partial(_decode_indices, path) if color_type == _PALETTE else None
    yield only_scene(with_map_data(Stored(header, partial(_decode, path), decode_indices=indices), path, "PNG"))


def _meaningful_chunks(path: Path) -> Iterator[bytes]:
    """Yield the whole of each chunk that says how the pixels are shown."""
    with path.open("rb") as file:
        at = file.seek(8)
        while len(start := file.read(32)) >= 12 and start[4:8] != b"IEND":
            size = 12 + int.from_bytes(start[:4])
            if start[4:8] in _MEANINGFUL_CHUNKS or start[8:].startswith(_TEXTS_WITH_ORIENTATION):
                file.seek(at)
                yield file.read(size)
            at = file.seek(at + size)


def _decode(path: Path) -> np.ndarray:
    with without_log("imagecodecs", "Interlace handling"):  # libpng says so of every interlaced file.
        return imagecodecs.png_decode(path.read_bytes())


def _decode_indices(path: Path) -> np.ndarray:
    with PngImageFile(path) as image:
        return np.asarray(image)
