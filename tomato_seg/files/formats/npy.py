"""NumPy's `.npy` files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tomato_seg.files.axes import bare_header
from tomato_seg.files.header import Scene, Stored, only_scene
from tomato_seg.files.windows import mapped


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open an array of numbers; a pickled one is never loaded."""
    with path.open("rb") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        header, offset = bare_header(shape, dtype), file.tell()
    windows = mapped(path, offset, shape, dtype, "F" if is_fortran else "C")
    yield only_scene(Stored(header, lambda: np.load(path, allow_pickle=False), windows))
