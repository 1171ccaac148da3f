"""Approximate Euclidean neighbours in many dimensions: random trees guess, and neighbours' neighbours improve."""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.neighbors import Nearest
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

LEAST_KEPT = 24  # With shorter lists the descent stalls early.
GUIDES = 12  # A point asks this many of its neighbours, and as many that have it as theirs, for their lists.
TREES = 16
MOST_ROUNDS = 8
SETTLED = 0.02  # The share of changed entries below which another round is not worth its time.


class Round(NamedTuple):
    """Each point's list after a round, which entries it gained, and whose lists it read."""

    found: np.ndarray
    is_new: np.ndarray
    guides: np.ndarray


def approximate_nearest(points: np.ndarray, count: int, team: Team) -> Nearest:
    """Return, for each of the centred (n, axes) points, about the `count` nearest, with their true distances."""
    unit = float(max(points.max(), -points.min())) or 1.0
    scaled = np.ascontiguousarray(points / unit, np.float32)
    kept, random = min(max(count, LEAST_KEPT), len(points)), np.random.default_rng(0)
    orders = np.array(
        team.map(lambda own: _tree_order(scaled, own.random((len(points), 2)), kept), random.spawn(TREES))
    )
    found, squared = np.empty((len(points), kept), np.int32), np.empty((len(points), kept))
    team.split(_guess, 0, len(points), scaled, orders, np.argsort(orders), found, squared, cost=512)
    is_new, guides = np.ones(found.shape, bool), np.empty((len(points), 0), np.int32)
    for _ in range(MOST_ROUNDS):
        before = Round(found, is_new, guides)
        found, is_new, guides = np.empty_like(found), np.empty_like(is_new), _guides(found)
        team.split(_improve, 0, len(points), scaled, before, Round(found, is_new, guides), squared, cost=512)
        if is_new.mean() < SETTLED:
            break
    return Nearest(found[:, :count].copy(), np.sqrt(squared[:, :count]) * unit)


@kernel
def _tree_order(points: np.ndarray, picks: np.ndarray, leaf: int) -> np.ndarray:
    """Return the points in the order of a tree that halves each node along the line through two of its points."""
    order, nodes = np.arange(len(points), dtype=np.int32), [(0, len(points))]
    while nodes:
        start, stop = nodes.pop()
        rows, middle = order[start:stop], (start + stop) // 2
        if len(rows) > leaf // 2 + 1:
            line = points[rows[int(picks[middle, 0] * len(rows))]] - points[rows[int(picks[middle, 1] * len(rows))]]
            along = np.array([np.dot(points[row], line) for row in rows])
            rows[:] = rows[np.argsort(along, kind="mergesort")]
            nodes.extend([(start, middle), (middle, stop)])
    return order


@kernel
def _guess(
    start: int,
    stop: int,
    points: np.ndarray,
    orders: np.ndarray,
    places: np.ndarray,
    found: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Keep the nearest among the points that lie next to each point in the `orders` of the trees."""
    kept, seen = found.shape[1], np.full(len(points), -1, np.int32)
    candidates, is_new = np.empty(len(orders) * kept + 1, np.int32), np.empty(kept, np.bool_)
    for point in orders[0, start:stop]:
        count = 0
        for tree in range(len(orders)):
            first = min(max(places[tree, point] - kept // 2, 0), len(points) - kept)
            for other in orders[tree, first : first + kept]:
                candidates[count] = other
                count += seen[np.uint32(other)] != point
                seen[np.uint32(other)] = point
        _keep_nearest(points, point, candidates[:count], found[point], keys[point], is_new)


@kernel
def _guides(known: np.ndarray) -> np.ndarray:
    """Return, per point, itself, its nearest known neighbours, and the points that rank it highest."""
    guides, filled = np.empty((len(known), 2 * GUIDES), np.int32), np.full(len(known), GUIDES)
    for point in range(len(known)):
        guides[point] = point
    for place in range(1, known.shape[1]):
        for point in range(len(known)):
            other = known[point, place]
            if place < GUIDES:
                guides[point, place] = other
            if filled[other] < 2 * GUIDES:
                guides[other, filled[other]] = point
                filled[other] += 1
    return guides


@helper
def _squared_between(points: np.ndarray, a: int, b: int, steps: np.ndarray) -> float:
    """A plain sum would not vectorise, since its order is fixed; BLAS's does."""
    for axis in range(len(steps)):
        steps[axis] = points[np.uint32(a), axis] - points[np.uint32(b), axis]
    return np.dot(steps, steps)


@helper
def _keep_nearest(
    points: np.ndarray, point: int, candidates: np.ndarray, ids: np.ndarray, keys: np.ndarray, is_new: np.ndarray
) -> None:
    """Fill `ids` with the nearest candidates, and `keys` with their squared distances. The first ones are not new."""
    kept, steps = len(ids), np.empty(points.shape[1], np.float32)
    keys[:] = np.inf
    for turn, other in enumerate(candidates):
        key, place = _squared_between(points, point, other, steps), kept - 1
        if key < keys[place]:
            while place and keys[place - 1] > key:
                keys[place], ids[place], is_new[place] = keys[place - 1], ids[place - 1], is_new[place - 1]
                place -= 1
            keys[place], ids[place], is_new[place] = key, other, turn >= kept


@kernel
def _improve(start: int, stop: int, points: np.ndarray, before: Round, after: Round, squared: np.ndarray) -> None:
    """Keep the nearest among each point's own list and what it has not yet read in its guides' lists."""
    kept, seen = before.found.shape[1], np.full(len(points), -1, np.int32)
    candidates = np.empty(after.guides.shape[1] * (kept + 1) + 1, np.int32)
    for point in range(start, stop):
        count = 0
        for guide in after.guides[point]:
            unread = guide == point or guide not in before.guides[point]
            for place in range(kept + 1):
                other = before.found[guide, place] if place < kept else guide
                candidates[count] = other
                count += (seen[np.uint32(other)] != point) & (unread | before.is_new[guide, min(place, kept - 1)])
                seen[np.uint32(other)] = point
        _keep_nearest(points, point, candidates[:count], after.found[point], squared[point], after.is_new[point])
