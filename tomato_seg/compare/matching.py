"""The exact bottleneck distance between large diagrams, from each point's few nearest partners.

An image has a peak for every twenty pixels or so, nearly all close to the diagonal. GUDHI matches them all, which is
slow for megapixels. But a point that can reach the diagonal needs no partner, and the rest seldom look far.
"""

from bisect import bisect_left
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from scipy.spatial import KDTree

from tomato_seg.runtime.extras import needs_extra

LISTED = (2, 8, 32)  # Partners per point, round by round. Longer lists cost more than GUDHI does.


def bottleneck_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the distance between two (n, 2) arrays of rising bars, which may never end."""
    with needs_extra("compare"):
        import gudhi

    endless_a, endless_b = (np.sort(bars[bars[:, 1] == np.inf, 0]) for bars in (a, b))
    if len(endless_a) != len(endless_b):
        return np.inf
    reach = np.abs(endless_a - endless_b).max(initial=0)
    a, b = (bars[(bars[:, 0] < bars[:, 1]) & (bars[:, 1] < np.inf)] for bars in (a, b))
    if np.array_equal(a, b):
        return float(reach)
    # If the points of each side can be served, those of both can at once (Mendelsohn and Dulmage).
    for points, partners in (a, b), (b, a):
        reach, is_exact = _serve(points, partners, reach)
        if not is_exact:  # Crowds of points want the same partners: the case that GUDHI is made for.
            distance = max(reach, gudhi.bottleneck_distance(a, b))
            return float(distance) if distance > np.finfo(float).tiny else 0.0  # Its zero is a tiny positive number.
    return float(reach)


def _serve(points: np.ndarray, partners: np.ndarray, reach: float) -> tuple[float, bool]:
    """Raise `reach` until each point has the diagonal or a partner of its own within it; say if that was finished.

    To excuse a point once all its listed partners are in reach gives a lower bound, which is exact if no point needs
    the excuse. Otherwise the lists grow, and at last partners from further off may show that the bound is met.
    """
    tree, to_diagonal = KDTree(partners), (points[:, 1] - points[:, 0]) / 2
    for listed in LISTED:
        points, to_diagonal = points[to_diagonal > reach], to_diagonal[to_diagonal > reach]
        distances, near = tree.query(points, listed, p=np.inf)
        excused = np.minimum(to_diagonal, distances[:, -1])
        steps = np.unique(np.r_[reach, excused, distances[distances < excused[:, None]]].clip(reach))
        reach = steps[bisect_left(steps, True, key=partial(_can_match, distances, near, excused))]
        if _can_match(distances, near, to_diagonal, reach):
            return reach, True
    return reach, _can_match(*_scattered(points, partners, to_diagonal.max()), to_diagonal, reach)


def _scattered(points: np.ndarray, partners: np.ndarray, apart: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and indices of a few partners per point at every range, where a crowd shares its nearest.

    Both sides are dealt into ever more heaps, which lie `apart` on a third axis, and a point looks in its own.
    """
    found = []
    for heaps in 4 ** np.arange(7):
        ours, theirs = (np.c_[bars, apart * (np.arange(len(bars)) % heaps)] for bars in (points, partners))
        found.append(KDTree(theirs).query(ours, 4, p=np.inf))
    distances, near = map(np.hstack, zip(*found, strict=True))
    return distances, near


def _can_match(distances: np.ndarray, near: np.ndarray, excused: np.ndarray, reach: float) -> bool:
    """Return whether each point that is not `excused` within `reach` can have one of its `near` partners to itself."""
    needy = excused > reach
    edges = distances[needy] <= reach
    if not edges.any(axis=1).all():
        return False
    wanted, columns = np.unique(near[needy][edges], return_inverse=True)
    # A flow from a source through points and partners to a sink; `maximum_bipartite_matching` stalls on such graphs.
    count, source = len(edges), len(edges) + len(wanted)
    heads = np.r_[columns + count, np.full(len(wanted), source + 1), :count].astype(np.int32)
    starts = np.r_[0, edges.sum(axis=1), np.ones(len(wanted)), count, 0].cumsum().astype(np.int32)
    network = csr_array((np.ones_like(heads), heads, starts), shape=(source + 2, source + 2))
    network.sum_duplicates()
    return bool(maximum_flow(network, source, source + 1).flow_value == count)
