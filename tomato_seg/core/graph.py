"""ToMATo on any graph. Vertices are compared by rank, their place in the sweep, and no edge is ever mirrored."""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from tomato_seg.core.adjacency import Graph, as_graph
from tomato_seg.core.forest import find, tally
from tomato_seg.core.hierarchy import GraphHierarchy
from tomato_seg.core.persistence import Saddles, merge_basins
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

PART_EDGES = 1 << 18  # Fewer edges are not worth a thread.
MOST_CLIMBERS = 4  # Each needs an array over all vertices.
STRIP_EDGES = 1 << 23  # Bounds the memory for edges between basins.

u32, u64 = np.uint32, np.uint64


def cluster_graph(adjacency: Any, density: Any, *, workers: int | None = None) -> GraphHierarchy:
    """Build the ToMATo hierarchy of an undirected graph.

    Parameters
    ----------
    adjacency : sparse or dense (n, n) matrix, (n, k) array of neighbours, or n neighbour lists
        An edge listed at either end joins both, and weights are ignored. The edges of a dense matrix are its nonzero
        entries; those of a sparse one are its stored entries, a distance of zero included.
    density : (n,) array
        The height of each vertex, used as given. Ties go to the lower index.
    workers : int, optional
        Threads; all usable cores by default. The result never depends on it.

    Returns
    -------
    GraphHierarchy
        `cut()` with no `tau` or `n_segments` cuts at the widest gap between prominences.
    """
    heights = as_heights(density)
    with Team(workers) as team:
        return sweep_graph(as_graph(adjacency, len(heights)), heights, team)


def as_heights(density: Any) -> np.ndarray:
    """Return a float64 copy of a user's density, checked."""
    values = np.asarray(density)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ValueError(f"density must hold one real number per vertex, not {values.dtype} of shape {values.shape}")
    if np.ma.is_masked(density) or not np.isfinite(values).all():
        raise ValueError("density must be finite at every vertex; drop those where it is NaN, infinite or masked")
    return values.astype(np.float64)


def sweep_graph(graph: Graph, heights: np.ndarray, team: Team) -> GraphHierarchy:
    """Climb, basins, saddles, persistence."""
    order = _sweep_order(heights)
    ranks = _inverse(order)
    parts = min(team.workers, len(graph.neighbors) // PART_EDGES + 1)
    tops = team.map(lambda span: _climb(*span, *graph, ranks), _spans(graph, min(parts, MOST_CLIMBERS)))
    places, ranked_basins, peaks = _basins(reduce(np.minimum, tops), ranks)

    def strip_saddles(span: tuple[int, int]) -> np.ndarray:
        edges = np.empty(graph.starts[span[1]] - graph.starts[span[0]], u64)
        return spanning(edges[: _crossings(*span, *graph, places, edges)])

    def spanning(edges: np.ndarray) -> np.ndarray:
        edges.sort()
        return _spanning(edges, ranked_basins, len(peaks))

    strips = team.map(strip_saddles, _spans(graph, max(parts, len(graph.neighbors) // STRIP_EDGES)))
    edges = strips[0] if len(strips) == 1 else spanning(np.concatenate(strips))
    ends = np.stack([edges >> 32, edges & 0xFFFFFFFF], axis=1).view(np.int64)
    saddles = Saddles(ranked_basins.take(ends), heights.take(order.take(ends[:, 0])))
    basins = places[:, 1].copy()
    merges = merge_basins(saddles, heights.take(peaks), tally(basins, len(peaks)))
    return GraphHierarchy(
        merges=merges, _basins=basins, _heights=heights, _peaks=peaks, _parameters={}, default_tau="gap"
    )


def _spans(graph: Graph, count: int) -> list[tuple[int, int]]:
    """Return `count` ranges of vertices with about as many edges each."""
    inner = np.searchsorted(graph.starts, np.arange(1, count) * len(graph.neighbors) // count)
    return list(pairwise([0, *inner.tolist(), len(graph.starts) - 1]))


def _sweep_order(heights: np.ndarray) -> np.ndarray:
    """Return the vertices by falling height, and ties by index.

    Plain integers sort several times faster than a stable order is found, so the index takes the place of each
    height's last bits. A stable sort of what is then nearly in order settles the rest.
    """
    index_mask = (1 << len(heights).bit_length()) - 1
    keys = _packed((0.0 - heights).view(np.int64), index_mask)
    keys.sort()
    keys &= index_mask
    return keys.take(np.argsort(-heights.take(keys), kind="stable"))


@kernel
def _packed(bits: np.ndarray, index_mask: int) -> np.ndarray:
    for index, value in enumerate(bits):
        bits[index] = (value ^ ((value >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~index_mask | index
    return bits


@kernel
def _inverse(order: np.ndarray) -> np.ndarray:
    ranks = np.empty(len(order), np.int32)
    for rank, vertex in enumerate(order):
        ranks[u32(vertex)] = rank
    return ranks


@kernel
def _climb(start: int, stop: int, starts: np.ndarray, neighbors: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the first rank among each vertex and its neighbours, over the edges that `start..stop` list."""
    tops = ranks.copy()
    for vertex in range(u64(start), u64(stop)):
        rank, top = ranks[vertex], tops[vertex]
        for edge in range(u64(starts[vertex]), u64(starts[vertex + u64(1)])):
            other = u32(neighbors[edge])
            top = min(top, ranks[other])
            tops[other] = min(tops[other], rank)
        tops[vertex] = top
    return tops


@kernel
def _basins(tops: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each vertex's rank beside its basin, the basin of each rank, and each basin's peak."""
    ranked, peaks, count = np.empty(len(ranks), np.int32), np.empty(len(ranks), np.int32), 0
    for vertex, rank in enumerate(ranks):
        is_peak = tops[vertex] == rank
        ranked[u32(rank)] = count if is_peak else ~tops[vertex]
        peaks[count] = vertex
        count += is_peak
    for rank, link in enumerate(ranked):  # A vertex climbs to an earlier rank, whose basin is known by now.
        ranked[rank] = ranked[u32(~link if link < 0 else rank)]
    places = np.empty((len(ranks), 2), np.int32)
    for vertex, rank in enumerate(ranks):
        places[vertex, 0], places[vertex, 1] = rank, ranked[u32(rank)]
    return places, ranked, peaks[:count].copy()


@kernel
def _crossings(
    start: int, stop: int, starts: np.ndarray, neighbors: np.ndarray, places: np.ndarray, out: np.ndarray
) -> int:
    """Write the edges between basins as keys that sort in sweep order: the lower end's rank, then the upper end's."""
    flat, size = places.ravel(), u64(0)
    for vertex in range(u64(start), u64(stop)):
        rank, basin = flat[u64(2) * vertex], flat[u64(2) * vertex + u64(1)]
        for edge in range(u64(starts[vertex]), u64(starts[vertex + u64(1)])):
            at = u64(2) * u32(neighbors[edge])
            out[size] = u64(max(rank, flat[at])) << u64(32) | u64(min(rank, flat[at]))
            size += u64(flat[at + u64(1)] != basin)
    return int(size)


@kernel
def _spanning(edges: np.ndarray, ranked_basins: np.ndarray, count: int) -> np.ndarray:
    """Return those of the sorted `edges` that close no cycle among the basins."""
    parent = np.arange(count, dtype=np.int32)
    size = 0
    for edge in edges:
        a, b = ranked_basins[edge >> u64(32)], ranked_basins[u32(edge)]
        if parent[u32(a)] != parent[u32(b)]:
            a, b = find(parent, a), find(parent, b)
            parent[u32(max(a, b))] = min(a, b)
            edges[size] = edge
            size += a != b
    return edges[:size].copy()
