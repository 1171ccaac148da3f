"""From the labels of the working copy to labels of the image, with borders that follow its own pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.image.grid import Grid, as_three, row_start
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team


class Cells(NamedTuple):
    """The blocks of an image."""

    labels: np.ndarray  # (depth, height, width) int32
    means: np.ndarray  # (depth, height, width, channels) float32
    block: tuple[int, ...]  # three sides
    softness: np.float32  # squared colour distances below this hardly count against a block

    @classmethod
    def of(cls, labels: np.ndarray, means: np.ndarray, small: Grid, block: Sequence[int], spread: float) -> "Cells":
        shape = as_three(labels.shape, 1)
        colors = np.ascontiguousarray(np.moveaxis(small.view(means), 0, -1)).reshape(*shape, -1)
        return cls(labels.reshape(shape), colors, as_three(block, 1), np.float32((0.15 * spread) ** 2))


def enlarge(cells: Cells, colors: np.ndarray, grid: Grid, team: Team, origin: Sequence[int] = ()) -> np.ndarray:
    """Return the label of each pixel: the one that the blocks around it vote for, by nearness in space and colour.

    `origin` places `grid` in the image, if it holds only a tile. A label may end up in several pieces, or in none.
    """
    out = np.empty((grid.rows, grid.width), np.int32)
    team.split(_vote, 0, grid.rows, cells, colors, grid, as_three(origin, 0), out, cost=grid.width)
    return out.reshape(grid.shape)


@helper
def _between(pixel: int, side: int, count: int) -> tuple[int, int, np.float32]:
    """Return the two blocks whose centres are around a pixel along one axis, and the second one's share."""
    position = min(max((pixel + 0.5) / side - 0.5, 0.0), count - 1.0)
    return int(position), int(np.ceil(position)), np.float32(position - int(position))


@kernel
def _vote(
    start: int, stop: int, cells: Cells, colors: np.ndarray, grid: Grid, origin: tuple[int, ...], out: np.ndarray
) -> None:
    labels, means, block, softness = cells
    depth, height, width = labels.shape
    lefts, rights = np.empty(grid.width, np.int64), np.empty(grid.width, np.int64)
    shares = np.empty(grid.width, np.float32)
    for x in range(grid.width):
        lefts[x], rights[x], shares[x] = _between(origin[2] + x, block[2], width)
    ends = np.append(np.flatnonzero((lefts[1:] != lefts[:-1]) | (rights[1:] != rights[:-1])) + 1, grid.width)
    names, votes = np.empty(8, np.int32), np.empty((8, block[2] + 2), np.float32)
    squared = np.empty(block[2] + 2, np.float32)
    for row in range(start, stop):
        front, back, deep = _between(origin[0] + row // grid.height, block[0], depth)
        top, bottom, down = _between(origin[1] + row % grid.height, block[1], height)
        low = 0
        for end in ends:  # A run of pixels between the same blocks.
            left, right, at, count = (
                lefts[low],
                rights[low],
                np.uint64(row_start(grid, row) + low),
                np.uint64(end - low),
            )
            first, low = np.uint64(low), end
            least = most = labels[front, top, left]
            for z in range(front, back + 1):
                for y in range(top, bottom + 1):
                    least = min(least, labels[z, y, left], labels[z, y, right])
                    most = max(most, labels[z, y, left], labels[z, y, right])
            names[0], found = most, 0
            for z in range(front, back + 1 if least != most else front):
                for y in range(top, bottom + 1):
                    near = (deep if z > front else 1 - deep) * (down if y > top else 1 - down)
                    for x in range(left, right + 1):
                        if labels[z, y, x] == 0:
                            continue
                        slot = 0
                        while slot < found and names[slot] != labels[z, y, x]:
                            slot += 1
                        for i in range(count):
                            squared[i] = softness
                            votes[slot, i] = votes[slot, i] if slot < found else np.float32(0)
                        names[slot], found = labels[z, y, x], max(found, slot + 1)
                        for channel in range(len(colors)):
                            for i in range(count):
                                squared[i] += (colors[channel, at + i] - means[z, y, x, channel]) ** 2
                        for i in range(count):
                            share = shares[first + i] if x > left else np.float32(1) - shares[first + i]
                            votes[slot, i] += np.float32(near) * share / squared[i]
            for i in range(count):
                best = 0
                for slot in range(1, found):
                    best = slot if votes[slot, i] > votes[best, i] else best
                out[row, first + i] = names[best] if colors[0, at + i] < VOID else 0
