"""The ids that tracks have been given, with when each was seen and which it came from."""

from array import array

import numpy as np


class Lineage:
    """It counts the time points, and hands out ids from 1."""

    def __init__(self) -> None:
        self._time = 0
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
        self._time += 1

    def parents(self, ids: np.ndarray) -> np.ndarray:
        return np.frombuffer(self._parent, np.int32)[ids - 1]

    def table(self) -> dict[str, np.ndarray]:
        columns = {
            "id": range(1, len(self._first) + 1),
            "first": self._first,
            "last": self._last,
            "parent": self._parent,
        }
        return {name: np.array(column, np.int32) for name, column in columns.items()}
