"""The neighbour search that suits the data and the metric."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from tomato_seg.density.descent import approximate_nearest
from tomato_seg.density.kdtree import KdTree
from tomato_seg.density.neighbors import Balls, Nearest, NeighborSearch
from tomato_seg.points.precomputed import StoredDistances
from tomato_seg.runtime.threads import Team

SEARCHES = ("auto", "exact", "approximate")
TREE_AXES = 10  # Above this, a tree visits most of its points.
EXACT_POINTS = 100_000  # Up to here, comparing all pairs is as fast as approximating.
WIDEST = 1e140  # Its square, and that of its inverse, leave float64 some room.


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


def choose_search(data: Any, metric: Any, metric_params: dict[str, Any], search: str, team: Team) -> NeighborSearch:
    """Return a search over the rows of `data`."""
    dense, euclidean = not sparse.issparse(data), is_euclidean(metric, metric_params)
    if dense and metric == "cosine":
        return CosineSearch(data, search, team)
    if search == "approximate" and not (dense and euclidean):
        raise ValueError('search="approximate" needs a dense array, and metric="euclidean" or "cosine"')
    if metric == "precomputed" and not dense:
        return StoredDistances(data)
    in_tree = dense and data.shape[1] <= TREE_AXES and search != "approximate"
    if euclidean:
        _check_squares(data, in_tree)
    if not (dense and euclidean):
        return SklearnSearch(data, metric, metric_params, team)
    if in_tree:
        return KdTree(data, team)
    # scikit-learn expands the squared difference, which loses its digits far from the origin.
    data = data - np.median(data[:: len(data) // 1000 + 1], axis=0)
    approximate = search == "approximate" or (search == "auto" and len(data) > EXACT_POINTS)
    return (ApproximateSearch if approximate else SklearnSearch)(data, metric, metric_params, team)


def _check_squares(data: Any, in_tree: bool) -> None:
    """Refuse coordinates whose squared differences overflow or vanish. The tree first scales the largest to 1."""
    sizes = sparse.coo_array(abs(data[:: data.shape[0] // 1000 + 1])).max(axis=1).data
    if not len(sizes):
        return
    typical, largest = float(np.median(sizes)), float(max(data.max(), -data.min()))
    unit = max(largest, 1 / WIDEST) if in_tree else 1
    if typical / unit < 1 / WIDEST or largest / unit > WIDEST:
        raise ValueError(
            f"distances cannot be computed from values of about {typical:.3g} that reach {largest:.3g}; "
            "drop the rows with fill values, or rescale X"
        )


class SklearnSearch:
    """scikit-learn's exact search, in any of its metrics."""

    def __init__(self, points: Any, metric: Any, metric_params: dict[str, Any], team: Team) -> None:
        self.points, self._metric, self._team = points, metric, team
        if callable(metric):  # scikit-learn would keep an argument called "p" to itself.
            metric, metric_params = partial(metric, **metric_params), {}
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


class ApproximateSearch(SklearnSearch):
    """Euclidean. The points' own nearest neighbours are approximate; balls stay exact."""

    def nearest(self, count: int, queries: Any = None) -> Nearest:
        if queries is None:
            return approximate_nearest(self.points, count, self._team)
        return super().nearest(count, queries)


class CosineSearch:
    """The cosine distance is half the squared chord between unit vectors, which the Euclidean searches find faster."""

    def __init__(self, rows: np.ndarray, search: str, team: Team) -> None:
        largest = np.abs(rows).max(axis=1, keepdims=True)
        units = normalize(rows / np.where(largest, largest, 1))
        if not largest.all():  # scikit-learn puts a row of zeros at a right angle to all others.
            units = np.hstack([units, largest == 0])
        self._chords = choose_search(units, "euclidean", {}, search, team)
        self.points = self._chords.points

    def nearest(self, count: int, queries: Any = None) -> Nearest:
        indices, chords = self._chords.nearest(count, queries)
        return Nearest(indices, chords**2 / 2)

    def within(self, radius: float, queries: Any) -> Balls:
        lengths, indices, chords = self._chords.within((2 * radius) ** 0.5, queries)
        return Balls(lengths, indices, chords**2 / 2)
