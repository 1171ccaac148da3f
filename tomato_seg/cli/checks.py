"""Flags that no image could satisfy. They are one error before the run, not one for each image."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from tomato_seg.core.request import check_request
from tomato_seg.files.axes import are_axes
from tomato_seg.image.options import DENSITIES, Options
from tomato_seg.image.pixels import as_pixels
from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.extras import needs_extra

_RIVALS = (("tau", "n_segments"), ("axes", "channel_axis"), ("output", "no_picture"))
_NOT_ON_TILES = ("diagram", "confidence")


def check_flags(given: Mapping[str, Any]) -> None:
    """Raise ValueError for a wrong value, or for flags that do not go together."""
    _check_together(given)
    Options(**{field.name: given[field.name] for field in fields(Options) if field.name in given} | _density(given))
    check_request(*(given.get(name) for name in ("tau", "n_segments", "min_size", "min_height")))
    for name, least in (("tile_size", 1), ("channels", 0)):
        for number in given.get(name, ()):
            check_count(name, number, least)
    if "tile_size" in given or "scheduler" in given:
        _check_on_tiles(given)
    if len(given.get("tile_size", ())) > 3:
        raise ValueError("--tile-size takes one number, or one for each spatial axis")
    if not are_axes(given.get("axes", "YX").upper()):
        raise ValueError(f"--axes takes Y and X, and may take T, Z and C, each once; not {given['axes']!r}")

    # The API judges the rest on one pixel with as many axes and channels as the flags speak of.
    shape = [1] * (3 if len(given.get("spacing", ())) > 2 else 2) + [len(given.get("channels", "RGB"))]
    layout = {name: given[name] for name in ("color_space", "spacing", "value_range") if name in given}
    as_pixels(np.zeros(shape, np.uint8), channel_axis=-1, **layout)


def check_results_on_tiles(kinds: Mapping[str, Any]) -> None:
    """Raise ValueError if one of these results cannot be made tile by tile."""
    for kind in _NOT_ON_TILES:
        if kind in kinds:
            raise ValueError(f"--{kind} needs the whole hierarchy, which is not kept on tiles; use it on a crop")


def _check_together(given: Mapping[str, Any]) -> None:
    for first, second in _RIVALS:
        if first in given and second in given:
            raise ValueError(f"give --{first} or --{second.replace('_', '-')}, not both")
    is_regions = given.get("method") == "regions"
    needing_peaks = {
        "--confidence": "confidence" in given,
        "--min-height": "min_height" in given,
        "--tau gap": given.get("tau") == "gap",
        "--small discard": given.get("small") == "discard",
    }
    for flag, is_given in needing_peaks.items():
        if is_given and is_regions:
            raise ValueError(f"{flag} needs --method modes or peaks")


def _check_on_tiles(given: Mapping[str, Any]) -> None:
    with needs_extra("tiled"):
        from tomato_seg.tiled.labels import Cut

    check_results_on_tiles(given)
    Cut(**{name: given[name] for name in Cut._fields if name in given}).checked(given.get("method", "modes"))
    if given.get("density") == "exact":
        raise ValueError("--density exact compares all pairs of pixels, which cannot work on tiles")


def _density(given: Mapping[str, Any]) -> dict[str, Any]:
    """Stand an array in for a file of heights, which is not read yet."""
    return {} if given.get("density", "auto") in DENSITIES else {"density": np.zeros(1)}
