"""Which files a run segments, and a name for each under which its results meet no other's."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from tomato_seg.files.formats import is_image_file
from tomato_seg.files.write import is_result_file
from tomato_seg.files.zarr_input import is_zarr

_RESULT_NAME = re.compile(
    r"(?P<source>.+)\.(?P<kind>segments|labels|overlay|mean-color|diagram|confidence)\.\w+", re.IGNORECASE
)


def find_sources(inputs: Sequence[Path], helpers: Iterable[Path]) -> tuple[list[Path], int]:
    """Return each image once, and how many results of earlier runs were passed over.

    A folder stands for the images directly in it, but for `helpers` such as the mask.
    """
    unwanted = {path.resolve() for path in helpers}
    found: dict[Path, tuple[Path, bool]] = {}
    for named in inputs:
        is_listed = is_folder(named)
        for path in _images_in(named) if is_listed else [named]:
            if not (is_listed and unwanted and path.resolve() in unwanted):
                found.setdefault(Path(os.path.realpath(path.parent), path.name), (path, is_listed))
    names = {name.casefold() for path, _ in found.values() for name in (path.name, _short_name(path))}
    sources = [path for path, is_listed in found.values() if not _is_earlier_result(path, is_listed, names)]
    return sources, len(found) - len(sources)


def is_folder(path: Path) -> bool:
    """Return whether `path` is a folder of images. A Zarr folder is one image."""
    return path.is_dir() and not is_zarr(path)


def _images_in(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        files = [folder / entry.name for entry in entries if not entry.name.startswith(".")]
    return sorted(path for path in files if not is_folder(path) and is_image_file(path))


def _is_earlier_result(path: Path, is_listed: bool, names: set[str]) -> bool:
    """A file that the user names counts only beside its source, which is what `*.png` gives in a second run."""
    match = _RESULT_NAME.fullmatch(path.name)
    if match and (match["source"].casefold() in names or (is_listed and match["kind"] == "labels")):
        return True
    return is_listed and is_result_file(path)


def result_names(sources: Sequence[Path]) -> list[str]:
    """Return the start of each source's result names, distinct even where file names ignore case.

    `a.jpg` is `a`, or `a.jpg` if its folder also holds `a.png`, whether or not that is part of this run. Namesakes from
    different folders start with those folders' names.
    """
    listings = {folder: _group_by_short_name(folder) for folder in {path.parent for path in sources}}
    names = [path.name if _has_namesake(path, listings[path.parent]) else _short_name(path) for path in sources]
    rivals: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        rivals.setdefault(name.casefold(), []).append(index)
    for group in rivals.values():
        if len(group) > 1:
            folders = [sources[index].parent.resolve().parts for index in group]
            shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))))
            for index, folder in zip(group, folders, strict=True):
                names[index] = "_".join([*folder[max(shared, 1) :], names[index]])

    taken: set[str] = set()
    for index, name in enumerate(names):
        number = 1
        while names[index].casefold() in taken:
            number += 1
            names[index] = f"{name}-{number}"
        taken.add(names[index].casefold())
    return names


def _short_name(path: Path) -> str:
    return path.stem.removesuffix(".ome")


def _group_by_short_name(folder: Path) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    with suppress(OSError):  # A file may be readable in a folder that is not.
        for path in folder.iterdir():
            groups.setdefault(_short_name(path).casefold(), []).append(path)
    return groups


def _has_namesake(path: Path, groups: dict[str, list[Path]]) -> bool:
    others = (other for other in groups.get(_short_name(path).casefold(), ()) if other.name != path.name)
    return any(not is_folder(other) and is_image_file(other) and not is_result_file(other) for other in others)
