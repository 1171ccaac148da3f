"""NRRD, in which 3D Slicer saves volumes and segmentations."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from tomato_seg.files.header import Header, Scene, Stored, only_scene
from tomato_seg.files.position import ScannerGrid
from tomato_seg.files.samples import Encoding
from tomato_seg.files.units import calibration

_SPACES = {"right-anterior-superior": "ras", "left-anterior-superior": "las", "left-posterior-superior": "lps"}
_KINDS = {"domain": "", "space": "", "time": "T", "rgb-color": "S"}  # Any other is channels, and "" is space.


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a file that holds its own samples. Its axes in space are X, Y and Z."""
    with path.open("rb") as file:  # Given bytes, pynrrd would make "m" of "µm".
        notes = nrrd.read_header([line.decode(errors="replace") for line in takewhile(bytes.strip, file)])
        offset = file.tell()
    if notes.keys() & {"data file", "datafile"}:
        raise NotImplementedError("NRRD with detached samples; save it as one .nrrd file")
    shape, axes = tuple(notes["sizes"].tolist()), _axes(notes)
    in_space = [place for place, axis in enumerate(axes) if axis in "XYZ"]
    vectors = notes["space directions"][in_space] if "space directions" in notes else []
    sizes = [float(f"{math.hypot(*vector):.12g}") for vector in vectors]
    sizes = sizes or (notes["spacings"][in_space].tolist() if "spacings" in notes else [])
    space = _SPACES.get(name := notes.get("space", "").lower(), name)
    is_scan = space in _SPACES.values()
    unit = next(filter(None, notes.get("space units") or notes.get("units", ())), "mm" if is_scan else None)
    grid = None
    if is_scan and len(vectors) == 3:
        affine = np.eye(4)
        affine[:3] = np.transpose([*vectors, notes.get("space origin", (0, 0, 0))])
        affine[:3] *= [[-1 if letter in "lp" else 1] for letter in space]
        grid = ScannerGrid(tuple(shape[place] for place in in_space), affine, (affine, 1), (affine, 1))

    dtype = _sample_type(notes)
    steps = calibration({axis: (size, unit) for axis, size in zip("XYZ", sizes, strict=False)})
    header = Header(
        shape[::-1], dtype, axes[::-1], Encoding("rgb" if "S" in axes else "bands"), scanner_grid=grid, **steps
    )

    def decode() -> np.ndarray:
        with path.open("rb") as file:
            file.seek(offset)
            return nrrd.read_data(notes, file, index_order="C").astype(dtype, copy=False)

    yield only_scene(Stored(header, decode))


def _sample_type(notes: dict[str, Any]) -> np.dtype:
    """pynrrd tells the type only by reading, so give it one sample."""
    one = {"type": notes["type"], "dimension": 1, "sizes": np.ones(1, int), "encoding": "ascii"}
    return nrrd.read_data(one, io.BytesIO(b"0")).dtype


def _axes(notes: dict[str, Any]) -> str:
    """Return a letter for each axis, the fastest first."""
    directions = notes.get("space directions", np.zeros((notes["dimension"], 1)))
    kinds = notes.get("kinds") or ["list" if np.isnan(vector).all() else "domain" for vector in directions]
    space = iter("XYZT")
    axes = "".join(_KINDS.get(kind.lower(), "C") or next(space) for kind in kinds)
    if len(set(axes)) != notes["dimension"] or "Y" not in axes:
        raise NotImplementedError(f"NRRD with the axes {' '.join(kinds)}")
    return axes
