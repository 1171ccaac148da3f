"""The neighbour search that suits the data and the metric."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from tomato_seg.density.descent import approximate_nearest
from tomato_seg.density.kdtree import KdTree
from tomato_seg.density.neighbors import Balls, Nearest, Space
from tomato_seg.points.precomputed import StoredDistances
from tomato_seg.runtime.threads import Team

SEARCHES = ("auto", "exact", "approximate")
TREE_AXES = 10  # Above this, a tree visits most of its points.
EXACT_POINTS = 50_000  # Up to here, comparing all pairs is as fast as approximating.


def is_euclidean(metric: Any, metric_params: dict[str, Any]) -> bool:
    """Return whether the metric is the plain Euclidean one, under any of its names."""
    return metric in ("euclidean", "l2", "minkowski") and metric_params in ({}, {"p": 2})


def complete_params(data: Any, metric: Any, metric_params: dict[str, Any] | None) -> dict[str, Any]:
    """Return the metric's arguments; the scales of a standardised metric come from the data unless they are given."""
    if metric_params or sparse.issparse(data):
        return dict(metric_params or {})
    if metric == "seuclidean":
        variances = data.var(axis=0, ddof=1)
        return {"V": np.where(variances > 0, variances, 1)}
    if metric == "mahalanobis":
        return {"VI": np.linalg.pinv(np.atleast_2d(np.cov(data.T)), hermitian=True)}
    return {}


def choose_space(data: Any, metric: Any, metric_params: dict[str, Any], search: str, team: Team) -> Space:
    """Return a search over the rows of `data`."""
    dense = not sparse.issparse(data)
    euclidean = dense and is_euclidean(metric, metric_params)
    can_approximate = euclidean or (dense and metric == "cosine" and data.any(axis=1).all())
    if search == "approximate" and not can_approximate:
        raise ValueError('search="approximate" needs a dense array, and metric="euclidean" or "cosine" (no zero rows)')
    if metric == "precomputed" and not dense:
        return StoredDistances(data)
    if euclidean and data.shape[1] <= TREE_AXES and search != "approximate":
        return KdTree(data, team)
    if euclidean:  # scikit-learn expands the squared difference, which loses its digits far from the origin.
        data = data - np.median(data[:: len(data) // 1000 + 1], axis=0)
    large = data.shape[0] > EXACT_POINTS
    approximate = search == "approximate" or (search == "auto" and can_approximate and large)
    return (ApproximateSpace if approximate else MetricSpace)(data, metric, metric_params, team)


class MetricSpace:
    """scikit-learn's exact search, in any of its metrics."""

    def __init__(self, points: Any, metric: Any, metric_params: dict[str, Any], team: Team) -> None:
        self.points, self._metric, self._team = points, metric, team
        others = {name: value for name, value in metric_params.items() if name != "p"}
        jobs = 1 if metric == "mahalanobis" else team.workers  # scikit-learn's threads share that metric's buffer.
        self._search = NearestNeighbors(
            metric=metric, p=metric_params.get("p", 2), metric_params=others or None, n_jobs=jobs
        ).fit(points)

    def nearest(self, count: int, queries: Any = None) -> Nearest:
        distances, indices = self._search.kneighbors(self.points if queries is None else queries, count)
        if not np.isfinite(distances).all():
            raise ValueError(f"metric={self._metric!r} is not finite between some points; drop them or choose another")
        return Nearest(indices.astype(np.int32), np.ascontiguousarray(distances, np.float64))

    def within(self, radius: float, queries: Any) -> Balls:
        found = self._search.radius_neighbors_graph(queries, radius, mode="distance")
        return Balls(np.diff(found.indptr).astype(np.int64), found.indices.astype(np.int32), found.data)


class ApproximateSpace(MetricSpace):
    """The points' own nearest neighbours are approximate; balls stay exact."""

    def nearest(self, count: int, queries: Any = None) -> Nearest:
        if queries is not None:
            return super().nearest(count, queries)
        if self._metric != "cosine":
            return approximate_nearest(self.points, count, self._team)
        directions = self.points / np.linalg.norm(self.points, axis=1, keepdims=True)
        indices, chords = approximate_nearest(directions - directions.mean(axis=0), count, self._team)
        return Nearest(indices, chords**2 / 2)
