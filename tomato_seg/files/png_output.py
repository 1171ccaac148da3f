"""PNG results. ISA-L compresses five times faster than libpng at its lowest effort, to about the same size."""

import struct
from pathlib import Path

import numpy as np
from isal import isal_zlib

_STRIP_BYTES = 1 << 18  # Stays in the cache from the filter to the compressor.
_COLOR_TYPES = {(): 0, (3,): 2, (4,): 6}  # By the channels: grey, RGB and RGBA.
_FILTER_UP = 2  # Most rows of a segmentation repeat the row above.


def save_png(draft: Path, array: np.ndarray, *, software: str) -> None:
    """Write grey, RGB or RGBA, of 8 or 16 bits, to `draft`."""
    height, width = array.shape[:2]
    header = struct.pack(">IIBBxxx", width, height, 8 * array.itemsize, _COLOR_TYPES[array.shape[2:]])
    step, above = max(_STRIP_BYTES // array[0].nbytes, 1), np.zeros(array[0].nbytes, np.uint8)
    deflater = isal_zlib.compressobj(1)
    with draft.open("wb") as file:

        def write(kind: bytes, content: bytes) -> None:
            checksum = isal_zlib.crc32(content, isal_zlib.crc32(kind))
            file.writelines([len(content).to_bytes(4), kind, content, checksum.to_bytes(4)])

        file.write(b"\x89PNG\r\n\x1a\n")
        write(b"IHDR", header)
        write(b"tEXt", b"Software\0" + software.encode())
        for start in range(0, height, step):
            strip = np.ascontiguousarray(array[start : start + step], array.dtype.newbyteorder(">"))
            rows = strip.reshape(len(strip), -1).view(np.uint8)
            if deflated := deflater.compress(_filtered(rows, above).data):
                write(b"IDAT", deflated)
            above = rows[-1]
        write(b"IDAT", deflater.flush())
        write(b"IEND", b"")


def _filtered(rows: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return each row as the filter's number and the differences from the row above."""
    lines = np.empty((len(rows), 1 + len(above)), np.uint8)
    lines[:, 0], lines[0, 1:] = _FILTER_UP, rows[0] - above
    np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
    return lines
