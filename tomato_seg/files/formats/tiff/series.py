"""The images of a TIFF file as tifffile's series, checked to be complete."""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import tifffile

from tomato_seg.files.formats.tiff import ome
from tomato_seg.files.messages import UnreadableImageError, without_log
from tomato_seg.files.windows import LARGEST_CHUNK
from tomato_seg.runtime.warn import warn

JPEG_COMPRESSIONS = (6, 7, 33007, 34892)  # Their decoders return RGB.
# Description, colour map, ICC profile, the georeference and nodata: without one, the image means another thing.
_MEANINGFUL_TAGS = {270, 320, 34675, 33550, 33922, 34264, 34735, 34736, 34737, 42113}
_SLIDE_EXTRAS = ("thumbnail", "label", "macro", "map", "overview")
_BEST_RATIOS = {1: 1, 5: 4096, 8: 1100, 32946: 1100, 32773: 64, 50000: 50_000}  # Raw, LZW, Deflate, PackBits, Zstd.


@contextmanager
def open_scenes(path: Path) -> Iterator[list[tuple[str, Callable[[], Any]]]]:
    """Yield the name of each image in a TIFF file or an OME companion, and a call that returns its series."""
    # tifffile complains of the most common nodata value of float32, which GDAL reads for us.
    with without_log("tifffile", "parsing GDAL_NODATA"), ExitStack() as stack:

        def open_tiff(path: Path, **options: Any) -> Any:
            tiff = stack.enter_context(tifffile.TiffFile(path, is_mmstack=False, **options))
            _check_directories(tiff)
            return tiff

        def ome_series(image: ome.Image) -> Any:
            file, xml = image.alone()
            is_open = file == path and xml is None and not tiff.is_shaped
            found = (tiff if is_open else open_tiff(file, omexml=xml, is_shaped=False)).series[0]
            if found.kind != "ome":
                _go_on_without_xml(found.parent, UnreadableImageError("its OME-XML does not describe its pages"))
            return _checked(found)

        tiff: Any = None if ome.is_companion(path) else open_tiff(path)
        try:
            images = ome.images_of(path, tiff)
        except ome.MalformedError as error:
            _go_on_without_xml(tiff, error)
            images = []
        if images:
            yield [(image.name, partial(ome_series, image)) for image in images]
            return
        if _written_page_by_page(tiff):
            tiff = open_tiff(path, is_shaped=False)
        scenes = [series for series in tiff.series if not _is_accessory(series)] or tiff.series
        yield [(series.name, partial(_checked, series)) for series in scenes]


def _go_on_without_xml(tiff: Any, error: Exception) -> None:
    """Image editors keep a description that no longer fits. One page is clear without it, but several are not."""
    if tiff is None or len(tiff.pages) > 1:
        raise error
    warn(f"{error}, so it is read as a plain TIFF file")


def _written_page_by_page(tiff: Any) -> bool:
    """Return whether a loop wrote one stack, which tifffile then sees as that many images."""
    kinds = {(series.kind, series.shape, series.dtype, len(series)) for series in tiff.series}
    return len(tiff.series) > 1 and kinds == {("shaped", tiff.series[0].shape, tiff.series[0].dtype, 1)}


def _is_accessory(series: Any) -> bool:
    is_extra = series.kind != "shaped" and series.name.lower() in _SLIDE_EXTRAS  # Users name "shaped" series.
    return series.keyframe.is_reduced or series.keyframe.is_mask or is_extra


def _check_directories(tiff: Any) -> None:
    """Raise EOFError where tifffile would only log, and go on with fewer pages or tags."""
    file, layout = tiff.filehandle, tiff.tiff
    if not tiff.pages:
        raise EOFError("it has no pages")
    if not (tiff.is_lsm or tiff.is_ndpi or tiff.is_scanimage):  # Their offsets wrap or are made up.
        file.seek(tiff.pages.next_page_offset)
        if struct.unpack(layout.offsetformat, file.read(layout.offsetsize))[0]:
            raise EOFError(f"it breaks off after page {len(tiff.pages)}")
    file.seek(tiff.pages.first.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    listed = [struct.unpack_from(f"{layout.byteorder}H", file.read(layout.tagsize))[0] for _ in range(count)]
    if lost := _MEANINGFUL_TAGS.intersection(listed).difference(tiff.pages.first.tags.keys()):
        raise EOFError(f"its {tifffile.TIFF.TAGS[min(lost)]} tag is cut off")


def _checked(series: Any) -> Any:
    """Return a series ready for decoding, or raise EOFError where tifffile would return blank planes or tiles."""
    tiff, first = series.parent, series.keyframe
    if series.kind == "generic" and (tiff.imagej_metadata or {}).get("images", 1) > len(tiff.pages):
        raise EOFError(f"it should hold {tiff.imagej_metadata['images']} planes")
    _check_claimed_size(first, tiff)
    if series.dataoffset is None:
        for page in series:
            if page is None:
                raise EOFError("some of its planes are missing")
            end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
            if page.parent is tiff and end > tiff.filehandle.size:
                raise EOFError("it ends before its pixels do")
    if first.compression in JPEG_COMPRESSIONS and (first.planarconfig, first.photometric) == (2, 2):
        first.photometric = tifffile.PHOTOMETRIC.MINISBLACK  # tifffile would decode each band's JPEG as RGB.
    return series


def _check_claimed_size(page: Any, tiff: Any) -> None:
    if page.dtype is None or 0 in page.shaped:
        return
    if len(page.dataoffsets) < math.prod(page.chunked):
        raise EOFError(f"a size of {page.shape} takes more tiles or strips than its {len(page.dataoffsets)}")
    is_sparse_or_subsampled = 0 in page.databytecounts or page.photometric == tifffile.PHOTOMETRIC.YCBCR
    if page.compression in _BEST_RATIOS and not is_sparse_or_subsampled and isinstance(page.bitspersample, int):
        size = sum(page.databytecounts)
        if size * _BEST_RATIOS[page.compression] < page.size * page.bitspersample // 8:
            raise EOFError(f"{size:,} bytes cannot hold a size of {page.shape}")
        if page.compression != 1 and not page.is_tiled and page.fillorder == 1 and page.parent is tiff:
            _check_last_strip(page)


def _check_last_strip(page: Any) -> None:
    """Newer versions of tifffile fill a short strip with zeros. Look only where decoding it twice is cheap."""
    rows = (page.imagelength - 1) % page.rowsperstrip + 1
    expected, count = rows * page.imagewidth * page.shaped[-1] * page.bitspersample // 8, page.databytecounts[-1]
    if expected <= LARGEST_CHUNK and count <= max(1 << 16, expected // 4):
        page.parent.filehandle.seek(page.dataoffsets[-1])
        if len(tifffile.TIFF.DECOMPRESSORS[page.compression](page.parent.filehandle.read(count))) < expected:
            raise EOFError(f"its strips do not hold a size of {page.shape}")
