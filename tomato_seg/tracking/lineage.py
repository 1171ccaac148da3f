"""The ids that tracks have been given, with when each was seen and which it came from."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np


class Lineage:
    """It counts the time points, and hands out ids from 1."""

    def __init__(self) -> None:
        self._time, self._present = 0, np.zeros(0, np.int32)
        self._first, self._last, self._parent = array("i"), array("i"), array("i")

    def new_id(self, parent: int = 0) -> int:
        """Return the id of a track that starts in this time point."""
        self._first.append(self._time)
        self._last.append(self._time)
        self._parent.append(parent)
        return len(self._first)

    def close_time_point(self, ids: np.ndarray) -> None:
        """Note the tracks that were seen."""
        np.frombuffer(self._last, np.int32)[ids - 1] = self._time
        self._time, self._present = self._time + 1, ids

    def parents(self, ids: np.ndarray) -> np.ndarray:
        return np.frombuffer(self._parent, np.int32)[ids - 1]

    def present_daughters(self) -> dict[int, int]:
        """Return the parent of each track of the last time point that has one."""
        return {id: self._parent[id - 1] for id in self._present.tolist() if self._parent[id - 1]}

    def table(self) -> dict[str, np.ndarray]:
        columns = {
            "id": range(1, len(self._first) + 1),
            "first": self._first,
            "last": self._last,
            "parent": self._parent,
        }
        return {name: np.array(column, np.int32) for name, column in columns.items()}


def parents_in(lineage: Mapping[str, Any], ids: np.ndarray) -> np.ndarray:
    """Return the parents of these tracks, given a table as `Lineage` makes it."""
    known, parents = np.asarray(lineage["id"]), np.asarray(lineage["parent"])
    if len(missing := np.setdiff1d(ids, known)):
        raise ValueError(f"the lineage has no track {missing[0]}; give the labels that came with it")
    order = np.argsort(known, kind="stable")
    return parents[order[np.searchsorted(known, ids, sorter=order)]]
