"""First guesses at which point of one space is which of another."""

import numpy as np
from scipy.spatial.distance import cdist

from tomato_seg.compare.bounds import wasserstein
from tomato_seg.compare.sampling import farthest_points
from tomato_seg.compare.space import Distribution, MetricSpace

ANCHORS = 12
GUESSES = 6
LOOKS = 4  # A point's view of its space counts as much as its distances to this many anchors.


def ordered(x: MetricSpace, y: MetricSpace) -> list[MetricSpace]:
    """Return two spaces in an order of their own, so that a heuristic gives the same answer both ways round."""
    return sorted((x, y), key=lambda space: (len(space), space.distances.tobytes(), space.weights.tobytes()))


def guesses(x: MetricSpace, y: MetricSpace) -> list[np.ndarray]:
    """Return matrices of how badly each point of `x` fits each of `y`, one per guessed pose.

    A few far-apart anchors are matched in turn, each to the point that has the most similar view of its space and of
    the anchors before it. That commits to one pose, where invariants alone would blend a shape with its mirror image.
    """
    anchors = farthest_points(x.distances.__getitem__, x.eccentricity(), ANCHORS)[0]
    rows = x.distances[anchors]
    unlike = wasserstein(Distribution.of(rows, x.weights), y.local_distributions(), 2)
    poses = {}
    for first in range(min(GUESSES, len(anchors))):
        misfit, partners = unlike * LOOKS, np.empty(len(anchors), np.intp)
        for at in np.roll(np.arange(len(anchors)), -first):
            partners[at] = misfit[at].argmin()
            misfit += np.subtract.outer(rows[:, anchors[at]], y.distances[partners[at]]) ** 2
        poses[partners.tobytes()] = cdist(rows.T, y.distances[partners].T, "sqeuclidean")
    return list(poses.values())
