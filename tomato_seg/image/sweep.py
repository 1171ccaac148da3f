"""ToMATo on the colour-gated window graph, which is never stored: climb, basins, saddles, persistence."""

import math
import mmap
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import NOWHERE, follow, pointer, tally_part
from tomato_seg.core.persistence import Saddles, merge_strips, thin
from tomato_seg.core.tree import MergeTree
from tomato_seg.density.samples import CHUNK, squared_distances
from tomato_seg.image.grid import Grid
from tomato_seg.image.window import WORD, Window, window_on
from tomato_seg.runtime.jit import bit_count, helper, kernel, trailing_zeros
from tomato_seg.runtime.lanes import COUNTING, LANES, any_lane, filled, load, store, where
from tomato_seg.runtime.memory import TRIFLE, available_bytes
from tomato_seg.runtime.threads import Team

u32, u64 = np.uint32, np.uint64
ONE = u64(1)
BITS = u32(1) << np.arange(WORD, dtype=u32)  # From a table, a bit is set in one instruction; from a shift, in four.
RECENT = 1 << 11  # Slots for the pairs of basins seen lately.


class PixelGraph(NamedTuple):
    """Two pixels are joined if they share a window of this width, and their colours are within the threshold."""

    window: int
    threshold: float = math.inf

    def gating(self, colors: np.ndarray) -> np.ndarray:
        """Return the channels that the sweep has to compare: none, if there is no threshold."""
        return colors if self.threshold < math.inf else colors[:0]


class Sweep(NamedTuple):
    basins: np.ndarray  # the basin at each position of the grid, or NOWHERE
    peaks: np.ndarray  # the position of each basin's peak, ascending
    merges: MergeTree


def sweep(heights: np.ndarray, colors: np.ndarray, graph: PixelGraph, grid: Grid, team: Team) -> Sweep:
    """Cluster the pixels whose height is not NaN."""
    window = window_on(grid, graph.window)
    links, earlier, peaks = climb(heights, graph.gating(colors), graph.threshold, window, grid, team)
    basins = follow(links, peaks, team)

    def survey(start: int, stop: int) -> tuple[Saddles, np.ndarray, tuple]:
        saddles = strip_saddles(start, stop, heights, basins, earlier, peaks, window, grid)
        nearby, tops = _nearby(peaks, start, stop, grid), heights.take(peaks[_between(peaks, start, stop)])
        return saddles, tops, (nearby, *tally_part(basins[start:stop], nearby.start, nearby.stop - nearby.start))

    saddles, tops, tallies = zip(*team.split(survey, grid.start, grid.stop, cost=window.words), strict=True)
    sizes = np.zeros(len(peaks), np.int64)
    for nearby, members, others in tallies:
        sizes[nearby] += members
        np.add.at(sizes, others[:, 0], others[:, 1].astype(np.int64))
    return Sweep(basins, peaks, merge_strips(saddles, tops, sizes, team))


def strip_saddles(
    start: int,
    stop: int,
    heights: np.ndarray,
    basins: np.ndarray,
    earlier: np.ndarray,
    peaks: np.ndarray,
    window: Window,
    grid: Grid,
    located: bool = False,
) -> Saddles:
    """Return the thinned saddles of a strip. If `located`, a third column holds the position of each lower end."""
    nearby = _nearby(peaks, start, stop, grid)
    saddles = find_saddles(start, stop, heights, basins, earlier, window, located)
    return thin(saddles, nearby.start, nearby.stop - nearby.start)


def _nearby(peaks: np.ndarray, start: int, stop: int, grid: Grid) -> slice:
    """Return the basins whose peaks lie in or near a strip. They hold nearly all of its pixels."""
    return _between(peaks, max(start - 8 * grid.start, 0), min(stop + 8 * grid.start, grid.size))


def _between(peaks: np.ndarray, start: int, stop: int) -> slice:
    return slice(*peaks.searchsorted(np.array([start, stop], peaks.dtype)).tolist())


def climb(
    heights: np.ndarray, colors: np.ndarray, threshold: float, window: Window, grid: Grid, team: Team
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pixel's pointer to its densest earlier neighbour, the bits of all its earlier ones, and the peaks."""
    links = grid.framed(NOWHERE, np.int32)
    earlier = _room_for_bits(window, grid)
    # The slack covers float32's rounding, so that a distance of exactly the threshold is an edge.
    limit = np.float32(min(threshold + 2e-5, 1e14) ** 2)
    peaks = team.split(
        _climb, grid.start, grid.stop, heights, colors, limit, window.offsets, links, earlier, cost=window.words
    )
    return links, earlier, np.concatenate(peaks)


def _room_for_bits(window: Window, grid: Grid) -> np.ndarray:
    """Return (words, grid.size) with a bit for each place in the window. Only the margins are sure to be 0."""
    if (need := 4 * window.words * grid.size) <= TRIFLE or window.words == 1:
        return grid.framed(0, u32, window.words)
    if need > (free := available_bytes()):
        raise MemoryError(
            f"a window of {len(window.offsets):,} pixels needs {need / 1e9:,.1f} GB of memory for the shape "
            f"{grid.shape}, and {free / 1e9:,.1f} GB is available; lower window, or use smaller tiles"
        )
    # The margins of a wide window may be half of this. Unlike NumPy's huge pages, plain ones are free until written.
    return np.frombuffer(mmap.mmap(-1, need, access=mmap.ACCESS_COPY), u32).reshape(window.words, -1)


@helper
def _places_in(word: int, places: int) -> range:
    """Return those of the window's first `places` whose bits lie in a word."""
    return range(u64(word * WORD), u64(min((word + 1) * WORD, places)))


@kernel
def _climb(
    start: int,
    stop: int,
    heights: np.ndarray,
    colors: np.ndarray,
    limit: float,
    offsets: np.ndarray,
    links: np.ndarray,
    earlier: np.ndarray,
) -> np.ndarray:
    for at in range(start, stop, LANES):
        here = load(heights, at)
        top, step = filled(heights.dtype.type(-np.inf)), filled(np.int32(0))
        places = len(offsets) if any_lane(here == here) else 0  # A background or a mask costs next to nothing.
        for word in range(len(earlier)):
            bits = filled(u32(0))
            for k in _places_in(word, places):
                there = load(heights, at + offsets[k])
                is_earlier = there >= here if offsets[k] < 0 else there > here
                joined = is_earlier & (squared_distances(colors, at, offsets[k]) <= limit)
                bits = where(joined, bits | BITS[k % u64(WORD)], bits)
                step, top = where(joined & (there > top), offsets[k], step), where(joined & (there > top), there, top)
            store(earlier, word * earlier.shape[1] + at, bits)
        store(links, at, where(here == here, pointer(load(COUNTING, 0) + at + step), NOWHERE))
    peaks, found = np.empty(stop - start + 1, np.int32), u64(0)
    for position in range(u64(start), u64(stop)):
        peaks[found] = position
        found += u64(links[position] == pointer(np.int64(position)))
    return peaks[:found].copy()


def find_saddles(
    start: int,
    stop: int,
    heights: np.ndarray,
    basins: np.ndarray,
    earlier: np.ndarray,
    window: Window,
    located: bool = False,
) -> Saddles:
    """Return the edges between basins that could merge them, from lower ends at positions `start..stop`."""
    crossing, count = _crossings(start, stop, basins, earlier, *window)
    saddles = Saddles(np.empty((count, 2 + located), np.int32), np.empty(count, heights.dtype))
    count = _list_edges(start, crossing, heights, basins, window.offsets, *saddles)
    return Saddles(saddles.basins[:count], saddles.heights[:count])


@kernel
def _crossings(
    start: int,
    stop: int,
    basins: np.ndarray,
    earlier: np.ndarray,
    offsets: np.ndarray,
    shifts: np.ndarray,
    overlaps: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Return the bits of the edges that lead up into another basin and close no triangle, and how many are set.

    If both ends have an earlier neighbour in common, the sweep has joined them through it by the time it reaches their
    own edge. That test is a shift and a mask, and rules out most edges.
    """
    crossing = np.empty((len(earlier), -((start - stop) // LANES) * LANES), u32)
    middle = len(offsets) // 2 // WORD * earlier.shape[1]
    for at in range(start, stop, LANES):
        basin = load(basins, at)
        for word in range(len(earlier)):
            ours, bits = load(earlier, word * earlier.shape[1] + at), filled(u32(0))
            for k in _places_in(word, len(offsets) if any_lane(ours != 0) else 0):
                theirs = load(earlier, middle + at + offsets[k]) << max(shifts[k], 0) >> max(-shifts[k], 0)
                is_new = ((theirs & overlaps[k] & ours) == 0) & (load(basins, at + offsets[k]) != basin)
                bits = where(is_new, bits | BITS[k % u64(WORD)], bits)
            store(crossing, word * crossing.shape[1] + at - start, bits & ours)
    crossing[:, stop - start :] = 0
    words, count = crossing.ravel().view(u64), u64(0)
    for at in range(len(words)):
        count += bit_count(words[at])
    return crossing, int(count)


@kernel
def _list_edges(
    start: int,
    crossing: np.ndarray,
    heights: np.ndarray,
    basins: np.ndarray,
    offsets: np.ndarray,
    pairs: np.ndarray,
    floors: np.ndarray,
) -> int:
    """List the edges in `crossing`, but for those that come after one between the same basins, and return how many.

    The loops avoid branches, which would be as good as random here.
    """
    lowers, uppers = np.empty(CHUNK * len(offsets), u32), np.empty(CHUNK * len(offsets), u32)
    owners, masks = np.empty(CHUNK * len(crossing) + 1, u32), np.empty(CHUNK * len(crossing) + 1, np.int64)
    recent_pairs, recent_lowers = np.full(RECENT, -1), np.full(RECENT, start, u32)
    size = u64(0)
    for low in range(0, crossing.shape[1], CHUNK):
        if len(crossing) == 1:  # A constant count unrolls the loop.
            found = _owners(start, crossing, 1, low, owners, masks)
        else:
            found = _owners(start, crossing, len(crossing), low, owners, masks)
        count = entry = kept = u64(0)
        while entry < found:
            bits = masks[entry]
            lowers[count] = owners[entry]
            uppers[count] = owners[entry] + offsets[u64((bits >> WORD) * WORD + trailing_zeros(bits))]
            masks[entry] = bits = bits & (bits - 1)
            entry += u64(u32(bits) == 0)
            count += ONE
        for edge in range(count):
            lower, upper = lowers[edge], uppers[edge]
            a, b = min(basins[lower], basins[upper]), max(basins[lower], basins[upper])
            pair, slot = np.int64(a) << 32 | b, u64((a * 61 + b) & (RECENT - 1))
            rival = recent_lowers[slot]
            is_first = (recent_pairs[slot] != pair) | (heights[lower] > heights[rival]) | (lower == rival)
            recent_pairs[slot], recent_lowers[slot] = pair, lower if is_first else rival
            lowers[kept], uppers[kept] = lower, upper
            kept += u64(is_first)
        _put_in_sweep_order(lowers, uppers, kept, heights)
        for edge in range(kept):
            pairs[size, pairs.shape[1] - 1] = lowers[edge]  # Stays only where there is a third column.
            pairs[size, 0], pairs[size, 1] = basins[lowers[edge]], basins[uppers[edge]]
            floors[size] = heights[lowers[edge]]
            size += ONE
    return int(size)


@helper
def _put_in_sweep_order(lowers: np.ndarray, uppers: np.ndarray, count: Any, heights: np.ndarray) -> None:
    """Sort the edges of each lower end by the falling height of their upper ends."""
    for edge in range(ONE, count):
        lower, upper, at = lowers[edge], uppers[edge], u64(edge)
        while at and (lower == lowers[at - ONE]) & (heights[upper] > heights[uppers[at - ONE]]):
            uppers[at] = uppers[at - ONE]
            at -= ONE
        uppers[at] = upper


@helper
def _owners(start: int, crossing: np.ndarray, words: int, low: int, owners: np.ndarray, masks: np.ndarray) -> Any:
    """List the words of a chunk that have a bit set, each with its pixel, and return how many."""
    found = u64(0)
    for i in range(u64(low), u64(min(low + CHUNK, crossing.shape[1]))):
        for word in range(words):
            bits = crossing[word, i]
            owners[found], masks[found] = u64(start) + i, word << WORD | bits
            found += u64(bits != 0)
    return found
