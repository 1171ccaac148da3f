"""Where an image lies on the ground, kept as GeoTIFF tags whichever way the file says it."""

import io
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tomato_seg.files.header import Stored, UnreadableImageError
from tomato_seg.files.picture import TiffTag

_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _KEYS, _DOUBLES, _TEXT, _RPC = (
    33550,
    33922,
    34264,
    34735,
    34736,
    34737,
    50844,
)
_ASCII, _SHORT, _DOUBLE = 2, 3, 12
_MODEL_KEY, _RASTER_KEY, _GEOGRAPHIC_KEY, _PROJECTED_KEY = 1024, 1025, 2048, 3072
_PIXEL_IS_AREA, _PIXEL_IS_POINT = 1, 2
_NOT_KEPT = "so the results lack it; convert the image to GeoTIFF to keep it"
_GEOJP2_BOX = b"uuid" + bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")


def tags_of_page(page: Any) -> tuple[TiffTag, ...]:
    """Return the georeference of a tifffile page, ready to be written again."""
    found = []
    for code in (_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _KEYS, _DOUBLES, _TEXT, _RPC):
        if (tag := page.tags.get(code)) is not None:
            # Text goes byte for byte, since the keys point into it by offset.
            value = tag.astuple()[3] if tag.dtype == _ASCII else tuple(np.ravel(tag.value).tolist())
            found.append((code, int(tag.dtype), len(value), value))
    return tuple(found)


def embedded_in_jp2(content: bytes) -> tuple[TiffTag, ...]:
    """Return the georeference of a JPEG 2000 file, which holds it as a tiny GeoTIFF or as GML."""
    import tifffile

    if (start := content.find(_GEOJP2_BOX)) < 0:
        return _from_gml(content)
    end = start - 4 + int.from_bytes(content[start - 4 : start])
    with tifffile.TiffFile(io.BytesIO(content[start + len(_GEOJP2_BOX) : end])) as tiff:
        return tags_of_page(tiff.pages.first)


def pixel_to_map(tags: tuple[TiffTag, ...]) -> np.ndarray | None:
    """Return the 2x3 matrix from (column, row, 1) of a pixel's centre to map x and y, if the tags are affine."""
    values = {code: value for code, _, _, value in tags}
    if _TRANSFORMATION in values:
        matrix = np.reshape(values[_TRANSFORMATION], (4, 4))[:2, [0, 1, 3]]
    elif _PIXEL_SCALE in values and _TIEPOINTS in values:
        (width, height), (column, row, _, x, y) = values[_PIXEL_SCALE][:2], values[_TIEPOINTS][:5]
        matrix = np.array([[width, 0, x - column * width], [0, -height, y + row * height]])
    else:
        return None
    if not _is_pixel_a_point(tags):
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2
    return matrix


def coarser(tags: tuple[TiffTag, ...], step: int) -> tuple[TiffTag, ...]:
    """Return the georeference of a copy whose pixels are `step` times as wide; none if the tags are not affine."""
    matrix = pixel_to_map(tags)
    if step == 1 or matrix is None:
        return tags if step == 1 else ()
    (a, b, x), (d, e, y) = (matrix @ [[step, 0, -0.5], [0, step, -0.5], [0, 0, 1]]).tolist()
    if _is_pixel_a_point(tags):
        x, y = x + (a + b) / 2, y + (d + e) / 2
    return (_transformation(x, a, b, y, d, e), *(tag for tag in tags if tag[0] in (_KEYS, _DOUBLES, _TEXT)))


def _is_pixel_a_point(tags: tuple[TiffTag, ...]) -> bool:
    keys = next((value for code, _, _, value in tags if code == _KEYS), ())
    return dict(zip(keys[4::4], keys[7::4], strict=False)).get(_RASTER_KEY) == _PIXEL_IS_POINT


def add_sidecars(path: Path, stored: Stored) -> Stored:
    """Add what GIS programs keep beside an image: `.aux.xml`, a world file and a `.msk` mask."""
    header = stored.header
    tags, nodata = _from_aux_xml(path.with_name(f"{path.name}.aux.xml"))
    merged = {tag[0]: tag for tag in header.georeference}
    if any(tag[0] == _TRANSFORMATION for tag in tags):  # As in GDAL, `.aux.xml` overrules the file.
        merged = {code: tag for code, tag in merged.items() if code not in (_PIXEL_SCALE, _TIEPOINTS)}
    merged |= {tag[0]: tag for tag in tags}
    if not merged.keys() & {_TIEPOINTS, _TRANSFORMATION}:
        merged |= {tag[0]: tag for tag in _from_world_file(path)}
    header = replace(header, georeference=tuple(merged.values()))
    if nodata is not None:
        header = replace(header, encoding=replace(header.encoding, nodata=nodata))
    if header.georeference:  # The transform is for the rows as stored, and GIS programs do not turn them.
        header = replace(header, orientation=1)
    if (matrix := pixel_to_map(header.georeference)) is not None:
        width, height = np.hypot(*matrix[:, :2]).tolist()
        header = replace(header, voxel_size={"Y": height, "X": width} if width and height else {}, unit=None)

    mask_file = path.with_name(f"{path.name}.msk")
    if stored.decode_mask is None and _exists(mask_file):
        import tifffile

        from tomato_seg.files.tiff import open_tiff

        with open_tiff(mask_file, 0) as mask:
            windows = mask.windows and mask.windows.at(dict.fromkeys(range(mask.windows.ndim - 2), 0))
        return Stored(header, stored.decode, lambda: tifffile.imread(mask_file, key=0), stored.windows, windows)
    return stored._replace(header=header)


def _exists(path: Path) -> bool:
    return len(path.name.encode(errors="replace")) < 256 and path.is_file()  # A longer name is an OSError.


def _transformation(x: float, x_by_column: float, x_by_row: float, y: float, *y_by: float) -> TiffTag:
    """Return the tag for six numbers in GDAL's order, where x and y are those of the image's corner."""
    return (_TRANSFORMATION, _DOUBLE, 16, (x_by_column, x_by_row, 0, x, *y_by, 0, y, 0, 0, 0, 0, 0, 0, 0, 1))


def _from_first_center(a: float, d: float, b: float, e: float, x: float, y: float) -> TiffTag:
    """Return the tag for the step (a, d) along a row, the step (b, e) down a column, and the first pixel's centre."""
    return _transformation(x - (a + b) / 2, a, b, y - (d + e) / 2, d, e)


def _epsg_keys(code: int, *, is_projected: bool) -> TiffTag:
    model, key = (1, _PROJECTED_KEY) if is_projected else (2, _GEOGRAPHIC_KEY)
    keys = (1, 1, 0, 3, _MODEL_KEY, 0, 1, model, _RASTER_KEY, 0, 1, _PIXEL_IS_AREA, key, 0, 1, code)
    return (_KEYS, _SHORT, len(keys), keys)


def _from_gml(content: bytes) -> tuple[TiffTag, ...]:
    """Read a grid in UTM, as Sentinel-2 has it. In other systems, the order of the axes takes a database to tell."""
    if not (grid := re.search(rb"<gml:RectifiedGrid .*?</gml:RectifiedGrid>", content, re.DOTALL)):
        return ()
    if not (zone := re.search(rb"EPSG\D+(?:0/)?(32[67]\d\d)\b", grid[0])):
        warnings.warn(f"the georeference is in GML and not in UTM, {_NOT_KEPT}", stacklevel=2)
        return ()
    x, y, a, d, b, e = map(float, b" ".join(re.findall(rb"<gml:(?:pos|offsetVector)\b[^>]*>([^<]+)", grid[0])).split())
    return _from_first_center(a, d, b, e, x, y), _epsg_keys(int(zone[1]), is_projected=True)


def _from_world_file(path: Path) -> list[TiffTag]:
    suffix = path.suffix.lower()
    for ending in (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld") if suffix else ():
        for world_file in (path.with_suffix(ending), path.with_suffix(ending.upper())):
            if _exists(world_file):
                try:
                    a, d, b, e, x, y = map(float, world_file.read_text().replace(",", ".").split())
                except ValueError:
                    raise UnreadableImageError(f"its world file {world_file.name} does not hold six numbers") from None
                return [_from_first_center(a, d, b, e, x, y)]
    return []


def _from_aux_xml(path: Path) -> tuple[list[TiffTag], float | None]:
    if not _exists(path):
        return [], None
    from xml.etree import ElementTree

    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise UnreadableImageError(f"its sidecar {path.name} is damaged ({error})") from error
    tags = []
    if transform := root.findtext("GeoTransform"):
        tags.append(_transformation(*map(float, transform.split(","))))
    system = (root.findtext("SRS") or "").strip()
    if code := re.fullmatch(r'(PROJ|GEOG).*"EPSG",\s*"?(\d{4,5})"?\]\]', system, re.DOTALL):
        tags.append(_epsg_keys(int(code[2]), is_projected=code[1] == "PROJ"))
    elif system:
        warnings.warn(f"the coordinate system in {path.name} has no EPSG code, {_NOT_KEPT}", stacklevel=2)
    nodata = root.findtext("PAMRasterBand/NoDataValue")
    return tags, float(nodata) if nodata else None
