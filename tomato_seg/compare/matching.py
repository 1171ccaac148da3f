"""The exact bottleneck distance between large diagrams, by augmenting paths through a k-d tree.

An image has a peak for every twenty pixels or so, nearly all close to the diagonal. A point that can reach the diagonal
needs no partner, so only the rest are matched, and the edges between points are never listed.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tomato_seg.density.kdtree import CHILD, PARENT, START, STOP, Layout, build_layout
from tomato_seg.runtime.jit import helper, kernel

MOST_MATCHED = 100_000
LEAF = 16
TURN = 4  # Partners that a point visits at a time. If it took all, one search would leave none for the others.
NONE = -1


class Remaining(NamedTuple):
    """A subset of the points of a k-d tree."""

    has: np.ndarray  # for each point
    counts: np.ndarray  # under each node
    stack: np.ndarray  # room for a search


def bottleneck_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the distance between two (n, 2) arrays of rising bars, which may never end."""
    endless_a, endless_b = (np.sort(bars[bars[:, 1] == np.inf, 0]) for bars in (a, b))
    if len(endless_a) != len(endless_b):
        return np.inf
    reach = np.abs(endless_a - endless_b).max(initial=0)
    a, b = (bars[(bars[:, 0] < bars[:, 1]) & (bars[:, 1] < np.inf)] for bars in (a, b))
    if np.array_equal(a, b):
        return float(reach)
    # If the points of each side can be served, those of both can at once (Mendelsohn and Dulmage).
    reach, nearest_in_b = _nearest_partners(a, b, reach)
    reach, nearest_in_a = _nearest_partners(b, a, reach)
    for points, partners, nearest in (a, b, nearest_in_b), (b, a, nearest_in_a):
        needy = _to_diagonal(points) > reach
        if np.bincount(nearest[needy]).max(initial=0) > 1:
            reach = _least_reach(points[needy], partners, reach)
    return float(reach)


def _nearest_partners(points: np.ndarray, partners: np.ndarray, low: float) -> tuple[float, np.ndarray]:
    """Return the distance if partners could be shared, at least `low`, and the nearest of each point that needs one."""
    needy, nearest = _to_diagonal(points) > low, np.zeros(len(points), np.intp)
    distinct = np.unique(partners @ [1, 1j])  # Many copies of a point would make the search slow.
    distances, nearest[needy] = KDTree(np.c_[distinct.real, distinct.imag]).query(points[needy], p=np.inf)
    return np.minimum(distances, _to_diagonal(points[needy])).max(initial=low), nearest


def _least_reach(points: np.ndarray, partners: np.ndarray, low: float) -> float:
    """Return the least distance from `low` on within which each point has the diagonal or a partner of its own."""
    if len(points) > MOST_MATCHED:
        raise ValueError(
            f"{len(points):,} points of a diagram compete for partners, over the limit of {MOST_MATCHED:,}; "
            "keep its most prominent points, or reduce the image"
        )
    points, tree = build_layout(points, LEAF).points.T.copy(), build_layout(partners, LEAF)
    to_diagonal, partial = _to_diagonal(points), np.full(len(points), NONE)
    high, reach, failures = to_diagonal.max(), low, 0
    while low < high:
        chosen = partial.copy()  # What was matched at a smaller reach still holds.
        if _match(points, to_diagonal > reach, tree, reach, chosen):
            apart = np.abs(points - tree.points.T[chosen]).max(axis=1)
            high, failures = np.where(chosen == NONE, to_diagonal, apart).max(), 0
        else:
            low, failures, partial = np.nextafter(reach, np.inf), failures + 1, chosen
        # `high` is a distance that occurs. After some failures it is likely the answer; one try just below proves it.
        below = np.nextafter(high, 0)
        reach = below if failures == 3 else min((low + high) / 2, below)
    return low


def _to_diagonal(bars: np.ndarray) -> np.ndarray:
    return (bars[:, 1] - bars[:, 0]) / 2


@kernel
def _match(points: np.ndarray, needy: np.ndarray, tree: Layout, reach: float, chosen: np.ndarray) -> bool:
    """Return whether each `needy` point can have a partner within `reach`. `chosen` is the matching, before and after.

    Each round searches breadth-first from all unmatched points at once, and visits each partner at most once.
    """
    owners = np.full(len(tree.ids), NONE)
    for point, partner in enumerate(chosen):
        if partner != NONE and needy[point]:
            owners[partner] = point
        else:
            chosen[point] = NONE
    free = _subset(tree, owners == NONE)
    queue, found = np.empty(2 * len(chosen), np.int64), np.empty(TURN, np.int64)
    roots, before, near_free = np.empty_like(chosen), np.empty_like(chosen), needy.copy()
    while True:
        unmatched = np.flatnonzero(needy & (chosen == NONE))
        unseen, size, head, gained = _subset(tree, owners != NONE), len(unmatched), 0, False
        for place in range(size):
            point = unmatched[place]
            queue[place], roots[point], before[point] = point, point, NONE
        while head < size:
            point, head = queue[head], head + 1
            if chosen[roots[point]] != NONE:
                continue
            near_free[point] = near_free[point] and _take(tree, free, points[point], reach, found[:1]) > 0
            if near_free[point]:
                partner, gained = found[0], True
                while point != NONE:  # Each point on the path hands its partner to the one before it.
                    owners[partner] = point
                    chosen[point], partner, point = partner, chosen[point], before[point]
                continue
            count = _take(tree, unseen, points[point], reach, found)
            for partner in found[:count]:
                owner = owners[partner]
                queue[size], roots[owner], before[owner], size = owner, roots[point], point, size + 1
            if count == TURN:
                queue[size], size = point, size + 1
        if not gained:
            return len(unmatched) == 0


@helper
def _is_near(tree: Layout, partner: int, point: np.ndarray, reach: float) -> bool:
    return max(abs(tree.points[0, partner] - point[0]), abs(tree.points[1, partner] - point[1])) <= reach


@helper
def _subset(tree: Layout, has: np.ndarray) -> Remaining:
    counts = np.zeros(len(tree.nodes), np.int64)
    for node in range(len(counts) - 1, -1, -1):
        child = tree.nodes[node, CHILD]
        if child:
            counts[node] = counts[child] + counts[child + 1]
        else:
            counts[node] = has[tree.nodes[node, START] : tree.nodes[node, STOP]].sum()
    return Remaining(has, counts, np.empty(len(counts) + 1, np.int32))


@helper
def _take(tree: Layout, remaining: Remaining, point: np.ndarray, reach: float, out: np.ndarray) -> int:
    """Move the remaining partners within `reach` of `point` to `out`, as many as fit, and return their number."""
    has, counts, stack = remaining
    stack[0], depth, size = 0, 1, 0
    while depth and size < len(out):
        depth -= 1
        node = stack[depth]
        if not counts[node]:
            continue
        across = max(tree.boxes[node, 0, 0] - point[0], point[0] - tree.boxes[node, 0, 1])
        if max(across, tree.boxes[node, 1, 0] - point[1], point[1] - tree.boxes[node, 1, 1]) > reach:
            continue
        child = tree.nodes[node, CHILD]
        if child:
            stack[depth], stack[depth + 1], depth = child + 1, child, depth + 2
            continue
        first = size
        for partner in range(tree.nodes[node, START], tree.nodes[node, STOP]):
            if has[partner] and size < len(out) and _is_near(tree, partner, point, reach):
                has[partner], out[size], size = False, partner, size + 1
        while size > first:
            counts[node] -= size - first
            if not node:
                break
            node = tree.nodes[node, PARENT]
    return size
