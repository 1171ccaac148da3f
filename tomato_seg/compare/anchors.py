"""First guesses at which point of one space is which of another."""

import numpy as np
from scipy.spatial.distance import cdist

from tomato_seg.compare.sampling import farthest_points
from tomato_seg.compare.space import MetricSpace
from tomato_seg.runtime.jit import kernel

ANCHORS = 12
GUESSES = 6
ALIKE = 0.05  # Poses whose anchors land within this share of the diameter, on average, count as one.
QUANTILES, BINS = 32, 256
LOOKS = 4  # A point's view of its space counts as much as its distances to this many anchors.


def ordered(x: MetricSpace, y: MetricSpace) -> list[MetricSpace]:
    """Return two spaces in an order of their own, so that a heuristic gives the same answer both ways round."""
    return sorted((x, y), key=lambda space: (len(space), space.distances.tobytes(), space.weights.tobytes()))


def guesses(x: MetricSpace, y: MetricSpace) -> list[np.ndarray]:
    """Return matrices of how badly each point of `x` fits each of `y`, one per guessed pose.

    A few far-apart anchors are matched in turn, each to the point that has the most similar view of its space and of
    the anchors before it. That commits to one pose, where invariants alone would blend a shape with its mirror image.
    """
    unit = max(x.diameter(), y.diameter()) or 1
    a, b = x.distances / unit, y.distances / unit
    anchors = farthest_points(a.__getitem__, a @ x.weights, ANCHORS)[0]
    rows = a[anchors]
    unlike = LOOKS * cdist(_views(rows, x.weights), _views(b, y.weights), "sqeuclidean")
    poses = _poses(rows.take(anchors, axis=1), b, unlike)
    repeated = np.tril(b[poses[:, None], poses].mean(axis=2) <= ALIKE, -1).any(axis=1)
    return [cdist(rows.T, b[partners].T, "sqeuclidean") for partners in poses[~repeated]]


@kernel
def _views(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return coordinates that put rows of values from 0 to 1 about their Wasserstein distance apart.

    They are the means over equal shares of the weight, from the nearest on. A histogram takes the place of a sort.
    """
    views, shares = np.empty((len(rows), QUANTILES)), np.linspace(0, 1, QUANTILES + 1)
    for row in range(len(rows)):
        mass, moment = np.zeros(BINS + 2), np.zeros(BINS + 2)
        for point, value in enumerate(rows[row]):
            mass[np.uint64(value * BINS + 1)] += weights[point]
            moment[np.uint64(value * BINS + 1)] += weights[point] * value
        sums = np.interp(shares, mass.cumsum(), moment.cumsum())
        views[row] = (sums[1:] - sums[:-1]) * QUANTILES**0.5
    return views


@kernel
def _poses(between: np.ndarray, b: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """Return each anchor's partner in `b`, in a row for each anchor that gets to choose first."""
    count = len(between)
    partners = np.empty((min(GUESSES, count), count), np.intp)
    for first in range(len(partners)):
        misfit = unlike.copy()
        for turn in range(count):
            at = (first + turn) % count
            partner = partners[first, at] = misfit[at].argmin()
            for other in range(count):
                for point in range(len(b)):
                    misfit[other, point] += (between[at, other] - b[partner, point]) ** 2
    return partners
