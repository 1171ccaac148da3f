"""JPEG 2000 through OpenJPEG. Pillow rescales the deep samples of satellite scenes, and takes four bands at most."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import numpy as np

from tomato_seg.files.formats.maps import with_map_data
from tomato_seg.files.header import Header, Scene, Stored, only_scene
from tomato_seg.files.samples import Encoding

_SIZE_MARKER, _CODING_MARKER = b"\xff\x4f\xff\x51", b"\xff\x52\0"
_MAP_BOXES = (b"uuid" + bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"), b"gml.root-instance")  # GeoJP2 and GML.
_OLD_ND2 = b"LABORATORY IMAGING ND BOX MAP"
_MODELS = {12: "cmyk", 17: "bands"}  # By the number of the colour space; the others decode to RGB.
_OPACITIES = {1: False, 2: True}  # By the type of a channel: whether the colours are premultiplied.


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a `.jp2` file or a bare codestream."""
    content = path.read_bytes()
    if _OLD_ND2 in content[-40:]:  # The decoder would give its first plane alone.
        raise NotImplementedError("an ND2 file of the old kind; export it as OME-TIFF")
    start = content.index(_SIZE_MARKER)
    right, bottom, left, top, samples, depth = struct.unpack_from(">8x4I16xHB", content, start)
    boxes = _header_boxes(content[:start])
    if b"pclr" in boxes:  # The decoder looks the colours up.
        samples, depth = boxes[b"pclr"][2:4]
    bits, is_signed = (depth & 0x7F) + 1, depth >> 7
    dtype = np.dtype(f"{'i' if is_signed else 'u'}{1 if bits <= 8 else 2 if bits <= 16 else 4}")

    method, space = struct.unpack_from(">BxxI", boxes.get(b"colr", bytes(7)))
    model = "bands" if samples < 3 else _MODELS.get(space, "rgb") if method == 1 else "rgb"
    channels = struct.iter_unpack(">3H", boxes.get(b"cdef", b"")[2:])
    alpha, kind = next(((number, kind) for number, kind, _ in channels if kind in _OPACITIES), (None, 1))
    is_lossy = content[content.index(_CODING_MARKER, start) + 13] == 0  # The irreversible wavelet.
    unfilled_bits = None if is_signed or bits == 8 * dtype.itemsize else bits
    header = Header(
        shape=(bottom - top, right - left, *[samples] * (samples > 1)),
        dtype=dtype,
        axes="YXS" if samples > 1 else "YX",
        encoding=Encoding(model, unfilled_bits, alpha, _OPACITIES[kind], lossy=is_lossy),
    )
    stored = Stored(header, lambda: imagecodecs.jpeg2k_decode(content, planar=False))
    yield only_scene(with_map_data(stored, path, "JP2OpenJPEG", is_map=any(box in content for box in _MAP_BOXES)))


def _header_boxes(content: bytes) -> dict[bytes, bytes]:
    """Return the first box of each type within the `jp2h` box."""
    boxes: dict[bytes, bytes] = {}
    if (start := content.find(b"jp2h")) >= 4:
        rest = content[start + 4 : start - 4 + int.from_bytes(content[start - 4 : start])]
        while (length := int.from_bytes(rest[:4])) >= 8:
            boxes.setdefault(rest[4:8], rest[8:length])
            rest = rest[length:]
    return boxes
