"""Flags that no image could satisfy. They are one error before the run, not one for each image."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from tomato_seg.cli.prompts import check_prompts, prompt_flags
from tomato_seg.image.method import PROMPTS
from tomato_seg.image.options import CUT
from tomato_seg.image.pixels import as_pixels
from tomato_seg.methods import BUILD, METHOD, METHODS
from tomato_seg.outputs import OUTPUTS
from tomato_seg.outputs.cells import cell_flags
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.checks import check_count

_RIVALS = (
    ("tau", "n_segments"),
    ("axes", "channel_axis"),
    ("output", "no_picture"),
    ("cell_channel", "membrane_channel"),
)


def check_flags(given: Mapping[str, Any]) -> None:
    """Raise ValueError for a wrong value, or for flags that do not go together."""
    _check_together(given)
    check_prompts(given)
    on_tiles = "tile_size" in given or "scheduler" in given
    judged = {name: value for name, value in given.items() if name not in ("channel_axis", *PROMPTS)}
    Settings.of(judged, on_tiles=on_tiles)
    check_needs(given, on_tiles=on_tiles)
    for name, least in (("tile_size", 1), ("channels", 0)):
        for number in given.get(name, ()):
            check_count(name, number, least)
    if on_tiles:
        import_module("tomato_seg.run.tiled")  # Names the extra if it is missing.
    if len(given.get("tile_size", ())) > 3:
        raise ValueError("--tile-size takes one number, or one for each spatial axis")

    # The API judges the rest on one pixel with as many axes and channels as the flags speak of.
    shape = [1] * (3 if len(given.get("spacing", ())) > 2 else 2) + [len(given.get("channels", "RGB"))]
    layout = {name: given[name] for name in ("color_space", "spacing", "value_range") if name in given}
    as_pixels(np.zeros(shape, np.uint8), channel_axis=-1, **layout)


def check_needs(given: Mapping[str, Any], *, on_tiles: bool) -> None:
    """Raise ValueError if an output that was asked for needs what this run does not have."""
    method = METHODS[given.get("method", METHOD.default)]
    for name in cell_flags(given) if on_tiles else ():
        raise ValueError(f"--{name.replace('_', '-')} grows cells in the whole image, not on tiles; use it on a crop")
    if "track" in given and on_tiles:
        raise ValueError("--track needs each time point as a whole, so it cannot work on tiles; use it on a crop")
    prompts = prompt_flags(given)
    if prompts and on_tiles:
        raise ValueError(f"{prompts[0]} needs the whole hierarchy, which is not kept on tiles; use it on a crop")
    for output in (output for output in OUTPUTS if output.name in given):
        flag = f"--{output.name.replace('_', '-')}"
        if "hierarchy" in output.needs and "from_labels" in given:
            raise ValueError(f"{flag} needs a hierarchy, and existing labels have none")
        if "hierarchy" in output.needs and on_tiles:
            raise ValueError(f"{flag} needs the whole hierarchy, which is not kept on tiles; use it on a crop")
        if "tracks" in output.needs and "track" not in given:
            raise ValueError(f"{flag} needs --track")
        if "hierarchy" in output.needs and prompts:
            raise ValueError(f"{flag} describes a cut, and {prompts[0]} makes none")
        if "background" in output.needs and on_tiles:
            raise ValueError(f"{flag} needs the whole image, and cannot work on tiles; use it on a crop")
        if "background" in output.needs and not (prompts or method.has_background or "from_labels" in given):
            raise ValueError(f"{flag} needs an object; give --point, --box, --markers or --from-labels")


def _check_together(given: Mapping[str, Any]) -> None:
    for first, second in _RIVALS:
        if first in given and second in given:
            raise ValueError(f"give --{first.replace('_', '-')} or --{second.replace('_', '-')}, not both")
    for option in (METHOD, *BUILD, *CUT) if "from_labels" in given else ():
        if option.name in given:
            raise ValueError(f"{option.flag} has no effect with --from-labels, which segments nothing")
    if "pattern" in given:
        from tomato_seg.outputs.own_table import is_column

        for name in filter(is_column, given["pattern"].fields):
            raise ValueError(f"--pattern: the table has a column {name} already; give that field another name")
