"""GeoPackage, for GIS programs: one layer, in the image's own coordinate system."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import shapely
from pyogrio import errors, raw

from tomato_seg.outlines.features import Add, Canvas, Features

LAYER = "segments"
UNDEFINED = 'LOCAL_CS["Undefined Cartesian SRS"]'  # GDAL's name for the standard's system -1.


@contextmanager
def writer(draft: Path, canvas: Canvas) -> Iterator[Add]:
    """Yield a function that appends features."""

    def add(features: Features) -> None:
        names = [name.lower() for name in features.columns]
        if len(set(names)) < len(names):
            raise ValueError("a GeoPackage cannot hold two columns whose names differ only in case; rename one")
        if len(features.shapes) or not path.exists():
            try:
                raw.write(
                    path,
                    shapely.to_wkb(shapely.transform(features.shapes, canvas.on_map)),
                    list(map(_storable, features.columns.values())),
                    list(features.columns),
                    layer=LAYER,
                    geometry_type="MultiPolygon",
                    crs=canvas.crs.to_wkt() if canvas.crs else UNDEFINED,
                    append=path.exists(),
                    dataset_options={"VERSION": "1.2"},  # Older programs warn of any later one.
                    layer_options={"FID": _free("fid", names), "GEOMETRY_NAME": _free("geom", names)},
                )
            except (errors.DataSourceError, errors.DataLayerError) as error:
                raise OSError(str(error)) from error

    # GDAL wants the file's true suffix, and SQLite a place for its journal.
    with tempfile.TemporaryDirectory(".part", ".", draft.parent) as folder:
        path = Path(folder, "draft.gpkg")
        yield add
        path.replace(draft)


def _storable(values: np.ndarray) -> np.ndarray:
    return values.astype({"f": np.float64, "i": np.int64, "u": np.int64}.get(values.dtype.kind, values.dtype))


def _free(name: str, taken: list[str]) -> str:
    return _free(f"{name}_", taken) if name in taken else name
