"""Where each result goes, and the checks that keep it from destroying anything."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tomato_seg.files.atomic import check_folder, check_target
from tomato_seg.files.axes import swaps_sides
from tomato_seg.files.header import Header
from tomato_seg.files.read import open_image
from tomato_seg.files.write import LABEL_SUFFIXES, PICTURE_SUFFIXES, check_format, is_result_file
from tomato_seg.files.zarr_input import is_zarr
from tomato_seg.files.zarr_output import Target, is_zarr_target
from tomato_seg.runtime.extras import needs_extra

SUFFIXES = {
    "output": PICTURE_SUFFIXES,
    "labels": (*LABEL_SUFFIXES, ".zarr"),
    "overlay": PICTURE_SUFFIXES,
    "mean_color": PICTURE_SUFFIXES,
    "table": (".csv", ".txt"),
    "diagram": (".png", ".svg", ".pdf", ".jpg"),
    "confidence": LABEL_SUFFIXES,
}
_IN_FOLDER = {"output": "segments", "mean_color": "mean-color"}


@dataclass(frozen=True)
class Targets:
    """The result flags of a run, each as a file or a folder."""

    files: Mapping[str, Path]
    folders: Mapping[str, Path]
    label_format: str
    overwrite: bool
    protected: Mapping[tuple[int, int], Path]  # The inputs, by device and inode: no link or spelling gets around that.

    def for_image(self, name: str, header: Header, scene: int | None, *, is_tiled: bool) -> dict[str, Path]:
        """Return the path of each result of one image, or raise an error if any of them cannot be written."""
        is_stack = not set("TZ?").isdisjoint(header.axes)
        picture = "tif" if is_stack or header.georeference else "png"
        suffixes = {"labels": self.label_format, "table": "csv", "diagram": "png", "confidence": "tif"}
        paths = dict(self.files) | {
            kind: folder / f"{name}.{_IN_FOLDER.get(kind, kind)}.{suffixes.get(kind, picture)}"
            for kind, folder in self.folders.items()
        }
        if "labels" in paths and is_zarr_target(paths["labels"]):
            paths["labels"] = self._zarr_folder(paths["labels"], header, scene)
        if len({os.path.realpath(path) for path in paths.values()}) < len(paths):
            raise ValueError("two results would go to the same file; give each its own name")
        shape = tuple(length for length, axis in zip(header.shape, header.axes, strict=True) if axis in "TZYX")
        for kind, path in paths.items():
            if source := self.protected.get(_identity(path)):
                raise ValueError(f"{path} would replace the input {source}; choose another name")
            if not (kind == "labels" and is_zarr_target(path)):
                sides = (1,) * len(shape) if is_tiled and kind != "labels" else shape  # Its pictures are reduced.
                check_format(path, SUFFIXES[kind], () if kind in ("table", "diagram") else sides)
                check_target(path, overwrite=self.may_replace(kind) and not self._hides_labels(kind, path))
        return {kind: paths[kind] for kind in SUFFIXES if kind in paths}

    def _zarr_folder(self, path: Path, header: Header, scene: int | None) -> Path:
        with needs_extra("tiled"):
            import_module("zarr")
        sizes = {axis: header.count(axis) for axis in "TZYX"}
        if swaps_sides(header.orientation):
            sizes["Y"], sizes["X"] = sizes["X"], sizes["Y"]
        folder = Target.find(path, sizes, overwrite=self.overwrite, scene=scene).folder
        for source in self.protected.values():
            if source.resolve().is_relative_to(folder):
                raise ValueError(f"{path} would replace the input {source}; choose another name")
        return path if folder == path.resolve() else path / folder.relative_to(path.resolve())

    def _hides_labels(self, kind: str, path: Path) -> bool:
        """Return whether another result would replace, unasked, an image that may hold labels."""
        if not self.overwrite and path.is_file():
            with suppress(OSError, ValueError), open_image(path, scene=0) as stored:
                header, model = stored.header, stored.header.encoding.model
                if kind == "confidence" and header.dtype in (np.float32, np.uint8):  # Our labels have neither type.
                    return not (is_result_file(path) or (model, header.dtype) == ("unknown", np.float32))
                if model == "unknown":
                    return not (header.dtype == np.uint8 and len(header.shape) > 2 and header.shape[-1] == 3)
                return model in ("bands", "negative", "palette")
        return False

    def may_replace(self, kind: str) -> bool:
        """Return whether a result of this kind may take the place of an existing file."""
        return self.overwrite or kind != "labels"


def find_targets(given: Mapping[str, Any], is_batch: bool, inputs: Iterable[Path]) -> Targets:
    """Sort the result flags into files and folders."""
    named = {kind: given[kind] for kind in SUFFIXES if kind in given}
    if "no_picture" not in given:
        named.setdefault("output", ".")
    files, folders = {}, {}
    for kind, text in named.items():
        path, flag = Path(text), f"--{kind.replace('_', '-')}"
        if kind == "labels" and is_zarr_target(path) and not is_batch:
            files[kind] = path
        elif is_zarr(path) and text != ".":
            raise ValueError(f"{flag} {path} is a Zarr folder, which takes only the labels of one image")
        elif path.is_dir() or text.endswith(("/", os.sep)) or (is_batch and path.suffix.lower() not in SUFFIXES[kind]):
            if path.exists() and not path.is_dir():
                raise ValueError(f"{flag} {path} is not a folder")
            check_folder(path)
            folders[kind] = path
        elif is_batch:
            raise ValueError(f"with several images, {flag} names a folder, not a file such as {path}")
        else:
            try:
                check_format(path, SUFFIXES[kind])
            except ValueError as error:
                raise ValueError(f"{flag} {error}, or in / for a folder") from None
            files[kind] = path
    if "label_format" in given and "labels" not in folders:
        raise ValueError("--label-format needs --labels with a folder")
    protected = {identity: path for path in inputs if any(identity := _identity(path))}
    return Targets(files, folders, given.get("label_format", "tif"), "overwrite" in given, protected)


def _identity(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        status = Path(os.path.realpath(path)).stat()  # Also `new-folder/../input.png`, before the folder is made.
        return status.st_dev, status.st_ino
    return 0, 0
