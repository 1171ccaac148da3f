"""The formats of GIS programs that GDAL alone reads: virtual rasters, ENVI and Erdas Imagine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from tomato_seg.files.formats import format_of
from tomato_seg.files.formats.maps import with_map_data
from tomato_seg.files.gdal import read_header
from tomato_seg.files.header import Scene, Stored, only_scene
from tomato_seg.files.messages import UnreadableImageError

# The elements and attributes of a mosaic or a stack. Others can name further files, addresses or code.
_PLAIN = """
    VRTDataset rasterXSize rasterYSize SRS dataAxisToSRSAxisMapping coordinateEpoch GeoTransform GCPList Projection GCP
    Id Info Pixel Line X Y Z Metadata domain MDI key OverviewList resampling MaskBand VRTRasterBand dataType band
    blockXSize blockYSize Description ColorInterp ColorTable Entry c1 c2 c3 c4 NoDataValue HideNoDataValue UnitType
    Offset Scale CategoryNames Category Histograms HistItem HistMin HistMax BucketCount IncludeOutOfRange Approximate
    HistCounts SimpleSource ComplexSource AveragedSource name SourceFilename relativeToVRT shared SourceBand
    SourceProperties RasterXSize RasterYSize DataType BlockXSize BlockYSize SrcRect DstRect xOff yOff xSize ySize NODATA
    UseMaskBand ScaleOffset ScaleRatio Exponent SrcMin SrcMax DstMin DstMax Clip LUT ColorTableComponent
    GDALRasterAttributeTable tableType Row0Min BinSize FieldDefn index Name Type typeAsString Usage usageAsString Row F
"""
_PLAIN_NAMES = frozenset(_PLAIN.lower().split())


@contextmanager
def open_file(path: Path, driver: str) -> Iterator[list[Scene]]:
    """Open a file with this driver of GDAL's."""
    if driver == "VRT":
        find_sources(path.resolve(), set())
    stored = Stored(read_header(path, driver), NotImplemented)  # The next step adds the decoder.
    yield only_scene(with_map_data(stored, path, driver, is_map=True))


def find_sources(path: Path, seen: set[Path]) -> None:
    """Add the files that a virtual raster reads to `seen`, and refuse a source that is no image file.

    GDAL would fetch an address, and may leave a missing tile blank.
    """
    for element in ElementTree.parse(path).iter():
        notes = {key.lower(): value for key, value in element.items()}
        if {element.tag.lower(), *notes} - _PLAIN_NAMES or "sourcefilename" in notes:
            raise UnreadableImageError("it is no plain mosaic or stack of files; make a GeoTIFF with gdal_translate")
        if element.tag.lower() != "sourcefilename":
            continue
        is_relative = notes.get("relativetovrt") == "1"
        if (source := Path(path.parent if is_relative else "", element.text or "").resolve()) in seen:
            continue
        try:
            kind = format_of(source)
        except (OSError, UnreadableImageError) as error:
            raise UnreadableImageError(
                f"its source {element.text} is no image file on this computer; "
                "restore it, or make a GeoTIFF with gdal_translate"
            ) from error
        seen.add(source)
        if kind.name == "VRT":
            find_sources(source, seen)
