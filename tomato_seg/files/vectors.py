"""Reading polygons: the files of GIS programs, GeoJSON as QuPath writes it, and ImageJ's ROIs."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import pyogrio
import roifile
import shapely
from rasterio import CRS
from roifile import ROI_TYPE

from tomato_seg.files.messages import UnreadableImageError, decoding

ANY = -1
_NUMBERED = re.compile(r"(?:t\d+-)?(?:z\d+-)?(\d{1,9})")  # The name of a ROI, as `write_outlines` gives it.
_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)


class Shape(NamedTuple):
    """A geometry, and the plane of a stack that it was drawn on."""

    geometry: Any
    frame: int = ANY
    slice: int = ANY
    position: int = ANY  # along the one axis of a stack that is not said to be time or depth
    label: int = 0  # if the file gives it one


class Layer(NamedTuple):
    """The shapes of a file."""

    shapes: list[Shape]
    crs: Any = None
    is_in_pixels: bool = False  # whatever the image's georeference
    may_be_pixels: bool = False  # if the image has none


def read_layer(path: Path) -> Layer:
    """Read a file of any of the `VECTOR_SUFFIXES`."""
    suffix = path.suffix.lower()
    path.stat()  # A missing file is not a damaged one.
    with decoding():
        if suffix in (".geojson", ".json"):
            return _from_geojson(json.loads(path.read_bytes()))
        if suffix == ".roi":
            return _from_rois([path.read_bytes()])
        if suffix not in (".zip", ".kmz"):
            return _from_gdal(str(path))
        with ZipFile(path) as archive:
            names = [name for name in archive.namelist() if "__MACOSX" not in name]
            if rois := [name for name in names if name.endswith(".roi")]:
                return _from_rois(list(map(archive.read, rois)))
        inner = [name for name in names if name.lower().endswith((".shp", ".kml", ".gpkg"))]
        return _from_gdal(f"/vsizip/{{{path.absolute()}}}/{inner[0]}" if len(inner) == 1 else str(path))


def _from_gdal(path: str) -> Layer:
    names = [name for name, kind in pyogrio.list_layers(path) if kind and "Point" not in kind and "Line" not in kind]
    if len(names) > 1 and not path.lower().endswith(".kml"):  # There, each folder is a layer.
        raise UnreadableImageError(
            f"it has several layers ({', '.join(names)}); export the mask's to a file of its own"
        )
    shapes: list[Shape] = []
    crs = None
    for name in names:
        about, _, geometries, values = pyogrio.raw.read(
            path, layer=name, columns=["frame", "slice", "label"], force_2d=True
        )
        places = {key: own for key, own in zip(about["fields"], values, strict=True) if own.dtype.kind == "i"}
        columns = (places.get(key, np.full(len(geometries), ANY)) for key in Shape._fields[1:])
        shapes += map(Shape, shapely.from_wkb(geometries), *columns)
        crs = about["crs"] and CRS.from_user_input(about["crs"])
    return Layer(shapes, crs if crs and (crs.is_projected or crs.is_geographic) else None)


def _from_geojson(content: Any) -> Layer:
    if isinstance(content, dict) and "type" not in content:
        raise UnreadableImageError("it is JSON, but not GeoJSON; export the polygons as GeoJSON")
    shapes = list(_shapes_in(content))
    if isinstance(content, dict) and content.get("crs"):  # Older GeoJSON could name a system.
        return Layer(shapes, CRS.from_user_input(content["crs"]["properties"]["name"]))
    is_degrees = (np.abs(shapely.get_coordinates([shape.geometry for shape in shapes])) <= (360, 90)).all()
    return Layer(shapes, CRS.from_epsg(4326) if is_degrees else None, may_be_pixels=True)


def _shapes_in(item: Any) -> Iterator[Shape]:
    if isinstance(item, list) or "features" in item:
        for each in item if isinstance(item, list) else item["features"]:
            yield from _shapes_in(each)
    elif geometry := item.get("geometry", item):
        plane, given = geometry.get("plane", {}), item.get("properties") or {}  # QuPath leaves the first plane out.
        frame, z, label = (own if type(own := given.get(key)) is int else 0 for key in ("frame", "slice", "label"))
        yield Shape(shapely.geometry.shape(geometry), plane.get("t", frame), plane.get("z", z), label=label)


def _from_rois(contents: list[bytes]) -> Layer:
    shapes = []
    for roi in map(roifile.ImagejRoi.frombytes, contents):
        label = int(name[1]) if (name := _NUMBERED.fullmatch(roi.name)) else 0
        area = _area(roi) if roi.roitype in _AREAS else None
        shapes.append(Shape(area, roi.t_position - 1, roi.z_position - 1, roi.position - 1, label))
    return Layer(shapes, is_in_pixels=True)


def _area(roi: Any) -> Any:
    if roi.roitype == ROI_TYPE.OVAL:  # roifile's own outline of it is coarse.
        radii = np.array([roi.right - roi.left, roi.bottom - roi.top]) / 2
        return shapely.transform(shapely.Point(1, 1).buffer(1, 256), lambda unit: unit * radii + (roi.left, roi.top))
    rings = [ring for ring in roi.coordinates(multi=True) if len(ring) > 2]
    if len(rings) < 2:
        return shapely.Polygon(*rings)
    # ImageJ fills what an odd number of rings enclose. So would `make_valid`, but in quadratic time.
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(list(map(shapely.linearrings, rings)))]))
    inside = shapely.STRtree(shapely.point_on_surface(faces)).query(list(map(shapely.polygons, rings)), "contains")[1]
    return shapely.multipolygons(faces[np.bincount(inside, minlength=len(faces)) % 2 == 1])
