"""NIfTI-1 and NIfTI-2 files, which may be gzipped, and the pairs of `.hdr` and `.img` of NIfTI-1 and Analyze."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from tomato_seg.files.formats import other_of_pair
from tomato_seg.files.header import Header, Scene, Stored, only_scene, with_values
from tomato_seg.files.messages import UnreadableImageError
from tomato_seg.files.position import ScannerGrid
from tomato_seg.files.samples import Encoding, rescaled, rescaled_type
from tomato_seg.files.units import calibration
from tomato_seg.files.windows import stored_array, unzipped_start

_HEADER_BYTES = 540  # Of version 2; version 1 has fewer.


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open an image. Its first three axes are X, Y and Z, whichever way they lie in the scanner."""
    start = unzipped_start(path, _HEADER_BYTES)
    version = nibabel.Nifti2Header if start[4:7] == b"n+2" else nibabel.Nifti1Header
    notes = version(start[: version.sizeof_hdr], check=False)
    is_pair, is_analyze = notes["magic"] not in (b"n+1", b"n+2"), notes["magic"] not in (b"n+1", b"n+2", b"ni1")
    if is_analyze:  # Other things lie where NIfTI has its transforms and units.
        notes["qform_code"] = notes["sform_code"] = 0
        notes.set_xyzt_units("mm")
    _mend(notes)
    shape, dtype = notes.get_data_shape(), notes.get_data_dtype()
    shape = shape[:5] if set(shape[5:]) == {1} else shape
    if not 2 <= len(shape) <= 5:
        raise NotImplementedError(f"NIfTI with {len(shape)} axes")
    space_unit, time_unit = (None if unit == "unknown" else unit for unit in notes.get_xyzt_units())
    zooms = [float(f"{size:.7g}") for size in notes.get_zooms()]  # Without the noise of 32 bits.
    steps = dict(zip("XYZT", zip(zooms, [space_unit] * 3 + [time_unit], strict=False), strict=False))
    grid = ScannerGrid((*shape, 1)[:3], notes.get_best_affine(), notes.get_qform(True), notes.get_sform(True))
    place = None if is_analyze else grid  # It does not say which side is left.

    axes, encoding = "XYZTC"[: len(shape)], Encoding()
    if dtype.names:  # Red, green, blue and perhaps alpha.
        encoding = Encoding("rgb", alpha=3 if len(dtype) == 4 else None)
        shape, axes, dtype = (len(dtype), *shape), f"S{axes}", np.dtype(np.uint8)
    header = Header(shape, dtype.newbyteorder("="), axes, encoding, scanner_grid=place, **calibration(steps))
    offset = max(notes.get_data_offset(), 0 if is_pair else notes.single_vox_offset)
    if is_pair and not (path := other_of_pair(path)).is_file():
        raise UnreadableImageError(f"it is only a header, and its pixels in {path.name} are missing")
    stored = Stored(header, *stored_array(path, offset, shape, dtype, "F"))
    slope, intercept = notes.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0) and encoding.model != "rgb":
        result = rescaled_type(header.dtype, [(slope, intercept)])
        stored = with_values(stored, partial(rescaled, slope=slope, intercept=intercept, dtype=result), result)
    yield only_scene(stored)


def _mend(notes: Any) -> None:
    """Put right what viewers pass over and nibabel refuses."""
    space, time = notes["xyzt_units"] & 0o7, notes["xyzt_units"] & 0o70
    notes["xyzt_units"] = space * (space <= 3) + time * (time <= 48)  # The higher codes mean nothing.
    notes["scl_inter"] = np.nan_to_num(notes["scl_inter"], posinf=0, neginf=0)
    notes["pixdim"][0] = -1 if notes["pixdim"][0] < 0 else 1
    notes["pixdim"][1:4] = [abs(size) or 1 for size in notes["pixdim"][1:4]]
    parts = ("quatern_b", "quatern_c", "quatern_d")
    length = max(math.hypot(*(notes[part] for part in parts)), 1)  # Rounding may take it past 1.
    for part in parts:
        notes[part] = notes[part] / length
