"""Parts of an image of bounded size, from which the whole image's few numbers are measured."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tomato_seg.density.samples import VOID
from tomato_seg.image.blocks import block_means, reduced_shape
from tomato_seg.image.box import Box
from tomato_seg.image.filters import blur
from tomato_seg.image.grid import Grid
from tomato_seg.image.tiles import Local, Tile, Tiles

WHOLE = 3 << 19  # An image of up to this many values is its own sample,
PART = 1 << 19  # and a larger one gives this many.
OVERVIEW = 1 << 16
FITTING = 5  # So many objects must fit across a sample.
ZOOM = 4  # Each level's pixels are this much wider than the last one's.


class Sample(NamedTuple):
    values: np.ndarray  # channels first, with NaN for gaps
    steps: tuple[float, ...]  # the length of its pixels, in those of the image's finest axis
    is_whole: bool

    def fits(self, size: float) -> bool:
        """Return whether it is wide enough to measure objects of this size."""
        return self.is_whole or FITTING * size <= max(np.multiply(self.steps, self.values.shape[1:]))


class Samples:
    """The busiest part of an image at each level. Higher levels are wider and coarser, up to the whole image."""

    def __init__(self, tiles: Tiles, values: Local) -> None:
        self._tiles, self._values = tiles, values
        self.steps = tuple(size / min(tiles.layout.spacing) for size in tiles.layout.spacing)
        self._levels: dict[int, Sample] = {}

    def __getitem__(self, level: int) -> Sample:
        if level not in self._levels:
            shape, block = self._tiles.shape, self._block(ZOOM**level)
            steps, counts = np.multiply(self.steps, block), list(reduced_shape(shape, block))
            is_whole = math.prod(counts) <= WHOLE
            while not is_whole and math.prod(counts) > PART:
                longest = int(np.argmax((np.array(counts) - 1) * steps))
                counts[longest] = counts[longest] * 7 // 8
            box = None if is_whole else self._busiest(np.minimum(np.multiply(counts, block), shape))
            self._levels[level] = Sample(self._read(block, box), tuple(steps.tolist()), is_whole)
        return self._levels[level]

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, itertools.count())

    def wide_enough(self, size: float) -> Sample:
        """Return the finest sample that fits objects of this size."""
        return next(sample for sample in self if sample.fits(size))

    def _block(self, width: float) -> tuple[int, ...]:
        return tuple(max(round(width / step), 1) for step in self.steps)

    def _read(self, block: Sequence[int], box: Box | None = None) -> np.ndarray:
        return self._tiles.reduce(_means, self._values, block, block=block, box=box)

    @cached_property
    def _detail(self) -> tuple[np.ndarray, tuple[int, ...]]:
        """How much each block of an overview differs from those around it, and the shape of these blocks."""
        width = 1.0
        while math.prod(reduced_shape(self._tiles.shape, self._block(width))) > OVERVIEW:
            width *= 1.25
        overview = self._read(self._block(width)).mean(axis=0)
        detail = np.abs(overview - blur(overview, [1.5] * overview.ndim, self._tiles.team))
        return np.sqrt(np.nan_to_num(detail)), self._block(width)  # The root lets many objects outweigh one speck.

    def _busiest(self, extent: np.ndarray) -> Box:
        (detail, block), shape = self._detail, self._tiles.shape
        for axis, count in enumerate(np.maximum(extent // block, 1)):
            detail = sliding_window_view(detail, count, axis).sum(axis=-1)
        start = np.minimum(np.multiply(np.unravel_index(detail.argmax(), detail.shape), block), shape - extent)
        return Box(tuple(start.tolist()), tuple((start + extent).tolist()), shape)


def _means(tile: Tile, values: np.ndarray, block: Sequence[int]) -> np.ndarray:
    own = values[:, *tile.own]
    if max(block) == 1:
        return own
    means = block_means(np.ascontiguousarray(own).reshape(len(own), -1), Grid.plain(own.shape[1:]), block, tile.team)
    return np.where(means < VOID, means, np.float32(np.nan))


def rounded(length: float) -> float:
    """Keep three digits, which is more than an estimate knows."""
    return float(f"{length:.3g}")
