"""From saddles between basins to the tree of merges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.core.tree import MergeTree
from tomato_seg.runtime.jit import kernel


class Saddles(NamedTuple):
    """Edges between basins. Those of equal height are listed by their lower end, then in their upper end's order."""

    basins: np.ndarray  # (m, 2) int32
    heights: np.ndarray  # (m,) the height of each edge's lower end

    @classmethod
    def joined(cls, parts: Sequence["Saddles"]) -> "Saddles":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


def falling_order(values: np.ndarray) -> np.ndarray:
    """Return the int32 indices that sort `values` from high to low, keeping ties in order."""
    if values.dtype != np.float32:
        return np.argsort(-values, kind="stable").astype(np.int32)
    # NumPy sorts plain integers several times faster than it finds a stable order, so pack value and index in one.
    keys = _keys(np.ascontiguousarray(values))
    keys.sort()
    return keys.astype(np.int32)


@kernel
def _keys(values: np.ndarray) -> np.ndarray:
    keys = np.empty(len(values), np.int64)
    for at in range(len(values)):
        bits = np.int64(np.float32(np.float32(0) - values[at]).view(np.int32))
        keys[at] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | at
    return keys


@kernel
def _span(basins: np.ndarray, order: np.ndarray, first: int, count: int) -> np.ndarray:
    """Return the edges of `order` that close no cycle among the `count` basins from `first` on."""
    parent = np.arange(count, dtype=np.int32)
    kept = np.empty(len(order), np.int32)
    size = 0
    for edge in order:
        a, b = basins[np.uint32(edge), 0] - first, basins[np.uint32(edge), 1] - first
        kept[size] = edge
        if min(a, b) < 0 or max(a, b) >= count:
            size += 1
        else:
            a, b = find(parent, a), find(parent, b)
            parent[np.uint32(max(a, b))] = min(a, b)
            size += a != b
    return kept[:size]


def thin(saddles: Saddles, first: int, count: int) -> Saddles:
    """Put saddles in sweep order, and drop those that cannot merge anything, looking at a range of basins only.

    A strip thins its own saddles while they are in the cache, which leaves little for the one serial step.
    """
    kept = _span(saddles.basins, falling_order(saddles.heights), first, count)
    return Saddles(saddles.basins.take(kept, axis=0), saddles.heights.take(kept))


@kernel
def _merge(basins: np.ndarray, heights: np.ndarray, order: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sweep the saddles. A component's root is its elder peak; the younger links to the basin across the saddle."""
    parent = np.arange(len(peaks), dtype=np.int32)
    link = parent.copy()
    turn = np.zeros(len(peaks), np.int32)
    floor = np.full(len(peaks), -np.inf, peaks.dtype)
    for step in range(len(order)):
        edge = np.uint32(order[step])
        a, b = basins[edge, 0], basins[edge, 1]
        root_a, root_b = np.uint32(find(parent, a)), np.uint32(find(parent, b))
        if root_a != root_b:
            a_is_elder = (peaks[root_a] > peaks[root_b]) | ((peaks[root_a] == peaks[root_b]) & (root_a < root_b))
            younger = root_b if a_is_elder else root_a
            parent[younger] = root_a if a_is_elder else root_b
            link[younger] = a if a_is_elder else b
            floor[younger] = heights[edge]
            turn[younger] = step
    return link, turn, floor


def merge_basins(saddles: Saddles, peak_heights: np.ndarray, sizes: np.ndarray) -> MergeTree:
    """Return the persistence tree of basins that are numbered in the index order of their peaks."""
    link, turn, floor = _merge(*saddles, falling_order(saddles.heights), peak_heights)
    return MergeTree(link, np.subtract(peak_heights, floor, dtype=np.float64), turn, sizes, peak_heights, floor)
