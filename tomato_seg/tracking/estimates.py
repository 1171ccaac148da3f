"""What linking learns as a time lapse goes on: how far objects stray, how they change, and what happens how often."""

from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper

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


class Field(NamedTuple):
    """The image, and the objects of two time points as a whole."""

    axes: int
    lengths: np.ndarray  # of the image along z, y and x
    size: float  # of a typical object, as a logarithm
    width: float
    spreads: np.ndarray  # the variance of each of the four looks among the objects


class Estimates:
    """Means in which older time points count for less."""

    def __init__(self) -> None:
        self._totals = np.zeros((2, len(PRIOR)))

    def values(self, totals: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the means as they would be with the (2, n) sums and weights of one more time point."""
        sums, weights = self._totals + totals
        return (sums + PRIOR * PRIOR_WEIGHT) / (weights + PRIOR_WEIGHT)

    def add(self, totals: np.ndarray) -> None:
        self._totals = MEMORY * (self._totals + totals)


@helper
def note(totals: np.ndarray, at: int, value: float, weight: float) -> None:
    totals[0, at] += weight * value
    totals[1, at] += weight
