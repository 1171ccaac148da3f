"""What the stitching needs from a method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import tally
from tomato_seg.image.grid import Grid
from tomato_seg.image.patches import color_sums
from tomato_seg.tiled.boxes import Box
from tomato_seg.tiled.graph import Task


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
