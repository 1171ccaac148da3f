"""One cell around each segment, with its id. The table and the overlay show them too."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from tomato_seg.outputs.base import Flags
from tomato_seg.outputs.labels import LABEL_FORMAT, Labels, ZarrLabels
from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.options import Option, number

if TYPE_CHECKING:
    from tomato_seg.outputs.frame import Frame

MAX_DISTANCE = number(
    "max_distance", "PIXELS", "How far a cell may reach from its nucleus; alone, cells grow by distance."
)


def number_or_name(text: str) -> int | str:
    """Return a channel as it was typed."""
    try:
        return int(text)
    except ValueError:
        return text.strip()


def check_channel(name: str, value: int | str) -> int | str:
    return value if isinstance(value, str) and value else check_count(name, value, least=0)


_channel = partial(Option, type="int or str", check=check_channel, parse=number_or_name, metavar="I|NAME")
GROWING = (
    _channel("cell_channel", "Grow a cell around each nucleus, along this channel's cytoplasm stain."),
    _channel("membrane_channel", "Grow a cell around each nucleus, up to this channel's bright membranes."),
    MAX_DISTANCE,
)


class Cells(Labels):
    name = "cells"
    help = "Labels of whole cells, each with the id of its nucleus; in the formats of --labels."
    options = (LABEL_FORMAT, *GROWING)
    needs = ("channels",)

    def labels_of(self, frame: Frame) -> Any:
        return frame.cells


class ZarrCells(ZarrLabels, Cells):
    pass


def cell_flags(given: Flags) -> list[str]:
    """Return those of the given flags that ask for cells."""
    return [name for name in (Cells.name, *(option.name for option in GROWING)) if name in given]


def grow_cells(frame: Frame, given: Flags) -> None:
    """Give a time point its `cells`, and the `stain` that they follow."""
    from tomato_seg.cells.growing import grow
    from tomato_seg.run.memory import interpret

    layout = frame.settings.layout
    pixels = interpret(frame.all_channels, mask=layout["mask"]) if frame.all_channels else frame.pixels()
    for option in GROWING[:2]:
        if option.name in given:
            if given[option.name] >= pixels.channels:
                raise ValueError(f"{option.name} must be one of the image's channels, 0 to {pixels.channels - 1}")
            frame.stain = pixels.data[..., given[option.name]]
    frame.cells = grow(
        frame.labels,
        frame.stain,
        membrane="membrane_channel" in given,
        max_distance=given.get("max_distance"),
        mask=pixels.valid,
        spacing=layout["spacing"] or frame.image.spacing,
        workers=frame.workers,
    )
