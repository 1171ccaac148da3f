"""Merge touching regions, cheapest first, until each island is one.

One early merge can change all that follow, so several scorers each do this, and the result is what they agree on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.methods.regions.cues import N_CUES, Traits, describe, remember, update_profile
from tomato_seg.methods.regions.features.cues import FeatureSums, describe_features
from tomato_seg.methods.regions.rows import add_row, add_to_row, columns, get_row, set_row
from tomato_seg.methods.regions.scorer import log_odds
from tomato_seg.methods.regions.sums import NORMAL, BorderSums, Context, RegionGraph, RegionSums
from tomato_seg.runtime.jit import helper, kernel

f32, u32 = np.float32, np.uint32
TINY = f32(1e-6)
GROWTH = 1.25  # All borders of a region are scored again once it has grown this much, so a huge one is not quadratic.
NONE = -1
GONE = 1 << 62
NONE_GIVEN = np.empty((0, 0), f32)


class Merges(NamedTuple):
    """In order: the region that ends, the one that takes it in, and the level."""

    absorbed: np.ndarray
    kept: np.ndarray
    levels: np.ndarray

    def then(self, later: "Merges", names: np.ndarray) -> "Merges":
        """Return these merges followed by `later` ones, whose regions have these `names` here."""
        absorbed, kept = np.append(self.absorbed, names[later.absorbed]), np.append(self.kept, names[later.kept])
        return Merges(absorbed, kept, np.maximum.accumulate(np.append(self.levels, later.levels)))


def merge_regions(graph: RegionGraph, scorer: np.ndarray, log: np.ndarray | None = None) -> Merges:
    """Return the merges of one scorer, each at the highest cost so far.

    If the graph has features, the table of a second scorer follows the first. It sees all cues, and adds to the odds.
    Rows of `log` get the two regions, the step and the cues of each border that is scored.
    """
    return _merged(graph, scorer, np.empty((len(graph.pairs), 0), f32), NONE_GIVEN if log is None else log)


def consensus(graph: RegionGraph, votes: Sequence[Merges]) -> Merges:
    """Return the merges by the mean, along each border and over `votes`, of the level at which its faces disappear."""
    levels = np.stack([own.levels[meeting_steps(own, len(graph.regions), graph.pairs)] for own in votes], 1, dtype=f32)
    return _merged(graph, NONE_GIVEN, levels * columns(graph.borders, BorderSums).length[:, None], NONE_GIVEN)


def _merged(graph: RegionGraph, scorer: np.ndarray, votes: np.ndarray, log: np.ndarray) -> Merges:
    pixels, power = columns(graph.regions, RegionSums).size.sum(), f32(1 / 2 if graph.ndim < 3 else 2 / 3)
    copies = (part.copy() for part in (graph.regions, graph.borders, graph.pairs))
    features = graph.features.copy() if graph.features and len(scorer) else None
    absorbed, kept, costs = _merge(*copies, features, Context(*graph.context), scorer, votes, pixels, power, log)
    return Merges(absorbed, kept, np.maximum.accumulate(costs))


@kernel
def meeting_steps(merges: Merges, count: int, pairs: np.ndarray) -> np.ndarray:
    """Return the step at which each pair falls into one region: -1 if it always was, and one past the last if never."""
    absorbed, kept, _ = merges
    parent, ends_at = np.arange(count), np.full(count, len(absorbed))
    for step in range(len(absorbed)):
        parent[absorbed[step]], ends_at[absorbed[step]] = kept[step], step
    steps = np.full(len(pairs), -1)
    for k in range(len(pairs)):
        a, b = np.int64(pairs[k, 0]), np.int64(pairs[k, 1])
        while a != b and steps[k] < len(absorbed):  # The smaller side is the one absorbed, so these paths are short.
            if ends_at[a] > ends_at[b]:
                a, b = b, a
            steps[k], a = ends_at[a], parent[a]
    return steps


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


@helper
def _chance(odds: float) -> np.float32:
    return f32(1) / (f32(1) + np.exp(-odds))


@helper
def _size(regions: np.ndarray, region: int) -> float:
    return get_row(regions, region, RegionSums).size


@helper
def _absorb(
    regions: np.ndarray, small: int, large: int, between: BorderSums, cost: float, pixels: float, profiles: np.ndarray
) -> None:
    add_row(regions, small, regions, large)
    lost = RegionSums(0, 0, 0, 0, perimeter=-2 * between.length, outline=-2 * between.light_slope, frame=0)
    add_to_row(regions, large, lost)
    inner_cost = get_row(profiles, large, Traits).inner_cost
    inner_cost += f32(2) * _size(regions, small) / _size(regions, large) * (cost - inner_cost)
    update_profile(regions, large, pixels, inner_cost, profiles)


@helper
def _agreed_cost(
    small: int,
    border: int,
    regions: np.ndarray,
    borders: np.ndarray,
    votes: np.ndarray,
    heads: np.ndarray,
    following: np.ndarray,
    ends: np.ndarray,
    least: np.ndarray,
) -> float:
    """Return the mean vote on a border, less what the votes' disagreement adds to the life of its `small` region.

    If half of them give a sliver to one side and half to the other, both its borders have a high mean, though no vote
    keeps it. So a region's cheapest border costs the mean of each vote's own cheapest.
    """
    least[:] = np.inf
    own, cheapest, end = f32(0), f32(np.inf), heads[small]
    while end != NONE:
        if ends[end] == small and _size(regions, ends[end ^ 1]) >= _size(regions, small):
            share, total = f32(1) / get_row(borders, end >> 1, BorderSums).length, f32(0)
            for vote in range(len(least)):
                level = votes[end >> 1, vote] * share
                least[vote], total = min(least[vote], level), total + level
            own, cheapest = total if end >> 1 == border else own, min(cheapest, total)
        end = following[end]
    return (own - cheapest + least.sum()) / f32(len(least))


@kernel
def _merge(
    regions: np.ndarray,
    borders: np.ndarray,
    pairs: np.ndarray,
    features: FeatureSums | None,
    context: Context,
    scorer: np.ndarray,
    votes: np.ndarray,
    pixels: float,
    power: float,
    log: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Costs come from the `scorer` or, if there is none, from `votes`: sums of levels along each border."""
    count, ends = len(regions), pairs.reshape(-1)
    heads, following = np.full(count, NONE), np.empty(len(ends), np.int64)
    for end in range(len(ends)):
        following[end], heads[ends[end]] = heads[ends[end]], end
    profiles = np.zeros((count + 1, regions.shape[1]), np.float32)  # Lanes read past the last region.
    for region in range(count):
        update_profile(regions, region, pixels, f32(0), profiles)
    rescored_at, changed = np.zeros(count, np.float32), np.zeros(count, np.int64)
    costs, scored = np.empty(len(borders), np.float32), np.zeros(len(borders), np.int64)
    correction = scorer[N_CUES + 3 :]
    values = np.empty((1, max(len(correction) - 3, N_CUES)), f32)
    bits, least = costs.view(np.int32), np.empty(votes.shape[1], f32)
    absorbed, kept, levels = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)

    queue = np.full(2 * len(borders) + 2, GONE)
    waiting, pending = np.arange(0, 2 * len(ends) + 2, 2), len(borders)
    step = logged = 0
    while True:
        for end in waiting[:pending]:
            border = end >> 1
            a, b = u32(ends[end]), u32(ends[end ^ 1])
            a, b = (a, b) if _size(regions, a) <= _size(regions, b) else (b, a)
            if len(scorer):
                seen = describe(regions, profiles, a, b, borders, np.uint64(border), context, power)
                set_row(values, 0, seen)
                odds = log_odds(values, 0, N_CUES, scorer)
                cost = _chance(odds)
                remember(borders, np.uint64(border), seen[0], cost, step == 0)
                if features is not None:
                    sizes, length = (_size(regions, a), _size(regions, b)), get_row(borders, border, BorderSums).length
                    describe_features(features, a, b, sizes, border, length, odds, values[0, N_CUES:])
                    cost = _chance(odds + log_odds(values, 0, values.shape[1], correction))
                if logged < len(log):
                    set_row(log, logged, (a, b, step))
                    for cue in range(values.shape[1]):
                        log[logged, 3 + cue] = values[0, cue]
                    logged += 1
            else:
                cost = _agreed_cost(a, border, regions, borders, votes, heads, following, ends, least)
            costs[border], scored[border] = max(cost, TINY), step
            _enter(queue, border, np.int64(bits[border]) << 32 | border)

        if queue[1] == GONE:
            return absorbed[:step], kept[:step], levels[:step]
        border = queue[1] & 0xFFFFFFFF
        small, large = ends[2 * border], ends[2 * border + 1]
        if scored[border] < max(changed[small], changed[large]):
            waiting[0], pending = 2 * border, 1
            continue

        if _size(regions, small) > _size(regions, large):
            small, large = large, small
        absorbed[step], kept[step], levels[step] = small, large, costs[border]
        step += 1
        _remove(border, ends, queue)
        _absorb(regions, small, large, get_row(borders, border, BorderSums), costs[border], pixels, profiles)
        changed[large] = step
        if features is not None:
            add_row(features.vectors, small, features.vectors, large)
            add_row(features.squares, small, features.squares, large)

        pending = _tidy(small, heads, following, ends, waiting)
        for at in range(pending):
            end = waiting[at]
            twin = _end_towards(large, ends[end ^ 1], heads, following, ends)
            if twin == NONE:
                ends[end], following[end], heads[large] = large, heads[large], end
                continue
            sign = np.float32(-1 if (twin ^ end) & 1 else 1)
            for column in range(borders.shape[1]):
                borders[twin >> 1, column] += borders[end >> 1, column] * (sign if column >= NORMAL else f32(1))
            add_row(votes, end >> 1, votes, twin >> 1)
            if features is not None:
                add_row(features.along, end >> 1, features.along, twin >> 1)
            _remove(end >> 1, ends, queue)
            waiting[at] = twin
        if _size(regions, large) > GROWTH * rescored_at[large]:
            rescored_at[large], pending = _size(regions, large), _tidy(large, heads, following, ends, waiting)
