"""The borders in one block of labels, as arcs. An arc runs from node to node and has one label on each side.

Points are pixel corners, as (x, y). A node is a point where three or four borders meet, or where a border meets the rim
of the block. Both neighbours take their outline from the same arc, so they always fit.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tomato_seg.outlines.simplify import simplify
from tomato_seg.runtime.jit import kernel

EAST, SOUTH, WEST, NORTH = range(4)  # One more is a turn to the right.
NODE = 1 << 4  # The bits below it say in which directions a border leaves a point.


class Arcs(NamedTuple):
    """Arcs with their points in one array."""

    points: np.ndarray  # (n, 2) int32
    lengths: np.ndarray  # the number of points of each arc
    sides: np.ndarray  # (m, 2) int64: the labels on the right and on the left
    headings: np.ndarray  # (m, 2): the direction in which the traced border leaves the first point, and the last

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, kept: np.ndarray) -> Self:
        points = self.points.compress(kept.repeat(self.lengths), axis=0)
        return type(self)(points, self.lengths[kept], self.sides[kept], self.headings[kept])


def trace(padded: np.ndarray, corner: tuple[int, int], tolerance: float) -> Arcs:
    """Return the arcs of a block that has one more pixel on each side, and whose first point is `corner`."""
    along_x, along_y = padded[:-1] != padded[1:], padded[:, :-1] != padded[:, 1:]
    exits = np.zeros((len(padded) - 1, padded.shape[1] - 1), np.uint8)
    east, south = along_x[:, 1:-1].view(np.uint8), along_y[1:-1].view(np.uint8)
    exits[:, :-1] = east * (1 << EAST)
    exits[:, 1:] |= east * (1 << WEST)
    exits[:-1] |= south * (1 << SOUTH)
    exits[1:] |= south * (1 << NORTH)
    is_node = np.bitwise_count(exits) > 2
    is_node[[0, -1]] |= along_y[[0, -2]] | along_y[[1, -1]]
    is_node[:, [0, -1]] |= along_x[:, [0, -2]] | along_x[:, [1, -1]]
    is_node[[0, 0, -1, -1], [0, -1, 0, -1]] = True
    marks, width = (exits | is_node.view(np.uint8) * NODE).ravel(), exits.shape[1]

    edges = np.count_nonzero(east) + np.count_nonzero(south)
    path, is_kept, starts, headings = _walk(marks, width, edges)
    if tolerance:
        is_kept = simplify(path, starts, width, len(exits), tolerance)
    y, x = np.divmod(path[starts[:-1]], width)
    around = np.stack([padded[y + 1, x + 1], padded[y + 1, x], padded[y, x], padded[y, x + 1]], axis=1)  # clockwise
    sides = np.take_along_axis(around, (headings[:, :1] - [0, 1]) % 4, axis=1).astype(np.int64)
    points = np.stack(np.divmod(path[is_kept], np.int32(width))[::-1], axis=1) + np.array(corner, np.int32)
    return Arcs(points, np.diff(np.searchsorted(np.flatnonzero(is_kept), starts)), sides, headings)


@kernel
def _walk(marks: np.ndarray, width: int, edges: int) -> tuple[np.ndarray, ...]:
    """Return the flat position of each point of each arc, whether it ends or turns there, and the arcs' starts and
    headings. The exits in `marks` are used up.
    """
    steps = np.array([1, width, -1, -width])
    path, is_corner = np.empty(2 * edges, np.int32), np.empty(2 * edges, np.bool_)
    starts, headings = np.zeros(edges + 1, np.int64), np.empty((edges, 2), np.int8)
    size = count = 0
    for needed in (NODE, 0):  # What is left in the second round are loops without a node.
        for first in range(len(marks)):
            while marks[first] & (NODE - 1) and marks[first] & NODE == needed:
                at, heading = first, -1
                while heading < 0 or not (at == first or marks[at] & NODE):
                    exits = marks[at]
                    turned = EAST if exits & 1 else SOUTH if exits & 2 else WEST if exits & 4 else NORTH
                    if heading < 0:
                        headings[count, 0] = turned
                    path[size], is_corner[size] = at, turned != heading
                    size, heading = size + 1, turned
                    marks[at] ^= 1 << heading
                    at += steps[heading]
                    marks[at] ^= 1 << (heading ^ 2)
                path[size], is_corner[size], headings[count, 1] = at, True, heading ^ 2
                size, count = size + 1, count + 1
                starts[count] = size
    return path[:size], is_corner[:size], starts[: count + 1], headings[:count].copy()
