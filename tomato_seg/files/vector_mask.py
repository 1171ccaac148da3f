"""Polygons as a mask or as labels: the pixels whose centres lie inside."""

from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import shapely
from rasterio import Affine, features, warp

from tomato_seg.files.picture import Picture
from tomato_seg.files.vectors import ANY, read_layer
from tomato_seg.files.windows import Slices, Windows, shape_of
from tomato_seg.runtime.warn import warn

_RASTERIZING = Lock()  # rasterio changes the warning filters meanwhile, which is not safe in threads.


class VectorMask:
    """The polygons of a file, which can be laid on any picture."""

    def __init__(self, path: Path) -> None:
        layer = read_layer(path)
        self._polygons, rows = _polygons_in(np.array([shape.geometry for shape in layer.shapes], object))
        if not len(rows):
            raise ValueError("it holds no polygons; points and lines enclose no pixels")
        self._places = np.array([shape[1:4] for shape in layer.shapes])[rows]
        own = np.array([shape.label for shape in layer.shapes])[rows]
        self._ids = own if ((own > 0) & (own < 2**31)).all() else rows + 1
        self._layer = layer._replace(shapes=[])

    def on(self, picture: Picture, *, as_labels: bool = False) -> Windows:
        """Return the mask or the labels for a picture.

        Polygons that are all on one plane of a stack serve every plane, but labels keep to their slice of a volume.
        """
        polygons, rows = self._in_pixels(picture)
        if not shapely.intersects(polygons, shapely.box(0, 0, *picture.shape[:-3:-1])).any():
            raise ValueError("no polygon of the mask lies on the image; check the coordinate systems of both")
        stacked, (frame, z, position) = picture.shape[:-2], self._places[rows].T
        is_volume = len(stacked) > picture.is_series
        if as_labels and picture.is_series and is_volume and (frame == frame[0]).all():
            stacked, planes = stacked[1:], z[:, None]
        elif not stacked or ((self._places == self._places[0]).all() and not (as_labels and is_volume)):
            stacked, planes = (), np.empty((len(rows), 0))
        elif len(stacked) == 1:
            planes = np.maximum(position, np.maximum(frame, z))[:, None]
        else:
            planes = np.stack([frame, z], axis=1)
        read = partial(_rasterize, polygons, shapely.bounds(polygons), planes, self._ids[rows] if as_labels else None)
        return Windows((*stacked, *picture.shape[-2:]), np.dtype(np.int32 if as_labels else bool), read)

    def _in_pixels(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        """Return the polygons in pixels, and which of the file's each is, or is part of."""
        layer, polygons, rows = self._layer, self._polygons, np.arange(len(self._polygons))
        place: Any = picture.georeference
        if layer.is_in_pixels or (place is None and (layer.crs is None or layer.may_be_pixels)):
            return polygons, rows
        if place is None or place.transform is None:
            raise ValueError("the mask's polygons lie on a map, and the image does not; georeference or warp it")
        if layer.crs and place.crs and layer.crs != place.crs:
            # A projection cannot take what is far from its zone.
            height, width = picture.shape[-2:]
            x, y = place.to_map([-height, -height, 2 * height, 2 * height], [-width, 2 * width] * 2)
            if place.crs.is_projected:
                west, south, east, north = warp.transform_bounds(place.crs, layer.crs, min(x), min(y), max(x), max(y))
                if west < east:  # Not across the antimeridian.
                    polygons, rows = _polygons_in(shapely.clip_by_rect(polygons, west, south, east, north))
            polygons = shapely.transform(polygons, partial(warp.transform, layer.crs, place.crs), interleaved=False)
        if layer.crs and place.crs and place.crs.is_geographic:  # Longitudes may run from -180 or from 0.
            turn, middle = 2 * np.pi / place.crs.units_factor[1], place.to_map(*np.divide(picture.shape[-2:], 2))[0]
            turns = np.rint((middle - shapely.bounds(polygons).T[::2]) / turn)  # A polygon may cross the map's seam.
            moved = {count * turn: (turns == count).any(axis=0) for count in np.unique(turns)}
            rows = np.concatenate([rows[own] for own in moved.values()])
            polygons = np.hstack([shapely.transform(polygons[moved[x]], partial(np.add, (x, 0))) for x in moved])
        inverse = np.reshape((~place.transform)[:6], (2, 3))
        return shapely.transform(polygons, lambda points: points @ inverse[:, :2].T + inverse[:, 2]), rows


def _polygons_in(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the valid polygons that these geometries are made of, and the place of the one that each comes from."""
    parts, rows = shapely.make_valid(geometries), np.arange(len(geometries))
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts, sources = shapely.get_parts(parts, return_index=True)
        rows = rows[sources]
    has_area = shapely.area(parts) > 0
    return parts[has_area], rows[has_area]


def _rasterize(
    polygons: np.ndarray, bounds: np.ndarray, planes: np.ndarray, ids: np.ndarray | None, slices: Slices
) -> np.ndarray:
    *stacked, rows, columns = slices
    mask = np.zeros(shape_of(slices), np.uint8 if ids is None else np.int32)
    burn = partial(features.rasterize, transform=Affine.translation(columns.start, rows.start))
    is_near = ((bounds[:, :2] < (columns.stop, rows.stop)) & (bounds[:, 2:] > (columns.start, rows.start))).all(axis=1)
    for index in np.ndindex(mask.shape[:-2]):
        plane = np.add(index, [part.start for part in stacked])
        if not len(own := np.flatnonzero(is_near & ((planes == plane) | (planes == ANY)).all(axis=1))):
            continue
        with _RASTERIZING:
            if ids is None:
                burn(polygons[own], out=mask[index])
                continue
            own = own[np.argsort(-shapely.area(polygons[own]), kind="stable")]
            pairs = list(zip(polygons[own], ids[own].tolist(), strict=True))
            overlap = (burn(pairs, out=mask[index]) != burn(pairs[::-1], out=np.zeros_like(mask[index]))).any()
        if overlap:
            warn("some polygons overlap; a pixel that they share counts for the smallest alone")
    return mask.view(bool) if ids is None else mask
