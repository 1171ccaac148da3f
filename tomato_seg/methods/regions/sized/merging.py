"""Merging atoms under a limit that rises round by round. A region merges across its cheapest border, if under it."""

import math
from collections.abc import Callable
from itertools import count

import numpy as np

from tomato_seg.methods.regions.rows import columns, get_row
from tomato_seg.methods.regions.sized.graph import (
    Borders,
    BorderSums,
    Regions,
    join_borders,
    join_regions,
    pooled_variance,
    squared_distance,
    unite,
)
from tomato_seg.methods.regions.sized.plan import Plan
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

RISE = 1.4
ROUNDS_BELOW = 12  # Rounds before the one whose limit is 1, which is the default cut.
UNIT = 0.006  # Of the product in `_cost`; chosen so that segments of real images have the size asked for.
MOST = 1e12  # Even a cost that is not a number ends under the limit.
OVERLAP = 2  # Two colours count as half distinct if their squared distance is this many times their variance.
NO_EDGE = 0.03  # What is left of the cost if the border is no sharper than the inside.


def join_pieces(regions: Regions, borders: Borders) -> tuple[Regions, Borders, np.ndarray]:
    """Join the neighbours that have no step between them. Returns the new graph, and the new number of each region."""
    groups = _forest(borders.pairs[columns(borders.sums, BorderSums).step == 0], len(regions.sizes))
    regions = join_regions(regions, groups)
    return regions, join_borders(borders, groups, len(regions.sizes))[0], groups


@kernel
def _forest(pairs: np.ndarray, size: int) -> np.ndarray:
    parent = np.arange(size, dtype=np.int32)
    for a, b in pairs:
        unite(parent, a, b)
    return parent


def merge_atoms(
    regions: Regions, borders: Borders, plan: Plan, team: Team, progress: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Return, by rising cost, the pairs of touching atoms through which regions merge, and those costs."""
    origins, total, floor = borders.pairs, len(borders.pairs), 0.0
    pairs, costs = [np.empty((0, 2), np.int32)], [np.empty(0)]
    for turn in count(-ROUNDS_BELOW):
        if not len(origins):
            break
        limit = RISE**turn
        prices = np.empty(len(origins))
        team.split(_score, 0, len(prices), regions, borders, plan.widths.prod(), plan.ndim, prices, cost=8)
        groups, used, own = _round(borders.pairs, prices, len(regions.sizes), limit)
        if len(used):
            pairs.append(origins[used])
            costs.append(np.maximum(own, floor))  # So that no later round changes a cut below it.
            regions = join_regions(regions, groups)
            borders, sources = join_borders(borders, groups, len(regions.sizes))
            origins = origins.take(sources, axis=0)
        floor = limit
        progress(1 - len(origins) / total)
    order = np.argsort(np.concatenate(costs), kind="stable")
    return np.concatenate(pairs)[order], np.concatenate(costs)[order]


@helper
def _cost(regions: Regions, a: int, b: int, sums: BorderSums, object_pixels: float, ndim: int) -> float:
    """Return what speaks for a border: the size and the contrast of its sides, its sharpness, and its shortness."""
    squared = np.float64(squared_distance(regions.means, a, b))
    if squared == 0:
        return 0.0
    size = 1 / (object_pixels / regions.sizes[a] + object_pixels / regions.sizes[b])  # Ward's weight
    bounded = size / (1 + size)  # so that the halves of a lake are held apart no more than two objects
    shortness = (math.sqrt(size) if ndim == 2 else size ** (1 - 1 / ndim)) * 2 / sums.area
    contrast = math.sqrt(squared) * sums.step * sums.area / np.float64(sums.contrast) ** 2
    distinctness = squared / (squared + OVERLAP * pooled_variance(regions, a, b))
    sharpness = max(1 - (sums.inner_step / sums.step) ** 2, NO_EDGE)
    return bounded * math.sqrt(math.sqrt(bounded)) * shortness * contrast * distinctness * sharpness


@kernel
def _score(
    start: int, stop: int, regions: Regions, borders: Borders, object_pixels: float, ndim: int, out: np.ndarray
) -> None:
    pairs, sums = borders
    for border in range(np.uint64(start), np.uint64(stop)):
        a, b = np.uint32(pairs[border, 0]), np.uint32(pairs[border, 1])
        cost = _cost(regions, a, b, get_row(sums, border, BorderSums), object_pixels, ndim) / UNIT
        out[border] = cost if cost < MOST else MOST


@kernel
def _round(pairs: np.ndarray, costs: np.ndarray, size: int, limit: float) -> tuple[np.ndarray, ...]:
    """Return the forest of `size` regions after one round, the borders that it took, and their costs."""
    least, cheapest = np.full(size, limit), np.full(size, -1, np.int32)
    for border, cost in enumerate(costs):
        for side in range(2 * (cost < limit)):
            end = np.uint32(pairs[border, side])
            if cost < least[end]:
                least[end], cheapest[end] = cost, border
    parent, is_used = np.arange(size, dtype=np.int32), np.zeros(size, np.bool_)
    for region, taken in enumerate(cheapest):
        if taken >= 0:
            is_used[region] = unite(parent, pairs[taken, 0], pairs[taken, 1])
    return parent, cheapest[is_used], least[is_used]
