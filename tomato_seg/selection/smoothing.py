"""Smoothing a mask's outline where the image shows no clear edge. There the borders of pieces only follow noise."""

from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import kernel
from tomato_seg.selection.graph import Graph

f32 = np.float32
STRIDE = 0.005  # Between the samples of the mask, in the graph's unit of length. The blur is about as wide.
SOLID = 0.3  # The blurred votes of a thin limb or gap stay under this, and it is left as it is.
CLEAR = 5  # Two pieces meet at a clear edge if their colours differ by this many times the steps inside them.


class Smoother(NamedTuple):
    """What is worked out once for a plane."""

    strides: tuple[int, int]
    samples: np.ndarray  # the pieces at these strides, with two more of them repeated all around
    clear: np.ndarray  # (2, m) pieces that meet at a clear edge

    @classmethod
    def of(cls, pieces: np.ndarray, graph: Graph) -> "Smoother | None":
        """Return None for a volume, or if pixels are wider than the blur."""
        strides = (STRIDE / graph.steps).round().astype(int).tolist()
        if len(strides) != 2 or min(strides) < 1:
            return None
        samples = np.pad(pieces[:: strides[0], :: strides[1]], (2, 3), "edge")
        is_clear = graph.across(graph.colors) > CLEAR * graph.textures[graph.pairs].sum(axis=1)
        return cls(tuple(strides), samples, np.ascontiguousarray(graph.pairs[is_clear].T, np.intp))

    def smooth(self, mask: np.ndarray, pieces: np.ndarray, votes: np.ndarray, is_marked: np.ndarray) -> None:
        """Let each pixel near the outline follow the blurred `votes`, which are positive for the pieces of `mask`."""
        is_free = ~is_marked
        is_free[self.clear[:, np.not_equal(*(votes > 0).take(self.clear))]] = False
        blurred = _blur(self.samples, np.append(f32(0), votes))
        _repaint(mask, pieces, np.append(False, is_free), blurred, _outline_cells(blurred), self.strides)


@kernel
def _blur(samples: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return the mean vote under a binomial window of 5 x 5 samples."""
    height, width = samples.shape[0] - 4, samples.shape[1] - 4
    values, sums, blurred = np.empty(samples.shape, f32), np.empty(width + 4, f32), np.empty((height, width), f32)
    for y in range(height + 4):
        for x in range(width + 4):
            values[y, x] = votes[np.uint32(samples[y, x])] * f32(1 / 256)
    for y in range(height):
        a, b, c, d, e = values[y], values[y + 1], values[y + 2], values[y + 3], values[y + 4]
        for x in range(width + 4):
            sums[x] = a[x] + e[x] + f32(4) * (b[x] + d[x]) + f32(6) * c[x]
        for x in range(width):
            blurred[y, x] = sums[x] + sums[x + 4] + f32(4) * (sums[x + 1] + sums[x + 3]) + f32(6) * sums[x + 2]
    return blurred


def _outline_cells(blurred: np.ndarray) -> np.ndarray:
    """Return the cells between samples that have solid votes of both signs among the 6 x 6 around them."""
    sides = np.zeros(np.add(blurred.shape, 4), np.uint8)
    sides[2:-2, 2:-2] = (blurred > SOLID).view(np.uint8) + 2 * (blurred < -SOLID).view(np.uint8)
    for shift in (1, 2, 2):
        sides = sides[shift:] | sides[:-shift]
        sides = sides[:, shift:] | sides[:, :-shift]
    return np.flatnonzero(sides == 3)


@kernel
def _repaint(
    mask: np.ndarray,
    pieces: np.ndarray,
    is_free: np.ndarray,
    blurred: np.ndarray,
    cells: np.ndarray,
    strides: tuple[int, int],
) -> None:
    """Give the free pixels of these cells the sign that is interpolated from the four samples at their corners."""
    for cell in cells:
        row, column = divmod(cell, blurred.shape[1] - 1)
        top, left = row * strides[0], column * strides[1]
        for y in range(top, min(top + strides[0], mask.shape[0])):
            down = (y - top) / strides[0]
            first = blurred[row, column] * (1 - down) + blurred[row + 1, column] * down
            last = blurred[row, column + 1] * (1 - down) + blurred[row + 1, column + 1] * down
            for x in range(left, min(left + strides[1], mask.shape[1])):
                if is_free[pieces[y, x]]:
                    mask[y, x] = first * strides[1] + (last - first) * (x - left) > 0
