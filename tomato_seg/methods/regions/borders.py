"""The faces between regions, and their sums over each border. Labels count from 0; the void has -1."""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import CHUNK
from tomato_seg.image.runs import list_changes
from tomato_seg.runtime.jit import helper, kernel

u32 = np.uint32


class Faces(NamedTuple):
    """The pixels on the two sides of each face, as positions on the grid."""

    near: np.ndarray
    far: np.ndarray


@helper
def faces_in(labels: np.ndarray, start: int, stop: int, offset: int, out: np.ndarray, count: int) -> int:
    """Append to `out[:count]` the positions of a span whose label differs from that `offset` further on."""
    return list_changes(labels[start : stop if offset else start], labels[start + offset :], start, out, count)


@kernel
def find_faces(labels: np.ndarray, start: int, stop: int, offsets: np.ndarray) -> Faces:
    """Return the faces from a span, those against the void included. They go by chunks, which stay in the cache."""
    (near, far), count = np.empty((2, np.count_nonzero(offsets) * (stop - start) + 1), u32), 0
    for low in range(start, stop, CHUNK):
        for offset in offsets:
            first, count = count, faces_in(labels, low, min(low + CHUNK, stop), offset, near, count)
            for face in range(np.uint64(first), np.uint64(count)):
                far[face] = near[face] + offset
    return Faces(near[:count], far[:count])


@kernel
def sum_by_pair(
    groups: np.ndarray, first: np.ndarray, second: np.ndarray, values: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Add up rows of `values` by the `groups` of their two sides, into at `most` so many borders.

    Returns the sums and the pairs, the lower first, in the order of their first rows. The void has no borders.
    """
    pairs, count, border_of = np.empty((most, 2), np.int32), 0, np.empty(len(values), u32)
    index = np.full(4 << int(np.log2(most + 1)), -1, np.int32)  # A hash table of the rows of `pairs`.
    last = np.uint64(len(index) - 1)
    for row in range(len(values)):
        a, b = groups[u32(first[row])], groups[u32(second[row])]
        low, high, border = min(a, b), max(a, b), -1
        if (low != high) & (low >= 0):
            slot = np.uint64(np.int64(low) * 2654435761 + np.int64(high) * 40503 >> 8) & last
            while index[slot] >= 0:
                if (pairs[u32(index[slot]), 0] == low) & (pairs[u32(index[slot]), 1] == high):
                    border = index[slot]
                    break
                slot = (slot + np.uint64(1)) & last
            if border < 0:
                index[slot], pairs[count, 0], pairs[count, 1] = count, low, high
                border, count = count, count + 1
        border_of[row] = border + 1
    sums = np.zeros((count + 1, values.shape[1]), np.float32)  # The first row takes what is no border.
    if values.shape[1] == 4:  # A constant count unrolls the loop.
        _add_rows(values, 4, border_of, sums)
    else:
        _add_rows(values, values.shape[1], border_of, sums)
    return sums[1:], pairs[:count]


@helper
def _add_rows(values: np.ndarray, width: int, targets: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(values)):
        target = targets[row]
        for column in range(width):
            sums[target, column] += values[row, column]
