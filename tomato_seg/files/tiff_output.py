"""TIFF results that GIS programs and ImageJ place on their input."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from isal import isal_zlib

from tomato_seg.files.picture import Picture, result_axes
from tomato_seg.runtime.lengths import METRES, converted

_NODATA_ZERO = (42113, "s", 0, "0", True)
_TIFF_UNITS = {"inch": "inch", "cm": "centimeter"}
_OME_UNITS = {"inch": "in", "ftUS": "ft"}
_CLASSIC_TIFF_BYTES = 2**32 - 2**25
_STRIP_BYTES = 1 << 18


class Tiles(NamedTuple):
    """The content of a tiled TIFF file."""

    shape: tuple[int, int]
    deflated: Iterator[bytes]  # Row by row, plane by plane.


def save_tiff(
    draft: Path, name: str, array: Any, like: Picture | None, *, is_rgb: bool, software: str, tiles: Tiles | None = None
) -> None:
    """Write a result to `draft`: as OME-TIFF if `name` says so, else as GeoTIFF or in ImageJ's dialect.

    With `tiles`, the file is a tiled BigTIFF, and `array` only tells the shape and the type.
    """
    like = like or Picture(array)
    ndim = array.ndim - is_rgb
    axes, sizes = result_axes(ndim, like)
    axes += "S" * is_rgb

    tags = []
    if like.georeference:
        from tomato_seg.files.gdal import geotiff_tags

        tags = geotiff_tags(like.georeference) + [_NODATA_ZERO] * (array.dtype.kind == "i")  # Only labels have gaps.
    if name.lower().endswith((".ome.tif", ".ome.tiff")):
        dialect = _ome(axes, sizes, like)
    elif ndim == 2 and (like.georeference or not sizes):
        dialect = {"metadata": None}
    else:
        dialect = _imagej(array.shape, axes, {} if like.georeference else sizes, like)
    plane = array.shape[ndim - 2 :]
    rows = max(_STRIP_BYTES // (math.prod(plane[1:]) * array.dtype.itemsize), 1)
    tifffile.imwrite(
        draft,
        _deflated_strips(array, ndim, rows) if tiles is None else tiles.deflated,
        shape=array.shape,
        dtype=array.dtype,
        tile=tiles and tiles.shape,
        rowsperstrip=rows,
        bigtiff=tiles is not None or math.prod(array.shape) * array.dtype.itemsize > _CLASSIC_TIFF_BYTES,
        photometric="rgb" if is_rgb else "minisblack",
        extrasamples=["unassalpha"] if is_rgb and array.shape[-1] == 4 else None,
        compression="zlib",
        software=software,
        extratags=tags,
        **dialect,
    )


def _deflated_strips(array: np.ndarray, ndim: int, rows: int) -> Iterator[bytes]:
    """ISA-L is four times faster here than the compressor that tifffile would call."""
    for place in np.ndindex(array.shape[: ndim - 2]):
        for start in range(0, len(plane := array[place]), rows):
            yield isal_zlib.compress(np.ascontiguousarray(plane[start : start + rows]).data, 1)


def _ome(axes: str, sizes: dict[str, float], like: Picture) -> dict[str, Any]:
    unit = _OME_UNITS.get(like.unit, like.unit) if like.unit in METRES else "pixel"
    metadata: dict[str, Any] = {"axes": axes}
    for axis, size in sizes.items():
        metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": unit}
    if like.frame_interval:
        metadata["TimeIncrement"] = like.frame_interval
    return {"ome": True, "metadata": metadata}


def _imagej(shape: tuple[int, ...], axes: str, sizes: dict[str, float], like: Picture) -> dict[str, Any]:
    """Describe the file as ImageJ does. It reads 32-bit integers, though tifffile's `imagej=True` refuses them."""
    notes: dict[str, Any] = {"finterval": like.frame_interval} if like.frame_interval and "T" in axes else {}
    options: dict[str, Any] = {"metadata": None}
    unit_line = ""
    if sizes:
        sizes, unit = _within_fractions(sizes, like.unit or "pixel")
        # Only some versions of tifffile escape what is not ASCII, so this line goes around it.
        unit_line = "unit=" + "".join(each if " " <= each <= "~" else f"\\u{ord(each):04X}" for each in unit) + "\n"
        options |= {"resolution": (1 / sizes["X"], 1 / sizes["Y"]), "resolutionunit": _TIFF_UNITS.get(unit, "none")}
    if "Z" in sizes:
        notes["spacing"] = sizes["Z"]
    return options | {"description": tifffile.imagej_description(shape, axes, rgb="S" in axes, **notes) + unit_line}


def _within_fractions(sizes: dict[str, float], unit: str) -> tuple[dict[str, float], str]:
    """Change to a unit near the pixel's size if TIFF's fractions of 32 bits would not hold the resolution."""
    if all(1e-9 < sizes[axis] < 1e9 for axis in "YX"):
        return sizes, unit
    nearest = min(("m", "mm", "µm", "nm", "pm"), key=lambda new: abs(math.log(converted(sizes["X"], unit, new))))
    if not all(1e-9 < converted(sizes[axis], unit, nearest) < 1e9 for axis in "YX"):
        raise ValueError(f"a .tif file cannot hold a pixel size of {sizes['X']:g}; use .ome.tif, or another unit")
    return {axis: converted(size, unit, nearest) for axis, size in sizes.items()}, nearest
