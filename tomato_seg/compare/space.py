"""A finite metric space with weights, and the numbers that describe it whatever its pose."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import pdist, squareform

from tomato_seg.compare.diagrams import rips_barcodes
from tomato_seg.compare.heat import laplacian_modes, widest_gap
from tomato_seg.compare.sampling import MOST_POINTS, check_samples, farthest_points
from tomato_seg.compare.segments import check_labels, check_sampling, pixels_of, sample_segment
from tomato_seg.core.hierarchy import frozen
from tomato_seg.runtime.checks import check_count, check_number

MOST_FOR_HEAT = 2000
MOST_FOR_RIPS = (MOST_POINTS, 1000, 200, 60)  # by the highest dimension
SAMPLES = 128  # With 64, sampling noise can rank a turned copy of a blob below other blobs.


class Distribution(NamedTuple):
    """Values, ascending along the last axis, and their weights, which sum to 1 along it."""

    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Distribution":
        """Sort `values`, which have one of `weights` per place on the last axis."""
        return cls(np.sort(values), weights[np.argsort(values)])


@dataclass(frozen=True, eq=False, repr=False, init=False)
class MetricSpace:
    """Points that are known only by their distances and weights. Immutable and picklable.

    Parameters
    ----------
    distances : (n, n) array
        Finite, not negative and symmetric, with zeros on the diagonal. The triangle inequality is not checked.
    weights : (n,) array, optional
        Positive; they are scaled to sum to 1. Equal by default.

    Examples
    --------
    >>> from tomato_seg.compare import MetricSpace
    >>> space = MetricSpace([[0, 2], [2, 0]], weights=[3, 1])
    >>> space.diameter(), space.eccentricity().tolist()
    (2.0, [0.5, 1.5])
    """

    distances: np.ndarray
    weights: np.ndarray

    def __init__(self, distances: Any, weights: Any = None) -> None:
        if issparse(distances):
            raise ValueError("distances must hold every pair; scipy.sparse.csgraph.shortest_path completes a graph")
        shape = np.shape(distances)
        if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise ValueError(
                f"distances must be a square matrix of at least one point, not of shape {shape}; "
                "for coordinates, use MetricSpace.from_points"
            )
        check_size("MetricSpace", MOST_POINTS, shape[0])
        matrix = np.asarray(distances, np.float64)
        if not 0 <= matrix.min() <= matrix.max() < np.inf:
            raise ValueError("distances must be finite and not negative; cap those between parts that never join")
        if max(np.abs(matrix - matrix.T).max(), matrix.diagonal().max()) > 1e-6 * matrix.max():
            raise ValueError("distances must be symmetric, with zeros on the diagonal")
        matrix = np.ascontiguousarray((matrix + matrix.T) / 2)
        np.fill_diagonal(matrix, 0)
        object.__setattr__(self, "distances", frozen(matrix))
        object.__setattr__(self, "weights", frozen(_check_weights(weights, len(matrix))))

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"<MetricSpace of {len(self)} points, diameter {self.diameter():.4g}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.distances, self.weights)

    @classmethod
    def from_points(cls, points: Any, weights: Any = None, *, samples: int | None = None) -> Self:
        """Return (n, d) points under the Euclidean distance: all of them, or so many farthest-point `samples`.

        Examples
        --------
        >>> from tomato_seg.compare import MetricSpace
        >>> MetricSpace.from_points([[0, 0], [3, 4], [3, 0]])
        <MetricSpace of 3 points, diameter 5>
        """
        points = np.asarray(points, np.float64)
        points = points[:, None] if points.ndim == 1 else points
        if points.ndim != 2 or not points.size or not np.isfinite(points).all():
            raise ValueError("points must be an (n, d) array of finite numbers, with at least one point")
        unit = math.ldexp(0.5, math.frexp(np.abs(points).max())[1])  # A power of two that keeps squares in range.
        points = points / unit
        if samples is None:
            check_size("MetricSpace", MOST_POINTS, len(points))
            return cls(squareform(pdist(points)) * unit, weights)
        weights = _check_weights(weights, len(points))
        eccentricity = np.linalg.norm(points - weights @ points, axis=1)
        _, distances, weights = farthest_points(points.T, eccentricity, check_samples(samples), weights)
        return cls(distances * unit, weights)

    @classmethod
    def from_segment(
        cls,
        labels: Any,
        label: int | None = None,
        *,
        samples: int = SAMPLES,
        metric: str = "euclidean",
        spacing: Any = None,
        window: int | None = None,
    ) -> Self:
        """Return farthest-point samples of a segment, each weighted by the pixels that are nearest to it.

        Parameters
        ----------
        labels : 2-D or 3-D array
            A label image, or a mask.
        label : int, optional
            The segment; not needed if there is only one.
        samples : int
            The most points; more see finer detail, and cost more to compare.
        metric : {"euclidean", "geodesic"}
            Straight lines, or shortest paths inside the segment, which bending hardly changes.
        spacing : sequence of float, optional
            Pixel size along each axis.
        window : int, optional
            For "geodesic": pixels are neighbours if they share a window of this odd width; 5, or 3 in 3-D. Pieces that
            it does not connect are joined by the shortest straight bridges.

        Examples
        --------
        >>> from tomato_seg.compare import MetricSpace
        >>> MetricSpace.from_segment([[0, 7, 7, 7, 7]], 7, spacing=(1, 0.5))
        <MetricSpace of 4 points, diameter 1.5>
        """
        labels = check_labels(labels)
        return cls(*sample_segment(pixels_of(labels, label), *check_sampling(labels, samples, metric, spacing, window)))

    def sample(self, count: int) -> Self:
        """Return up to `count` farthest-point samples, each with the weight of the points that are nearest to it."""
        count = check_samples(count)
        return type(self)(*farthest_points(self.distances.__getitem__, self.eccentricity(), count, self.weights)[1:])

    def normalized(self) -> Self:
        """Return the space scaled to a 2-diameter of 1, so that size no longer counts; a single point stays as is."""
        return type(self)(self.distances / (self.diameter(2) or 1), self.weights)

    def diameter(self, p: float = math.inf) -> float:
        """Return `(sum w_i w_j d_ij^p)^(1/p)`; by default the largest distance."""
        return float(_power_mean(self.eccentricity(p), self.weights, p))

    def eccentricity(self, p: float = 1) -> np.ndarray:
        """Return `(sum_j w_j d_ij^p)^(1/p)` for each point: low at the centre, high at the tips."""
        return _power_mean(self.distances, self.weights, check_number("p", p, least=1, finite=False))

    def distance_distribution(self) -> Distribution:
        """Return the n * n distances between two points drawn by weight, ascending, with their probabilities."""
        return Distribution.of(self.distances.ravel(), np.outer(self.weights, self.weights).ravel())

    def local_distributions(self) -> Distribution:
        """Return, in row i, the distances from point i to a point drawn by weight, with their probabilities."""
        return Distribution.of(self.distances, self.weights)

    def barcodes(self, max_dimension: int = 1) -> list[np.ndarray]:
        """Return the Vietoris-Rips (birth, death) bars of each dimension from 0, longest first, in edge lengths."""
        if check_count("max_dimension", max_dimension, least=0) >= len(MOST_FOR_RIPS):
            raise ValueError(f"max_dimension must be at most {len(MOST_FOR_RIPS) - 1}, not {max_dimension}")
        check_size(f"barcodes up to dimension {max_dimension}", MOST_FOR_RIPS[max_dimension], len(self))
        return rips_barcodes(self.distances, max_dimension)

    def laplacian_spectrum(self, *, bandwidth: float | None = None) -> np.ndarray:
        """Return the Laplacian's eigenvalues, ascending from 0; on a fine sample the low ones are the shape's own.

        Neighbours are weighted by a Gaussian of deviation `bandwidth`: by default the widest gap in the space.
        """
        return self._modes(bandwidth)[0].copy()

    def heat_kernel(self, time: float, *, bandwidth: float | None = None) -> np.ndarray:
        """Return the (n, n) heat per weight at a point, a `time` (a squared length) after a unit was put at another."""
        rates, modes = self._modes(bandwidth)
        return modes * np.exp(-rates * check_number("time", time, strict=True)) @ modes.T

    def heat_kernel_signature(self, times: Any = None, *, bandwidth: float | None = None) -> np.ndarray:
        """Return the (n, times) diagonals of `heat_kernel`; by default at five times that suit the space's size."""
        rates, modes = self._modes(bandwidth)
        return modes**2 @ np.exp(-np.outer(rates, check_times(times, self)))

    def _modes(self, bandwidth: float | None) -> tuple[np.ndarray, np.ndarray]:
        check_size("the Laplacian", MOST_FOR_HEAT, len(self))
        if bandwidth is None:
            return self._default_modes
        return laplacian_modes(self.distances, self.weights, check_number("bandwidth", bandwidth, strict=True))

    @cached_property
    def _default_modes(self) -> tuple[np.ndarray, np.ndarray]:
        return laplacian_modes(self.distances, self.weights, widest_gap(self.distances) or 1)


def check_size(method: str, limit: int, size: int) -> None:
    """Refuse a space of more than `limit` points."""
    if size > limit:
        raise ValueError(
            f"{size} points are over the limit of {limit} for {method}; sample the space first, "
            f"with space.sample({limit}) or MetricSpace.from_points(points, samples={limit})"
        )


def check_spaces(method: str, limit: int, *spaces: Any) -> None:
    """Refuse anything but spaces of at most `limit` points."""
    for space in spaces:
        if not isinstance(space, MetricSpace):
            raise TypeError(
                f"{method} takes a MetricSpace, not {type(space).__name__}; "
                "use MetricSpace(distances), MetricSpace.from_points or MetricSpace.from_segment"
            )
        check_size(method, limit, len(space))


def check_times(times: Any, *spaces: MetricSpace) -> np.ndarray:
    """Return the times given, or five from when heat has left a point to when it has crossed the largest space."""
    if times is None:
        first = max(max(space.diameter(2) ** 2 / 32, widest_gap(space.distances) ** 2) for space in spaces)
        return (first or 1) * 2.0 ** np.arange(5)
    if not np.size(times):
        raise ValueError("times must hold at least one time")
    return np.array([check_number("times", time, strict=True) for time in np.ravel(times).tolist()])


def _check_weights(weights: Any, count: int) -> np.ndarray:
    weights = np.ones(count) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != (count,) or not 0 < weights.min() <= weights.max() < np.inf:
        raise ValueError(f"weights must be {count} positive numbers, one per point; leave out points of no weight")
    return weights / weights.sum()


def _power_mean(values: np.ndarray, weights: np.ndarray, p: float) -> np.ndarray:
    top = values.max(axis=-1)
    if p == math.inf:
        return top
    shares = values / np.where(top > 0, top, 1)[..., None]  # No power of these overflows.
    return top * (shares**p @ weights) ** (1 / p)
