"""ToMATo on any graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tomato_seg.core.forest import follow, pointer, tally
from tomato_seg.core.hierarchy import Hierarchy
from tomato_seg.core.persistence import Saddles, insert_falling, merge_basins
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team


def cluster_graph(adjacency: Any, density: Any, *, workers: int | None = None) -> Hierarchy:
    """Build the ToMATo hierarchy of an undirected graph.

    Parameters
    ----------
    adjacency : SciPy sparse matrix, or a sequence of neighbour lists
        An edge listed at either end joins both. Every stored entry of a sparse matrix is an edge.
    density : (n,) array
        The height of each vertex, used as given. Ties go to the lower index.
    workers : int, optional
        Threads; all usable cores by default.

    Returns
    -------
    Hierarchy
        `cut()` with no `tau` or `n_segments` cuts at the widest gap between prominences.
    """
    heights = np.array(density, dtype=np.float64)
    if heights.ndim != 1 or not np.isfinite(heights).all():
        raise ValueError("density must hold one finite number per vertex")
    starts, neighbors = _symmetrize(*_as_lists(adjacency, len(heights)), heights)
    with Team(workers) as team:
        links = _climb(starts, neighbors, heights)
        peaks = np.flatnonzero(starts[1:] == starts[:-1])
        basins = follow(links, peaks, team)
        saddles = Saddles(*_saddles(starts, neighbors, heights, basins))
    merges = merge_basins(saddles, heights[peaks], tally(basins, len(peaks)))
    return Hierarchy(merges=merges, _basins=basins, _heights=heights, _peaks=peaks, _parameters={}, default_tau="gap")


def _as_lists(adjacency: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(adjacency, "tocsr"):
        matrix = adjacency.tocsr()
        starts, neighbors = matrix.indptr, matrix.indices
    else:
        rows: Sequence[Any] = [list(row) for row in adjacency]
        starts = np.cumsum([0, *map(len, rows)])
        neighbors = np.array([vertex for row in rows for vertex in row], dtype=np.int64)
    if len(starts) != count + 1:
        raise ValueError(f"adjacency has {len(starts) - 1} vertices, but density has {count}")
    if len(neighbors) and not 0 <= neighbors.min() <= neighbors.max() < count:
        raise ValueError(f"adjacency names a vertex outside 0..{count - 1}")
    return starts.astype(np.int64), neighbors.astype(np.int32)


@helper
def _earlier(a: int, b: int, heights: np.ndarray) -> bool:
    return heights[a] > heights[b] or (heights[a] == heights[b] and a < b)


@kernel
def _symmetrize(starts: np.ndarray, neighbors: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List each edge at its lower end."""
    ends = np.zeros(len(starts) + 1, np.int64)
    for a in range(len(heights)):
        for b in neighbors[starts[a] : starts[a + 1]]:
            ends[2 + (b if _earlier(a, b, heights) else a)] += a != b
    ends = np.cumsum(ends)
    uppers = np.empty(ends[-1], np.int32)
    for a in range(len(heights)):
        for b in neighbors[starts[a] : starts[a + 1]]:
            if a != b:
                upper, lower = (a, np.int64(b)) if _earlier(a, b, heights) else (np.int64(b), a)
                uppers[ends[lower + 1]] = upper
                ends[lower + 1] += 1
    return ends[:-1], uppers


@kernel
def _climb(starts: np.ndarray, uppers: np.ndarray, heights: np.ndarray) -> np.ndarray:
    links = np.empty(len(heights), np.int32)
    for vertex in range(len(heights)):
        best = vertex
        for upper in uppers[starts[vertex] : starts[vertex + 1]]:
            if _earlier(upper, best, heights):
                best = upper
        links[vertex] = pointer(best)
    return links


@kernel
def _saddles(starts: np.ndarray, uppers: np.ndarray, heights: np.ndarray, basins: np.ndarray) -> tuple[np.ndarray, ...]:
    pairs = np.empty((len(uppers), 2), np.int32)
    floors = np.empty(len(uppers), np.float64)
    across = np.empty(len(uppers), np.int64)
    size = 0
    for vertex in range(len(heights)):
        count = 0
        for upper in uppers[starts[vertex] : starts[vertex + 1]]:
            if basins[upper] != basins[vertex]:
                insert_falling(across, count, upper, heights)
                count += 1
        for upper in across[:count]:
            pairs[size, 0], pairs[size, 1], floors[size] = basins[vertex], basins[upper], heights[vertex]
            size += 1
    return pairs[:size], floors[:size]
