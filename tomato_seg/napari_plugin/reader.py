"""Opening a file as layers: one for each channel, with the pixel size, the axes' names and the gaps."""

import math
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from tomato_seg.files.decode import decode_picture, lazy_picture
from tomato_seg.files.picture import Picture
from tomato_seg.files.read import open_image
from tomato_seg.runtime.lengths import LONG_NAMES

LayerData = tuple[Any, dict[str, Any], str]

LARGE = 1 << 28  # A file of more values than this stays on the disk.
_FACTS = "tomato_seg"  # The key in a layer's metadata.
_COLORS = ("blue", "green", "red", "magenta", "cyan", "yellow")


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """Offer to read one file. A stack of files is left to napari."""
    return read if isinstance(path, str) else None


def read(path: str) -> list[LayerData]:
    """Return the layers of a file's first image."""
    with open_image(path) as stored:
        is_large = math.prod(stored.header.shape) > LARGE and stored.windows is not None
        picture = lazy_picture(stored, None) if is_large else decode_picture(stored)
    data = picture.data
    if is_large:
        import dask.array  # It comes with napari.

        data = dask.array.from_array(data, name=False, fancy=False, meta=np.empty(0, data.dtype))
    name, is_rgb = Path(path).name.partition(".")[0], picture.color_space == "rgb"
    facts = {fact: getattr(picture, fact) for fact in ("georeference", "frame_interval", "origin", "scanner_grid")}
    shared = {"metadata": {_FACTS: facts}, **_calibration(picture)}
    layers: list[LayerData] = [(data, {"name": name, "rgb": is_rgb, **shared}, "image")]
    if picture.channel_axis == -1 and not is_rgb:
        names = picture.channel_names or [f"{name} {channel}" for channel in range(data.shape[-1])]
        looks = {"rgb": False, "blending": "additive", **shared}
        layers = [
            (data[..., channel], {"name": title, "colormap": color, **looks}, "image")
            for channel, (title, color) in enumerate(zip(names, cycle(_COLORS)))
        ]
    if picture.mask is not None:
        layers.append((picture.mask.astype(np.uint8), {"name": f"{name} mask", "visible": False, **shared}, "labels"))
    return layers


def file_facts(layer: Any) -> dict[str, Any]:
    """Return the fields of a `Picture` that a layer's file gave, and that napari has no place for."""
    return layer.metadata.get(_FACTS, {})


def is_mask_of(mask: Any, image: Any) -> bool:
    """Return whether a layer holds the gaps of the file that `image` came from."""
    return image is not None and not hasattr(mask, "rgb") and file_facts(mask) is file_facts(image)


def _calibration(picture: Picture) -> dict[str, Any]:
    if picture.channel_axis == "auto":  # The file does not say what its axes are.
        return {}
    ndim, time = len(picture.shape) - picture.is_series, picture.is_series
    return {
        "axis_labels": ("t",) * time + ("z", "y", "x")[-ndim:],
        "scale": (1,) * time + (picture.spacing or (1,) * ndim),
        "units": ("pixel",) * time + (LONG_NAMES.get(picture.unit or "", "pixel"),) * ndim,
    }
