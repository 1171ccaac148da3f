"""What linking learns as a time lapse goes on: how far objects stray, how they change, and what happens how often."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.tracking.objects import LOOKS, ORIENTATION, SIZE

# Each estimate is a weighted mean. These are their places in an array, and the rows of the table below.
STEADY, LOOSE, CHANGE, GROWTH, DISTURBED = 0, 2, 4, 8, 9
SHRINKAGE, SEPARATION, MISS, BIRTH, MITOSIS, SPLIT, MERGE = range(11, 18)

# Each one's value before anything is seen, for how many observations that counts, and what is left of an observation
# after one time point.
PRIOR, PRIOR_WEIGHT, MEMORY = np.array(
    [
        (0.1, 0.5, 0.7),  # STEADY: the variance around a track's course, in squared widths of an object: along z,
        (0.1, 0.5, 0.7),  # and in the plane
        (0.15, 0.5, 0.7),  # LOOSE: the same around the flow alone, for a track that leaves its course
        (0.15, 0.5, 0.7),
        (0.01, 2, 0.7),  # CHANGE: the variance of the change of an object's size,
        (0.01, 2, 0.7),  # elongation,
        (0.0004, 2, 0.7),  # hollowness,
        (0.02, 2, 0.7),  # and orientation
        (0, 10, 0.7),  # GROWTH: the mean change of the size
        (0.05, 30, 0.8),  # DISTURBED: the share that change far more than that, of whole objects,
        (0.5, 10, 0.8),  # and of clipped ones
        (-0.05, 3, 0.95),  # SHRINKAGE: the logarithm of both daughters' size over their mother's
        (0.3, 3, 0.95),  # SEPARATION: that of the daughters' separation
        (0.03, 50, 0.9),  # MISS: the chance, for each object and time point, that it is not seen
        (0.01, 50, 0.9),  # BIRTH: that it is new
        (0.01, 200, 0.95),  # MITOSIS: that it divides
        (0.01, 100, 0.95),  # SPLIT: that the segmenter splits it
        (0.01, 100, 0.95),  # MERGE: that the segmenter merges it with another
    ]
).T
PRIOR_TOTALS = np.array([PRIOR * PRIOR_WEIGHT, PRIOR_WEIGHT])


class Field(NamedTuple):
    """The image, and the objects of two time points as a whole."""

    axes: int
    lengths: np.ndarray  # of the image along z, y and x
    size: float  # of a typical object, as a logarithm
    width: float
    spreads: np.ndarray  # the variance of each of the four looks among the objects


@kernel
def survey(shapes: np.ndarray, objects: np.ndarray, axes: int) -> tuple[float, float, np.ndarray]:
    """Return the `size`, `width` and `spreads` of a `Field`."""
    count, size, weights = len(shapes) + len(objects), 0.0, 0.0
    means, spreads = np.zeros(LOOKS), np.zeros(ORIENTATION + 1)
    for group in (shapes, objects):
        for own in group:
            weight = math.exp(own.looks[SIZE] / 2)  # Specks count for little.
            size, weights = size + weight * own.looks[SIZE], weights + weight
            for at in range(LOOKS):
                means[at] += own.looks[at] / count
    for group in (shapes, objects):
        for own in group:
            for at in range(LOOKS):
                spreads[min(at, ORIENTATION)] += (own.looks[at] - means[at]) ** 2 / count
    return size / weights, 1.15 * math.exp(size / weights / axes), spreads


class Estimates:
    """Means in which older time points count for less."""

    def __init__(self) -> None:
        self.totals = PRIOR_TOTALS  # (2, n): the sums and their weights

    def values(self) -> np.ndarray:
        return self.totals[0] / self.totals[1]

    def add(self, totals: np.ndarray) -> None:
        self.totals = PRIOR_TOTALS + MEMORY * (self.totals - PRIOR_TOTALS + totals)


@helper
def note(totals: np.ndarray, at: int, value: float, weight: float) -> None:
    totals[0, at] += weight * value
    totals[1, at] += weight
