"""Zarr arrays and OME-Zarr images, in versions 2 and 3 of the format."""

import json
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.axes import bare_axes
from tomato_seg.files.header import Header, Stored, UnreadableImageError
from tomato_seg.files.samples import Encoding
from tomato_seg.files.voxel_size import METRES
from tomato_seg.files.windows import Slices, Windows
from tomato_seg.runtime.extras import needs_extra

UNITS = {
    **{"meter": "m", "centimeter": "cm", "millimeter": "mm", "micrometer": "µm", "nanometer": "nm"},
    **{"angstrom": "Å", "picometer": "pm", "inch": "inch"},
}
_SECONDS = {"second": 1.0, "millisecond": 1e-3, "microsecond": 1e-6, "minute": 60.0, "hour": 3600.0}
_PRIMARIES = ["FF0000", "00FF00", "0000FF"]


def is_zarr(path: Path) -> bool:
    """Return whether `path` is a Zarr array or group."""
    return path.is_dir() and any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_zarr_labels(path: Path) -> bool:
    """Return whether `path` is an OME-Zarr label image."""
    with suppress(OSError, ValueError):
        return is_zarr(path) and "image-label" in ome_notes(path)
    return False


def ome_notes(path: Path) -> dict[str, Any]:
    """Return the OME attributes of a Zarr group, if it has any. This needs no library."""
    if (path / "zarr.json").is_file():
        notes = json.loads((path / "zarr.json").read_bytes()).get("attributes", {})
    else:
        notes = json.loads((path / ".zattrs").read_bytes()) if (path / ".zattrs").is_file() else {}
    return notes.get("ome", notes)


class Pyramid(NamedTuple):
    """An OME-Zarr image."""

    path: Path
    multiscale: dict[str, Any]  # As version 0.4 has it, whatever the version of the file.
    letters: str  # One of T, C, Z, Y and X per axis.
    shapes: list[tuple[int, ...]]  # Of each level.

    @classmethod
    def at(cls, path: Path) -> "Pyramid":
        multiscale = ome_notes(path)["multiscales"][0]
        shapes = [_open_array(path / level["path"]).shape for level in multiscale["datasets"]]
        axes = multiscale.get("axes", list("tczyx"[-len(shapes[0]) :]))
        kinds = {"t": "time", "c": "channel"}
        axes = [{"name": axis, "type": kinds.get(axis, "space")} if isinstance(axis, str) else axis for axis in axes]
        levels = [
            {"coordinateTransformations": [{"type": "scale", "scale": np.divide(shapes[0], shape).tolist()}]} | level
            for level, shape in zip(multiscale["datasets"], shapes, strict=True)
        ]
        return cls(path, multiscale | {"axes": axes, "datasets": levels}, _letters(axes), shapes)

    @property
    def placement(self) -> tuple[np.ndarray, np.ndarray]:
        """The size of a step along each axis of the finest level, and the place of its first voxel."""
        scale, origin = np.ones(len(self.letters)), np.zeros(len(self.letters))
        for owner in (self.multiscale["datasets"][0], self.multiscale):
            for step in owner.get("coordinateTransformations", []):
                scale, origin = scale * step.get("scale", 1), origin * step.get("scale", 1) + step.get("translation", 0)
        return scale, origin


def _letters(axes: list[dict[str, Any]]) -> str:
    """Name the axes by their type; those in space by their names if these are z, y and x, and else by their order."""
    kinds = [axis.get("type") or {"t": "time", "c": "channel"}.get(axis["name"].lower(), "space") for axis in axes]
    names = [axis["name"].upper() for axis, kind in zip(axes, kinds, strict=True) if kind == "space"]
    if len(names) not in (2, 3):
        raise UnreadableImageError(f"it has {len(names)} axes in space; there must be 2 or 3")
    usual = list("ZYX"[-len(names) :])
    spatial = iter(names if sorted(names) == sorted(usual) else usual)
    return "".join(next(spatial) if kind == "space" else "T" if kind == "time" else "C" for kind in kinds)


def has_several_scenes(path: Path) -> bool:
    """Return whether bioformats2raw wrote more than one image into `path`."""
    return is_zarr(path / "1") and "bioformats2raw.layout" in ome_notes(path)


def find_pyramid(path: Path, scene: int | None = None) -> Pyramid | None:
    """Return the OME-Zarr image at `path`, or number `scene` of those that bioformats2raw wrote into it."""
    notes = ome_notes(path) if is_zarr(path) else {}
    if "bioformats2raw.layout" in notes and "plate" not in notes:
        if scene is None and has_several_scenes(path):
            warnings.warn("this is the first of several images in the file; scene picks another", stacklevel=2)
        if not is_zarr(path / str(scene or 0)):
            raise UnreadableImageError(f"scene must be that of an image in this file, not {scene}")
        return Pyramid.at(path / str(scene or 0))
    if scene:
        raise UnreadableImageError(f"scene must be 0 for this file, not {scene}")
    return Pyramid.at(path) if "multiscales" in notes else None


def open_zarr(path: Path, scene: int | None = None) -> Stored:
    """Open a Zarr array, or the finest level of an OME-Zarr image."""
    pyramid = find_pyramid(path, scene)
    where = (path if pyramid is None else pyramid.path / pyramid.multiscale["datasets"][0]["path"]).absolute()
    array = _open_array(where)
    if array.dtype.kind not in "biuf" or array.ndim < 2:
        raise UnreadableImageError(f"an array of shape {array.shape} and type {array.dtype} is not an image")
    windows = Windows(array.shape, array.dtype, partial(_read, where), array.chunks)
    if pyramid is None:
        header = Header(array.shape, array.dtype, bare_axes(array.shape), Encoding(model="unknown"))
    else:
        single = {axis: 0 for axis, letter in enumerate(pyramid.letters) if letter in "TCZ" and array.shape[axis] == 1}
        windows = windows.at(single)
        header = _header(pyramid, windows, [axis for axis in range(array.ndim) if axis not in single])
    return Stored(header, windows.__array__, None, windows)


def _header(pyramid: Pyramid, windows: Windows, kept: list[int]) -> Header:
    letters = "".join(pyramid.letters[axis] for axis in kept)
    units = dict(zip(pyramid.letters, (axis.get("unit") for axis in pyramid.multiscale["axes"]), strict=True))
    unit = UNITS.get(units["X"])
    in_unit = [METRES[UNITS[own]] / METRES[unit] if unit and own in UNITS else 1 for own in units.values()]
    scales, places = (dict(zip(units, (values * in_unit).tolist(), strict=True)) for values in pyramid.placement)
    sizes, origin = ({axis: values[axis] for axis in "ZYX" if axis in letters} for values in (scales, places))
    # Three 8-bit channels are a colour image, unless the file tints them as stains.
    tints = [str(each.get("color")).upper() for each in ome_notes(pyramid.path).get("omero", {}).get("channels", [])]
    is_rgb = "C" in letters and windows.shape[letters.index("C")] == 3 and windows.dtype == np.uint8
    is_rgb = is_rgb and tints in ([], _PRIMARIES)
    return Header(
        windows.shape,
        windows.dtype,
        letters.replace("C", "S") if is_rgb else letters,
        Encoding(model="rgb" if is_rgb else "bands", from_array=True),
        voxel_size=sizes if unit or set(sizes.values()) != {1} else {},
        origin=origin if any(origin.values()) else {},
        unit=unit,
        frame_interval=scales["T"] * _SECONDS[units["T"]] if "T" in letters and units["T"] in _SECONDS else None,
    )


def _open_array(path: Path) -> Any:
    with needs_extra("tiled"):
        import zarr

    node = zarr.open(path, mode="r")
    if not isinstance(node, zarr.Array):
        raise UnreadableImageError("it is a Zarr group with no OME image of its own; name an image or array inside it")
    return node


def _read(path: Path, slices: Slices) -> np.ndarray:
    return _open_array(path)[slices]
