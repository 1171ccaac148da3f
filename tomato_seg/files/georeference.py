"""Where an image lies on the ground."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tomato_seg.runtime.lengths import METRES

if TYPE_CHECKING:
    from rasterio import CRS, Affine
    from rasterio.control import GroundControlPoint
    from rasterio.rpc import RPC

_WEB_MERCATOR = re.compile(r"proj=merc \+a=6378137 \+b=6378137|Mercator_Auxiliary_Sphere")  # In GDAL's or Esri's words.
_WGS84_AXES = 6378137.0, 6356752.314245179


@dataclass(frozen=True)
class Georeference:
    """The position of an image on a map, in rasterio's terms.

    The methods take rows and columns that count pixel centres from 0, and need a `transform`.

    Attributes
    ----------
    transform : Affine or None
        From column and row to map x and y; (0, 0) is the outer corner of the first pixel.
    crs : CRS or None
        The coordinate system of `transform` or `gcps`.
    gcps : tuple of GroundControlPoint
        Control points, for an image that has no transform.
    rpcs : RPC or None
        A satellite's sensor model.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> from rasterio import CRS, Affine
    >>> place = ts.Georeference(Affine(10, 0, 500_000, 0, -10, 4_000_000), CRS.from_epsg(32633))
    >>> place.to_map(0, 2).tolist(), float(place.pixel_areas(0, 2)), place.unit
    ([500025.0, 3999995.0], 100.0, 'm')
    """

    transform: "Affine | None" = None
    crs: "CRS | None" = None
    gcps: "tuple[GroundControlPoint, ...]" = ()
    rpcs: "RPC | None" = None

    @property
    def unit(self) -> str | None:
        """The unit of lengths on the ground: metres, unless the map is in feet or has no coordinate system."""
        if self.crs is None:
            return None
        return next((unit for unit in ("ft", "ftUS") if math.isclose(METRES[unit], self.crs.units_factor[1])), "m")

    @cached_property
    def is_scale_variable(self) -> bool:
        """Whether the ground under a pixel shrinks towards the poles: in degrees and in Web Mercator."""
        return self.crs is not None and (self.crs.is_geographic or bool(_WEB_MERCATOR.search(self.crs.to_wkt())))

    def to_map(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray:
        """Return map x and y, stacked along a first axis."""
        a, b, x, d, e, y = self._coefficients
        rows, columns = np.add(rows, 0.5), np.add(columns, 0.5)
        return np.stack([a * columns + b * rows + x, d * columns + e * rows + y])

    def ground_spacing(self, rows: ArrayLike, columns: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the heights and the widths of these pixels, in `unit`. They vary if `is_scale_variable`."""
        a, b, _, d, e, _ = self._coefficients
        east, north = self._map_unit_lengths(rows, columns)
        return np.hypot(b * east, e * north), np.hypot(a * east, d * north)

    def pixel_areas(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray:
        """Return the areas of these pixels in `unit` squared; on the ellipsoid if `is_scale_variable`."""
        a, b, _, d, e, _ = self._coefficients
        east, north = self._map_unit_lengths(rows, columns)
        return abs(a * e - b * d) * east * north

    def coarser(self, step: int) -> Self | None:
        """Return the georeference of a copy whose pixels are `step` times as wide; None if there is no transform."""
        if step == 1 or self.transform is None:
            return self if step == 1 else None
        a, b, x, d, e, y = self._coefficients
        return type(self)(type(self.transform)(a * step, b * step, x, d * step, e * step, y), self.crs)

    @property
    def _coefficients(self) -> Any:
        if self.transform is None:
            raise ValueError("the image is placed by control points or a sensor model; warp it onto a map first")
        return self.transform[:6]

    def _map_unit_lengths(self, rows: ArrayLike, columns: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return how long one unit of map x, and of map y, is at these pixels."""
        y = self.to_map(rows, columns)[1]
        factor = 1.0 if self.crs is None else self.crs.units_factor[1]  # To metres or to radians.
        if self.crs is None or not self.is_scale_variable:
            length = np.full_like(y, factor / METRES[self.unit or "m"])
            return length, length
        if self.crs.is_geographic:
            (major, minor), latitude, east, north = self._semi_axes, y * factor, factor, factor  # Radians per unit.
        else:
            major, minor = _WGS84_AXES
            latitude = np.arctan(np.sinh(y / major))
            east, north = 1 / major, np.cos(latitude) / major
        sine, cosine = np.sin(latitude), np.abs(np.cos(latitude))
        normal_radius = major**2 / np.hypot(major * cosine, minor * sine)
        meridian_radius = normal_radius**3 * minor**2 / major**4
        return east * normal_radius * cosine, north * meridian_radius

    @cached_property
    def _semi_axes(self) -> tuple[float, float]:
        """The distances of the equator and the pole from the centre of the ellipsoid, in metres."""
        from rasterio.warp import transform

        known = self.crs.to_dict() if self.crs else {}
        shape = {name: known[name] for name in ("datum", "ellps", "R", "a", "b", "rf", "f") if name in known}
        x, _, z = transform({"proj": "longlat", **shape}, {"proj": "geocent", **shape}, [0, 0], [0, 90], [0, 0])
        return x[0], z[1]
