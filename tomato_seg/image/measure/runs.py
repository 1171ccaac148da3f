"""Segments as runs of equal labels along the rows, which are far fewer than their pixels."""

from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper, kernel


class Runs(NamedTuple):
    """The runs of label 1, 2, ..., each label's in the order of the pixels."""

    spans: np.ndarray  # (m, 4) int32: plane, row, first column, and the column past the last
    starts: np.ndarray  # label i has spans[starts[i] : starts[i + 1]]


@helper
def end_of_run(labels: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(labels) and labels[np.uint64(stop)] == labels[np.uint64(start)]:
        stop += 1
    return stop


@kernel
def extents(volume: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each label's area, sum of coordinates, and half-open bounds, a run of equal labels at a time."""
    areas, sums = np.zeros(count, np.int64), np.zeros((count, 3), np.int64)
    lows, highs = np.zeros((count, 3), np.int64), np.zeros((count, 3), np.int64)
    planes, height, width = volume.shape
    for z in range(planes):
        for y in range(height):
            row, start = volume[z, y], 0
            while start < width:
                stop = end_of_run(row, start)
                label, length = row[start], stop - start
                for axis, (first, last) in enumerate(((z, z), (y, y), (start, stop - 1))):
                    sums[label, axis] += (first + last) * length // 2
                    lows[label, axis] = min(lows[label, axis], first) if areas[label] else first
                    highs[label, axis] = max(highs[label, axis], last + 1)
                areas[label] += length
                start = stop
    return areas, sums, lows, highs


@kernel
def runs_by_label(volume: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields of `Runs` for labels below `count`."""
    planes, height, width = volume.shape
    ends, starts, found = np.empty(volume.size, np.int32), np.zeros(count + 2, np.int64), 0  # Untouched pages are free.
    for index in range(planes * height):
        row, first = volume[index // height, index % height], found
        for x in range(1, width):
            ends[np.uint64(found)] = x
            found += row[np.uint64(x)] != row[np.uint64(x - 1)]
        ends[found] = width
        found += 1
        for stop in ends[first:found]:
            starts[row[stop - 1] + 2] += row[stop - 1] != 0
    for label in range(count + 1):
        starts[label + 1] += starts[label]
    spans, found = np.empty((starts[-1], 4), np.int32), 0
    for z in range(planes):
        for y in range(height):
            start = 0
            while start < width:
                label = volume[z, y, start]
                if label:
                    at = starts[label + 1]
                    spans[at, 0], spans[at, 1], spans[at, 2], spans[at, 3] = z, y, start, ends[found]
                    starts[label + 1] += 1
                start = ends[found]
                found += 1
    return spans, starts[:-1]
