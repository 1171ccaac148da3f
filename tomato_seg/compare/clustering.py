"""Single linkage, and its variant in which points join only through cliques."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import cophenet, single
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from tomato_seg.compare.sampling import MOST_POINTS
from tomato_seg.compare.space import MetricSpace, check_spaces
from tomato_seg.runtime.checks import check_count, check_number

MOST_FOR_CLIQUES = 1000
LARGEST_CLIQUE = 10


def single_linkage(space: MetricSpace, *, clique: int = 2) -> MetricSpace:
    """Return the same points with, as their distance, the least scale at which they share a cluster.

    Parameters
    ----------
    space : MetricSpace
    clique : int
        Points join through chains of overlapping groups of this many points, all within the scale of each other. With
        2 the result is the largest ultrametric that is nowhere above the distances; with more, thin chains stop
        joining dense clusters.

    Examples
    --------
    >>> from tomato_seg.compare import MetricSpace, single_linkage
    >>> single_linkage(MetricSpace.from_points([0, 1, 2, 6])).distances[0].tolist()
    [0.0, 1.0, 1.0, 4.0]
    """
    _check(space, clique)
    if len(space) == 1:
        return space
    if clique > len(space):
        raise ValueError(f"clique={clique} is more than the {len(space)} points, so none would ever join")
    if clique > 2:
        return MetricSpace(_clique_levels(space.distances, clique, np.inf), space.weights)
    return MetricSpace(squareform(cophenet(single(squareform(space.distances)))), space.weights)


def flat_clusters(space: MetricSpace, scale: float, *, clique: int = 2) -> np.ndarray:
    """Return int32 labels 1..K of the `single_linkage` clusters at `scale`, which joins distances up to and with it.

    A point in no clique is a cluster of its own. Clustering one cluster again does not split it.

    Examples
    --------
    >>> from tomato_seg.compare import MetricSpace, flat_clusters
    >>> flat_clusters(MetricSpace.from_points([0, 1, 2, 6]), scale=1).tolist()
    [1, 1, 1, 2]
    """
    _check(space, clique)
    scale = check_number("scale", scale)
    levels = space.distances if clique == 2 else _clique_levels(space.distances, clique, scale)
    return connected_components(levels <= scale, directed=False)[1].astype(np.int32) + 1


def _check(space: MetricSpace, clique: int) -> None:
    if check_count("clique", clique, least=2) > LARGEST_CLIQUE:
        raise ValueError(f"clique must be at most {LARGEST_CLIQUE}, not {clique}")
    check_spaces(f"single linkage with clique={clique}", MOST_POINTS if clique == 2 else MOST_FOR_CLIQUES, space)


def _clique_levels(distances: np.ndarray, size: int, scale: float) -> np.ndarray:
    """Add edges by rising length up to `scale`, joining the cliques that each completes. Sets are bits of integers."""
    count = len(distances)
    levels = np.where(np.eye(count), 0, np.inf)
    ends = np.argwhere(np.triu(distances <= scale, 1))
    neighbors, clusters = [0] * count, [1 << point for point in range(count)]

    def join(i: int, j: int, level: float) -> None:
        ours, theirs = list(_members(clusters[i])), list(_members(clusters[j]))
        levels[np.ix_(ours, theirs)] = levels[np.ix_(theirs, ours)] = level
        union = clusters[i] | clusters[j]
        for point in ours + theirs:
            clusters[point] = union

    for i, j in zip(*ends[np.argsort(distances[tuple(ends.T)])].T.tolist(), strict=True):
        neighbors[i] |= 1 << j
        neighbors[j] |= 1 << i
        common = neighbors[i] & neighbors[j]
        for k in _members(common & ~(clusters[i] & clusters[j])):
            if clusters[i] == clusters[j] == clusters[k] or not _has_clique(neighbors, common & neighbors[k], size - 3):
                continue
            for other in (j, k):
                if clusters[other] != clusters[i]:
                    join(i, other, distances[i, j])
            if clusters[i].bit_count() == count:
                return levels
    return levels


def _has_clique(neighbors: list[int], among: int, size: int) -> bool:
    if size <= 1:
        return among.bit_count() >= size
    for point in _members(among):
        if among.bit_count() < size:
            break
        among ^= 1 << point
        if _has_clique(neighbors, among & neighbors[point], size - 1):
            return True
    return False


def _members(bits: int) -> Iterator[int]:
    while bits:
        point = bits.bit_length() - 1
        yield point
        bits ^= 1 << point
