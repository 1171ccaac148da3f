"""From saddles between basins to the tree of merges."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.core.tree import MergeTree
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

MANY_SADDLES = 1 << 14  # Fewer are swept before threads could wake.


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


class SweepState(NamedTuple):
    """The state of a sweep, with an entry for each basin. A component's root is its elder peak."""

    peak: np.ndarray
    parent: np.ndarray
    link: np.ndarray
    turn: np.ndarray
    floor: np.ndarray
    is_open: np.ndarray  # whether a saddle that this sweep has not followed may have joined it to a higher peak

    @classmethod
    def start(cls, peak: np.ndarray) -> "SweepState":
        own, floor = np.arange(len(peak), dtype=np.int32), np.full(len(peak), -np.inf, peak.dtype)
        return cls(peak, own, own.copy(), np.zeros_like(own), floor, np.zeros(len(peak), bool))

    def finish(self, saddles: Saddles, order: np.ndarray, sizes: np.ndarray) -> MergeTree:
        """Sweep the last saddles, and return the tree."""
        self.is_open[:] = False
        _merge(saddles, order, 0, len(self.peak), self)
        level = np.subtract(self.peak, self.floor, dtype=np.float64)
        return MergeTree(self.link, level, self.turn, sizes, self.peak, self.floor)


@kernel
def _merge(saddles: Saddles, order: np.ndarray, first: int, stop: int, state: SweepState) -> np.ndarray:
    """Sweep the saddles among the basins `first..stop`. The younger peak links to the basin across the saddle.

    Return those that must wait: they lead to other basins, or their younger side is open and might prove the elder.
    """
    peak, parent, link, turn, floor, is_open = state
    waiting, count = np.empty(len(order), np.int32), 0
    for edge in order:
        a, b = saddles.basins[np.uint32(edge), 0], saddles.basins[np.uint32(edge), 1]
        if first <= min(a, b) and max(a, b) < stop:
            root_a, root_b = np.uint32(find(parent, a)), np.uint32(find(parent, b))
            if root_a == root_b:
                continue
            a_is_elder = (peak[root_a] > peak[root_b]) | ((peak[root_a] == peak[root_b]) & (root_a < root_b))
            younger = root_b if a_is_elder else root_a
            if not is_open[younger]:
                parent[younger], link[younger] = root_a if a_is_elder else root_b, a if a_is_elder else b
                floor[younger], turn[younger] = saddles.heights[np.uint32(edge)], edge
                continue
        waiting[count], count = edge, count + 1
        for end in (a, b):
            if first <= end < stop:
                is_open[find(parent, end)] = True
    return waiting[:count]


def merge_basins(saddles: Saddles, peak_heights: np.ndarray, sizes: np.ndarray) -> MergeTree:
    """Return the persistence tree of basins that are numbered in the index order of their peaks."""
    return SweepState.start(peak_heights).finish(saddles, falling_order(saddles.heights), sizes)


def merge_strips(
    strips: Sequence[Saddles], peak_heights: Sequence[np.ndarray], sizes: np.ndarray, team: Team
) -> MergeTree:
    """Like `merge_basins`, from the thinned saddles of each strip and the heights of the peaks that lie in it.

    Most merges are certain whatever the other strips hold, so threads make those first.
    """
    saddles, state = Saddles.joined(strips), SweepState.start(np.concatenate(peak_heights))
    if len(saddles.heights) < MANY_SADDLES:
        return state.finish(saddles, falling_order(saddles.heights), sizes)
    edges = [0, *accumulate(len(strip.heights) for strip in strips)]
    basins = [0, *accumulate(map(len, peak_heights))]

    def open_others(at: int) -> None:
        ends = strips[at].basins.ravel()
        state.is_open[ends[(ends < basins[at]) | (ends >= basins[at + 1])]] = True

    def merge_own(at: int) -> np.ndarray:
        return _merge(saddles, np.arange(edges[at], edges[at + 1], dtype=np.int32), *basins[at : at + 2], state)

    team.map(open_others, range(len(strips)))
    left = np.concatenate(team.map(merge_own, range(len(strips))))
    return state.finish(saddles, left[falling_order(saddles.heights[left])], sizes)
