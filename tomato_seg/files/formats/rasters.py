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
        if element.tag.lower() not in ("sourcefilename", "sourcedataset"):
            continue
        is_relative = {key.lower(): value for key, value in element.items()}.get("relativetovrt") == "1"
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
