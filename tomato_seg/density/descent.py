"""Approximate Euclidean neighbours in many dimensions: FLANN's guess, improved by looking at neighbours' neighbours."""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.ann import Search
from tomato_seg.density.neighbors import Nearest
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

LEAST_KEPT = 24  # With shorter lists the descent stalls early.
GUIDES = 12  # A point asks this many of its neighbours, and as many that have it as theirs, for their lists.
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
    search, kept = Search(scaled), min(max(count, LEAST_KEPT), len(points))
    guesses = team.split(lambda low, high: search.nearest(scaled[low:high], kept)[0], 0, len(points), cost=512)
    found, squared = np.concatenate(guesses), np.empty((len(points), kept))
    is_new, guides = np.ones(found.shape, bool), np.empty((len(points), 0), np.int32)
    for _ in range(MOST_ROUNDS):
        before = Round(found, is_new, guides)
        found, is_new, guides = np.empty_like(found), np.empty_like(is_new), _guides(found)
        team.split(_improve, 0, len(points), scaled, before, Round(found, is_new, guides), squared, cost=512)
        if is_new.mean() < SETTLED:
            break
    return Nearest(found[:, :count].copy(), np.sqrt(squared[:, :count]) * unit)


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


@kernel
def _improve(start: int, stop: int, points: np.ndarray, before: Round, after: Round, squared: np.ndarray) -> None:
    """Keep the nearest among each point's own list and what it has not yet read in its guides' lists."""
    kept, steps = before.found.shape[1], np.empty(points.shape[1], np.float32)
    seen = np.full(len(points), -1, np.int32)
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
        ids, is_new, keys = after.found[point], after.is_new[point], squared[point]
        keys[:] = np.inf
        for turn in range(count):
            key, place = _squared_between(points, point, candidates[turn], steps), kept - 1
            if key < keys[place]:
                while place and keys[place - 1] > key:
                    keys[place], ids[place], is_new[place] = keys[place - 1], ids[place - 1], is_new[place - 1]
                    place -= 1
                keys[place], ids[place], is_new[place] = key, candidates[turn], turn >= kept  # Own list first.
