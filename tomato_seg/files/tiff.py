"""TIFF and its dialects: GeoTIFF, ImageJ, OME and the rest that tifffile knows."""

import logging
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from tomato_seg.files.axes import bare_axes
from tomato_seg.files.georeference import tags_of_page
from tomato_seg.files.header import Header, Stored, UnreadableImageError
from tomato_seg.files.samples import Encoding
from tomato_seg.files.tiff_windows import windows_of
from tomato_seg.files.voxel_size import read_calibration

# By photometric interpretation: the colour model, and how many samples it takes.
_MODELS = {
    0: ("negative", 1),
    1: ("bands", 1),
    2: ("rgb", 3),
    3: ("palette", 1),
    5: ("cmyk", 4),
    6: ("ycbcr", 3),
    8: ("lab", 3),
    9: ("icclab", 3),
}
_MODELS_BY_ROLES: dict[tuple, str] = {("red", "green", "blue"): "rgb", ("blue", "green", "red"): "bgr"}
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)  # Their decoders return RGB.
_RGB = tifffile.PHOTOMETRIC.RGB
_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = 1, 2
# Description, colour map, ICC profile, the georeference and nodata: without one, the image means another thing.
_MEANINGFUL_TAGS = {270, 320, 34675, 33550, 33922, 34264, 34735, 34736, 34737, 42113}
_SLIDE_EXTRAS = ("thumbnail", "label", "macro", "map", "overview")

# tifffile rejects the most common nodata value of float32, which is read here instead.
logging.getLogger("tifffile").addFilter(lambda record: "parsing GDAL_NODATA" not in record.getMessage())


@contextmanager
def open_series(path: Path, scene: int | None = None) -> Iterator[Any]:
    """Open a TIFF file and yield the tifffile series of its image, or of number `scene` among several."""
    with ExitStack() as stack:
        tiff = stack.enter_context(tifffile.TiffFile(path))
        if not tiff.pages:
            raise EOFError("it has no pages")
        if _written_page_by_page(tiff):
            tiff = stack.enter_context(tifffile.TiffFile(path, is_shaped=False))
        scenes = [series for series in tiff.series if not _is_accessory(series)] or tiff.series
        if scene is None and len(scenes) > 1:
            warnings.warn(f"this is the first of {len(scenes)} images in the file; scene picks another", stacklevel=2)
        if not 0 <= (scene or 0) < len(scenes):
            raise UnreadableImageError(f"scene must be from 0 to {len(scenes) - 1} for this file, not {scene}")
        _check_complete(tiff, scenes[scene or 0])
        yield scenes[scene or 0]


@contextmanager
def open_tiff(path: Path, scene: int | None = None) -> Iterator[Stored]:
    """Open a TIFF file."""
    with open_series(path, scene) as series:
        page = series.keyframe
        encoding = _encoding(series)
        _prepare_decoding(series, encoding)
        header = Header(
            shape=tuple(series.shape),
            dtype=series.dtype,
            axes=_axes(series, encoding),
            encoding=encoding,
            orientation=int(page.tags.valueof("Orientation", 1)),
            georeference=tags_of_page(page),
            **read_calibration(series.parent, series)._asdict(),
        )
        mask = mask_series(series)
        stored = Stored(header, series.asarray, None, windows_of(series, _Reopen(scene or 0, is_mask=False)))
        if mask is not None:
            windows = windows_of(mask, _Reopen(scene or 0, is_mask=True))
            stored = stored._replace(decode_mask=mask.asarray, mask_windows=windows)
        yield stored


def _prepare_decoding(series: Any, encoding: Encoding) -> None:
    page = series.keyframe
    if encoding.nodata is not None and series.dtype.kind == "f":  # It fills the tiles that a sparse file leaves out.
        with np.errstate(over="ignore"):
            page.nodata = series.dtype.type(encoding.nodata)
    if encoding.lossy and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE and page.photometric == _RGB:
        page.photometric = tifffile.PHOTOMETRIC.MINISBLACK  # tifffile would decode each band's JPEG as RGB.


@dataclass(frozen=True)
class _Reopen:
    """Opens a series, or its mask, again."""

    scene: int
    is_mask: bool

    @contextmanager
    def __call__(self, path: Path) -> Iterator[Any]:
        with open_series(path, self.scene) as series:
            _prepare_decoding(series, _encoding(series))
            yield mask_series(series) if self.is_mask else series


def mask_series(series: Any) -> Any:
    """Return the series that holds GDAL's internal mask of `series`, or None."""
    plane = (series.keyframe.imagelength, series.keyframe.imagewidth)
    return next((other for other in series.parent.series if other.keyframe.is_mask and other.shape == plane), None)


def _written_page_by_page(tiff: Any) -> bool:
    """Return whether a loop wrote one stack, which tifffile then sees as that many images."""
    kinds = {(series.kind, series.shape, series.dtype, len(series)) for series in tiff.series}
    return len(tiff.series) > 1 and kinds == {("shaped", tiff.series[0].shape, tiff.series[0].dtype, 1)}


def _is_accessory(series: Any) -> bool:
    return series.keyframe.is_reduced or series.keyframe.is_mask or series.name.lower() in _SLIDE_EXTRAS


def _check_complete(tiff: Any, series: Any) -> None:
    """Raise EOFError where tifffile would only log, and return fewer planes or blank ones."""
    file = tiff.filehandle
    if not (tiff.is_lsm or tiff.is_ndpi or tiff.is_scanimage):  # Their offsets wrap or are made up.
        file.seek(tiff.pages.next_page_offset)
        if struct.unpack(tiff.tiff.offsetformat, file.read(tiff.tiff.offsetsize))[0]:
            raise EOFError(f"it breaks off after page {len(tiff.pages)}")
    if lost := _MEANINGFUL_TAGS.intersection(_listed_tags(tiff)).difference(tiff.pages.first.tags.keys()):
        raise EOFError(f"its {tifffile.TIFF.TAGS[min(lost)]} tag is cut off")
    if series.kind == "generic" and (tiff.imagej_metadata or {}).get("images", 1) > len(tiff.pages):
        raise EOFError(f"it should hold {tiff.imagej_metadata['images']} planes")
    if series.dataoffset is not None:
        if series.dataoffset + series.nbytes > file.size and not series.is_multifile:
            raise EOFError("it ends before its pixels do")
        return
    for page in series:
        if page is None:
            raise EOFError("some of its planes are missing, or are in other files that are not beside it")
        if page.parent is tiff and max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > file.size:
            raise EOFError("it ends before its pixels do")


def _listed_tags(tiff: Any) -> list[int]:
    """Return the codes in the first page's directory, those that tifffile could not read included."""
    file, layout = tiff.filehandle, tiff.tiff
    file.seek(tiff.pages.first.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    return [struct.unpack_from(f"{layout.byteorder}H", file.read(layout.tagsize))[0] for _ in range(count)]


def _axes(series: Any, encoding: Encoding) -> str:
    """Name each stored axis. An unnamed one of length 1 stays "?", and has no say in what the others are."""
    axes = series.axes if "C" in series.axes else series.axes.replace("E", "C")  # E: emission wavelengths.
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
        are_pages = unnamed == ["I"] and encoding.model not in ("bands", "negative") and "T" not in axes
        return axes.replace(unnamed[0], "T" if are_pages else "Z")
    if len(unnamed) == 1 and "T" not in axes:  # Positions or angles, which are segmented one by one.
        return axes.replace(unnamed[0], "T")
    return "".join("?" if axis in unnamed else axis for axis in axes)


def _encoding(series: Any) -> Encoding:
    page, tiff = series.keyframe, series.parent
    if series.dtype is None or series.dtype.kind not in "biuf":
        raise UnreadableImageError(f"its samples are {series.dtype or 'of an unknown type'}, not real numbers")
    if page.photometric not in _MODELS:
        kind = getattr(page.photometric, "name", page.photometric)
        raise UnreadableImageError(f"TIFF colours of kind {kind} are not supported; export it as RGB or grey")
    model, colors = _MODELS[page.photometric]
    if "PhotometricInterpretation" not in page.tags or page.samplesperpixel < colors:
        model, colors = "bands", 1
    if model == "ycbcr" and (page.compression in _JPEG_COMPRESSIONS or page.compression in (33003, 33005)):
        model = "rgb"
    if model == "palette" and (series.kind in ("imagej", "ome", "lsm") or page.colormap is None):
        model = "bands"  # A microscope's look-up table only tints the intensities.

    roles = _gdal_roles(page)
    if model == "bands":
        model = _MODELS_BY_ROLES.get(tuple(roles.get(sample, "") for sample in range(3)), model)
    extras = dict(enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)))
    alphas = [sample for sample, kind in extras.items() if kind in (_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA)]
    alpha = next(iter(alphas + [sample for sample, role in roles.items() if role == "alpha"]), None)
    if (page.photometric, page.samplesperpixel, extras) == (_RGB, 4, {}) and not tags_of_page(page):
        alpha = 3  # So OpenCV writes RGBA, and viewers read it; to a GIS program it is one more band.
    if "C" in series.axes or "S" not in series.axes:  # Several channels of several samples are all just bands.
        model, alpha = model if colors == 1 else "bands", None

    nodata = page.tags.valueof("GDAL_NODATA")
    is_packed = series.dtype.kind == "u" and isinstance(page.bitspersample, int)
    return Encoding(
        model=model,
        bits=page.bitspersample if is_packed and page.bitspersample < 8 * series.dtype.itemsize else None,
        alpha=alpha,
        premultiplied=alpha is not None and extras.get(alpha) == _ASSOCIATED_ALPHA,
        palette=_palette(page.colormap) if model == "palette" else None,
        profile=page.iccprofile,
        nodata=float(nodata.replace(",", ".")) if nodata else None,
        lossy=page.compression in _JPEG_COMPRESSIONS,
        from_array=tiff.is_shaped or tiff.is_imagej or tiff.is_ome,
    )


def _palette(colormap: np.ndarray) -> np.ndarray:
    """Return 8-bit rows. The standard asks for 16-bit entries, but some programs write 8."""
    return np.ascontiguousarray((colormap >> 8 if colormap.max() > 255 else colormap).T, np.uint8)


def _gdal_roles(page: Any) -> dict[int, str]:
    """Return the colours that GDAL notes for samples where the TIFF tags cannot."""
    items = re.findall(r'sample="(\d+)" role="colorinterp">(\w+)<', page.tags.valueof("GDAL_METADATA", ""))
    return {int(sample): role.lower() for sample, role in items}
