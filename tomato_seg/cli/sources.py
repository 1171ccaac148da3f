"""Which images a run segments, and a name for each under which its results meet no other's."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from tomato_seg.cli.pattern import Pattern, natural
from tomato_seg.files.formats import files_of_image, is_image_file, open_scenes
from tomato_seg.files.marks import is_result_file
from tomato_seg.files.zarr_input import is_zarr
from tomato_seg.outputs import BY_NAME

_KINDS = "|".join(name.replace("_", "-") for name in ("segments", *BY_NAME) if name != "output")
_RESULT_NAME = re.compile(rf"(?P<source>.+)\.(?P<kind>{_KINDS})\.\w+", re.IGNORECASE)
NOT_IMAGES, RESULTS, OTHER_NAMES = "not images", "results of earlier runs", "not matching --pattern"
THUMBNAILS = "thumbnails"
_THUMB = re.compile(r"_thumb(nail)?", re.IGNORECASE)
_UUID = re.compile(r"[\dA-F]{8}(-[\dA-F]{4}){3}-[\dA-F]{12}", re.IGNORECASE)  # ImageXpress gives each file its own.


@dataclass(frozen=True, eq=False)
class Input:
    """One image of a run."""

    path: Path  # its first file
    name: str = ""  # the start of its results' names
    files: Any = None  # what `open_image` takes, if that is not `path`
    opening: Mapping[str, Any] = field(default_factory=dict)  # what else it takes
    fields: Mapping[str, str] = field(default_factory=dict)  # columns besides `file` that name it
    channel_names: tuple[str, ...] | None = None
    companions: Mapping[str, Path] = field(default_factory=dict)  # its existing "labels", and its own masks
    error: Exception | None = None  # why it cannot be opened, if that is known already

    def __str__(self) -> str:
        return f"{self.path} (scene {self.fields['scene']})" if "scene" in self.fields else str(self.path)


def find_inputs(
    named: Sequence[Path], given: Mapping[str, Any], helpers: Iterable[Path]
) -> tuple[list[Input], list[Path], Counter[str]]:
    """Return each image once, all their files, and how many files were passed over for each reason.

    A folder stands for the images in it, but for `helpers` such as the mask.
    """
    pattern: Pattern | None = given.get("pattern")
    depth = -1 if "recursive" in given else pattern.depth if pattern else 0
    unwanted = set(map(os.path.realpath, helpers))
    found: dict[Path, tuple[Path, bool]] = {}
    passed_over, broken = Counter[str](), list[Input]()
    for root in named:
        is_listed = is_folder(root)
        for path in _files_in(root, depth, unwanted, broken) if is_listed else [root]:
            found.setdefault(Path(os.path.realpath(path.parent), path.name), (path, is_listed))
    names = {name.casefold() for path, _ in found.values() for name in (path.name, short_name(path))}
    files, stems = [], {(path.parent, _UUID.sub("", path.stem)) for path, _ in found.values()}
    for path, is_listed in found.values():
        if is_listed and not is_image(path):
            passed_over[NOT_IMAGES] += 1
        elif _is_earlier_result(path, is_listed, names, pattern):
            passed_over[RESULTS] += 1
        elif _is_thumbnail(path, stems):
            passed_over[THUMBNAILS] += 1
        elif pattern and not pattern.match(path):
            passed_over[OTHER_NAMES] += 1
        else:
            files.append(path)
    inputs = list(_gathered(pattern, files) if pattern else _named(files))
    files += [path for image in inputs if image.files and not pattern for path in image.files]
    inputs = list(_with_distinct_names(inputs))
    if given.get("scene") == "all":
        inputs = list(_with_distinct_names([scene for image in inputs for scene in _scenes(image)]))
    return [*inputs, *broken], files, passed_over


def is_folder(path: Path) -> bool:
    """Return whether `path` is a folder of images. A Zarr folder is one image."""
    with suppress(OSError):
        return path.is_dir() and not is_zarr(path)
    return os.path.isdir(path)  # noqa: PTH112 (This one raises no error.)


def _files_in(folder: Path, depth: int, unwanted: set[str], broken: list[Input]) -> Iterator[Path]:
    """Yield what is not hidden, down to `depth` levels of subfolders, each of which is entered once."""
    unwanted.add(os.path.realpath(folder))
    try:
        paths = [folder / name for name in sorted(os.listdir(folder), key=natural) if not name.startswith(".")]  # noqa: PTH208
    except OSError as error:
        broken.append(Input(folder, folder.name, error=error))
        return
    for path in paths:
        if os.path.realpath(path) in unwanted:
            continue
        if not is_folder(path):
            yield path
        elif depth:
            yield from _files_in(path, depth - 1, unwanted, broken)


def is_image(path: Path) -> bool:
    """Return whether an entry of a folder is an image, or claims to be one."""
    with suppress(OSError):
        return is_image_file(path)
    return False


def _is_earlier_result(path: Path, is_listed: bool, names: set[str], pattern: Pattern | None) -> bool:
    """Return whether a file is a result, by its name among the `names` of the run's files, or by its tag.

    One that the user names counts only beside its source, which is what `*.png` gives in a second run.
    """
    if match := _RESULT_NAME.fullmatch(path.name):
        kind = match["kind"].casefold()
        if pattern and kind != "cells":  # An image or a channel may well be called that.
            return True
        if not pattern and (match["source"].casefold() in names or (is_listed and kind == "labels")):
            return True
    return is_listed and is_result_file(path)


def _is_thumbnail(path: Path, stems: set[tuple[Path, str]]) -> bool:
    """Return whether a file is named as the thumbnail of another in the run. Alone, `left_thumb.png` is an image."""
    stem, count = _THUMB.subn("", _UUID.sub("", path.stem))
    return count > 0 and (path.parent, stem) in stems


def _gathered(pattern: Pattern, files: Sequence[Path]) -> Iterator[Input]:
    for image in pattern.gather(files):
        opening, error = {"along": image.axes} if image.axes else {}, ValueError(image.error) if image.error else None
        yield Input(image.first, image.stem, image.files, opening, image.fields, image.channel_names, error=error)


def _named(files: Sequence[Path]) -> Iterator[Input]:
    """`a.jpg` is `a`, or `a.jpg` if its folder also holds `a.png`, whether or not that is part of this run."""
    listings = {folder: _group_by_short_name(folder) for folder in {path.parent for path in files}}
    claimed: set[str] = set()
    for path in files:
        if claimed and os.path.realpath(path) in claimed:
            continue
        if len(members := files_of_image(path)) > 1:  # An OME-TIFF set or a DICOM series counts once.
            claimed.update(map(os.path.realpath, members))
        name = path.name if _has_namesake(path, listings[path.parent]) else short_name(path)
        yield Input(path, name, members if len(members) > 1 else None)


def _scenes(image: Input) -> list[Input]:
    """Return each image of a file as an input of its own."""
    if image.error:
        return [image]
    try:
        with open_scenes(
            *([image.path] if image.opening or not isinstance(image.files, list) else image.files)
        ) as scenes:
            names = [scene.name for scene in scenes]
    except Exception as error:
        return [replace(image, error=error)]
    return [
        replace(
            image,
            name=f"{image.name}.{re.sub(r'[^-_A-Za-z0-9]+', '_', name)[:80]}",
            opening={**image.opening, "scene": number},
            fields={**image.fields, "scene": name},
        )
        for number, name in enumerate(names)
    ]


def _with_distinct_names(inputs: Sequence[Input]) -> Iterator[Input]:
    """Namesakes from different folders start with those folders' names. File names may ignore case."""
    names = [each.name for each in inputs]
    rivals: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        rivals.setdefault(name.casefold(), []).append(index)
    for group in rivals.values():
        if len(group) > 1:
            folders = [inputs[index].path.parent.resolve().parts for index in group]
            shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))))
            for index, folder in zip(group, folders, strict=True):
                names[index] = "_".join([*folder[max(shared, 1) :], names[index]])

    taken: set[str] = set()
    for each, stem in zip(inputs, names, strict=True):
        name, number = stem, 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.casefold())
        yield replace(each, name=name)


def short_name(path: Path) -> str:
    return path.stem.removesuffix(".ome").removesuffix(".nii")


def _group_by_short_name(folder: Path) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    with suppress(OSError):  # A file may be readable in a folder that is not.
        for path in folder.iterdir():
            groups.setdefault(short_name(path).casefold(), []).append(path)
    return groups


def _has_namesake(path: Path, groups: dict[str, list[Path]]) -> bool:
    others = (other for other in groups.get(short_name(path).casefold(), ()) if other.name != path.name)
    return any(not is_folder(other) and is_image(other) and not is_result_file(other) for other in others)
