"""NRRD, in which 3D Slicer saves volumes and segmentations."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np
from isal import igzip

from tomato_seg.files.header import Header, Scene, Stored, only_scene
from tomato_seg.files.position import ScannerGrid
from tomato_seg.files.samples import Encoding
from tomato_seg.files.units import calibration
from tomato_seg.files.windows import mapped

_TYPES = {"char": "int8", "short": "int16", "int": "int32", "longlong": "int64", "float": "float32"}
_SPACES = {"right-anterior-superior": "ras", "left-anterior-superior": "las", "left-posterior-superior": "lps"}
_KINDS = {"domain": "", "space": "", "time": "T", "rgb-color": "S"}  # Any other is channels, and "" is space.


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a file that holds its own samples, raw or gzipped. Its axes in space are X, Y and Z."""
    with path.open("rb") as file:
        lines = [line.decode(errors="replace") for line in takewhile(bytes.strip, file)]
        offset = file.tell()
    notes = {name.replace(" ", ""): text.strip().lower() for name, _, text in (line.partition(": ") for line in lines)}
    is_elsewhere = "datafile" in notes or notes.get("byteskip", "0") != "0" or notes.get("lineskip", "0") != "0"
    if is_elsewhere or notes["encoding"] not in ("raw", "gzip", "gz"):
        raise NotImplementedError("NRRD with detached samples, or neither raw nor gzipped; save it as one .nrrd file")
    shape, dtype = tuple(map(int, notes["sizes"].split())), _sample_type(notes)
    axes = _axes(notes, len(shape))

    vectors = _vectors(notes.get("spacedirections", ""))
    spacings = [size for axis, size in zip(axes, notes.get("spacings", "").split(), strict=False) if axis in "XYZ"]
    sizes = [float(f"{math.hypot(*vector):.12g}") for vector in vectors] or spacings
    space = _SPACES.get(notes.get("space", ""), notes.get("space"))
    stated = re.search(r'"(.+?)"', notes.get("spaceunits") or notes.get("units", ""))
    is_scan = space in _SPACES.values()
    unit, grid = stated[1] if stated else "mm" if is_scan else None, None
    if space and is_scan and len(vectors) == 3:
        affine = np.eye(4)
        affine[:3] = np.transpose([*vectors, *_vectors(notes.get("spaceorigin", "(0,0,0)"))])
        affine[:3] *= [[-1 if letter in "lp" else 1] for letter in space]
        grid = ScannerGrid(tuple(shape[axes.index(axis)] for axis in "XYZ"), affine, (affine, 1), (affine, 1))

    steps = calibration({axis: (size, unit) for axis, size in zip("XYZ", sizes, strict=False)})
    encoding = Encoding("rgb" if "S" in axes else "bands")
    header = Header(shape[::-1], dtype.newbyteorder("="), axes[::-1], encoding, scanner_grid=grid, **steps)
    if notes["encoding"] == "raw":
        windows = mapped(path, offset, header.shape, dtype)
        yield only_scene(Stored(header, windows.__array__, windows))
    else:
        yield only_scene(Stored(header, partial(_unzipped, path, offset, dtype, header.nbytes)))


def _sample_type(notes: dict[str, str]) -> np.dtype:
    """Types have the names that they have in C, such as "unsigned short int" or "uint16_t"."""
    name = re.sub(r"(un)?signed|^u|_t$|(?<!signed) int$| ", "", notes["type"])
    name = "u" * notes["type"].startswith("u") + _TYPES.get(name, name)
    return np.dtype(name).newbyteorder(">" if notes.get("endian") == "big" else "<")


def _axes(notes: dict[str, str], count: int) -> str:
    """Return a letter for each axis, the fastest first."""
    directions = re.findall(r"none|\(", notes.get("spacedirections", "")) or ["("] * count
    kinds = notes.get("kinds", "").split() or ["list" if each == "none" else "domain" for each in directions]
    space = iter("XYZT")
    axes = "".join(_KINDS.get(kind, "C") or next(space) for kind in kinds)
    if len(set(axes)) != count or "Y" not in axes:
        raise NotImplementedError(f"NRRD with the axes {' '.join(kinds)}")
    return axes


def _vectors(text: str) -> list[list[float]]:
    return [list(map(float, vector.split(","))) for vector in re.findall(r"\((.*?)\)", text)]


def _unzipped(path: Path, offset: int, dtype: np.dtype, size: int) -> np.ndarray:
    with path.open("rb") as file:
        file.seek(offset)
        content = igzip.GzipFile(fileobj=file).read(size + 1)  # Reading past the end checks the sum.
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="))
