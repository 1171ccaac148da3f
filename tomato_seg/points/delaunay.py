"""The Delaunay graph. Its edges cross empty space, so each long one is given the lowest density along it."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import Delaunay

MOST_AXES = 4  # The number of simplices per point explodes with the dimension.
MOST_PIECES = 16
WIDEST = 1_000_000  # Qhull squares the coordinates, and so has half their digits.
FLAT = 1e-7  # An axis with this share of the widest one's extent holds only rounding.


def delaunay_edges(points: np.ndarray, reach: float) -> np.ndarray:
    """Return each edge of the triangulation once, as (m, 2) int32. `reach` is the size of a typical neighbourhood."""
    if points.shape[1] > 1 and np.ptp(points, axis=0).max() > WIDEST * reach:
        raise ValueError(
            f'graph="delaunay" cannot resolve points that span over {WIDEST:,} times the distance between neighbours; '
            'drop the far outliers, or use graph="knn"'
        )
    centered = points - points.mean(axis=0)
    left, extents, _ = np.linalg.svd(centered, full_matrices=False)
    axes = np.count_nonzero(extents > FLAT * extents[0])  # Qhull refuses points that lie in a line or a plane.
    if axes > MOST_AXES:
        raise ValueError(f'graph="delaunay" is limited to {MOST_AXES} dimensions, not {axes}; use graph="knn"')
    if axes <= 1:
        order = np.argsort(left[:, 0])
        return np.stack([order[:-1], order[1:]], axis=1, dtype=np.int32)
    mesh = Delaunay(left[:, :axes] * (extents[:axes] / extents[0]))
    starts, others = mesh.vertex_neighbor_vertices
    edges = np.stack([np.repeat(np.arange(len(points)), np.diff(starts)), others], axis=1)
    left_out = mesh.coplanar[:, [0, 2]]  # Points too near a vertex for Qhull, each with that vertex.
    return np.concatenate(
        [edges[edges[:, 0] < edges[:, 1]], left_out[(left_out < len(points)).all(axis=1)]], dtype=np.int32
    )


def edge_lengths(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the Euclidean length of each edge."""
    return np.hypot.reduce(points[edges[:, 0]] - points[edges[:, 1]], axis=1, initial=0)


def lowest_along(
    points: np.ndarray, edges: np.ndarray, steps: np.ndarray, density_at: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return the least density where each edge is cut into pieces no longer than its ends' `steps`; inf if uncut."""
    pieces = np.ceil(edge_lengths(points, edges) / steps[edges].min(axis=1)).clip(1, MOST_PIECES).astype(np.intp)
    lowest = np.full(len(edges), np.inf)
    for cut in range(1, pieces.max(initial=1)):
        long = np.flatnonzero(pieces > cut)
        start, end = points[edges[long, 0]], points[edges[long, 1]]
        lowest[long] = np.minimum(lowest[long], density_at(start + (end - start) * (cut / pieces[long, None])))
    return lowest
