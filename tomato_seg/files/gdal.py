"""GDAL, through rasterio: the georeference, nodata and masks of any format, and the pixels of maps."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import affine
import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from tomato_seg.files.georeference import Georeference
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.messages import UnreadableImageError, decoding
from tomato_seg.files.samples import Encoding
from tomato_seg.files.sidecars import states_coordinate_system
from tomato_seg.files.windows import LARGEST_CHUNK, Slices, Windows, shape_of
from tomato_seg.runtime.threads import Team
from tomato_seg.runtime.warn import warn

GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_DECODERS = ("GTiff", "JP2OpenJPEG", "VRT", "ENVI", "HFA")  # The drivers that we ask for pixels too.
_COLOR_MODELS: dict[tuple[str, ...], str] = {("red", "green", "blue"): "rgb", ("blue", "green", "red"): "bgr"}


class _Dataset(rasterio.io.DatasetReader):
    def _has_gcps_or_rpcs(self) -> bool:
        return True  # Else rasterio warns of an image with no position, and warning filters are not thread-safe.


@contextmanager
def _open(name: str, driver: str) -> Iterator[Any]:
    # GDAL keeps its threads in a pool, for which a forked process would wait for ever.
    with rasterio.Env(GDAL_NUM_THREADS="1", VRT_NUM_THREADS="1"), _Dataset(name, driver=[driver]) as dataset:
        yield dataset


def read_header(path: Path, driver: str) -> Header:
    """Return the layout of a file that no other library reads."""
    with _open(str(path.absolute()), driver) as dataset:
        shape, encoding = (*dataset.shape, dataset.count)[: 2 + (dataset.count > 1)], Encoding()
        if [role.name for role in dataset.colorinterp] == ["palette"]:
            encoding = Encoding("palette", palette=np.array(list(dataset.colormap(1).values()), np.uint8)[:, :3])
        header, envi = (
            Header(shape, np.result_type(*dataset.dtypes), "YXS"[: len(shape)], encoding),
            dataset.tags(ns="ENVI"),
        )
    is_plain = driver == "ENVI" and envi.get("file_compression", "0") == "0"
    if is_plain and path.stat().st_size < int(envi.get("header_offset", 0)) + header.nbytes:
        raise EOFError("it ends before its pixels do")  # GDAL would make up zeros.
    return header


def with_gdal(stored: Stored, name: str, driver: str, sidecars: Mapping[str, Path]) -> Stored:
    """Return an open image with all that GDAL knows of it, given GDAL's `name` for it."""
    header = stored.header
    with _open(name, driver) as dataset:
        place = _georeference(dataset)
        if place is None and "world" in sidecars:
            place = replace(_from_world_file(sidecars["world"]), crs=dataset.crs or None)
        _check_sidecars_were_used(sidecars, dataset, place)
        # GDAL sees one page of a stack, and converts inks and Lab in its own way.
        is_plain = header.encoding.model in ("bands", "negative", "rgb", "palette")
        has_same_bands = is_plain and dataset.count == header.count("S")
        is_map = has_same_bands and driver in _DECODERS and header.count("TZC?") == 1
        is_map = is_map and dataset.shape == (header.count("Y"), header.count("X"))
        encoding = _colors(header.encoding, dataset, is_placed=bool(place)) if is_map else header.encoding
        header = replace(header, encoding=replace(encoding, nodata=_nodata(dataset) if has_same_bands else None))
        if is_map and all(dataset.descriptions):
            header = replace(header, channel_names=dataset.descriptions)
        stored = stored._replace(header=_placed(header, place) if place else header)

        block = dict(zip("YX", dataset.block_shapes[0], strict=True))
        if bands := _bands_with_masks(dataset, has_same_bands):
            what = f"its sidecar {sidecars['mask'].name}" if "mask" in sidecars else "the file"
            read = partial(_read_mask, name, driver, bands, what)
            stored = stored._replace(mask=Windows(dataset.shape, np.dtype(bool), read))
    is_one_plain_array = stored.windows is not None and stored.windows.chunks is None  # It needs no decoder.
    if not is_map or is_one_plain_array:
        return stored
    chunks = tuple(min(block.get(axis, length), length) for axis, length in zip(header.axes, header.shape, strict=True))
    read = partial(_read, name, driver, header.axes, header.dtype)
    windows = Windows(header.shape, header.dtype, read, chunks)
    return stored._replace(
        decode=partial(_read_whole, name, driver, header, block["Y"]),
        windows=stored.windows if np.prod(chunks) * header.dtype.itemsize > LARGEST_CHUNK else windows,
    )


def with_world_file(stored: Stored, path: Path) -> Stored:
    """Place an image whose format GDAL does not know."""
    return stored._replace(header=_placed(stored.header, _from_world_file(path)))


def _from_world_file(path: Path) -> Georeference:
    """Only some of GDAL's drivers look for one."""
    with decoding(f"its sidecar {path.name}"):
        return Georeference(affine.loadsw(path.read_text().replace(",", ".")))


def _georeference(dataset: Any) -> Georeference | None:
    (points, their_system), rpcs = dataset.gcps, dataset.rpcs
    if not dataset.transform.is_identity:
        return Georeference(dataset.transform, dataset.crs or None, rpcs=rpcs)
    return Georeference(None, their_system or None, tuple(points), rpcs) if points or rpcs else None


def _check_sidecars_were_used(sidecars: Mapping[str, Path], dataset: Any, place: Georeference | None) -> None:
    """GDAL passes over a sidecar that it cannot read, and the results would lack the position or the mask."""
    states_system = "aux" in sidecars and states_coordinate_system(sidecars["aux"])
    used = {
        "rpc": place is not None and place.rpcs is not None,
        "aux": not (states_system and not (dataset.crs or dataset.gcps[1])),
        "mask": bool(_bands_with_masks(dataset, True)),
    }
    for kind, path in sidecars.items():
        if not used.get(kind, True):
            raise UnreadableImageError(f"its sidecar {path.name} is damaged; mend or remove it")


def _placed(header: Header, place: Georeference) -> Header:
    """The transform is for the rows as they are stored, and GIS programs do not turn them."""
    header = replace(header, georeference=place, orientation=1)
    if place.transform is None:
        return header
    height, width = map(float, place.ground_spacing((header.count("Y") - 1) / 2, (header.count("X") - 1) / 2))
    return replace(header, voxel_size={"Y": height, "X": width} if height and width else {}, unit=place.unit)


def _colors(encoding: Encoding, dataset: Any, *, is_placed: bool) -> Encoding:
    """Add the roles that GDAL notes for bands where the format's own tags cannot."""
    roles = tuple(role.name for role in dataset.colorinterp)
    model = _COLOR_MODELS.get(roles[:3], encoding.model)
    if is_placed and model == "negative":  # A map's values are measurements, however they are shown.
        model = "bands"
    alpha = roles.index("alpha") if "alpha" in roles else None if is_placed else encoding.alpha
    return replace(encoding, model=model, alpha=alpha)


def _nodata(dataset: Any) -> float | tuple[float | None, ...] | None:
    values = dataset.nodatavals
    return values[0] if len(set(map(str, values))) == 1 else values  # As text, NaN equals NaN.


def _bands_with_masks(dataset: Any, has_same_bands: bool) -> list[int]:
    """Return the bands whose masks say more than our own look at alpha and nodata does."""
    known = [[MaskFlags.all_valid], [MaskFlags.per_dataset, MaskFlags.alpha], *[[MaskFlags.nodata]] * has_same_bands]
    flags = dataset.mask_flag_enums
    bands = [band for band, own in zip(dataset.indexes, flags, strict=True) if list(own) not in known]
    return bands[:1] if MaskFlags.per_dataset in flags[0] else bands


def _read_mask(name: str, driver: str, bands: list[int], what: str, slices: Slices) -> np.ndarray:
    with decoding(what), _open(name, driver) as dataset:
        return dataset.read_masks(bands, window=Window.from_slices(*slices)).all(axis=0)


def _read_whole(name: str, driver: str, header: Header, block_height: int) -> np.ndarray:
    """Decode an image on threads, each of which takes some rows of blocks."""
    values, height = np.empty(header.shape, header.dtype), header.count("Y")

    def read_rows(top: int) -> None:
        spans = {axis: slice(0, length) for axis, length in zip(header.axes, header.shape, strict=True)}
        spans["Y"] = slice(top, min(top + step, height))
        slices = tuple(spans[axis] for axis in header.axes)
        _read(name, driver, header.axes, header.dtype, slices, values[slices])

    with Team() as team:
        step = -(-height // (block_height * team.workers)) * block_height
        team.map(read_rows, range(0, height, step))
    return values


def _read(
    name: str, driver: str, axes: str, dtype: np.dtype, slices: Slices, out: np.ndarray | None = None
) -> np.ndarray:
    values = np.empty(shape_of(slices), dtype) if out is None else out
    spans = {"S": slice(0, 1)} | dict(zip(axes, slices, strict=True))
    order = [axis for axis in axes if axis in "SYX"] + ["S"] * ("S" not in axes)
    bands = values.reshape(shape_of(tuple(spans[axis] for axis in order))).transpose(*map(order.index, "SYX"))
    with _open(name, driver) as dataset:
        indexes, window = dataset.indexes[spans["S"]], Window.from_slices(spans["Y"], spans["X"])
        if set(dataset.dtypes) == {dtype.name}:
            dataset.read(indexes, window=window, out=bands)
        else:
            for index, band in zip(indexes, bands, strict=True):
                band[:] = dataset.read(index, window=window)
    return values


def geotiff_tags(place: Georeference) -> list[tuple[Any, ...]]:
    """Return the TIFF tags in which GDAL writes a georeference. They fit any of our TIFF files, stacks included."""
    import tifffile

    given = {"transform": place.transform, "crs": place.crs, "gcps": list(place.gcps), "rpcs": place.rpcs}
    for flavor in ("STANDARD", "ESRI_PE"):  # The second holds the systems for which GeoTIFF has no keys.
        with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as file:
            options = {"endianness": "little", "geotiff_keys_flavor": flavor}
            file.open("GTiff", 1, 1, 1, dtype="uint8", **options, **given).close()
            content = file.read()
            with _open(file.name, "GTiff") as dataset:
                kept = _georeference(dataset) or Georeference()
        if bool(kept.crs) == bool(place.crs) and len(kept.gcps) == len(place.gcps):
            break
    else:
        warn("a TIFF file cannot hold this coordinate system or these control points, so the result lacks them")
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        return [tag.astuple() for tag in tiff.pages.first.tags if tag.code in GEOTIFF_TAGS]
