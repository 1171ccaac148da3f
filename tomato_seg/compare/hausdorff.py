"""The Gromov-Hausdorff distance, by branch and bound over correspondences."""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tomato_seg.compare.diagrams import bottleneck
from tomato_seg.compare.poses import ordered, pose_costs
from tomato_seg.compare.space import MetricSpace, check_spaces
from tomato_seg.runtime.jit import helper, kernel

MOST_POINTS = 500
ALWAYS_EXACT = 7
BUDGET = 10**8  # for larger spaces, in pairs of points looked at
STEP_COST = 5000  # the interpreter's share of each step, in the same unit


class Interval(NamedTuple):
    """Bounds on a distance; equal where it is known exactly."""

    lower: float
    upper: float


def gromov_hausdorff(x: MetricSpace, y: MetricSpace) -> Interval:
    """Bound half the least, over correspondences between two spaces, of the largest change in a distance.

    Weights play no part. The search is complete, so that `lower == upper`, for up to 7 points each and often for
    more; beyond that it stops after a fixed amount of work. `lower` is then at least half the bottleneck distance
    between the Vietoris-Rips diagrams of dimensions 0 and 1, and `upper` comes from an actual correspondence.

    Examples
    --------
    >>> from tomato_seg.compare import MetricSpace, gromov_hausdorff
    >>> short, long = MetricSpace.from_points([0, 1]), MetricSpace.from_points([0, 3])
    >>> gromov_hausdorff(short, long)
    Interval(lower=1.0, upper=1.0)
    """
    check_spaces("gromov_hausdorff", MOST_POINTS, x, y)
    x, y = ordered(MetricSpace(x.distances), MetricSpace(y.distances))
    upper = min(_distortion(x.distances, y.distances, costs) for costs in pose_costs(x, y))
    lower, upper = _search(x.distances, y.distances, upper, np.inf if len(y) <= ALWAYS_EXACT else BUDGET)
    if lower < upper:
        lower = max(lower, *map(bottleneck, x.barcodes(), y.barcodes()))
    return Interval(float(min(lower, upper)) / 2, float(upper) / 2)


def _distortion(a: np.ndarray, b: np.ndarray, costs: np.ndarray) -> float:
    """Return the distortion of the correspondence that gives each point of both spaces its best fit."""
    rows, columns = np.r_[: len(a), costs.argmin(axis=0)], np.r_[costs.argmin(axis=1), : len(b)]
    return np.abs(a[np.ix_(rows, rows)] - b[np.ix_(columns, columns)]).max()


def _search(a: np.ndarray, b: np.ndarray, upper: float, budget: float) -> tuple[float, float]:
    """Return bounds on the least distortion, given one that is reached.

    A branch is a list of pairs, and how many partners of its hardest free point were tried. The branch with the lowest
    bound is followed greedily to its end, and each alternative that it passes becomes a new branch.
    """
    alone = _hausdorff(np.sort(a), np.sort(b))
    branches: list[tuple[float, int, tuple[tuple[int, int], ...], int]] = [(0.0, 0, (), 0)]
    while branches and branches[0][0] < upper and budget > 0:
        bound, _, pairs, tried = heappop(branches)
        costs, free = alone.copy(), np.ones(len(a) + len(b), bool)
        least = np.concatenate([costs.min(axis=1), costs.min(axis=0)])
        for i, j in pairs:
            _pair(a, b, i, j, costs, least, free)
        while free.any() and bound < upper:
            point = int(np.where(free, least, -1).argmax())
            options = costs[point] if point < len(a) else costs[:, point - len(a)]
            partner, *others = np.argsort(options, kind="stable")[tried : tried + 2].tolist()
            if others and options[others[0]] < upper:
                heappush(branches, (max(bound, options[others[0]]), -len(pairs), pairs, tried + 1))
            i, j = (point, partner) if point < len(a) else (partner, point - len(a))
            bound, pairs, tried = max(bound, options[partner]), (*pairs, (i, j)), 0
            _pair(a, b, i, j, costs, least, free)
        upper = min(upper, bound)
        budget -= len(pairs) * (costs.size + STEP_COST)
    return min(branches[0][0], upper) if branches else upper, upper


@kernel
def _pair(a: np.ndarray, b: np.ndarray, i: int, j: int, costs: np.ndarray, least: np.ndarray, free: np.ndarray) -> None:
    """Pair `i` with `j`: raise the distortion that each further pair would bring, and each point's `least` of it."""
    free[i] = free[len(a) + j] = False
    least[:] = np.inf
    by_column, from_j = least[len(a) :], b[j]
    for row in range(len(a)):
        line, from_i = costs[row], a[i, row]
        for column in range(len(b)):
            line[column] = max(line[column], abs(from_i - from_j[column]))
            by_column[column] = min(by_column[column], line[column])
        if free[row]:
            least[row] = line.min()


@kernel
def _hausdorff(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the Hausdorff distances between sorted rows, which no correspondence that pairs them can beat."""
    costs = np.zeros((len(a), len(b)))
    for row in range(len(a)):
        for column in range(len(b)):
            costs[row, column] = max(_farthest(a[row], b[column]), _farthest(b[column], a[row]))
    return costs


@helper
def _farthest(values: np.ndarray, others: np.ndarray) -> float:
    worst, below, last = 0.0, 0, len(others) - 1
    for value in values:
        while below < last and others[below + 1] <= value:
            below += 1
        worst = max(worst, min(value - others[below], abs(others[min(below + 1, last)] - value)))
    return worst
