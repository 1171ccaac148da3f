"""A distance and a neighbour in one integer, so that `min` finds the nearest neighbour without a branch."""

import numpy as np

from tomato_seg.runtime.jit import helper

NO_NEIGHBOR = np.int64(0x7F80_0000 << 32)  # The key of an infinite distance.


@helper
def neighbor_key(distance: np.float32, neighbor: int) -> np.int64:
    """Return a number that orders neighbours by their distance, and equally near ones by their place."""
    return np.int64(np.float32(distance).view(np.int32)) << 32 | neighbor


@helper
def of_key(key: np.int64) -> tuple[np.float32, np.uint32]:
    """Return the distance and the neighbour in a key."""
    return np.int32(key >> 32).view(np.float32), np.uint32(key)
