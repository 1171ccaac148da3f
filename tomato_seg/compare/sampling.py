"""Farthest-point samples, each weighted by the points that are nearest to it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.jit import kernel

MOST_POINTS = 5000


class Samples(NamedTuple):
    """The samples so far, and what each point knows of them."""

    chosen: np.ndarray
    matrix: np.ndarray  # the distances between samples
    cells: np.ndarray  # each point's nearest sample
    nearest: np.ndarray  # its distance to that one
    total: np.ndarray  # its summed distance to all


def farthest_points(
    space: np.ndarray | Callable[[int], np.ndarray], eccentricity: np.ndarray, count: int, weights: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return up to `count` samples, their distances and their cells' weights, starting from the most remote point.

    `space` is (d, n) coordinates, or gives the distances from a point. Ties go to the point with the largest summed
    distance, not to an index, so that a turned copy gets the same samples.
    """
    count, cells = min(count, len(eccentricity)), np.zeros(len(eccentricity), np.int64)
    samples = Samples(np.zeros(count, np.int64), np.zeros((count, count)), cells, cells + np.inf, eccentricity.copy())
    point, size = int(eccentricity.argmax()), 0
    if callable(space):
        while size < count and point >= 0:
            point, size = _add_sample(samples, size, point, space(point)), size + 1
    else:
        size = _add_all_samples(samples, point, np.ascontiguousarray(space))
    return samples.chosen[:size], samples.matrix[:size, :size], np.bincount(cells, weights)


@kernel
def _add_all_samples(samples: Samples, point: int, points: np.ndarray) -> int:
    """Sample coordinates in one call, which for a small segment is several times faster; return the count."""
    size = np.int64(0)
    while size < len(samples.chosen) and point >= 0:
        point = _add_sample(samples, size, point, euclidean_row(points, point))
        size += 1
    return int(size)


@kernel
def _add_sample(samples: Samples, sample: int, point: int, row: np.ndarray) -> int:
    """Make a sample of `point`, whose distances are `row`. Return the next point, or -1 if none is left."""
    chosen, matrix, cells, nearest, total = samples
    chosen[sample] = point
    for other in range(sample):
        matrix[sample, other] = matrix[other, sample] = row[chosen[other]]
    for at in range(len(row)):
        cells[at] = sample if row[at] < nearest[at] else cells[at]
        nearest[at] = min(nearest[at], row[at])
        total[at] += row[at]
    best, farthest = -1, 0.0
    for at in range(len(row)):
        if nearest[at] >= farthest and (nearest[at] > farthest or (best >= 0 and total[at] > total[best])):
            best, farthest = at, nearest[at]
    return best


@kernel
def euclidean_row(points: np.ndarray, source: int) -> np.ndarray:
    """Return the Euclidean distances from one of (d, n) points."""
    row = np.zeros(points.shape[1])
    for axis in points:
        origin = axis[source]
        for at in range(len(row)):
            row[at] += (axis[at] - origin) ** 2
    return np.sqrt(row, row)


def check_samples(samples: Any) -> int:
    """Return a number of samples that a space can hold."""
    if check_count("samples", samples) > MOST_POINTS:
        raise ValueError(f"samples must be at most {MOST_POINTS}, not {samples}")
    return int(samples)
