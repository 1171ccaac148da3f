"""Reducing an image to the means of its blocks."""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.density.samples import VOID, run
from tomato_seg.image.grid import Grid, as_three, row_start
from tomato_seg.runtime.jit import kernel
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


@kernel
def _block_means(
    start: int, stop: int, colors: np.ndarray, grid: Grid, block: tuple[int, int, int], small: Grid, out: np.ndarray
) -> None:
    sums, counts = np.empty(grid.width), np.empty(grid.width)
    for row in range(start, stop):
        front, top = row // small.height * block[0], row % small.height * block[1]
        for channel in range(len(colors)):
            for x in range(grid.width):
                sums[x] = counts[x] = 0
            for z in range(front, min(front + block[0], grid.depth)):
                for y in range(top, min(top + block[1], grid.height)):
                    values = run(colors[channel], row_start(grid, z * grid.height + y), grid.width)
                    for x in range(grid.width):
                        sums[x] += values[x] if values[x] < VOID else 0
                        counts[x] += values[x] < VOID
            target = out[channel, row_start(small, row) :]
            for cell in range(small.width):
                total = count = 0.0
                for at in range(np.uint64(cell * block[2]), np.uint64(min((cell + 1) * block[2], grid.width))):
                    total += sums[at]
                    count += counts[at]
                target[cell] = total / count if count else VOID
