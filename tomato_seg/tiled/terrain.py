"""What the stitching needs from a method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import tally
from tomato_seg.image.grid import Grid
from tomato_seg.image.patches import color_sums
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.graph import Task, step
from tomato_seg.tiled.parts import Parts, Sheet, Stage
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.shelf import Shelf


class Terrain(NamedTuple):
    """Heights and colours on the grid of a `box`. They are those of the whole image, but in a margin for filters."""

    heights: np.ndarray
    colors: np.ndarray
    grid: Grid
    box: Box

    def sums(self, image: np.ndarray, count: int, tile: Box, with_colors: bool) -> np.ndarray:
        """Return the sums of each value of an `image` over this box, counting only the pixels of `tile`."""
        own = image.copy()
        for strip in self.box.around(tile):
            own[strip] = 0
        if with_colors:
            return color_sums(own, count, self.colors, self.grid)
        return tally(own.ravel(), count)[:, None]


Surveyor = Callable[[Box], Task]  # Returns a task that gives a `Terrain` which is right throughout the box.


@dataclass
class Stitcher:
    """Runs the stages of one image."""

    tiling: Tiling
    runner: Runner
    shelf: Shelf
    valid: int = 0  # pixels that have a height
    received: int = 0  # bytes that reached the global steps

    def stage(self, tasks: Sequence[Task], judge: Callable[[list[Any]], list[Parts]]) -> Stage:
        """Run tasks that each give a `Sheet` and a report, and settle the sheets by the verdicts of `judge`."""
        sheets, reports = self.runner.keep(tasks)
        self.received += size_of(reports)
        return [step(Sheet.settle, *pair) for pair in zip(sheets, judge(reports), strict=True)]


def size_of(value: Any) -> int:
    """Return the bytes of all the arrays in nested containers."""
    if isinstance(value, list | tuple | dict):
        return sum(map(size_of, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 0
