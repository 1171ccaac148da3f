"""Finding the faces between regions, and the border that each belongs to. Labels count from 0; the void has -1."""

from typing import Any

import numpy as np

from tomato_seg.image.runs import list_changes
from tomato_seg.runtime.jit import helper


@helper
def list_faces(labels: np.ndarray, start: int, stop: int, offset: int, out: np.ndarray) -> np.ndarray:
    """Return, in `out`, the positions from `start` to `stop` whose label differs from that `offset` further on."""
    return out[: list_changes(labels[start : stop if offset else start], labels[start + offset :], start, out, 0)]


@helper
def new_index(borders: int) -> np.ndarray:
    """Return an empty hash table with room for this many borders."""
    return np.full(4 << int(np.log2(borders + 1)), -1, np.int32)


@helper
def find_border(index: np.ndarray, pairs: np.ndarray, count: int, a: int, b: int) -> Any:
    """Return the row of `pairs` that holds two regions, the lower first. A new pair gets row `count`."""
    low, high, last = min(a, b), max(a, b), np.uint64(len(index) - 1)
    slot = np.uint64(np.int64(low) * 2654435761 + np.int64(high) * 40503 >> 8) & last
    while index[slot] >= 0:
        row = np.uint32(index[slot])
        if (pairs[row, 0] == low) & (pairs[row, 1] == high):
            return np.int64(row)
        slot = (slot + np.uint64(1)) & last
    index[slot], pairs[count, 0], pairs[count, 1] = count, low, high
    return np.int64(count)
