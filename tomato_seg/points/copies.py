"""Points that occur more than once. Each is searched and clustered as one, so its copies never part."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tomato_seg.density.neighbors import Nearest
from tomato_seg.runtime.jit import kernel


class Copies(NamedTuple):
    """The distinct points, in the order of their originals."""

    originals: np.ndarray  # the row that stands for each distinct point
    of_row: np.ndarray  # the distinct point in each row
    counts: np.ndarray

    @classmethod
    def among(cls, data: Any, precomputed: bool, heights: np.ndarray | None) -> "Copies":
        """Group the rows of coordinates or of a dense distance matrix. Of copies, the highest or first is original."""
        rows = np.arange(data.shape[0])
        if sparse.issparse(data):
            first = rows
        elif precomputed:
            first = np.where(data.min(axis=1) == 0, data.argmin(axis=1), rows)
        else:
            first = _first_equal((data + 0.0).view(np.uint64))  # Adding zero gives -0.0 the bits of 0.0.
        if np.array_equal(first, rows):
            return cls(rows, rows, np.ones(len(rows), np.int64))
        return cls._of_groups(first, rows if heights is None else np.argsort(-heights, kind="stable"))

    @classmethod
    def _of_groups(cls, groups: np.ndarray, order: np.ndarray) -> "Copies":
        """Let the first in `order` of each group's rows stand for it."""
        _, leaders, groups = np.unique(groups[order], return_index=True, return_inverse=True)
        original = np.empty_like(order)
        original[order] = order[leaders][groups]
        return cls(*np.unique(original, return_inverse=True, return_counts=True))

    def with_piles(self, nearest: Nearest, rounding: float) -> "Copies | None":
        """Also group the distinct points within `rounding` of each other, if they fill a quarter of a neighbourhood.

        Such piles come from arithmetic on equal values, from sparse rows, and from metrics that ignore a difference.
        """
        indices, distances = nearest
        if distances.shape[1] < 2 or distances[:, distances.shape[1] // 4 + 1].min() > rounding:
            return None
        points, places = np.nonzero(distances <= rounding)
        pairs = sparse.coo_array((np.ones(len(points)), (points, indices[points, places])), shape=(len(indices),) * 2)
        piles = connected_components(pairs, directed=False)[1]
        return self._of_groups(piles[self.of_row], np.arange(len(self.of_row)))

    @property
    def exist(self) -> bool:
        return len(self.originals) < len(self.of_row)

    def distinct(self, data: Any, precomputed: bool) -> Any:
        """Return `data` without the copies."""
        if not self.exist:
            return data
        return data[np.ix_(self.originals, self.originals)] if precomputed else data[self.originals]


@kernel
def _first_equal(rows: np.ndarray) -> np.ndarray:
    """Return, for each row, the first that equals it, through a hash table."""
    bits = int(np.log2(len(rows))) + 2
    table, first = np.full(1 << bits, -1, np.int32), np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        key = np.uint64(0)
        for value in rows[row]:
            key = (key ^ key >> np.uint64(29) ^ value ^ value >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        slot, axis = np.int64(key >> np.uint64(64 - bits)), 0
        while table[slot] >= 0 and axis < rows.shape[1]:
            if rows[table[slot], axis] == rows[row, axis]:
                axis += 1
            else:
                slot, axis = (slot + 1) % len(table), 0
        if table[slot] < 0:
            table[slot] = row
        first[row] = table[slot]
    return first
