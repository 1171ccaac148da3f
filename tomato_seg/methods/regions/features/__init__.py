"""The option `features`: what a pretrained network or the user knows of an image, as more cues for merging."""

import os
from typing import Any

from tomato_seg.runtime.options import Option


def _check_folder(name: str, value: Any) -> str:
    if not os.path.isdir(folder := os.path.expanduser(value)):  # noqa: PTH111, PTH112 (Path("") is a folder.)
        raise ValueError(f'{name} must be "dinov2", a folder with that network, or an array; not {value!r}')
    return folder


def _load(source: str) -> None:
    from tomato_seg.methods.regions.features.dinov2 import load_network

    load_network(source)


FEATURES = Option(
    "features",
    'More to go by than colour and texture. "dinov2" is a pretrained network for photographs, whose first use '
    "downloads 88 MB from huggingface.co; or name a folder with it. An array, such as a depth map, may have any "
    "resolution and unit, with its channels last.",
    '"dinov2", path or array',
    words=("dinov2",),
    check=_check_folder,
    metavar="FOLDER",
    is_array=True,
    load=_load,
)
