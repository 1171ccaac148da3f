"""`--from-labels`: which file holds each image's labels, and reading them."""

import errno
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tomato_seg.cli.sources import Input, is_folder, is_image, short_name
from tomato_seg.files.masks import read_labels, read_labels_lazily
from tomato_seg.files.picture import Picture
from tomato_seg.files.position import check_same_grid
from tomato_seg.files.read import open_image


def with_labels(inputs: Sequence[Input], place: Path) -> list[Input]:
    """Give each image its labels: the file `place`, or in that folder `NAME.labels.*`, or else `NAME.*`."""
    if not place.exists():
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", str(place))
    if not is_folder(place):
        if len(inputs) > 1:
            raise ValueError(f"with several images, --from-labels names a folder, not a file such as {place}")
        return [replace(inputs[0], labels=place)]
    files: dict[str, list[Path]] = {}
    for path in sorted(place.iterdir()):
        files.setdefault(short_name(path), []).append(path)

    def find(image: Input) -> Input:
        for name in (f"{image.name}.labels", image.name):
            found = [path for path in files.get(name, ()) if is_image(path) and path.resolve() != image.path.resolve()]
            if len(found) == 1:
                return replace(image, labels=found[0])
            if found:
                return replace(image, error=ValueError(f"its labels could be {found[0]} or {found[1]}; keep one"))
        return replace(image, error=ValueError(f"{place} has no labels for it, such as {image.name}.labels.tif"))

    return [image if image.error else find(image) for image in inputs]


def read_existing(path: Path, like: Picture, *, lazily: bool) -> Any:
    """Return labels in the shape of `like`. With `lazily`, large ones stay in their file if its format allows."""
    try:
        with open_image(path) as stored:
            check_same_grid("it", stored.header, like, like.shape)
        labels = read_labels_lazily(path) if lazily else read_labels(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if like.channel_axis != "auto" and labels.shape != like.shape:
        raise ValueError(f"the labels in {path} have shape {labels.shape}, and the image {like.shape}")
    return labels
