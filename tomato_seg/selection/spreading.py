"""Ways in which something spreads over a graph: weighted means, clusters, shortest paths and a random walk."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.lanes import LANES, load, store

FAR = 1e6


class Links(NamedTuple):
    """A sparse matrix by rows."""

    first: np.ndarray  # uint32: where each row starts
    columns: np.ndarray  # uint32
    values: np.ndarray  # float32

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, count: int) -> "Links":
        order = np.argsort(rows, kind="stable")
        first = np.append(0, np.bincount(rows, minlength=count).cumsum())
        return cls(first.astype(np.uint32), columns[order].astype(np.uint32), values[order].astype(np.float32))

    @classmethod
    def of_matrix(cls, matrix: csr_array) -> "Links":
        return cls(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data.astype(np.float32))

    @classmethod
    def between(cls, pairs: np.ndarray, values: np.ndarray, count: int) -> "Links":
        """Return the symmetric matrix with a value for each pair."""
        return cls.of(pairs.ravel(), pairs[:, ::-1].ravel(), values.repeat(2), count)

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.first) - 1).repeat(np.diff(self.first))

    def averaging(self) -> "Links":
        """Return this matrix with rows that sum to 1."""
        rows = self.rows
        return self._replace(values=(self.values / np.bincount(rows, self.values)[rows]).astype(np.float32))

    def part(self, rows: np.ndarray, columns: np.ndarray) -> "Links":
        """Return these `rows`. `columns` has the new number of each column, or -1 to leave it out."""
        return Links(*_part(self, rows, columns))


@kernel
def _part(links: Links, rows: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, size = np.zeros(len(rows) + 1, np.uint32), np.uint64(0)
    columns, values = np.empty_like(links.columns), np.empty_like(links.values)
    for row in range(len(rows)):
        for at in range(links.first[rows[row]], links.first[rows[row] + 1]):
            name = names[links.columns[at]]
            columns[size], values[size] = name, links.values[at]
            size += np.uint64(name >= 0)
        first[row + 1] = size
    return first, columns[:size], values[:size]


@kernel
def add_product(links: Links, table: np.ndarray, out: np.ndarray) -> None:
    """Add `links @ table` to `out`. Both are contiguous float32, with a multiple of `LANES` columns."""
    width = table.shape[1]
    for row in range(len(out)):
        for lane in range(0, width, LANES):
            total = load(out, row * width + lane)
            for at in range(links.first[row], links.first[row + 1]):
                total += load(table, links.columns[at] * width + lane) * links.values[at]
            store(out, row * width + lane, total)


def clusters(points: np.ndarray, count: int) -> np.ndarray:
    """Return the labels of a few rounds of k-means."""
    centers = points[np.linspace(0, len(points) - 1, count).astype(int)]
    for _ in range(5):
        labels = ((centers**2).sum(axis=1) - 2 * points @ centers.T).argmin(axis=1)
        members = (labels == np.arange(count)[:, None]).astype(np.float32)
        centers = (members @ points + 1e-3 * centers) / (members.sum(axis=1, keepdims=True) + 1e-3)
    return labels


@kernel
def shortest_paths(costs: Links, is_source: np.ndarray, by_highest: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each vertex's distance from the nearest source, and that source; `FAR` and -1 if there is no path.

    A path is as long as the sum of its costs or, `by_highest`, as the highest of them. This is Dijkstra's algorithm,
    on a tournament whose keys hold the bits of a distance above the number of a vertex.
    """
    count, idle = np.uint64(len(is_source)), np.iinfo(np.int64).max
    distances, sources = np.full(count, FAR, np.float32), np.full(count, -1)
    bits, queue = distances.view(np.int32), np.full(2 * len(is_source) + 2, idle)

    def enter(vertex: int, key: Any) -> None:
        at = count + np.uint64(vertex)
        while at:
            queue[at] = key
            key, at = min(key, queue[at ^ np.uint64(1)]), at >> np.uint64(1)

    for vertex in range(len(is_source)):
        if is_source[vertex]:
            distances[vertex], sources[vertex] = 0, vertex
            enter(vertex, vertex)
    while queue[1] != idle:
        vertex = queue[1] & 0xFFFFFFFF
        enter(vertex, idle)
        for at in range(costs.first[vertex], costs.first[vertex + 1]):
            other, cost = costs.columns[at], costs.values[at]
            distance = max(distances[vertex], cost) if by_highest else distances[vertex] + cost
            if distance < distances[other]:
                distances[other], sources[other] = distance, sources[vertex]
                enter(other, np.int64(bits[other]) << 32 | other)
    return distances, sources


class Walk(NamedTuple):
    """A random walk (Grady, 2006), with its vertices in an order that makes its Laplacian a narrow band."""

    places: np.ndarray  # of each vertex in that order
    offsets: np.ndarray  # of each edge from the diagonal
    columns: np.ndarray
    weights: np.ndarray
    diagonal: np.ndarray

    @classmethod
    def of(cls, pairs: np.ndarray, weights: np.ndarray, leaks: np.ndarray) -> "Walk":
        """Each vertex has its `leak`: the weight of an edge to nowhere."""
        count = len(leaks)
        order = reverse_cuthill_mckee(csr_array((weights, tuple(pairs.T)), (count, count)))
        places = np.argsort(order)
        low, high = np.sort(places[pairs], axis=1).T
        return cls(places, high - low, low, weights, leaks + np.bincount(pairs.ravel(), weights.repeat(2), count))

    def ends(self, pull: np.ndarray) -> np.ndarray:
        """Return the (k, n) chances that a walk from each vertex ends at each of k goals.

        `pull` has the (k, n) weights of the edges that lead to the goals.
        """
        band = np.zeros((len(self.places), self.offsets.max(initial=0) + 1))
        band[self.columns, self.offsets], band[self.places, 0] = -self.weights, self.diagonal + pull.sum(axis=0)
        chances = np.empty(pull.shape)
        chances[:, self.places] = pull
        _solve_banded(band, chances)
        return chances[:, self.places]


@kernel
def _solve_banded(band: np.ndarray, sides: np.ndarray) -> None:
    """Solve in place for each of the right-hand `sides`. Row i of `band` is the matrix's from its diagonal on.

    Most rows are much shorter than the band, which LAPACK would not notice.
    """
    lengths = np.full(len(band), band.shape[1])
    for i in range(len(band)):
        while band[i, lengths[i] - 1] == 0:
            lengths[i] -= 1
        inverse = 1 / band[i, 0]
        for j in range(1, lengths[i]):
            factor = band[i, j] * inverse
            if factor != 0:
                source, target = band[i, j : lengths[i]], band[i + j]
                for k in range(len(source)):
                    target[k] -= factor * source[k]
                for side in range(len(sides)):
                    sides[side, i + j] -= factor * sides[side, i]
    for i in range(len(band) - 1, -1, -1):
        for side in range(len(sides)):
            known, total = sides[side, i + 1 : i + lengths[i]], sides[side, i]
            for j in range(len(known)):
                total -= band[i, j + 1] * known[j]
            sides[side, i] = total / band[i, 0]
