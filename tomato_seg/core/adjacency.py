"""A graph as flat neighbour lists, from the forms in which users hold one."""

import copy
from array import array
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

MOST_VERTICES = 2**31 - 2  # Vertices are indexed by int32.
FORMS = "adjacency must be a square matrix, or one list of neighbours (whole numbers) for each vertex from 0 on"


class Graph(NamedTuple):
    """Vertex `v` lists `neighbors[starts[v] : starts[v + 1]]`. An edge listed at either end joins both."""

    starts: np.ndarray  # int64
    neighbors: np.ndarray  # int32

    @classmethod
    def of_lengths(cls, lengths: np.ndarray, neighbors: np.ndarray) -> "Graph":
        """Return the graph whose vertices take, in turn, so many of `neighbors`."""
        starts = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=starts[1:])
        return cls(starts, np.ascontiguousarray(neighbors, np.int32).ravel())

    @classmethod
    def of_table(cls, table: np.ndarray) -> "Graph":
        """Return the graph with one row of neighbours per vertex."""
        return cls.of_lengths(np.full(len(table), table.shape[1]), table)


def as_graph(adjacency: Any, count: int) -> Graph:
    """Return a matrix or neighbour lists as a graph on `count` vertices, or raise an error that says what is wrong."""
    if count > MOST_VERTICES:
        raise ValueError(f"{count:,} vertices are over the limit of {MOST_VERTICES:,}")
    lengths, neighbors = _sparse_rows(adjacency) if hasattr(adjacency, "tocsr") else _listed_rows(adjacency)
    if len(lengths) != count:
        raise ValueError(
            f"adjacency has {len(lengths)} rows, but density has {count}; give one row per vertex, not per edge"
        )
    if neighbors.size and neighbors.dtype.kind not in "iu":
        raise ValueError(f"{FORMS}; these lists hold {neighbors.dtype}")
    if neighbors.size and not 0 <= neighbors.min() <= neighbors.max() < count:
        wrong = neighbors.min() if neighbors.min() < 0 else neighbors.max()
        raise ValueError(f"adjacency names vertex {wrong}, which is outside 0..{count - 1}")
    return Graph.of_lengths(lengths, neighbors)


def _sparse_rows(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{FORMS}; this matrix has shape {matrix.shape}")
    rows = checked_csr(matrix)
    # A stored zero is a distance between twins, but not where it is False or only fills a block.
    if (matrix.dtype == bool or matrix.format == "bsr") and not rows.data.all():
        rows = rows != 0
    return np.diff(rows.indptr), rows.indices[: rows.indptr[-1]]


def checked_csr(matrix: Any) -> Any:
    """Return a sparse matrix as CSR, or refuse a damaged one. SciPy's own routines trust the indices, and may crash."""
    try:
        if matrix.format in ("coo", "dia"):  # Their constructors check them.
            matrix = type(matrix)(
                (matrix.data, matrix.coords if matrix.format == "coo" else matrix.offsets), matrix.shape
            )
        elif matrix.format == "lil" and list(map(len, matrix.rows)) != list(map(len, matrix.data)):
            raise ValueError("its rows and its data differ in length")
        matrix = copy.copy(matrix if hasattr(matrix, "check_format") else matrix.tocsr())  # The check may change it.
        matrix.check_format()
        if (np.diff(matrix.indptr) < 0).any():  # SciPy checks that only if there are entries.
            raise ValueError("its indptr must rise")
    except ValueError as error:
        raise ValueError(f"this is a damaged sparse matrix: {error}") from error
    return matrix.tocsr()


def _listed_rows(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(rows, "__array__"):
        rows = np.asarray(rows)
        if rows.ndim == 2 and rows.dtype != object:
            return _table_rows(rows)
    try:
        rows = [rows[vertex] for vertex in range(len(rows))] if isinstance(rows, Mapping) else list(rows)
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        neighbors = _flattened(rows)
    except (TypeError, KeyError, ValueError) as error:
        raise ValueError(FORMS) from error
    if neighbors.ndim != 1:
        raise ValueError(FORMS)
    if len(rows) and (lengths == len(rows)).all():
        return _table_rows(neighbors.reshape(len(rows), -1))
    return lengths, neighbors


def _flattened(rows: list[Any]) -> np.ndarray:
    if rows and isinstance(rows[0], np.ndarray):
        return np.concatenate([row for row in rows if len(row)] or [[]])
    flat = array("I")  # It reads Python's integers five times faster than NumPy does, and takes nothing else.
    try:
        for row in rows:
            flat.fromlist(row if type(row) is list else list(row))
    except (TypeError, OverflowError):  # The rows of a matrix, or a mistake that the caller will name.
        return np.array(list(chain.from_iterable(rows)))
    return np.asarray(flat)


def _table_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Read a square table as a matrix, unless each row lists every vertex once; read any other as neighbour lists."""
    count, width = table.shape
    if count != width or table.dtype.kind not in "biuf" or _lists_everyone(table):
        return np.full(count, width), table
    if not np.isfinite(table).all():
        raise ValueError("a dense adjacency matrix must be finite, with 0 where there is no edge")
    return np.count_nonzero(table, axis=1), np.nonzero(table)[1]


def _lists_everyone(table: np.ndarray) -> bool:
    return table.dtype.kind in "iu" and all((np.sort(row) == np.arange(len(table))).all() for row in table)
