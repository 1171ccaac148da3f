"""The division of an image into tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from tomato_seg.files.windows import join
from tomato_seg.image.box import Box
from tomato_seg.runtime.checks import check_count

Index = tuple[int, ...]  # A tile's place among the tiles.
TILE_PIXELS = 1 << 22  # Larger tiles have shorter seams, and smaller ones need less memory.
SHORTEST_SIDE = {1: 256, 2: 256, 3: 32}  # By dimension; a thinner tile would be mostly seam.


@dataclass(frozen=True)
class Tiling:
    """Tiles of one `size` that cover an image; the last along each axis may be smaller."""

    whole: tuple[int, ...]
    size: tuple[int, ...]

    @classmethod
    def choose(cls, whole: Sequence[int], channels: int, tile_size: Any, chunks: Sequence[int] | None = None) -> Self:
        """Return the tiling that the user asks for, or else one that suits the stored `chunks`."""
        whole = tuple(map(int, whole))
        if tile_size is None:
            return cls(whole, _default_size(whole, channels, chunks or (1,) * len(whole)))
        if np.shape(tile_size) not in ((), (len(whole),)):
            raise ValueError(f"tile_size must be one number, or one for each of the {len(whole)} spatial axes")
        sizes = [check_count("tile_size", size) for size in np.broadcast_to(tile_size, len(whole)).tolist()]
        return cls(whole, tuple(map(min, sizes, whole)))

    @property
    def image(self) -> Box:
        return Box((0,) * len(self.whole), self.whole, self.whole)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-length // size) for length, size in zip(self.whole, self.size, strict=True))

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """The tiles, as dask describes them."""
        axes = zip(self.whole, self.size, strict=True)
        return tuple(tuple(min(size, length - start) for start in range(0, length, size)) for length, size in axes)

    @property
    def indices(self) -> list[Index]:
        return list(product(*map(range, self.counts)))

    @property
    def boxes(self) -> list[Box]:
        return [self.box(index) for index in self.indices]

    def box(self, index: Index) -> Box:
        start = tuple(place * size for place, size in zip(index, self.size, strict=True))
        stop = tuple(min(low + size, length) for low, size, length in zip(start, self.size, self.whole, strict=True))
        return Box(start, stop, self.whole)

    def under(self, box: Box) -> list[Box]:
        """Return the tiles that overlap `box`."""
        axes = zip(box.start, box.stop, self.size, strict=True)
        return list(map(self.box, product(*(range(start // size, -(-stop // size)) for start, stop, size in axes))))


def assemble(arrays: list[np.ndarray], counts: Sequence[int], first_axis: int = 0) -> np.ndarray:
    """Join a grid of arrays, listed in C order, with these `counts` along the axes from `first_axis` on."""
    for axis, count in reversed(list(enumerate(counts, first_axis))):
        if count > 1:
            arrays = [join(arrays[at : at + count], axis) for at in range(0, len(arrays), count)]
    return arrays[0]


def _default_size(whole: Index, channels: int, chunks: Sequence[int]) -> Index:
    """Fit sides that are powers of two to the budget, from the shape of a stored chunk: few are then decoded twice."""
    budget = max(TILE_PIXELS * 8 // max(channels + 4, 8), 1)
    sides = (1 << (max(chunk, SHORTEST_SIDE[len(whole)]) - 1).bit_length() for chunk in chunks)
    size = list(map(min, sides, whole))
    while math.prod(size) > budget:
        axis = size.index(max(size))
        size[axis] = 1 << (size[axis] - 1).bit_length() - 1
    while short := [axis for axis in reversed(range(len(whole))) if size[axis] < whole[axis]]:
        axis = min(short, key=size.__getitem__)
        longer = min(2 * size[axis], whole[axis])
        if math.prod(size) // size[axis] * longer > budget:
            break
        size[axis] = longer
    return tuple(size)
