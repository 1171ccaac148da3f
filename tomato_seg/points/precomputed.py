"""Distances that the user computed: their checks, and search among those that a sparse matrix stores."""

from typing import Any

import numpy as np
from scipy import sparse

from tomato_seg.density.neighbors import Balls, Nearest
from tomato_seg.runtime.jit import kernel

TOLERANCE = 1e-3  # Of the largest distance; float32 distances are often no closer to symmetric than this.
TINY = np.finfo(np.float64).tiny  # Stands for a stored zero, which SciPy's arithmetic would drop.
ROWS = 512  # Of a dense matrix, compared at a time.


def check_distances(matrix: Any) -> Any:
    """Return a checked distance matrix; a sparse one comes back with each pair at both ends, and with its diagonal."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f'metric="precomputed" needs a square matrix of distances, not shape {matrix.shape}')
    is_sparse = sparse.issparse(matrix)
    if is_sparse:  # SciPy sorts a matrix in place as it looks at it.
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
    if matrix.min() < 0:
        raise ValueError('Negative values in data: metric="precomputed" needs distances')
    slack = TOLERANCE * matrix.max()
    if matrix.diagonal().max() > slack:
        raise ValueError('metric="precomputed" needs distances, which are 0 on the diagonal; are these similarities?')
    if is_sparse:
        np.maximum(matrix.data, TINY, out=matrix.data)
        mirrored = matrix.T.tocsr()
        both = matrix.minimum(mirrored)
        matrix = matrix.maximum(mirrored).maximum(TINY * sparse.eye_array(matrix.shape[0], format="csr"))
        mismatch = ((matrix - both).multiply(both > 0)).max()
    else:
        blocks = (slice(start, start + ROWS) for start in range(0, len(matrix), ROWS))
        mismatch = max(np.abs(matrix[rows] - matrix[:, rows].T).max() for rows in blocks)
    if mismatch > slack:
        raise ValueError(
            f"the distances are not symmetric: the two of one pair differ by {mismatch:g}. Average them or, if only a "
            "triangle is filled, add its transpose"
        )
    if not is_sparse:
        _check_zeros(matrix)
    return matrix


def _check_zeros(matrix: np.ndarray) -> None:
    """Points at distance 0 must be about as far from each third one."""
    twins = matrix.argmin(axis=1)
    limit = matrix.max() / 2
    for row in np.flatnonzero(twins != np.arange(len(matrix))):
        if np.abs(matrix[row] - matrix[twins[row]]).max() > limit:
            raise ValueError(
                f"points {twins[row]} and {row} are 0 apart, but are not copies. If 0 stands for an unknown distance, "
                "pass scipy.sparse.csr_array(X)"
            )


class StoredDistances:
    """Search in a symmetric sparse matrix. A pair that is not stored is further apart than any that is."""

    def __init__(self, matrix: Any) -> None:
        self.points = matrix

    def usable_neighbors(self) -> int:
        """Return how many nearest neighbours the matrix determines.

        Rows of like length come from a search for a fixed number, and say nothing beyond the shortest. Rows of unlike
        length come from a search within a radius, so what a short one lacks lies beyond the largest distance.
        """
        lengths = np.diff(self.points.indptr) - 1
        return int(lengths.min() if 0 < np.median(lengths) <= 2 * lengths.min() else lengths.max())

    def nearest(self, count: int, queries: Any = None) -> Nearest:
        rows = self.points if queries is None else queries
        farthest = self.points.data.max()
        return Nearest(*_nearest_stored(rows.indptr, rows.indices, rows.data, count, farthest))

    def within(self, radius: float, queries: Any) -> Balls:
        inside = queries.data <= radius
        lengths = np.add.reduceat(inside, queries.indptr[:-1], dtype=np.int64)  # No row is empty: it has its diagonal.
        return Balls(lengths, queries.indices[inside].astype(np.int32), queries.data[inside])


@kernel
def _nearest_stored(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, count: int, farthest: float
) -> tuple[np.ndarray, np.ndarray]:
    """A short row is filled up with its nearest entry, which adds no edge, at the `farthest` distance."""
    indices, distances = np.empty((len(starts) - 1, count), np.int32), np.full((len(starts) - 1, count), farthest)
    for row in range(len(indices)):
        order = starts[row] + np.argsort(values[starts[row] : starts[row + 1]], kind="mergesort")[:count]
        indices[row] = columns[order[0]]
        for place, at in enumerate(order):
            indices[row, place], distances[row, place] = columns[at], values[at]
    distances.ravel()[distances.ravel() == TINY] = 0
    return indices, distances
