"""File > Open Sample. The photograph is by Rachel Michetti, courtesy of Pikolo Espresso Bar (CC0)."""

from pathlib import Path
from typing import Any

from tomato_seg.files.read import read_image

COFFEE = Path(__file__).with_name("coffee.jpg")


def coffee() -> list[tuple[Any, dict[str, Any], str]]:
    """Return the sample as layer data."""
    return [(read_image(COFFEE).data, {"name": "coffee", "rgb": True}, "image")]


def file_behind(layer: Any) -> str | None:
    """Return the path that a layer was opened from, if there is one."""
    return str(COFFEE) if layer.source.sample == ("tomato-seg", "coffee") else layer.source.path
