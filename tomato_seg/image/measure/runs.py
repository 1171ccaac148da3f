"""Segments as runs of equal labels along the rows, which are far fewer than their pixels."""

from typing import NamedTuple

import numpy as np

from tomato_seg.image.runs import Runs
from tomato_seg.runtime.jit import kernel


class LabelRuns(NamedTuple):
    """The runs of label 1, 2, ..., each label's in the order of the pixels."""

    spans: np.ndarray  # (m, 4) int32: plane, row, first column, and the column past the last
    starts: np.ndarray  # label i has spans[starts[i] : starts[i + 1]]

    @classmethod
    def of(cls, volume: np.ndarray, count: int) -> "LabelRuns":
        """Return the runs of the labels below `count`."""
        return cls(*_by_label(Runs.of(volume), count))


@kernel
def _by_label(runs: Runs, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort, which leaves out the background."""
    places, labels, firsts, starts = runs.starts, runs.labels, runs.firsts, np.zeros(count + 2, np.int64)
    for run in range(len(labels)):
        starts[labels[run] + 2] += labels[run] != 0
    for index in range(count + 1):
        starts[index + 1] += starts[index]
    spans = np.empty((starts[-1], 4), np.int32)
    for row in range(len(firsts) - 1):
        z, y, first = row // runs.height, row % runs.height, row * runs.width
        for run in range(np.int64(firsts[row]), np.int64(firsts[row + 1])):
            if labels[run]:
                at = starts[labels[run] + 1]
                spans[at, 0], spans[at, 1] = z, y
                spans[at, 2], spans[at, 3] = places[run] - first, places[run + 1] - first
                starts[labels[run] + 1] += 1
    return spans, starts[:-1]


@kernel
def extents(spans: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each label's area, sum of coordinates, and half-open bounds."""
    count = len(starts) - 1
    areas, sums = np.zeros(count, np.int64), np.zeros((count, 3), np.int64)
    lows, highs = np.full((count, 3), 2**31, np.int64), np.zeros((count, 3), np.int64)
    for label in range(count):
        for run in range(starts[label], starts[label + 1]):
            length = np.int64(spans[run, 3] - spans[run, 2])
            areas[label] += length
            for axis in range(3):
                first, last = spans[run, axis], spans[run, 3] - 1 if axis == 2 else spans[run, axis]
                sums[label, axis] += (first + last) * length // 2
                lows[label, axis], highs[label, axis] = min(lows[label, axis], first), max(highs[label, axis], last + 1)
    return areas, sums, lows, highs
