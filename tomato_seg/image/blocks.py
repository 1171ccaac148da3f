"""Reducing an image to the means of its blocks."""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.density.samples import VOID, run
from tomato_seg.image.grid import Grid, as_three, row_start
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team


def reduced_shape(shape: Sequence[int], block: Sequence[int]) -> tuple[int, ...]:
    """Return how many blocks an image has along each axis; the last may be cut short."""
    return tuple(-(-size // side) for size, side in zip(shape, block, strict=True))


def block_means(colors: np.ndarray, grid: Grid, block: Sequence[int], team: Team) -> np.ndarray:
    """Return the (channels, *blocks) mean of the valid colours in each block; void where there is none."""
    if max(block) == 1:
        return grid.view(colors)
    small = Grid.plain(reduced_shape(grid.shape, block))
    means = small.new(VOID, np.float32, len(colors))
    cost = small.width * math.prod(block) / 4
    team.split(_block_means, 0, small.rows, colors, grid, as_three(block, 1), small, means, cost=cost)
    return small.view(means)


@helper
def _sum_blocks(
    values: np.ndarray, grid: Grid, first: tuple[int, int], block: tuple[int, ...], are_ones: bool, out: np.ndarray
) -> None:
    """Sum the valid values, or ones in their place, in a row of blocks: down the columns, and then across."""
    columns = np.zeros((len(out), block[2]))
    along = columns.ravel()
    for z in range(first[0], min(first[0] + block[0], grid.depth)):
        for y in range(first[1], min(first[1] + block[1], grid.height)):
            line = run(values, row_start(grid, z * grid.height + y), grid.width)
            for x in range(grid.width):
                along[x] += (np.float32(1) if are_ones else line[x]) if line[x] < VOID else np.float32(0)
    for cell in range(len(out)):
        out[cell] = columns[cell, 0]
    for k in range(1, block[2]):
        for cell in range(len(out)):
            out[cell] += columns[cell, k]


@kernel
def _block_means(
    start: int, stop: int, colors: np.ndarray, grid: Grid, block: tuple[int, int, int], small: Grid, out: np.ndarray
) -> None:
    sums, counts = np.empty(small.width), np.empty(small.width)
    for row in range(start, stop):
        first = row // small.height * block[0], row % small.height * block[1]
        _sum_blocks(colors[0], grid, first, block, True, counts)
        for channel in range(len(colors)):
            _sum_blocks(colors[channel], grid, first, block, False, sums)
            target = run(out[channel], row_start(small, row), small.width)
            for cell in range(small.width):
                target[cell] = sums[cell] / counts[cell] if counts[cell] else VOID
