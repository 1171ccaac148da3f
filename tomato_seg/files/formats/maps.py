"""The step from any format's reader to GDAL, which is imported only for the files that need it."""

from pathlib import Path

from tomato_seg.files.header import Stored
from tomato_seg.files.sidecars import find_sidecars
from tomato_seg.runtime.warn import warn


def with_map_data(stored: Stored, path: Path, driver: str | None, *, is_map: bool = False, page: int = 0) -> Stored:
    """Add what GDAL's `driver` reads, if the file is a map by its own tags or has sidecars."""
    sidecars = {} if page else find_sidecars(path)
    if not is_map and not sidecars:
        return stored
    if driver is None:
        warn(f"{next(iter(sidecars.values())).name} is not used with this format; convert the image to GeoTIFF")
        return stored
    from tomato_seg.files.gdal import with_gdal

    name = f"GTIFF_DIR:{page + 1}:{path.absolute()}" if page else str(path.absolute())
    return with_gdal(stored, name, driver, sidecars)
