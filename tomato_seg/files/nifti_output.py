"""Results as NIfTI, on the grid of their input. Nothing else of its header is taken over."""

from pathlib import Path

import numpy as np
from isal import igzip

from tomato_seg.files.picture import Picture, result_axes
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.lengths import converted

_UNITS = {"m": "meter", "mm": "mm", "µm": "micron", None: "unknown"}
_LONGEST_SIDE = 32_767  # Of NIfTI-1, which most programs read.


def save_nifti(draft: Path, name: str, array: np.ndarray, like: Picture | None, *, software: str) -> None:
    """Write an array with axes (T)(Z)YX to `draft`, gzipped if `name` says so."""
    with needs_extra("formats"):
        import nibabel

    like = like or Picture(array)
    grid = like.scanner_grid
    if grid and array.shape != like.shape:
        raise ValueError(f"a result of shape {array.shape} does not fit the grid of an image of shape {like.shape}")
    axes, sizes = result_axes(array.ndim, like)
    order = grid.axes if grid else "XYZT"
    values = array.transpose([axes.index(axis) for axis in order if axis in axes])
    values = values.reshape([array.shape[axes.index(axis)] if axis in axes else 1 for axis in order])
    values = values if order[3] in axes else values[..., 0]

    unit = like.unit if like.unit in _UNITS else "mm"
    zooms = [converted(sizes.get(axis, 1.0), like.unit, unit) for axis in "XYZ"]
    version = nibabel.Nifti2Image if max(values.shape) > _LONGEST_SIDE else nibabel.Nifti1Image
    image = version(values, grid.affine if grid else np.diag([*zooms, 1]), dtype=values.dtype)
    if grid:
        image.set_qform(*grid.qform)
        image.set_sform(*grid.sform)
    if values.ndim == 4:
        image.header["pixdim"][4] = like.frame_interval or 1
    image.header.set_xyzt_units(_UNITS[unit], "sec" if like.frame_interval else "unknown")
    image.header["descrip"] = software
    with draft.open("wb") as file:
        if name.lower().endswith(".gz"):
            with igzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                image.to_stream(packed)
        else:
            image.to_stream(file)
