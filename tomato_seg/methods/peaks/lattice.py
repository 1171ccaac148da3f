"""The blocks on which heights are found, and the scale at which they are looked at.

The blocks depend only on the image's shape and the objects' size. So a pixel's height comes from the same numbers in
the same order, whatever the threads and the tiles.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tomato_seg.image.tiles import Local, Step, Tiles


def working_shape(shape: Sequence[int], steps: Sequence[float], unit: float) -> tuple[int, ...]:
    """Return the shape of an array once its pixels are `unit` long on every axis."""
    return tuple(max(round(size * step / unit), 1) for size, step in zip(shape, steps, strict=True))


class Lattice(NamedTuple):
    """Lengths are in pixels of the image's finest axis."""

    size: float  # of a typical object
    steps: tuple[float, ...]  # of a pixel along each axis
    unit: float  # of a working pixel, to which a block is resampled
    margin: float  # around a block
    side: int  # of a block at most, in working pixels

    def map(self, tiles: Tiles, step: Step, values: Local, *constants: Any) -> Local:
        """Return the result of `step` on equal blocks, which is one number for each pixel."""
        counts = [math.ceil(size / self.side) for size in working_shape(tiles.shape, self.steps, self.unit)]
        block = [math.ceil(size / count) for size, count in zip(tiles.shape, counts, strict=True)]
        halo = [math.ceil(self.margin / step) for step in self.steps]
        return tiles.map_blocks(step, values, self, *constants, block=block, halo=halo)
