"""The step from any format's reader to GDAL, which is imported only for the files that need it."""

import re
from pathlib import Path

from tomato_seg.files.header import Stored
from tomato_seg.files.messages import UnreadableImageError
from tomato_seg.files.sidecars import find_sidecars
from tomato_seg.runtime.warn import warn


def with_map_data(stored: Stored, path: Path, driver: str | None, *, is_map: bool = False, page: int = 0) -> Stored:
    """Add what GDAL's `driver` reads, if the file is a map by its own tags or has sidecars."""
    sidecars = {} if page else find_sidecars(path)
    if not is_map and not sidecars:
        return stored
    from tomato_seg.files.gdal import with_gdal, with_world_file

    if driver is None:
        for unused in sidecars.keys() - {"world"}:
            warn(f"{sidecars[unused].name} is not used with this format; convert the image to GeoTIFF")
        return with_world_file(stored, sidecars["world"]) if "world" in sidecars else stored
    if re.search("[\udc80-\udcff]", str(path.absolute())):
        raise UnreadableImageError("GDAL cannot open a path that is not valid UTF-8; rename the file or its folder")
    name = f"GTIFF_DIR:{page + 1}:{path.absolute()}" if page else str(path.absolute())
    return with_gdal(stored, name, driver, sidecars)
