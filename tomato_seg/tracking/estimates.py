"""What linking learns as a time lapse goes on: how far objects stray, how they change, and what happens how often."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.tracking.objects import LOOKS, ORIENTATION, SIZE

# Each estimate is a weighted mean, at one of these places. Positions have a variance along z and one in the plane.
STEADY, LOOSE = 0, 2  # Variances in squared widths of an object: around a track's course, and around the flow alone.
CHANGE, GROWTH = 4, 8  # Variances of the change of the four looks, and the mean change of the size.
DISTURBED = 9  # The shares of whole objects, and of clipped ones, that change far more.
SHRINKAGE, SEPARATION = 11, 12  # Logarithms, in mitosis: both daughters' size over the mother's, and their separation.
MISS, BIRTH, MITOSIS, SPLIT, MERGE = range(13, 18)  # Rates for each object and time point.

# Each one's value before anything is seen, for how many observations that counts, and what is left of an observation
# after one time point.
PRIOR, PRIOR_WEIGHT, MEMORY = np.array(
    [
        *[(0.1, 0.5, 0.7)] * 2,
        *[(0.15, 0.5, 0.7)] * 2,
        *[(0.01, 2, 0.7), (0.01, 2, 0.7), (0.0004, 2, 0.7), (0.02, 2, 0.7), (0, 10, 0.7)],
        *[(0.05, 30, 0.8), (0.5, 10, 0.8)],
        *[(-0.05, 3, 0.95), (0.3, 3, 0.95)],
        *[(0.03, 50, 0.9), (0.01, 50, 0.9), (0.01, 200, 0.95), (0.01, 100, 0.95), (0.01, 100, 0.95)],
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
