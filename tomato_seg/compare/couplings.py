"""Gromov-Wasserstein distances, as far as a local solver finds them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from tomato_seg.compare.bounds import MOST_POINTS, transport
from tomato_seg.compare.poses import ordered, pose_costs
from tomato_seg.compare.space import MetricSpace, check_spaces, check_times
from tomato_seg.runtime.extras import needs_extra

ROUNDING = 1e-14  # of a loss between matrices whose entries are at most 1
SETTLED = 1e-3  # A step that gains less than this share of the loss is the last.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Multiply on one thread: for matrices this small, more gain nothing and are ten times slower on a busy machine."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> Any:
    with needs_extra("compare"):
        from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@one_blas_thread()
def gromov_wasserstein(x: MetricSpace, y: MetricSpace) -> float:
    """Return half the root of the least `sum (dX(i, k) - dY(j, l))^2 m_ij m_kl` over couplings `m` of the weights.

    The problem is not convex. A descent by POT's optimal transport starts from the best of several guessed poses, so
    the result is an upper bound; `lower_bounds` gives the other side. It has the units of the distances.

    Examples
    --------
    >>> from tomato_seg.compare import MetricSpace, gromov_wasserstein
    >>> short, long = MetricSpace.from_points([0, 1]), MetricSpace.from_points([0, 3])
    >>> round(gromov_wasserstein(short, long), 3)
    0.707
    """
    check_spaces("gromov_wasserstein", MOST_POINTS, x, y)
    x, y = ordered(x, y)
    return _descend(x.distances, y.distances, x.weights, y.weights, _starts(x, y))


@one_blas_thread()
def spectral_gromov_wasserstein(x: MetricSpace, y: MetricSpace, *, times: Any = None) -> float:
    """Return the largest `gromov_wasserstein` distance between the heat kernels of two spaces at several `times`.

    Heat averages over all paths, so a thin short cut changes it less than it changes distances. The result has no
    unit. `times` are squared lengths; by default five that double, from 1/32 of the larger squared 2-diameter or, if
    that is more, the square of the widest gap between points.

    Examples
    --------
    >>> from tomato_seg.compare import MetricSpace, spectral_gromov_wasserstein
    >>> short, long = MetricSpace.from_points([0, 1]), MetricSpace.from_points([0, 3])
    >>> spectral_gromov_wasserstein(short, long) > spectral_gromov_wasserstein(short, short)
    True
    """
    check_spaces("spectral_gromov_wasserstein", MOST_POINTS, x, y)
    x, y = ordered(x, y)
    times, starts = check_times(times, x, y), _starts(x, y)
    return max(_descend(x.heat_kernel(time), y.heat_kernel(time), x.weights, y.weights, starts) for time in times)


def _starts(x: MetricSpace, y: MetricSpace) -> list[np.ndarray]:
    return [transport(x.weights, y.weights, costs)[0] for costs in pose_costs(x, y)]


def _descend(a: np.ndarray, b: np.ndarray, supply: np.ndarray, demand: np.ndarray, starts: list[np.ndarray]) -> float:
    """Return the distance between two symmetric matrices, descending from the most promising of `starts`.

    Each step takes the optimal transport for the loss's gradient, as `ot.gromov` does. Here its costs are first reduced
    by the prices of the step before, which changes no optimum and halves the time.
    """
    scale = max(a.max(), b.max()) or 1
    a, b = a / scale, b / scale
    prices = np.add.outer(a**2 @ supply, b**2 @ demand) / -2
    constant = -2 * supply @ prices @ demand

    def rated(coupling: np.ndarray) -> tuple[float, np.ndarray]:
        gains = a @ coupling @ b
        return constant - 2 * np.vdot(gains, coupling), gains

    loss, gains = min(map(rated, starts), key=lambda pair: pair[0])
    before = math.inf
    while ROUNDING < loss < before * (1 - SETTLED):
        coupling, change = transport(supply, demand, -gains - prices)
        prices += change
        before, (loss, gains) = loss, rated(coupling)
    loss = min(loss, before)
    return float(scale * math.sqrt(loss) / 2) if loss > ROUNDING else 0.0
