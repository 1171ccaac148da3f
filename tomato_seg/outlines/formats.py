"""The formats of outlines, and what each can hold. Nothing here is slow to import."""

import errno
import math
from importlib import import_module
from pathlib import Path
from typing import Any

from tomato_seg.files.atomic import check_target
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.options import number

MODULES = {".gpkg": "geopackage", ".geojson": "geojson", ".json": "coco", ".zip": "imagej"}
TOLERANCE = number(
    "tolerance", "PIXELS", "How far simplified outlines may stray; by default 0, which follows the pixels' edges."
)


def load_format(path: Path, shape: tuple[int, ...], georeference: Any) -> Any:
    """Return the module that writes `path`, or raise ValueError if its format cannot hold such outlines."""
    suffix = path.suffix.lower()
    if suffix not in MODULES:
        raise ValueError(f"{path} must end in .gpkg, .geojson, .json (COCO) or .zip (ImageJ)")
    if suffix == ".json" and len(shape) > 2:
        raise ValueError(f"{path} is COCO, which holds no stack or series; use .zip, .geojson or .gpkg")
    if suffix == ".json" and math.prod(shape) >= 2**32:
        raise ValueError(f"{path} is COCO, whose tools count pixels in 32 bits; use .geojson or .gpkg")
    if suffix == ".geojson" and georeference and not _is_on_earth(georeference):
        raise ValueError(f"{path} needs longitude and latitude, and the image has no such coordinate system; use .gpkg")
    with needs_extra("outlines"):
        return import_module(f"tomato_seg.outlines.{MODULES[suffix]}")


def _is_on_earth(place: Any) -> bool:
    is_sensor_model = not (place.transform or place.gcps)
    return is_sensor_model or bool(place.crs and (place.crs.is_projected or place.crs.is_geographic))


def check_place(path: Path, *, overwrite: bool) -> None:
    """Raise OSError unless outlines may go to `path`. Someone may have corrected those that are there."""
    check_target(path, overwrite=overwrite)
    real = path.resolve()
    for journal in (real.with_name(real.name + ending) for ending in ("-wal", "-journal")):
        if real.suffix.lower() == ".gpkg" and journal.exists():  # SQLite would apply it to the new file.
            raise OSError(errno.EBUSY, f"a program has it open; close it there, or remove {journal.name}", str(path))
