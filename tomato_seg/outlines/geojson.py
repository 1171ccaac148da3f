"""GeoJSON: longitude and latitude as RFC 7946 has them, or, without a georeference, pixels as QuPath has them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from tomato_seg.outlines.features import Add, Canvas, Features, in_pixels, json_list, nested

WGS84 = "EPSG:4326"
LONGEST_EDGE = 128  # Pixels. What is straight on the image's map is bent in longitude and latitude.


@contextmanager
def writer(draft: Path, canvas: Canvas) -> Iterator[Add]:
    """Yield a function that appends features."""
    describe = _on_earth if canvas.georeference else _for_qupath
    with draft.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":')
        with json_list(file) as extend:
            yield lambda features: extend(describe(features, canvas))
        file.write(b"}\n")


def _for_qupath(features: Features, canvas: Canvas) -> Iterator[dict[str, Any]]:
    plane = {"plane": {"c": -1, "z": features.slice, "t": features.frame}} if len(canvas.shape) > 2 else {}
    for parts, row in zip(in_pixels(features.shapes), features.rows(), strict=True):
        numbers = {name: value for name, value in row.items() if type(value) in (int, float) and math.isfinite(value)}
        shown = {"objectType": "detection", "name": str(row["label"]), "measurements": numbers}
        if row.get("name", "") is None:  # QuPath cannot read that.
            del row["name"]
        yield {"type": "Feature", "geometry": _geometry(parts) | plane, "properties": shown | row}


def _on_earth(features: Features, canvas: Canvas) -> Iterator[dict[str, Any]]:
    from rasterio.warp import transform, transform_geom

    def to_degrees(points: np.ndarray) -> np.ndarray:
        return np.stack(transform(canvas.crs, WGS84, *canvas.on_map(points).T), axis=1)

    middle = np.array(canvas.shape[:-3:-1]) / 2
    pixel = np.hypot(*np.diff(to_degrees(middle + np.array([[0, 0], [0, 1]])), axis=0)[0])
    digits = max(3 - math.floor(math.log10(pixel)), 7)
    is_long = shapely.length(features.shapes) > 2 * LONGEST_EDGE
    dense = shapely.segmentize(features.shapes, LONGEST_EDGE, out=features.shapes.copy(), where=is_long)
    shapes = shapely.transform(dense, to_degrees)
    west, _, east, _ = shapely.bounds(shapes).T
    for at in np.flatnonzero(east - west > 180) if canvas.crs.is_projected else ():  # GDAL cuts at the antimeridian.
        cut = transform_geom(canvas.crs, WGS84, shapely.transform(dense[at], canvas.on_map))
        shapes[at] = shapely.geometry.shape(cut)
    for at in np.flatnonzero((east > 180 + pixel / 100) | (west < -180 - pixel / 100)):  # As on a map from 0 to 360.
        sides = [translate(shapes[at], turn) & shapely.box(-180, -180, 180, 180) for turn in (-360, 0, 360)]
        shapes[at] = shapely.MultiPolygon([part for part in shapely.get_parts(sides) if part.area])
    rounded = nested(shapely.orient_polygons(shapes), lambda points: points.round(digits))
    for parts, row in zip(rounded, features.rows(), strict=True):
        yield {"type": "Feature", "geometry": _geometry(parts), "properties": row}


def _geometry(parts: list[Any]) -> dict[str, Any]:
    if len(parts) == 1:
        return {"type": "Polygon", "coordinates": parts[0]}
    return {"type": "MultiPolygon", "coordinates": parts}
