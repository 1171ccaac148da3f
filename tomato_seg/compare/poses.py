"""First guesses at which point of one space is which of another."""

import numpy as np
from scipy.spatial.distance import cdist

from tomato_seg.compare.sampling import farthest_points
from tomato_seg.compare.space import MetricSpace
from tomato_seg.runtime.jit import kernel

LANDMARKS = 12
POSES = 6
ALIKE = 0.05  # Poses whose landmarks land within this share of the diameter, on average, count as one.
QUANTILES, BINS = 32, 256
PROFILE_WEIGHT = 4  # A point's distribution of distances counts as much as those to this many landmarks.


def ordered(x: MetricSpace, y: MetricSpace) -> list[MetricSpace]:
    """Return two spaces in an order of their own, so that a heuristic gives the same answer both ways round."""
    return sorted((x, y), key=lambda space: (len(space), space.distances.tobytes(), space.weights.tobytes()))


def pose_costs(x: MetricSpace, y: MetricSpace) -> list[np.ndarray]:
    """Return matrices of how badly each point of `x` fits each of `y`, one per guessed pose.

    A few far-apart landmarks are matched in turn, each to the point with the most similar distances to its whole space
    and to the landmarks before it. That commits to one pose; invariants alone would blend mirror images.
    """
    unit = max(x.diameter(), y.diameter()) or 1
    a, b = x.distances / unit, y.distances / unit
    landmarks = farthest_points(a.__getitem__, a @ x.weights, LANDMARKS)[0]
    rows = a[landmarks]
    unlike = PROFILE_WEIGHT * cdist(_profiles(rows, x.weights), _profiles(b, y.weights), "sqeuclidean")
    poses = _poses(rows.take(landmarks, axis=1), b, unlike)
    repeated = np.tril(b[poses[:, None], poses].mean(axis=2) <= ALIKE, -1).any(axis=1)
    return [cdist(rows.T, b[partners].T, "sqeuclidean") for partners in poses[~repeated]]


@kernel
def _profiles(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return coordinates that put rows of values from 0 to 1 about their Wasserstein distance apart.

    They are the means over equal shares of the weight, from the nearest on. A histogram takes the place of a sort.
    """
    profiles, shares = np.empty((len(rows), QUANTILES)), np.linspace(0, 1, QUANTILES + 1)
    for row in range(len(rows)):
        mass, moment = np.zeros(BINS + 2), np.zeros(BINS + 2)
        for point, value in enumerate(rows[row]):
            mass[np.uint64(value * BINS + 1)] += weights[point]
            moment[np.uint64(value * BINS + 1)] += weights[point] * value
        sums = np.interp(shares, mass.cumsum(), moment.cumsum())
        profiles[row] = (sums[1:] - sums[:-1]) * QUANTILES**0.5
    return profiles


@kernel
def _poses(between: np.ndarray, b: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """Return each landmark's partner in `b`, in a row for each landmark that gets to choose first."""
    count = len(between)
    partners = np.empty((min(POSES, count), count), np.intp)
    for first in range(len(partners)):
        costs = unlike.copy()
        for turn in range(count):
            at = (first + turn) % count
            partner = partners[first, at] = costs[at].argmin()
            for other in range(count):
                for point in range(len(b)):
                    costs[other, point] += (between[at, other] - b[partner, point]) ** 2
    return partners
