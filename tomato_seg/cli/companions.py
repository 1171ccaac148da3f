"""Files that go with an image, its existing labels or its own mask: finding them, and reading them."""

import errno
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tomato_seg.cli.sources import Input, is_folder, is_image, short_name
from tomato_seg.files.formats import is_dicom
from tomato_seg.files.masks import VECTOR_SUFFIXES, fit_labels, fit_mask, read_labels_lazily, read_mask_lazily
from tomato_seg.files.picture import Picture

MASKS = ("mask", "foreground")  # The flags whose files say yes or no for each pixel.
_FIELD = re.compile(r"\{(\w+)\}")
_ENDING = re.compile(r"[-_. ](cp_)?(masks?|labels?|seg(mentation)?|rois?|roiset)$", re.IGNORECASE)


def is_for_each_image(place: Path) -> bool:
    """Return whether a path stands for several files: it has fields, or is a folder that is not one DICOM series."""
    if not place.exists():
        return bool(_FIELD.search(str(place)))
    return is_folder(place) and not any(map(is_dicom, place.iterdir()))


def with_companions(inputs: Sequence[Input], place: Path, kind: str) -> list[Input]:
    """Give each image its "labels", or one of the `MASKS`."""
    if is_folder(place):
        inputs = _without_companions(inputs, place)
        found = _in_folder(inputs, place, kind)
    elif is_for_each_image(place):
        found = [[_filled(place, image)] for image in inputs]
    elif not place.exists():
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", str(place))
    elif len(inputs) > 1:
        raise ValueError(f"with several images, --from-labels names a folder, not a file such as {place}")
    else:
        found = [[place]]

    def given(image: Input, paths: list[Path]) -> Input:
        if len(paths) == 1:
            return replace(image, companions={**image.companions, kind: paths[0]})
        if paths:
            return replace(image, error=ValueError(f"its {kind} could be {paths[0]} or {paths[1]}; keep one"))
        return replace(image, error=ValueError(f"{place} has no {kind} for it, such as {image.name}.{kind}.tif"))

    return [image if image.error else given(image, paths) for image, paths in zip(inputs, found, strict=True)]


def _without_companions(inputs: Sequence[Input], folder: Path) -> list[Input]:
    """Cellpose and others write their masks beside the images. Those are no inputs."""
    names, folder = {image.name for image in inputs}, folder.resolve()
    ended = {image for image in inputs if _ENDING.sub("", image.name) in names and _ENDING.search(image.name)}
    return [image for image in inputs if image not in ended or image.path.parent.resolve() != folder]


def _filled(place: Path, image: Input) -> Path:
    if unknown := set(_FIELD.findall(str(place))) - set(image.fields):
        raise ValueError(f"{place}: {{{min(unknown)}}} is no field of --pattern that names an image")
    return Path(_FIELD.sub(lambda field: image.fields[field[1]], str(place)))


def _in_folder(inputs: Sequence[Input], folder: Path, kind: str) -> list[list[Path]]:
    """Return the files that each image may mean: `NAME.labels.*`, or else `NAME.*`, or else such as `NAME_mask.*`."""
    exact: dict[str, list[Path]] = {}
    loose: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        exact.setdefault(short_name(path), []).append(path)
        loose.setdefault(_ENDING.sub("", short_name(path)), []).append(path)

    def find(image: Input) -> list[Path]:
        names = (f"{image.name}.{kind}", image.name, f"{image.name}_cp_masks")  # Cellpose also writes `_seg.npy`.
        for paths in (*(exact.get(name, []) for name in names), loose.get(image.name, [])):
            paths = [path for path in paths if path.suffix.lower() in VECTOR_SUFFIXES or is_image(path)]
            if found := [path for path in paths if path.resolve() != image.path.resolve()]:
                return found
        return []

    return list(map(find, inputs))


def read_companion(path: Path, kind: str, like: Picture) -> Any:
    """Return an image's labels or its mask in the shape of `like`. Large ones stay in their file."""
    try:
        if kind in MASKS:
            return fit_mask(read_mask_lazily(path), like)
        labels = fit_labels(read_labels_lazily(path, like), like)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if like.channel_axis != "auto" and labels.shape != like.shape:
        raise ValueError(f"the labels in {path} have shape {labels.shape}, and the image {like.shape}")
    return labels
