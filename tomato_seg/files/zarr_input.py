"""The layout of OME-Zarr folders, for reading images and for adding labels to them."""

import json
import os
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.messages import UnreadableImageError
from tomato_seg.runtime.extras import needs_extra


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
        if "coordinateSystems" in multiscale:
            multiscale = _from_version_06(multiscale)
        shapes = [open_array(path / level["path"]).shape for level in multiscale["datasets"]]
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


def _from_version_06(multiscale: dict[str, Any]) -> dict[str, Any]:
    """Take the axes from the coordinate system that the levels lead to, and unpack their sequences of transforms."""
    levels = []
    for level in multiscale["datasets"]:
        [transform] = level["coordinateTransformations"]
        steps = [step for step in transform.get("transformations", [transform]) if step["type"] != "identity"]
        if unknown := [step["type"] for step in steps if step["type"] not in step.keys() & {"scale", "translation"}]:
            raise NotImplementedError(f"an OME-Zarr level with a transform of type {unknown[0]}")
        levels.append({"path": level["path"], "coordinateTransformations": steps})
    output, systems = transform["output"], {each["name"]: each["axes"] for each in multiscale["coordinateSystems"]}
    return {"axes": systems[output["name"] if isinstance(output, dict) else output], "datasets": levels}


def _letters(axes: list[dict[str, Any]]) -> str:
    """Name the axes by their type; those in space by their names if these are z, y and x, and else by their order."""
    kinds = [axis.get("type") or {"t": "time", "c": "channel"}.get(axis["name"].lower(), "space") for axis in axes]
    names = [axis["name"].upper() for axis, kind in zip(axes, kinds, strict=True) if kind == "space"]
    if len(names) not in (2, 3):
        raise UnreadableImageError(f"it has {len(names)} axes in space; there must be 2 or 3")
    usual = list("ZYX"[-len(names) :])
    spatial = iter(names if sorted(names) == sorted(usual) else usual)
    return "".join(next(spatial) if kind == "space" else "T" if kind == "time" else "C" for kind in kinds)


def scenes_in(path: Path) -> list[str]:
    """Return the folders of the images in a plate, a well or bioformats2raw's output; else just "" for `path`."""
    notes = ome_notes(path)
    if "plate" in notes:
        wells = [well["path"] for well in notes["plate"]["wells"]]
        return [f"{well}/{field}" for well in wells for field in scenes_in(path / well) if field]
    if "well" in notes:
        return [image["path"] for image in notes["well"]["images"]]
    if "bioformats2raw.layout" in notes:
        return list(takewhile(lambda name: is_zarr(path / name), map(str, count())))
    return [""]


def has_several_scenes(path: Path) -> bool:
    """Return whether `path` is a Zarr folder that holds more than one image."""
    return is_zarr(path) and len(scenes_in(path)) > 1


def open_array(path: Path) -> Any:
    """Open a Zarr array for reading."""
    with needs_extra("tiled"):
        import zarr

    node = zarr.open(path, mode="r")
    if not isinstance(node, zarr.Array):
        raise UnreadableImageError("it is a Zarr group with no OME image of its own; name an image or array inside it")
    if getattr(node.metadata, "dimension_separator", None) == "." and _has_nested_chunks(path):
        return zarr.Array.from_dict(node.store_path, node.metadata.to_dict() | {"dimension_separator": "/"})
    return node


def _has_nested_chunks(path: Path) -> bool:
    """OME-Zarr 0.2 keeps chunks in folders without saying so, and zarr would take them all for blank."""
    with os.scandir(path) as entries:
        return next((entry.is_dir() for entry in entries if entry.name[0].isdigit()), False)
