"""TIFF and its dialects: GeoTIFF, ImageJ, OME and the rest that tifffile knows."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import tifffile

from tomato_seg.files.axes import bare_axes
from tomato_seg.files.formats.maps import with_map_data
from tomato_seg.files.formats.tiff import imagej, metamorph, ome
from tomato_seg.files.formats.tiff.encoding import encoding_of, has_pages_as_channels
from tomato_seg.files.formats.tiff.series import open_scenes
from tomato_seg.files.formats.tiff.windows import windows_of
from tomato_seg.files.header import Header, Scene, Stored
from tomato_seg.files.messages import without_log
from tomato_seg.files.samples import Encoding
from tomato_seg.files.units import Quantity, calibration
from tomato_seg.runtime.lengths import converted

_LERC = 34887  # A compression.
_GDAL_TAGS = {33550, 33922, 34264, 34735, 50844, 42113}  # A georeference, or nodata.
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}
_PLACEHOLDER_RESOLUTIONS = (1, 72, 96)  # What programs write when they do not know.
_MICROSCOPIC = 20  # Micrometres. Plain TIFF has only inches and centimetres, even for a smaller pixel than this.


@contextmanager
def open_file(path: Path, *_others: Path) -> Iterator[list[Scene]]:
    """Open a TIFF file, or the companion of an OME-TIFF set. Any file of a set names the others itself."""
    with open_scenes(path) as scenes:
        yield [Scene(name, partial(_open_image, path, number, load)) for number, (name, load) in enumerate(scenes)]


def files_of_image(path: Path) -> list[Path]:
    """Return a file and the others that hold planes of its images."""
    if ome.is_companion(path):
        images = ome.images_of(path, None)
    else:
        with without_log("tifffile", "parsing GDAL_NODATA"), tifffile.TiffFile(path) as tiff:
            images = ome.images_of(path, tiff)
    return list(dict.fromkeys([path, *(file for image in images for file in image.files if file.is_file())]))


def is_one_image(paths: list[Path], _along: str | None) -> bool:
    """Return whether these are files of one OME-TIFF set."""
    return len(set(paths)) > 1 and set(paths) <= set(files_of_image(paths[0]))


def _open_image(path: Path, scene: int, load: Callable[[], Any]) -> Stored:
    series = load()
    page, tiff, encoding = series.keyframe, series.parent, encoding_of(series)
    header = Header(
        shape=tuple(series.shape),
        dtype=series.dtype,
        axes=_axes(series, encoding),
        encoding=encoding,
        orientation=int(page.tags.valueof("Orientation", 1)),
        **(ome.describe(tiff.ome_metadata) if series.kind == "ome" else _describe(series)),
    )
    stored = Stored(header, series.asarray, windows_of(series, path, scene))
    number = page.index if isinstance(page.index, int) else 0
    stored = with_map_data(stored, Path(tiff.filehandle.path), "GTiff", is_map=_needs_gdal(series), page=number)
    return imagej.calibrated(stored, tiff.imagej_metadata or {})


def _needs_gdal(series: Any) -> bool:
    """tifffile also misreads two things that GDAL writes: LERC's masks, and three bands of JPEG that are no colours."""
    page = series.keyframe
    is_jpeg_bands = page.compression == 7 and (page.photometric, page.planarconfig, page.samplesperpixel) == (1, 1, 3)
    has_mask = any(other.keyframe.is_mask for other in series.parent.series)
    has_tags = not _GDAL_TAGS.isdisjoint(page.tags.keys()) or "role=" in page.tags.valueof("GDAL_METADATA", "")
    return has_tags or has_mask or page.compression == _LERC or (is_jpeg_bands and not page.is_jfif)


def _axes(series: Any, encoding: Encoding) -> str:
    """Name each stored axis. An unnamed one of length 1 stays "?", and has no say in what the others are."""
    axes = series.axes if "C" in series.axes else series.axes.replace("E", "C")  # E: emission wavelengths.
    if has_pages_as_channels(series):
        axes = axes.replace("C", "T")
    counts = [axis != "Q" or length > 1 for axis, length in zip(axes, series.shape, strict=True)]
    guess = iter(_guess_axes("".join(compress(axes, counts)), tuple(compress(series.shape, counts)), encoding))
    return "".join(next(guess) if is_counted else "?" for is_counted in counts)


def _guess_axes(axes: str, shape: tuple[int, ...], encoding: Encoding) -> str:
    unnamed = [axis for axis in axes if axis not in "TZYXCS"]
    if "Q" in axes and set(axes) <= set("QYX") and shape[-1] < min(shape[-3:-1]):
        guess = bare_axes(shape)  # tifffile writes an array of (Y, X, bands) as Y narrow pages.
        if "?" not in guess:
            return guess
    if unnamed in (["I"], ["Q"]) and "Z" not in axes:
        # tifffile also stores a last axis of 3 or 4 planes as planar colour, which makes no page a photograph.
        is_color = encoding.model not in ("bands", "negative") and (unnamed == ["I"] or "SYX" not in axes)
        return axes.replace(unnamed[0], "T" if is_color and "T" not in axes else "Z")
    if len(unnamed) == 1 and "T" not in axes:  # Positions or angles, which are segmented one by one.
        return axes.replace(unnamed[0], "T")
    return "".join("?" if axis in unnamed else axis for axis in axes)


def _describe(series: Any) -> dict[str, Any]:
    """Return the calibration and the channel names of a file that is not OME, as fields of a header."""
    tiff = series.parent
    if series.kind == "lsm":
        steps = {axis: (tiff.lsm_metadata[f"VoxelSize{axis}"] * 1e6, "µm") for axis in "ZYX"}
        return calibration(steps | {"T": (tiff.lsm_metadata.get("TimeIntervall"), "s")})
    if series.kind == "svs" and (microns := re.search(r"\|MPP = ([\d.]+)", series.keyframe.description)):
        return calibration(dict.fromkeys("YX", (microns[1], "µm")))
    if tiff.is_stk or tiff.is_metaseries:
        return metamorph.describe(tiff)
    notes = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    interval = {"T": (notes.get("finterval"), notes.get("tunit", "s"))}
    names = imagej.channel_names(
        tiff.imagej_metadata or {}, dict(zip(series.axes, series.shape, strict=True)).get("C", 1)
    )
    return calibration(_from_resolution(series.keyframe, notes, tiff.is_imagej) | interval) | {"channel_names": names}


def _from_resolution(page: Any, notes: dict[str, Any], is_imagej: bool) -> dict[str, Quantity]:
    unit = notes.get("unit") or _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit", 2))
    (x_pixels, x_length), (y_pixels, y_length) = (page.tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "XY")
    width, height = x_length / (x_pixels or math.inf), y_length / (y_pixels or math.inf)
    is_placeholder = unit in (None, "inch") and x_pixels / (x_length or 1) in _PLACEHOLDER_RESOLUTIONS
    if is_placeholder and width == height and "spacing" not in notes:
        return {}
    if not notes.get("unit") and unit in ("inch", "cm") and converted(width, unit, "µm") < _MICROSCOPIC:
        height, width, unit = (*(float(f"{converted(size, unit, 'µm'):.12g}") for size in (height, width)), "µm")
    depth = notes.get("spacing", 1 if is_imagej and notes.get("images", 1) > 1 else None)  # ImageJ leaves out a 1.
    return {"Z": (depth, notes.get("zunit", unit)), "Y": (height, notes.get("yunit", unit)), "X": (width, unit)}
