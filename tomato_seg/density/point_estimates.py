"""Densities from a neighbour search, for points in any metric. A point may stand for several copies of itself."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.gaussian import gaussian
from tomato_seg.density.neighbors import Nearest, NeighborSearch, balls_around
from tomato_seg.density.samples import CUTOFF
from tomato_seg.runtime.jit import kernel

MOST_SUMMED_PAIRS = 5_000_000_000
ROUNDING = 1e-9


class Dtm(NamedTuple):
    """The inverse of the distance to a measure: of the root mean squared distance to the nearest others.

    Copies are no neighbours, which would make the density infinite. A neighbourhood with `c` copies per point is as
    dense as one without copies that is `c ** (1 / dimension)` times smaller.
    """

    search: NeighborSearch
    copies: np.ndarray
    n_neighbors: int
    dimension: int

    def at(self, queries: Any) -> np.ndarray:
        """Return the density at places that are not points."""
        return self.of(self.search.nearest(self.n_neighbors, queries))

    def of(self, nearest: Nearest) -> np.ndarray:
        """Return the density from neighbours already found."""
        spread = _root_sum_of_squares(nearest.distances) / np.sqrt(max(self.n_neighbors, 1))
        # Some metrics put points that differ at distance 0, give or take rounding. They get the rest's top density.
        apart = spread > ROUNDING * np.median(spread)
        spread = np.maximum(spread, spread[apart].min() if apart.any() else 1)
        if self.copies.max() > 1:
            spread /= self.copies[nearest.indices].mean(axis=1) ** (1 / self.dimension)
        return 1 / spread


class KernelSum(NamedTuple):
    """The number of points within `bandwidth`, or the sum over them of a truncated Gaussian of that deviation."""

    search: NeighborSearch
    copies: np.ndarray
    bandwidth: float
    is_gaussian: bool

    def at(self, queries: Any) -> np.ndarray:
        """Return the density at any places; a point counts itself."""
        reach = self.bandwidth * (CUTOFF if self.is_gaussian else 1)
        batches = balls_around(self.search, queries, reach, MOST_SUMMED_PAIRS, f"bandwidth={self.bandwidth:g}")
        return np.concatenate([_sum_balls(*balls, self.copies, self.bandwidth, self.is_gaussian) for balls in batches])


@kernel
def _root_sum_of_squares(distances: np.ndarray) -> np.ndarray:
    """The last of a row is its largest, and scales the rest so that their squares neither overflow nor vanish."""
    roots = np.zeros(len(distances))
    for row in range(len(distances)):
        unit, total = max(distances[row, -1], 1e-300), 0.0
        scale = 1 / unit
        for distance in distances[row]:
            total += (distance * scale) ** 2
        roots[row] = unit * np.sqrt(total)
    return roots


@kernel
def _sum_balls(
    lengths: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
    copies: np.ndarray,
    bandwidth: float,
    is_gaussian: bool,
) -> np.ndarray:
    sums, start = np.zeros(len(lengths)), 0
    for ball, length in enumerate(lengths):
        for at in range(start, start + length):
            sums[ball] += copies[indices[at]] * (gaussian((distances[at] / bandwidth) ** 2) if is_gaussian else 1.0)
        start += length
    return sums
