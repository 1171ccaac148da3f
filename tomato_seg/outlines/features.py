"""What the formats are given: the image that the outlines lie on, and outlines with their attributes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise, repeat
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import orjson
import shapely

from tomato_seg.files.georeference import Georeference
from tomato_seg.outlines.attributes import Table


class Canvas(NamedTuple):
    """The image that the outlines lie on."""

    name: str
    shape: tuple[int, ...]  # (T)(Z)YX
    is_series: bool
    georeference: Georeference | None

    @property
    def is_volume(self) -> bool:
        return len(self.shape) - self.is_series > 2

    @property
    def crs(self) -> Any:
        """The coordinate system of `on_map`, or None."""
        if (place := self.georeference) is None:
            return None
        from rasterio import CRS

        return place.crs if place.transform or place.gcps else CRS.from_epsg(4326)  # That of every sensor model.

    def on_map(self, points: np.ndarray) -> np.ndarray:
        """Return pixel corners, as rows of x and y, in map coordinates if there are any."""
        place: Any = self.georeference
        if place is None or not len(points):
            return points
        x, y = points.T
        if place.transform:
            return place.to_map(y - 0.5, x - 0.5).T
        from rasterio.transform import xy

        heights = None if place.gcps else np.full(len(x), place.rpcs.height_off)
        return np.stack(xy(list(place.gcps) or place.rpcs, y, x, heights, offset="ul"), axis=1)


class Features(NamedTuple):
    """Some of the segments of one plane."""

    shapes: np.ndarray  # a MultiPolygon for each, in pixels
    columns: Table  # `label` is always among them
    frame: int
    slice: int

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield each segment's attributes as plain values."""
        for row in zip(*(values.tolist() for values in self.columns.values()), strict=True):
            yield dict(zip(self.columns, row, strict=True))


Add = Callable[[Features], object]


def nested(shapes: np.ndarray, convert: Callable[[np.ndarray], np.ndarray]) -> list[list[list[np.ndarray]]]:
    """Return a list of polygons for each shape, and of closed rings for each of those, shell first.

    A ring is a slice of what `convert` makes of all the points, which are rows of x and y.
    """
    _, points, offsets = shapely.to_ragged_array([*shapes, shapely.MultiPolygon()])  # The last keeps the depth.
    items: Any = convert(points)
    for starts in offsets:
        items = [items[start:stop] for start, stop in pairwise(starts.tolist())]
    return items[:-1]


def in_pixels(shapes: np.ndarray) -> list[list[list[np.ndarray]]]:
    """Return what `nested` does, in whole numbers."""
    return nested(shapes, lambda points: points.astype(np.int32))


@contextmanager
def json_list(file: BinaryIO) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Yield a function that appends to a JSON list, an item to a line. NaN and infinities become null."""
    separators = chain([b"\n"], repeat(b",\n"))
    file.write(b"[")
    yield lambda items: file.writelines(
        next(separators) + orjson.dumps(item, option=orjson.OPT_SERIALIZE_NUMPY) for item in items
    )
    file.write(b"\n]")
