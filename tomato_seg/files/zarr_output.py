"""OME-Zarr labels: where they go, and what describes them."""

import errno
import math
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.atomic import MAY_HOLD_CORRECTIONS
from tomato_seg.files.header import scene_number
from tomato_seg.files.picture import Picture
from tomato_seg.files.zarr_input import Pyramid, is_zarr, is_zarr_labels, ome_notes, scenes_in
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.lengths import LONG_NAMES

DEFAULT_NAME = "segments"
SMALLEST_LEVEL = 256  # The longest side of the coarsest level.


def is_zarr_target(path: Path) -> bool:
    """Return whether labels at `path` are meant to be OME-Zarr."""
    return path.suffix.lower() == ".zarr" or is_zarr(path) or _is_in_labels(path.resolve())


def _is_in_labels(path: Path) -> bool:
    return path.parent.name == "labels" and is_zarr(path.parent.parent)


class Target(NamedTuple):
    """The folder of a label image, and the OME-Zarr image that it belongs to, if any."""

    folder: Path
    host: Pyramid | None

    @classmethod
    def find(cls, path: Path, sizes: Mapping[str, int], *, overwrite: bool, scene: int | str | None = None) -> "Target":
        """Return where labels go that have these `sizes` by axis letter, or raise an error if they would do harm."""
        folder, host = path.resolve(), None
        if _is_in_labels(folder):
            host = _host(folder.parent.parent, None)
        elif is_zarr(folder) and not is_zarr_labels(folder):
            host = _host(folder, scene)
            folder = host.path / "labels" / DEFAULT_NAME
        if host:
            own = dict(zip(host.letters, host.shapes[0], strict=True))
            if any(own.get(axis, 1) != sizes.get(axis, 1) for axis in "TZYX"):
                raise ValueError(f"{host.path} holds an image of another shape, {host.shapes[0]}; choose a new name")
        target = cls(folder, host)
        target.check(overwrite)
        return target

    def check(self, overwrite: bool) -> None:
        """Raise OSError unless the place is free, or holds labels that may be replaced."""
        if not self.folder.exists() or (self.folder.is_dir() and not any(self.folder.iterdir())):
            return
        if not is_zarr_labels(self.folder):
            raise FileExistsError(errno.EEXIST, "it exists and is not a label image", str(self.folder))
        if not overwrite:
            raise FileExistsError(errno.EEXIST, MAY_HOLD_CORRECTIONS, str(self.folder))

    @property
    def zarr_format(self) -> Any:
        """That of the host; else 2, which is OME-Zarr 0.4 and what most viewers read."""
        return 3 if self.host and (self.host.path / "zarr.json").is_file() else 2

    def pyramid(self, draft: Path, letters: str, shape: tuple[int, ...], like: Picture | None) -> Pyramid:
        """Return the levels to write: those of the host, or else halvings."""
        return _like_host(draft, self.host) if self.host else _halvings(draft, letters, shape, like)

    def describe(self, pyramid: Pyramid, signature: str) -> None:
        """Make the written levels a label image."""
        version = {} if self.zarr_format == 3 else {"version": "0.4"}
        source = {"source": {"image": "../../"}} if self.host else {}
        multiscale = pyramid.multiscale | version | {"name": self.folder.name, "metadata": {"software": signature}}
        self._note(pyramid.path, {"multiscales": [multiscale], "image-label": version | source})

    def register(self) -> None:
        """List the labels beside the host's others, and in any copy of the metadata that readers would trust."""
        if self.host is None:
            return
        import zarr

        host = self.host.path
        names = ome_notes(host / "labels").get("labels", [])
        self._note(host / "labels", {"labels": list(dict.fromkeys([*names, self.folder.name]))})
        for group in takewhile(is_zarr, (host / "labels", host, *host.parents)):
            if zarr.open_group(group, mode="r").metadata.consolidated_metadata is not None:
                zarr.consolidate_metadata(group)

    def _note(self, path: Path, notes: dict[str, Any]) -> None:
        with needs_extra("tiled"):
            import zarr

        group = zarr.open_group(path, mode="a", zarr_format=self.zarr_format, use_consolidated=False)
        if self.zarr_format == 3:
            notes = {"ome": {"version": "0.5", **group.attrs.get("ome", {}), **notes}}
        group.attrs.update(notes)


def _host(path: Path, scene: int | str | None) -> Pyramid:
    scenes = scenes_in(path)
    image = path / scenes[scene_number(scenes, scene) if scenes != [""] else 0]
    if "multiscales" not in ome_notes(image):
        raise ValueError(f"{path} exists and is no OME-Zarr image, so labels cannot go into it; choose a new name")
    return Pyramid.at(image)


def _like_host(path: Path, host: Pyramid) -> Pyramid:
    """Leave out the channel axis, as napari does for the image: with it, time would not line up there."""

    def rest(values: Any) -> list[Any]:
        return [value for value, letter in zip(values, host.letters, strict=True) if letter != "C"]

    def moves(owner: dict[str, Any]) -> dict[str, Any]:
        kinds = [(step["type"], step) for step in owner.get("coordinateTransformations", [])]
        steps = [{"type": kind, kind: rest(step[kind])} for kind, step in kinds if kind in step]
        return {"coordinateTransformations": steps} if steps else {}

    levels = [{"path": str(index)} | moves(level) for index, level in enumerate(host.multiscale["datasets"])]
    multiscale = {"axes": rest(host.multiscale["axes"]), "datasets": levels} | moves(host.multiscale)
    return Pyramid(path, multiscale, host.letters.replace("C", ""), [tuple(rest(shape)) for shape in host.shapes])


def _halvings(path: Path, letters: str, shape: tuple[int, ...], like: Picture | None) -> Pyramid:
    """Return levels that take every other pixel along the finest axes."""
    like = like or Picture(np.empty(0))
    is_space = np.array([letter != "T" for letter in letters])
    scale, origin = np.full(len(shape), like.frame_interval or 1.0), np.zeros(len(shape))
    spacing = None if like.georeference else like.spacing  # Viewers of OME-Zarr show a map in pixels.
    scale[is_space], origin[is_space] = spacing or 1, like.origin or 0
    unit = {"unit": LONG_NAMES[like.unit]} if spacing and like.unit in LONG_NAMES else {}
    time = {"name": "t", "type": "time"} | ({"unit": "second"} if like.frame_interval else {})
    axes = [time if letter == "T" else {"name": letter.lower(), "type": "space"} | unit for letter in letters]

    sizes, shapes = np.array(shape), []
    levels: list[dict[str, Any]] = []
    while True:
        steps = [{"type": "scale", "scale": scale.tolist()}]
        steps += [{"type": "translation", "translation": origin.tolist()}] * bool(origin.any())
        levels.append({"path": str(len(levels)), "coordinateTransformations": steps})
        shapes.append(tuple(sizes.tolist()))
        if not (is_long := is_space & (sizes > SMALLEST_LEVEL)).any():
            return Pyramid(path, {"axes": axes, "datasets": levels}, letters, shapes)
        halved = is_space & (sizes > 1) & (scale <= math.sqrt(2) * scale[is_long].min())
        sizes, scale = np.where(halved, -(-sizes // 2), sizes), np.where(halved, 2 * scale, scale)
