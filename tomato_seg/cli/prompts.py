"""The flags that select an object in place of a cut."""

from collections.abc import Mapping
from typing import Any

from tomato_seg.cli import flags


def prompt_flags(given: Mapping[str, Any]) -> list[str]:
    """Return those of them that were given, as they are typed."""
    return [flag.opts[0] for flag in flags.PROMPTS if flag.name in given]


def check_prompts(given: Mapping[str, Any]) -> None:
    """Raise ValueError for what no image could satisfy."""
    if not (typed := prompt_flags(given)):
        return
    rivals = [flag.opts[0] for flag in flags.CUT if flag.name in given]
    rivals += ["--from-labels"] * ("from_labels" in given)
    for rival in rivals + (["--markers"] if "markers" in given and len(typed) > 1 else []):
        raise ValueError(f"give {typed[0]} or {rival}, not both")
    if typed == ["--background-point"]:
        raise ValueError("--background-point needs --point or --box")
    counts: set[float] = {len(point) for name in ("points", "background") for point in given.get(name, ())}
    if "box" in given:
        counts.add(len(given["box"]) / 2)
    if counts not in (set(), {2}, {3}):
        raise ValueError("a point is ROW,COLUMN and a box TOP,LEFT,BOTTOM,RIGHT; in a volume, the plane comes first")
