"""Joining the patches of a label image by colour: small ones into large ones, and large ones down to a count."""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.core.persistence import falling_order
from tomato_seg.density.samples import run
from tomato_seg.image.contacts import as_pairs, touching_pairs
from tomato_seg.image.grid import Grid, row_start
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

COLOR_STEPS = np.float32(1 << 16)  # Colours are summed in fixed point, so that no order of summing changes a mean.
NEVER = 1 << 62


class Patches(NamedTuple):
    """The segments of a label image, indexed by label. Patch 0 is the unlabelled rest, and touches nothing."""

    sums: np.ndarray  # (n, 1 + channels) int64: the pixel count, then the summed colour
    pairs: np.ndarray  # (m, 2) int32 patches that touch, sorted

    @classmethod
    def of(cls, labels: np.ndarray, colors: np.ndarray, grid: Grid, team: Team) -> "Patches":
        """Measure `labels`, which has the image's shape."""
        count = int(labels.max()) + 1
        return cls(*team.run(lambda: color_sums(labels, count, colors, grid), lambda: touching_pairs(labels, team)))

    @property
    def sizes(self) -> np.ndarray:
        return self.sums[:, 0]

    def by_similarity(self) -> np.ndarray:
        """Return the pairs with the most similar mean colours first, and ties in order."""
        return self.pairs.take(falling_order(pair_similarities(self.sums, self.pairs)), axis=0)

    def absorb_small(self, min_size: int, *, grow: bool = False) -> np.ndarray:
        """Return the group of each patch once the small ones have joined what they touch, most similar first.

        Two large patches never join. Small ones that add up to `min_size` stand on their own only with `grow`.
        """
        sizes = self.sizes.copy()
        return unite(self.by_similarity(), sizes >= min_size, sizes, min_size if grow else NEVER, NEVER)

    def join_similar(self, joins: int, apart: int = NEVER) -> np.ndarray:
        """Return the group of each patch after up to this many joins, most similar first, of no two of size `apart`."""
        return unite(self.by_similarity(), self.sizes >= apart, self.sizes.copy(), NEVER, joins)

    def grouped(self, groups: np.ndarray) -> "Patches":
        """Return the patches that `groups` makes of these; group 0 is unlabelled."""
        sums = np.zeros((groups.max() + 1, self.sums.shape[1]), np.int64)
        return Patches(sums, as_pairs(_regroup(self.sums, self.pairs, groups, sums)))


@kernel
def _regroup(sums: np.ndarray, pairs: np.ndarray, groups: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Add `sums` into `totals`, and return the keys of the pairs of groups that touch."""
    for patch in range(len(sums)):
        for column in range(sums.shape[1]):
            totals[np.uint32(groups[patch]), column] += sums[patch, column]
    keys, size = np.empty(len(pairs) + 1, np.int64), np.uint64(0)
    for k in range(len(pairs)):
        a, b = groups[np.uint32(pairs[k, 0])], groups[np.uint32(pairs[k, 1])]
        keys[size] = np.int64(min(a, b)) << 32 | max(a, b)
        size += np.uint64((a != b) & (min(a, b) > 0))
    return keys[:size]


def color_sums(labels: np.ndarray, count: int, colors: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the pixel count and the summed colour of each label below `count`."""
    sums = np.zeros((count, 1 + len(colors)), np.int64)
    _add_colors(labels.reshape(-1, grid.width), colors, grid, sums)
    return sums


@kernel
def _add_colors(rows: np.ndarray, colors: np.ndarray, grid: Grid, sums: np.ndarray) -> None:
    """Add each run of one label at once, as a difference of running sums along its row."""
    ends = np.empty(grid.width + 1, np.uint64)
    steps, running = np.empty(grid.width, np.int32), np.zeros(grid.width + 1, np.int64)
    for row in range(len(rows)):
        labels, count = rows[row], np.uint64(0)
        for x in range(1, grid.width):
            ends[count] = x
            count += np.uint64(labels[x] != labels[x - 1])
        ends[count] = grid.width
        for column in range(sums.shape[1]):
            if column:
                values, total = run(colors[column - 1], row_start(grid, row), grid.width), np.int64(0)
                for x in range(grid.width):
                    steps[x] = np.int32(min(values[x], np.float32(32_000)) * COLOR_STEPS)
                for x in range(grid.width):
                    total += steps[x]
                    running[x + 1] = total
            low = np.uint64(0)
            for end in ends[: count + np.uint64(1)]:
                sums[np.uint32(labels[low]), column] += running[end] - running[low] if column else np.int64(end - low)
                low = end


@kernel
def pair_similarities(sums: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return minus the squared distance between the mean colours of each pair."""
    similarities = np.empty(len(pairs), np.float32)
    for k in range(len(pairs)):
        a, b = np.uint32(pairs[k, 0]), np.uint32(pairs[k, 1])
        share_a, share_b, squared = 1 / sums[a, 0], 1 / sums[b, 0], 0.0
        for column in range(1, sums.shape[1]):
            squared += (sums[a, column] * share_a - sums[b, column] * share_b) ** 2
        similarities[k] = -squared
    return similarities


@kernel
def unite(pairs: np.ndarray, settled: np.ndarray, sizes: np.ndarray, enough: int, joins: int) -> np.ndarray:
    """Join up to `joins` of `pairs` in order, but never two `settled` groups; a group settles at a size of `enough`.

    Returns the group of each patch, numbered in the order of their first patches.
    """
    parent = np.arange(len(sizes), dtype=np.int32)
    for k in range(len(pairs)):
        a, b = np.uint32(find(parent, pairs[k, 0])), np.uint32(find(parent, pairs[k, 1]))
        if joins > 0 and a != b and not (settled[a] and settled[b]):
            a, b = min(a, b), max(a, b)
            parent[b] = a
            sizes[a] += sizes[b]
            settled[a] |= settled[b] or sizes[a] >= enough
            joins -= 1
    count = 0
    for patch in range(len(parent)):
        is_first = parent[patch] == patch
        parent[patch] = count if is_first else parent[parent[patch]]
        count += is_first
    return parent
