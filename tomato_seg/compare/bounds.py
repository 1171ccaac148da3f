"""Lower bounds on the Gromov-Wasserstein distance, each the exact solution of an easier problem."""

from typing import NamedTuple

import numpy as np

from tomato_seg.compare.space import Distribution, MetricSpace, check_spaces
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.jit import kernel

MOST_POINTS = 1000
MOST_PIVOTS = 10**8  # POT's default stops short of the optimum on large problems.


class LowerBounds(NamedTuple):
    """Three lower bounds on the Gromov-Wasserstein distance; `third` is never below `first`."""

    first: float
    second: float
    third: float


def lower_bounds(x: MetricSpace, y: MetricSpace) -> LowerBounds:
    """Return three lower bounds on the Gromov-Wasserstein distance for p = 1, and so for any larger p.

    Returns
    -------
    LowerBounds
        Half of: the Wasserstein distance between the eccentricities (`first`); that between the distributions of
        distances (`second`); and the optimal transport whose cost is that between per-point distributions (`third`).

    Examples
    --------
    >>> from tomato_seg.compare import MetricSpace, lower_bounds
    >>> short, long = MetricSpace.from_points([0, 1]), MetricSpace.from_points([0, 3])
    >>> lower_bounds(short, long)
    LowerBounds(first=0.5, second=0.5, third=0.5)
    """
    check_spaces("lower_bounds", MOST_POINTS, x, y)
    costs = wasserstein(x.local_distributions(), y.local_distributions(), 1)
    spread_x, spread_y = (Distribution.of(space.eccentricity(), space.weights) for space in (x, y))
    return LowerBounds(
        wasserstein(spread_x, spread_y, 1).item() / 2,
        wasserstein(x.distance_distribution(), y.distance_distribution(), 1).item() / 2,
        float(np.vdot(costs, transport(x.weights, y.weights, costs)[0])) / 2,
    )


def transport(supply: np.ndarray, demand: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coupling of least cost, and for each pair of points the sum of their prices in the dual problem."""
    with needs_extra("compare"):
        from ot import emd

    costs = costs - costs.min()
    unit = costs.max() or 1  # The solver's tolerances are absolute.
    coupling, log = emd(supply, demand, costs / unit, MOST_PIVOTS, log=True, center_dual=False, check_marginals=False)
    return coupling, np.add.outer(log["u"] * unit, log["v"] * unit)


def wasserstein(a: Distribution, b: Distribution, p: int) -> np.ndarray:
    """Return the p-th power (1 or 2) of the Wasserstein distance between each row of `a` and each row of `b`."""
    values_a, weights_a, values_b, weights_b = np.atleast_2d(*a, *b)
    return _wasserstein(values_a, weights_a.cumsum(axis=1), values_b, weights_b.cumsum(axis=1), p == 2)


@kernel
def _wasserstein(a: np.ndarray, upto_a: np.ndarray, b: np.ndarray, upto_b: np.ndarray, squared: bool) -> np.ndarray:
    """Walk along both quantile functions; `upto` holds the cumulative weights."""
    costs = np.empty((len(a), len(b)))
    for row in range(len(a)):
        for column in range(len(b)):
            i = j = np.uint64(0)
            total = done = 0.0
            while i < a.shape[1] and j < b.shape[1]:
                end_a, end_b = upto_a[row, i], upto_b[column, j]
                gap, end = abs(a[row, i] - b[column, j]), min(end_a, end_b)
                total += (end - done) * (gap * gap if squared else gap)
                done = end
                i += np.uint64(end_a <= end_b)
                j += np.uint64(end_b <= end_a)
            costs[row, column] = total
    return costs
