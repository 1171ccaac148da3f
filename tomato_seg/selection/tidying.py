"""Dropping the crumbs of an object and filling its doubtful holes, unless a mark asks for them."""

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.runtime.jit import kernel
from tomato_seg.selection.cues import Marks
from tomato_seg.selection.detail import Detail

CRUMB = 0.1  # A loose part without a mark needs this share of the size of the largest.
HOLE = -3  # A hole without a mark is filled unless its mean log odds are lower.


def tidied(odds: np.ndarray, marks: Marks, detail: Detail) -> np.ndarray:
    """Return the pieces of the object, given their log odds."""
    graph, is_open = detail.graph, marks.off | detail.at_frame
    if marks.box:
        for along, start, stop in zip(graph.centers.T, marks.box.start, marks.box.stop, strict=True):
            is_open |= (along < start) | (along > stop - 1)
    return _tidy(marks.taken(odds), marks.on, is_open, graph.pairs, graph.sizes, odds)


@kernel
def _tidy(
    taken: np.ndarray, is_on: np.ndarray, is_open: np.ndarray, pairs: np.ndarray, sizes: np.ndarray, odds: np.ndarray
) -> np.ndarray:
    """Judge each connected part of `taken`, and of the rest. A part of the rest that `is_open` is no hole."""
    parent, sums, largest = np.arange(len(taken), dtype=np.int32), np.zeros(len(taken)), 0.0
    for pair in range(len(pairs)):
        if taken[pairs[pair, 0]] == taken[pairs[pair, 1]]:
            a, b = find(parent, pairs[pair, 0]), find(parent, pairs[pair, 1])
            parent[max(a, b)] = min(a, b)
    is_fixed, out = np.zeros(len(taken), np.bool_), taken.copy()
    for piece in range(len(taken)):
        root = parent[piece] = parent[parent[piece]]
        sums[root] += sizes[piece] * (1 if taken[piece] else odds[piece] - HOLE)
        is_fixed[root] |= is_on[piece] if taken[piece] else is_open[piece]
        largest = max(largest, sums[root] * taken[piece])
    for piece, root in enumerate(parent):
        if not is_fixed[root]:
            out[piece] = sums[root] >= CRUMB * largest if taken[piece] else sums[root] > 0
    return out
