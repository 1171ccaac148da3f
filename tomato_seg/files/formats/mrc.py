"""MRC files of electron microscopy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.utils import data_dtype_from_header, data_shape_from_header

from tomato_seg.files.header import Header, Scene, Stored, only_scene
from tomato_seg.files.samples import Encoding
from tomato_seg.files.units import calibration
from tomato_seg.files.windows import stored_array, unzipped_start

_IMOD_STAMP = 1146047817


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a map, a tomogram or a stack of images. Sections, rows and columns stay as they are stored."""
    start = unzipped_start(path, HEADER_DTYPE.itemsize)
    # Many programs leave the stamp of the byte order empty. Read the wrong way round, a size is huge.
    readings = (np.rec.array(start, HEADER_DTYPE.newbyteorder(order), shape=1).reshape(()) for order in "<>")
    notes: Any = min(readings, key=lambda each: max(abs(int(each[name])) for name in ("nx", "ny", "nz", "mapc")))
    shape, dtype = data_shape_from_header(notes), data_dtype_from_header(notes)
    stamp, flags = np.frombuffer(notes.tobytes(), notes.mode.dtype, count=2, offset=152)
    if dtype == np.int8 and stamp == _IMOD_STAMP and not flags & 1:  # IMOD's bytes are unsigned unless it says so.
        dtype = np.dtype(np.uint8)
    is_stack = len(shape) == 3 and notes.ispg == 0 and notes.mz == 1  # Older programs give volumes space group 0 too.
    sizes = {
        number: float(f"{length / count:.7g}")  # Without the noise of 32 bits.
        for number, length, count in zip((1, 2, 3), notes.cella.item(), (notes.mx, notes.my, notes.mz), strict=True)
        if count
    }
    directions = dict(zip("XYZ", map(int, (notes.mapc, notes.mapr, notes.maps)), strict=True))
    known = calibration({axis: (sizes.get(number), "Å") for axis, number in directions.items()})
    axes = "TYX" if is_stack else "TZYX"[-len(shape) :]
    header = Header(shape, dtype.newbyteorder("="), axes, Encoding(), **known)
    yield only_scene(Stored(header, *stored_array(path, notes.nbytes + int(notes.nsymbt), shape, dtype)))
