"""The pixel window, as flat offsets and as one bit per offset."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tomato_seg.image.grid import Grid

WORD = 32


class Window(NamedTuple):
    """The places of a window in C order; place `k` is bit `k % WORD` of word `k // WORD` of a pixel's neighbour bits.

    A neighbour's own window overlaps this one. `shifts` and `overlaps` line its middle word up with the word that holds
    the neighbour here, which is the whole overlap for a window of one word.
    """

    offsets: np.ndarray
    shifts: np.ndarray  # to the left
    overlaps: np.ndarray  # uint32

    @property
    def words(self) -> int:
        return -(-len(self.offsets) // WORD)


@lru_cache(maxsize=64)
def window_on(grid: Grid, width: int) -> Window:
    """Return the window of an odd `width`, less what could never fall inside the image."""
    radius = np.minimum(width // 2, np.array(grid.shape) - 1)
    places = np.indices(2 * radius + 1).reshape(grid.ndim, -1).T - radius
    index = np.arange(len(places))
    middle = len(places) // 2
    shifts = index % WORD - middle % WORD
    overlaps = np.zeros(len(places), np.uint32)
    for bit in range(min(WORD, len(places))):
        shared = np.minimum(index // WORD * WORD + bit, len(places) - 1)
        inside = (np.abs(places[shared] - places) <= radius).all(axis=1)
        overlaps |= inside.astype(np.uint32) << np.uint32(bit)
    return Window(places @ np.array(grid.steps), shifts, overlaps)
