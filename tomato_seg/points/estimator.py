"""The scikit-learn estimator."""

import math
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from tomato_seg.core.adjacency import checked_csr
from tomato_seg.core.confidence import N_RUNS, NOISE_SHARE, missed_cuts_ignored, soft_assignment
from tomato_seg.core.graph import as_heights
from tomato_seg.core.hierarchy import GraphHierarchy
from tomato_seg.points.copies import Copies
from tomato_seg.points.graphs import DENSITIES, GRAPHS, Neighborhoods, PointGraph
from tomato_seg.points.precomputed import check_distances
from tomato_seg.points.searches import SEARCHES, TREE_AXES, choose_search, complete_params, is_euclidean
from tomato_seg.points.significance import LEVEL, Significance, matching_tau
from tomato_seg.runtime.checks import check_choice, check_count, check_flag, check_number
from tomato_seg.runtime.threads import Team

NOTABLE_SHARE, SIZABLE = 0.05, 50


class ToMATo(ClusterMixin, BaseEstimator):
    """Cluster points by the prominence of the peaks of their density.

    Parameters
    ----------
    n_clusters : int, optional
        Keep this many of the most prominent peaks. Parts of the graph that no edge joins are never merged.
    tau : float or "gap", optional
        Merge the peaks whose prominence is below this; larger gives fewer clusters. "gap" is the paper's rule: the
        middle of the widest gap between prominences. With neither this nor `n_clusters`, the peaks that stand out from
        the sampling noise of the density are kept; a density of your own is cut at the gap.
    graph : {"knn", "rips", "delaunay"}
        Join each point to its `n_neighbors` nearest, to all within `radius`, or to its Delaunay neighbours.
    n_neighbors : int, optional
        For "knn" and "dtm", not counting the point itself; larger is smoother. By default the density takes the root
        of the number of points, from 5 to 60, and the graph at most 10 of those; 21 for a million points.
    radius : float, optional
        For "rips", which needs it.
    density : {"dtm", "gaussian", "ball"} or (n_samples,) array
        The inverse of the root mean squared distance to the nearest neighbours; the sum of a Gaussian cut off at three
        deviations; the number of points in a ball; or your own values.
    bandwidth : float, optional
        The Gaussian's deviation or the ball's radius. By default a ball holds about `n_neighbors` points.
    log_density : bool
        Cluster on the logarithm, so that `tau` is the log of a ratio.
    min_height : float, optional
        Clusters with a lower peak are noise. With a `tau` on a linear density it is by default `tau`, as in the paper.
    min_size : int
        Smaller clusters are noise.
    metric : str or callable
        Any of scikit-learn's, or "precomputed" for a dense or sparse matrix of distances.
    metric_params : dict, optional
        The metric's own arguments, such as `{"p": 3}`.
    search : {"auto", "exact", "approximate"}
        "auto" approximates the neighbours of over 100,000 points in many dimensions, if Euclidean or cosine.
    workers : int, optional
        Threads; all usable cores by default.

    Attributes
    ----------
    labels_ : (n_samples,) array
        Clusters from 0; noise is -1.
    n_clusters_ : int
    tau_ : float or None
        The level of the cut; None for the gap of a log density. By default, a level that keeps every cluster found.
    diagram_ : (n_peaks, 2) array
        The height of each peak and of its merge (-inf for none), by falling prominence.
    hierarchy_ : GraphHierarchy
        To cut again without refitting. Its labels start at 1, and its noise is 0.

    References
    ----------
    Chazal, Guibas, Oudot and Skraba, "Persistence-Based Clustering in Riemannian Manifolds", J. ACM 60(6), 2013.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> import tomato_seg as ts
    >>> points, _ = make_blobs(900, centers=[[0, 0], [8, 0], [4, 7]], random_state=0)
    >>> model = ts.ToMATo().fit(points)
    >>> model.n_clusters_, model.labels_.shape
    (3, (900,))
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        tau: float | str | None = None,
        graph: str = "knn",
        n_neighbors: int | None = None,
        radius: float | None = None,
        density: Any = "dtm",
        bandwidth: float | None = None,
        log_density: bool = False,
        min_height: float | None = None,
        min_size: int = 1,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        search: str = "auto",
        workers: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.tau = tau
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.density = density
        self.bandwidth = bandwidth
        self.log_density = log_density
        self.min_height = min_height
        self.min_size = min_size
        self.metric = metric
        self.metric_params = metric_params
        self.search = search
        self.workers = workers

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`: coordinates, or distances if `metric="precomputed"`. `y` is ignored."""
        self._check_options()
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        X = checked_csr(X) if sparse.issparse(X) else X
        data = validate_data(self, X, accept_sparse="csr", dtype=np.float64, order="C", ensure_all_finite=finite)
        with Team(self.workers) as team:
            self._graph, heights, self._rule, used = self._build(data, team)
            tree = self._graph.cluster(heights, team)
            self.hierarchy_ = replace(tree, is_log=bool(self.log_density), _parameters=used)
            tree = self._rescaled(self.hierarchy_, team)
        self.diagram_ = self.hierarchy_.diagram
        self._cut_options = self._choose_cut(tree)
        with missed_cuts_ignored():
            cut = tree.partition(**self._cut_options)
        self.labels_, self.n_clusters_ = cut.labels.astype(np.intp) - 1, int(cut.labels.max())
        self.tau_ = matching_tau(self.hierarchy_, tree) if self._rule else cut.tau
        self._warn_if_missed()
        return self

    def confidence(self, *, n_runs: int = N_RUNS, noise: float | None = None, seed: int = 0) -> np.ndarray:
        """Return how often each fitted point keeps its cluster when the density is perturbed at random.

        Parameters
        ----------
        n_runs : int
            How many perturbed densities to cluster.
        noise : float, optional
            The largest change to a height; an eighth of `tau_` by default. Larger gives lower confidence.
        seed : int
            The same seed gives the same result.

        Returns
        -------
        (n_samples,) array of float32
            From 0 to 1; 0 for noise.

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> import tomato_seg as ts
        >>> points, _ = make_blobs(600, centers=[[0, 0], [6, 0]], random_state=0)
        >>> sure = points[ts.ToMATo().fit(points).confidence() > 0.9]
        """
        check_is_fitted(self)
        if noise is None and self._rule and self.tau_:
            noise = NOISE_SHARE * self.tau_
        with Team(self.workers) as team, missed_cuts_ignored():

            def rebuild(heights: np.ndarray) -> GraphHierarchy:
                return self._rescaled(replace(self._graph.cluster(heights, team), is_log=tree.is_log), team)

            tree = self._rescaled(self.hierarchy_, team)
            return soft_assignment(tree, rebuild, n_runs=n_runs, noise=noise, seed=seed, **self._cut_options)

    def _check_options(self) -> None:
        if self.n_clusters is not None and self.tau is not None:
            raise ValueError("give tau or n_clusters, not both")
        for name in ("n_clusters", "n_neighbors"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in ("radius", "bandwidth"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), strict=True)
        if self.tau is not None and not (isinstance(self.tau, str) and self.tau == "gap"):
            check_number("tau", self.tau, finite=False)
        if self.min_height is not None:
            check_number("min_height", self.min_height, least=-math.inf, finite=False)
        check_count("min_size", self.min_size, least=0)
        check_flag("log_density", self.log_density)
        check_choice("search", self.search, SEARCHES)
        if (check_choice("graph", self.graph, GRAPHS) == "rips") != (self.radius is not None):
            raise ValueError('graph="rips" and radius go together: give both or neither')
        density = check_choice("density", self.density, DENSITIES) if isinstance(self.density, str | None) else None
        if self.bandwidth is not None and density not in ("gaussian", "ball"):
            raise ValueError('bandwidth applies only to density="gaussian" or "ball"')

    def _build(self, data: Any, team: Team) -> tuple[PointGraph, np.ndarray, Significance | None, dict[str, Any]]:
        """Return the graph, the height of each row, the default rule if it applies, and the values used."""
        precomputed = self.metric == "precomputed"
        if precomputed:
            if isinstance(self.density, str) and sparse.issparse(data) and data.nnz > 2 and (data.data == 1).all():
                raise ValueError('every stored distance is 1, which gives no density; build them with mode="distance"')
            data = check_distances(data)
        elif sparse.issparse(data) and data.shape[1] <= TREE_AXES:
            data = data.toarray(order="C")
        params = complete_params(data, self.metric, self.metric_params)
        if self.graph == "delaunay" and (sparse.issparse(data) or not is_euclidean(self.metric, params)):
            raise ValueError('graph="delaunay" needs a few coordinates and metric="euclidean"; use graph="knn"')
        given = None if isinstance(self.density, str) else self._given_values(data.shape[0])
        found: Copies | None = Copies.among(data, precomputed, given)
        while found:
            copies = found
            search = choose_search(copies.distinct(data, precomputed), self.metric, params, self.search, team)
            neighborhoods = Neighborhoods(search, copies, 2 if precomputed else data.shape[1], self.n_neighbors)
            found = neighborhoods.missed_copies() if given is None and self.density == "dtm" else None
        density, values = neighborhoods.estimate(self.density, self.bandwidth) if given is None else (None, given)
        if self.radius is not None:
            graph = neighborhoods.rips(float(self.radius))
        else:
            graph = neighborhoods.knn() if self.graph == "knn" else neighborhoods.delaunay(density, values)
        heights = values[copies.of_row] if given is None else given
        if self.log_density:
            graph, heights = graph._replace(valleys=np.log(graph.valleys)), np.log(heights)
        is_default = given is None and self.tau is None and self.n_clusters is None
        rule = neighborhoods.significance(self.density, self.graph) if is_default else None
        return graph, heights, rule, {"graph": self.graph, **neighborhoods.used, "log_density": bool(self.log_density)}

    def _given_values(self, count: int) -> np.ndarray:
        values = as_heights(self.density)
        if len(values) != count:
            raise ValueError(f"density has {len(values)} values, but X has {count} rows")
        if self.log_density and values.min() <= 0:
            raise ValueError(
                "log_density=True needs a density above 0; if yours is a logarithm already, leave it False"
            )
        return values

    def _rescaled(self, tree: GraphHierarchy, team: Team) -> GraphHierarchy:
        """Return the hierarchy that is cut: under the default rule, one whose levels say how significant a peak is."""
        return self._rule.rescale(tree, self.min_height is None, team) if self._rule else tree

    def _choose_cut(self, tree: GraphHierarchy) -> dict[str, Any]:
        options: dict[str, Any] = {"min_size": self.min_size, "min_height": self.min_height}
        if self._rule:
            return options | {"tau": LEVEL}
        if self.n_clusters is not None:
            return options | {"n_segments": self.n_clusters}
        tau = "gap" if self.tau is None else self.tau
        if not tree.is_log:
            tau = tree.gap() if isinstance(tau, str) else tau
            if self.min_height is None and tau < math.inf:
                # The paper's noise rule. As for the gap, heights count from the lowest one if that is negative.
                options["min_height"] = tau + tree.density.min(initial=0)
        return options | {"tau": tau}

    def _share_lost_to_gap(self) -> float:
        """Return the share of the points that lie in sizable clusters which are noise by no choice of the user's."""
        if self.tau not in (None, "gap") or self.min_height is not None or self._cut_options["min_height"] is None:
            return 0
        sizes = np.bincount(self.hierarchy_.cut(tau=self.tau_)[self.labels_ < 0])
        least = max(self.min_size, min(SIZABLE, NOTABLE_SHARE * len(self.labels_)))
        return sizes[sizes >= least].sum() / len(self.labels_)

    def _warn_if_missed(self) -> None:
        if self.n_clusters_ == 0:
            message = "every point is noise; lower tau, min_height or min_size"
        elif self.n_clusters is not None and self.n_clusters_ > self.n_clusters:
            message = (
                f"n_clusters={self.n_clusters} cannot be reached: the graph falls into {self.n_clusters_} parts. Raise "
                "n_neighbors or radius to join them, or min_size to drop the small ones"
            )
        elif self.n_clusters is not None and self.n_clusters_ < self.n_clusters:
            message = (
                f"n_clusters={self.n_clusters} cannot be reached: the peaks give only {self.n_clusters_}. Lower "
                "n_neighbors, radius or bandwidth"
            )
        elif (share := self._share_lost_to_gap()) > NOTABLE_SHARE:
            message = (
                f"the gap takes {share:.0%} of the points for noise, as their peaks are low. To keep them, give "
                "min_height=-np.inf or n_clusters"
            )
        else:
            return
        warnings.warn(message, stacklevel=3)
