"""Merging atoms under a limit that rises round by round. A region merges across its cheapest border, if under it."""

import math
from collections.abc import Callable
from itertools import count

import numpy as np

from tomato_seg.methods.regions.sized.graph import (
    AREA,
    CONTRAST,
    INNER_STEP,
    STEP,
    Borders,
    Regions,
    join_borders,
    join_regions,
    pooled_variance,
    squared_distance,
    unite,
)
from tomato_seg.methods.regions.sized.plan import Plan
from tomato_seg.runtime.jit import helper, kernel

RISE = 1.4
ROUNDS_BELOW = 12  # Rounds before the one whose limit is 1, which is the default cut.
UNIT = 0.006  # Of the product in `_cost`; chosen so that segments of real images have the size asked for.
MOST = 1e12  # Even a cost that is not a number ends under the limit.
OVERLAP = 2  # Two colours count as half distinct if their squared distance is this many times their variance.
NO_EDGE = 0.03  # What is left of the cost if the border is no sharper than the inside.


def join_pieces(regions: Regions, borders: Borders) -> tuple[Regions, Borders, np.ndarray]:
    """Join the neighbours that have no step between them. Returns the new graph, and the new number of each region."""
    groups = _forest(borders.pairs[borders.sums[:, STEP] == 0], len(regions.sizes))
    regions = join_regions(regions, groups)
    return regions, join_borders(borders, groups, len(regions.sizes))[0], groups


@kernel
def _forest(pairs: np.ndarray, size: int) -> np.ndarray:
    parent = np.arange(size, dtype=np.int32)
    for a, b in pairs:
        unite(parent, a, b)
    return parent


def merge_atoms(
    regions: Regions, borders: Borders, plan: Plan, progress: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Return, by rising cost, the pairs of touching atoms through which regions merge, and those costs."""
    origins, total, floor = borders.pairs, len(borders.pairs), 0.0
    pairs, costs = [np.empty((0, 2), np.int32)], [np.empty(0)]
    for turn in count(-ROUNDS_BELOW):
        if not len(origins):
            break
        limit = RISE**turn
        groups, used, own = _round(regions, borders, limit, plan.widths.prod(), plan.ndim)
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
def _cost(regions: Regions, a: int, b: int, sums: np.ndarray, object_pixels: float, ndim: int) -> float:
    """Return what speaks for a border: the size and the contrast of its sides, its sharpness, and its shortness."""
    squared = np.float64(squared_distance(regions.means, a, b))
    if squared == 0:
        return 0.0
    size = 1 / (object_pixels / regions.sizes[a] + object_pixels / regions.sizes[b])  # Ward's weight
    bounded = size / (1 + size)  # so that the halves of a lake are held apart no more than two objects
    shortness = (math.sqrt(size) if ndim == 2 else size ** (1 - 1 / ndim)) * 2 / sums[AREA]
    contrast = math.sqrt(squared) * sums[STEP] * sums[AREA] / np.float64(sums[CONTRAST]) ** 2
    distinctness = squared / (squared + OVERLAP * pooled_variance(regions, a, b))
    sharpness = max(1 - (sums[INNER_STEP] / sums[STEP]) ** 2, NO_EDGE)
    return bounded * math.sqrt(math.sqrt(bounded)) * shortness * contrast * distinctness * sharpness


@kernel
def _round(regions: Regions, borders: Borders, limit: float, object_pixels: float, ndim: int) -> tuple[np.ndarray, ...]:
    """Return the forest after one round, the borders that it took, and their costs."""
    size = len(regions.sizes)
    least, cheapest = np.full(size, limit), np.full(size, -1, np.int32)
    for border in range(len(borders.pairs)):
        a, b = np.uint32(borders.pairs[border, 0]), np.uint32(borders.pairs[border, 1])
        cost = _cost(regions, a, b, borders.sums[border], object_pixels, ndim) / UNIT
        cost = cost if cost < MOST else MOST
        for end in (a, b):
            if cost < least[end]:
                least[end], cheapest[end] = cost, border
    parent, is_used = np.arange(size, dtype=np.int32), np.zeros(size, np.bool_)
    for region, taken in enumerate(cheapest):
        is_used[region] = taken >= 0 and unite(parent, borders.pairs[taken, 0], borders.pairs[taken, 1])
    return parent, cheapest[is_used], least[is_used]
