"""From points to what the core takes: a graph, and a height per vertex."""

import math
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.adjacency import Graph
from tomato_seg.core.forest import tally
from tomato_seg.core.graph import sweep_graph
from tomato_seg.core.hierarchy import GraphHierarchy
from tomato_seg.density.neighbors import Nearest, NeighborSearch, balls_around
from tomato_seg.density.point_estimates import Dtm, KernelSum
from tomato_seg.points.copies import Copies
from tomato_seg.points.delaunay import delaunay_edges, edge_lengths, lowest_along
from tomato_seg.points.precomputed import StoredDistances
from tomato_seg.points.searches import SklearnSearch
from tomato_seg.points.significance import Significance
from tomato_seg.runtime.threads import Team

GRAPHS = ("knn", "rips", "delaunay")
DENSITIES = ("dtm", "gaussian", "ball")
MOST_EDGES = 250_000_000
# By default the density averages over many neighbours, against noise, and the graph joins few, so as not to jump gaps.
MOST_AVERAGED, LEAST_JOINED = 60, 10
JOINED_PER_LOG = 1.5  # With any fixed number, chance gaps break a large sample of a line or a curve into pieces.


class PointGraph(NamedTuple):
    """A graph on the distinct points, followed by one vertex at the bottom of each valley that an edge crosses."""

    graph: Graph
    copies: Copies
    valleys: np.ndarray = np.empty(0)  # their heights

    def cluster(self, heights: np.ndarray, team: Team) -> GraphHierarchy:
        """Return the hierarchy of the rows, given a height for each."""
        originals, of_row, _ = self.copies
        if not self.copies.exist and not len(self.valleys):
            return sweep_graph(self.graph, heights, team)
        own = heights[originals]
        ends = self.graph.neighbors[self.graph.starts[len(own)] :].reshape(-1, 2)
        valleys = np.minimum(self.valleys, own[ends].min(axis=1))  # Never above an end, and so never a peak.
        tree = sweep_graph(self.graph, np.concatenate([own, valleys]), team)
        basins = tree._basins[of_row]
        merges = tree.merges._replace(size=tally(basins, len(tree.merges.size)))
        return replace(tree, merges=merges, _basins=basins, _heights=heights, _peaks=originals[tree._peaks])


class Neighborhoods:
    """Densities and graphs of one set of distinct points; they share one search for the nearest neighbours."""

    def __init__(self, search: NeighborSearch, copies: Copies, dimension: int, n_neighbors: int | None) -> None:
        self._search, self._copies, self._dimension, self._asked = search, copies, dimension, n_neighbors
        self._size = len(copies.originals)
        self.used: dict[str, Any] = {}  # the values that were needed

    @cached_property
    def _wanted(self) -> int:
        return self._asked or int(np.clip(round(self._size**0.5), 5, MOST_AVERAGED))

    @cached_property
    def _joined(self) -> int:
        return self._asked or max(LEAST_JOINED, round(JOINED_PER_LOG * math.log(self._size)))

    @cached_property
    def _count(self) -> int:
        stored = isinstance(self._search, StoredDistances)
        known = self._search.usable_neighbors() if isinstance(self._search, StoredDistances) else self._size - 1
        if self._asked and self._asked > (known if stored else len(self._copies.of_row) - 1):
            warnings.warn(f"n_neighbors={self._asked} is more than the data holds; using {known}", stacklevel=2)
        count = self.used["n_neighbors"] = min(self._wanted, known)
        if count * self._size > MOST_EDGES:
            raise ValueError(f"n_neighbors={count} would need more edges than the limit of {MOST_EDGES:,}; lower it")
        return count

    @cached_property
    def _nearest(self) -> Nearest:
        return self._search.nearest(self._count + 1)

    @cached_property
    def _reach(self) -> float:
        """The distance from a typical point to the last of its nearest neighbours."""
        return float(np.median(self._nearest.distances[:, -1]))

    def missed_copies(self) -> Copies | None:
        """Return coarser copies if the search finds piles among the points. Stored distances cannot see past one."""
        if isinstance(self._search, StoredDistances):
            return None
        rounding = 1e-5 if isinstance(self._search, SklearnSearch) else 1e-10  # scikit-learn loses half the digits.
        return self._copies.with_piles(self._nearest, rounding * self._reach)

    def estimate(self, name: str, bandwidth: float | None) -> tuple[Dtm | KernelSum, np.ndarray]:
        """Return the density called `name`, and its value at each point."""
        if name == "dtm":
            dtm = Dtm(self._search, self._copies.counts, self._count, self._dimension)
            return dtm, dtm.of(self._nearest)
        if bandwidth is None:
            # Either then weighs about as many points.
            bandwidth = (self._reach or 1) / (2 if name == "gaussian" else 1)
        self.used["bandwidth"] = bandwidth
        sums = KernelSum(self._search, self._copies.counts, bandwidth, name == "gaussian")
        return sums, sums.at(self._search.points)

    def significance(self, density: str, graph: str) -> Significance:
        """Return the rule that tells the peaks of the density called `density` from its noise."""
        distances, near = self._nearest.distances, -(-self._count // 4)
        inverse = np.ones(self._size)
        if near < self._count:
            with np.errstate(divide="ignore", invalid="ignore"):
                inverse = np.log(distances[:, -1] / distances[:, near]) / math.log(self._count / near)
        island_size = min(self._joined, self._count) + 1 if graph == "knn" else self._count
        return Significance(density, max(self._count, 1), self._copies.originals, np.fmin(inverse, 10), island_size)

    def knn(self) -> PointGraph:
        """Join each point to its nearest neighbours."""
        table, counts = self._nearest.indices[:, : self._joined + 1], self._copies.counts
        if self._copies.exist and self._size <= self._wanted:
            # All would be joined to all. Such data is a few piles, so a pile's copies count among its neighbours.
            passed = np.cumsum(counts[table], axis=1) - counts[table]
            table = np.where(passed <= self._wanted, table, table[:, :1])
        return PointGraph(Graph.of_table(table), self._copies)

    def rips(self, radius: float) -> PointGraph:
        """Join the points that are at most `radius` apart."""
        self.used["radius"] = radius
        lengths, neighbors, done = [], [], 0
        for balls in balls_around(self._search, self._search.points, radius, MOST_EDGES, f"radius={radius:g}"):
            rows = np.repeat(np.arange(len(balls.lengths), dtype=np.int32), balls.lengths)
            onward = balls.indices > rows + done  # Each edge once.
            lengths.append(tally(rows[onward], len(balls.lengths)))
            neighbors.append(balls.indices[onward])
            done += len(balls.lengths)
        return PointGraph(Graph.of_lengths(np.concatenate(lengths), np.concatenate(neighbors)), self._copies)

    def delaunay(self, density: Dtm | KernelSum | None, values: np.ndarray) -> PointGraph:
        """Triangulate. An edge over a valley goes through its bottom, or is dropped if there is nothing to measure."""
        points = self._search.points
        edges = delaunay_edges(points, self._reach or 1)
        if density is None:
            direct = edge_lengths(points, edges) <= self._nearest.distances[:, -1][edges].max(axis=1) * (1 + 1e-9)
            lowest = np.zeros(len(edges))
        else:
            steps = self._nearest.distances[:, -1] / 2 if isinstance(density, Dtm) else density.bandwidth
            lowest = lowest_along(points, edges, np.broadcast_to(steps, len(points)), density.at)
            direct = lowest >= values[edges].min(axis=1)
        dips = ~direct & (lowest > 0)  # An edge through empty space joins nothing.
        plain = edges[direct][np.argsort(edges[direct, 0], kind="stable")]
        lengths = np.concatenate([np.bincount(plain[:, 0], minlength=len(points)), np.full(np.count_nonzero(dips), 2)])
        graph = Graph.of_lengths(lengths, np.concatenate([plain[:, 1], edges[dips].ravel()]))
        return PointGraph(graph, self._copies, lowest[dips])
