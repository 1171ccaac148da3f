"""Merge touching regions, cheapest first, until each island is one."""

from typing import NamedTuple

import numpy as np

from tomato_seg.methods.regions import cues
from tomato_seg.methods.regions.cost import INNER_COST, N_CUES, by_cue, describe, remember, score, update_profile
from tomato_seg.methods.regions.cues import LENGTH, NORMAL, SIZE, RegionGraph
from tomato_seg.runtime.jit import helper, kernel

GROWTH = 1.25  # All borders of a region are scored again once it has grown this much, so a huge one is not quadratic.
NONE = -1
GONE = 1 << 62


class Merges(NamedTuple):
    """In order: the region that ends, the one that takes it in, and the highest cost so far."""

    absorbed: np.ndarray
    kept: np.ndarray
    levels: np.ndarray


def merge_regions(graph: RegionGraph, scorer: np.ndarray, ndim: int, log: np.ndarray | None = None) -> Merges:
    """Return every merge. `graph` is used up. Rows of `log` get the cues, regions and step of each border scored."""
    pixels = graph.regions[:, SIZE].sum()
    return Merges(*_merge(*graph, by_cue(scorer), pixels, ndim < 3, log))


@helper
def _enter(queue: np.ndarray, border: int, key: int) -> None:
    """Set a border's key in a tournament whose least key is `queue[1]`. Unlike a heap it needs no branches."""
    at = np.uint64(len(queue) // 2 + border)
    while at:
        queue[at] = key
        key, at = min(key, queue[at ^ np.uint64(1)]), at >> np.uint64(1)


@helper
def _remove(border: int, ends: np.ndarray, queue: np.ndarray) -> None:
    ends[2 * border] = ends[2 * border + 1] = NONE
    _enter(queue, border, GONE)


@helper
def _tidy(region: int, heads: np.ndarray, following: np.ndarray, ends: np.ndarray, out: np.ndarray) -> int:
    """List the live border ends of a region in `out`, and unlink the dead. End `e` is a side of border `e // 2`."""
    count, end = 0, heads[region]
    heads[region] = NONE
    while end != NONE:
        after = following[end]
        if ends[end] == region:
            out[count] = end
            following[end], heads[region] = heads[region], end
            count += 1
        end = after
    return count


@helper
def _end_towards(region: int, other: int, heads: np.ndarray, following: np.ndarray, ends: np.ndarray) -> int:
    """Return the end at `region` of its border with `other`, or NONE. Walking both lists costs only the shorter."""
    ours, theirs = heads[region], heads[other]
    while ours != NONE and theirs != NONE:
        if ends[ours ^ 1] == other:
            return ours
        if ends[theirs ^ 1] == region:
            return theirs ^ 1
        ours, theirs = following[ours], following[theirs]
    return NONE


@kernel
def _merge(
    regions: np.ndarray,
    borders: np.ndarray,
    pairs: np.ndarray,
    context: np.ndarray,
    scorer: np.ndarray,
    pixels: float,
    flat: bool,
    log: np.ndarray | None,
) -> tuple[np.ndarray, ...]:
    count, ends = len(regions), pairs.reshape(-1)
    heads, following = np.full(count, NONE), np.empty(len(ends), np.int64)
    for end in range(len(ends)):
        following[end], heads[ends[end]] = heads[ends[end]], end
    profiles = np.zeros((count + 1, regions.shape[1]), np.float32)  # Lanes read past the last region.
    for region in range(count):
        update_profile(regions, region, pixels, profiles)
    rescored_at, changed = np.zeros(count, np.float32), np.zeros(count, np.int64)
    costs, scored = np.empty(len(borders), np.float32), np.zeros(len(borders), np.int64)
    bits, values = costs.view(np.int32), np.empty(N_CUES, np.float32)
    values[-len(context) :] = context
    absorbed, kept, levels = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)

    queue = np.full(2 * len(borders) + 2, GONE)
    waiting, pending = np.arange(0, 2 * len(ends) + 2, 2), len(borders)
    step = logged = 0
    level = np.float32(0)
    while True:
        for end in waiting[:pending]:
            border = end >> 1
            a, b = ends[end], ends[end ^ 1]
            describe(regions, profiles, np.uint32(a), np.uint32(b), borders, np.uint64(border), flat, values)
            costs[border], scored[border] = score(values, scorer), step
            remember(borders, border, values, costs[border], step == 0)
            _enter(queue, border, np.int64(bits[border]) << 32 | border)
            if log is not None and logged < len(log):
                log[logged, :N_CUES] = values
                log[logged, N_CUES], log[logged, N_CUES + 1], log[logged, N_CUES + 2] = a, b, step
                logged += 1

        if queue[1] == GONE:
            return absorbed[:step], kept[:step], levels[:step]
        border = queue[1] & 0xFFFFFFFF
        small, large = ends[2 * border], ends[2 * border + 1]
        if scored[border] < max(changed[small], changed[large]):
            waiting[0], pending = 2 * border, 1
            continue

        if regions[small, SIZE] > regions[large, SIZE]:
            small, large = large, small
        level = max(level, costs[border])
        absorbed[step], kept[step], levels[step] = small, large, level
        step += 1
        _remove(border, ends, queue)
        for column in range(regions.shape[1]):
            regions[large, column] += regions[small, column]
        regions[large, cues.PERIMETER] -= 2 * borders[border, LENGTH]
        regions[large, cues.OUTLINE] -= 2 * borders[border, cues.SLOPES + 1]
        update_profile(regions, large, pixels, profiles)
        share = regions[small, SIZE] / regions[large, SIZE]
        profiles[large, INNER_COST] += np.float32(2) * share * (costs[border] - profiles[large, INNER_COST])
        changed[large] = step

        pending = _tidy(small, heads, following, ends, waiting)
        for at in range(pending):
            end = waiting[at]
            twin = _end_towards(large, ends[end ^ 1], heads, following, ends)
            if twin == NONE:
                ends[end], following[end], heads[large] = large, heads[large], end
                continue
            sign = np.float32(-1 if (twin ^ end) & 1 else 1)
            for column in range(borders.shape[1]):
                borders[twin >> 1, column] += borders[end >> 1, column] * (sign if column >= NORMAL else np.float32(1))
            _remove(end >> 1, ends, queue)
            waiting[at] = twin
        if regions[large, SIZE] > GROWTH * rescored_at[large]:
            rescored_at[large], pending = regions[large, SIZE], _tidy(large, heads, following, ends, waiting)
