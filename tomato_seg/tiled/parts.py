"""What a tile knows of its segments, and how the tiles' knowledge is put together.

Each stage of the stitching has one shape. Every tile settles what it can by itself, leaves the result in a
`PendingTile`, and reports only the parts that it shares with others. One global step joins those, and hands each tile
the whole segment to which each of its shared parts belongs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tomato_seg.image.contacts import distinct
from tomato_seg.image.paint import relabel
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.graph import Task
from tomato_seg.tiled.spill import Packed, SpillStore

DROPPED = -1  # The key of what gets label 0.


class Parts(NamedTuple):
    """Segments or pieces of them. Positions count through the whole image in C order."""

    key: np.ndarray  # int64; a position that names the segment in every tile, and orders the labels as in memory
    peak: np.ndarray  # int64; the position of the highest pixel
    height: np.ndarray  # float64
    prominence: np.ndarray  # float64; NaN where the highest pixel is no peak
    sums: np.ndarray  # as in `Patches`; only the pixel count unless colours are needed

    @classmethod
    def joined(cls, lists: Sequence["Parts"]) -> "Parts":
        return cls(*map(np.concatenate, zip(*lists, strict=True)))

    def take(self, rows: np.ndarray) -> "Parts":
        return Parts(*(column.take(rows, axis=0) for column in self))

    def grouped(self, groups: np.ndarray) -> "Parts":
        """Return one part for each of the `groups`, numbered from 0: the least key, the highest peak, all the sums."""
        best, key, sums = _group(groups.astype(np.int32, copy=False), groups.max(initial=-1) + 1, *self[:3], self.sums)
        return Parts(key, self.peak[best], self.height[best], self.prominence[best], sums)

    def in_order(self, groups: np.ndarray, *, by_peak: bool = False) -> tuple["Parts", np.ndarray]:
        """Return the `grouped` parts by rising key, and the row of each part. `by_peak` makes the peak the key."""
        wholes = self.grouped(groups)
        if by_peak:
            wholes = wholes._replace(key=wholes.peak)
        order = np.argsort(wholes.key, kind="stable")
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        return wholes.take(order), rank[groups]


@kernel
def _group(
    groups: np.ndarray, count: int, keys: np.ndarray, peaks: np.ndarray, heights: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    best, least = np.full(count, -1), np.empty(count, np.int64)
    totals = np.zeros((count, sums.shape[1]), np.int64)
    for part, group in enumerate(groups):
        top = best[group]
        least[group] = keys[part] if top < 0 else min(least[group], keys[part])
        if top < 0 or heights[part] > heights[top] or (heights[part] == heights[top] and peaks[part] < peaks[top]):
            best[group] = part
        for column in range(sums.shape[1]):
            totals[group, column] += sums[part, column]
    return best, least, totals


class SizeFilter(NamedTuple):
    """Which whole segments stay."""

    min_size: int
    min_height: float = -np.inf

    def __call__(self, parts: Parts) -> Parts:
        passes = (parts.sums[:, 0] >= self.min_size) & (parts.height >= self.min_height)
        return parts._replace(key=np.where(passes, parts.key, DROPPED))


class Segments(NamedTuple):
    """The whole segments that one tile sees, by rising key. Row 0 is the unlabelled rest."""

    parts: Parts
    is_shared: np.ndarray
    rows: np.ndarray  # the row for each value of `image`
    image: Packed  # over the tile and one pixel around it

    def paint(self, values: np.ndarray | None = None) -> np.ndarray:
        """Return the image of the rows, or of a value per row."""
        table = self.rows if values is None else values[self.rows]
        return relabel(self.image.get(), table, Team(1)) if table.dtype == np.int32 else table[self.image.get()]


class PendingTile(NamedTuple):
    """A tile after a stage, as it waits for the global step."""

    table: Packed  # the parts, which of them are shared, and the part for each value of `image`
    image: Packed

    @classmethod
    def of(
        cls, image: np.ndarray, parts: Parts, shared: np.ndarray, keep: SizeFilter, store: SpillStore
    ) -> "PendingTile":
        """Store an image of rows of `parts`, less the finished segments that the filter drops."""
        stays = keep(parts).key != DROPPED
        stays[0] = stays[shared] = True
        rows = np.cumsum(stays, dtype=np.int32) - 1
        image = relabel(np.ascontiguousarray(image), rows * stays, Team(1))
        table = parts.take(np.flatnonzero(stays)), rows[shared], np.arange(rows[-1] + 1, dtype=np.int32)
        return cls(store.put(table), store.put(image))

    def settle(self, wholes: Parts) -> Segments:
        """Return the tile's segments, given the whole of each shared part."""
        parts, shared, rows = self.table.get()
        for column, whole in zip(parts, wholes, strict=True):
            column[shared] = whole
        _, first, segment = np.unique(parts.key, return_index=True, return_inverse=True)
        is_shared = np.zeros(len(first), bool)
        is_shared[segment[shared]] = True
        return Segments(parts.take(first), is_shared, segment[rows].astype(np.int32), self.image)


Stage = list[Task]  # The `Segments` of each tile.
Seams = dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]]


def cut_seams(image: np.ndarray, outer: Box, tile: Box, reach: int, tiling: Tiling, shared: np.ndarray) -> Seams:
    """Return, by neighbouring tile, the shared parts on our side of the border and on its side, counted from 1."""
    numbers = np.zeros(max(image.max(), shared.max(initial=0)) + 1, np.min_scalar_type(len(shared)))
    numbers[shared] = np.arange(1, len(shared) + 1)
    grown = tile.grown(reach)
    return {
        other.start: (
            numbers[image[(other.grown(reach) & tile).inside(outer)]],
            numbers[image[(grown & other).inside(outer)]],
        )
        for other in tiling.under(grown)
        if other != tile
    }


def near_seams(image: np.ndarray, outer: Box, tile: Box, reach: int, count: int) -> np.ndarray:
    """Return which of the `count` values of an image over `outer` occur within `reach` of a border between tiles."""
    grown = tile.grown(reach)
    start = tuple(min(low + reach, high) if low else 0 for low, high in zip(tile.start, tile.stop, strict=True))
    ends = zip(start, tile.stop, tile.whole, strict=True)
    inner = Box(start, tuple(max(high - reach, low) if high < end else end for low, high, end in ends), tile.whole)
    found = np.zeros(count, bool)
    for strip in grown.around(inner):
        found[image[grown.inside(outer)][strip]] = True
    found[0] = False
    return found


def sew(seams: Sequence[Seams], firsts: np.ndarray, tiling: Tiling) -> np.ndarray:
    """Return a group for each shared part, the same for all that hold one pixel. A tile's parts start at `firsts`."""
    places = {box.start: place for place, box in enumerate(tiling.boxes)}
    keys = [np.empty(0, np.int64)]
    for start, place in places.items():
        for other, (ours, _) in seams[place].items():
            theirs = seams[places[other]][start][1]
            a, b = (side[ours > 0].astype(np.int64) - 1 for side in (ours, theirs))
            keys.append(distinct((a + firsts[place]) << 32 | (b + firsts[places[other]])))
    ends = [end.astype(np.int32) for end in np.divmod(np.concatenate(keys), 1 << 32)]
    graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(firsts[-1], firsts[-1]))
    return connected_components(graph, directed=False)[1]


def first_rows(lists: Sequence[Parts]) -> np.ndarray:
    """Return where each tile's parts start among those of all tiles, and where the last end."""
    firsts = np.cumsum([0, *(len(parts.key) for parts in lists)])
    if firsts[-1] >= 2**31 - 2:
        raise ValueError("over 2 billion segments cross the borders of the tiles; use a larger tile_size")
    return firsts


def wholes_by_tile(wholes: Parts, groups: np.ndarray, firsts: np.ndarray) -> list[Parts]:
    """Return, for each tile, the whole that each of its shared parts belongs to."""
    return [wholes.take(own) for own in np.split(groups, firsts[1:-1])]
