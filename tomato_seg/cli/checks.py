"""Flags that no image could satisfy. They are one error before the run, not one for each image."""

from importlib import import_module

import numpy as np

from tomato_seg.cli import flags
from tomato_seg.image.method import PROMPTS
from tomato_seg.image.options import CUT
from tomato_seg.image.pixels import as_pixels
from tomato_seg.methods import BUILD, METHOD, METHODS
from tomato_seg.outputs import BY_NAME
from tomato_seg.outputs.base import Flags
from tomato_seg.outputs.cells import cell_flags, check_channel
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.lengths import METRES
from tomato_seg.runtime.options import as_flag

_RIVALS = (
    ("tau", "n_segments"),
    ("axes", "channel_axis"),
    ("output", "no_picture"),
    ("cell_channel", "membrane_channel"),
)


def check_flags(given: Flags) -> None:
    """Raise ValueError for a wrong value, or for flags that do not go together."""
    _check_together(given)
    _check_prompts(given)
    _check_options(given, on_tiles=False)
    _check_needs(given)
    for side in given.get("tile_size", ()):
        check_count("tile_size", side, 1)
    for channel in given.get("channels", ()):
        check_channel("channels", channel)
    if len(given.get("tile_size", ())) > 3:
        raise ValueError("--tile-size takes one number, or one for each spatial axis")
    if asks_for_tiles(given):
        check_tiles(given)

    # The API judges the rest on one pixel with as many axes and channels as the flags speak of.
    shape = [1] * (3 if len(given.get("spacing", ())) > 2 else 2) + [len(given.get("channels", "RGB"))]
    layout = {name: given[name] for name in ("color_space", "spacing", "value_range") if name in given}
    as_pixels(np.zeros(shape, np.uint8), channel_axis=-1, **layout)


def asks_for_tiles(given: Flags) -> bool:
    return "tile_size" in given or "scheduler" in given


def check_tiles(given: Flags) -> None:
    """Raise ValueError if the flags cannot work on tiles, and ModuleNotFoundError if the extra for tiles is missing."""
    _check_options(given, on_tiles=True)
    results = [*cell_flags(given), *_outputs_that_need(given, "hierarchy"), *_outputs_that_need(given, "background")]
    if refused := [*_prompt_flags(given), *map(as_flag, results)]:
        raise ValueError(f"{refused[0]} needs the whole image at once, so it cannot work on tiles; use it on a crop")
    import_module("tomato_seg.run.tiled")


def _check_options(given: Flags, *, on_tiles: bool) -> None:
    options = {name: value for name, value in given.items() if name not in ("channel_axis", *PROMPTS)}
    Settings.of(options, on_tiles=on_tiles)


def _check_needs(given: Flags) -> None:
    """Raise ValueError if an output needs what this run does not have."""
    prompts, method = _prompt_flags(given), METHODS[given.get("method", METHOD.default)]
    for name in _outputs_that_need(given, "hierarchy"):
        if "from_labels" in given:
            raise ValueError(f"{as_flag(name)} needs a hierarchy, and existing labels have none")
        if prompts:
            raise ValueError(f"{as_flag(name)} describes a cut, and {prompts[0]} makes none")
    for name in _outputs_that_need(given, "tracks"):
        if "track" not in given:
            raise ValueError(f"{as_flag(name)} needs --track")
    for name in _outputs_that_need(given, "background"):
        if not (prompts or method.has_background or "from_labels" in given):
            raise ValueError(f"{as_flag(name)} needs an object; give --point, --box, --markers or --from-labels")


def _outputs_that_need(given: Flags, need: str) -> list[str]:
    return [name for name, outputs in BY_NAME.items() if name in given and need in outputs[0].needs]


def _prompt_flags(given: Flags) -> list[str]:
    """Return the given flags that select an object in place of a cut, as they are typed."""
    return [flag.opts[0] for flag in flags.PROMPTS if flag.name in given]


def _check_prompts(given: Flags) -> None:
    if not (typed := _prompt_flags(given)):
        return
    rivals = [flag.opts[0] for flag in flags.CUT if flag.name in given]
    if "from_labels" in given:
        rivals.append("--from-labels")
    if "markers" in given and len(typed) > 1:
        rivals.append("--markers")
    if rivals:
        raise ValueError(f"give {typed[0]} or {rivals[0]}, not both")
    if typed == ["--background-point"]:
        raise ValueError("--background-point needs --point or --box")
    counts: set[float] = {len(point) for name in ("points", "background") for point in given.get(name, ())}
    if "box" in given:
        counts.add(len(given["box"]) / 2)
    if counts not in (set(), {2}, {3}):
        raise ValueError("a point is ROW,COLUMN and a box TOP,LEFT,BOTTOM,RIGHT; in a volume, the plane comes first")


def _check_together(given: Flags) -> None:
    for first, second in _RIVALS:
        if first in given and second in given:
            raise ValueError(f"give {as_flag(first)} or {as_flag(second)}, not both")
    for option in (METHOD, *BUILD, *CUT):
        if option.name in given and "from_labels" in given:
            raise ValueError(f"{option.flag} has no effect with --from-labels, which segments nothing")
    if "unit" in given and ("spacing" not in given or given["unit"] not in METRES):
        raise ValueError("--unit names the unit of --spacing: nm, um, mm, cm, m, km, inch or ft")
    if "pattern" in given:
        from tomato_seg.outputs.own_table import is_column

        if taken := list(filter(is_column, given["pattern"].fields)):
            raise ValueError(f"--pattern: the table has a column {taken[0]} already; give that field another name")
