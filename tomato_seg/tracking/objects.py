"""Objects as their sizes, centres and second moments, which is all that linking sees of them.

A plane is a volume in which every object has z = 0 and a variance of 1 along z, so one set of kernels serves both.
"""

import math
from typing import Any

import numpy as np

from tomato_seg.runtime.jit import helper, kernel

# An object's looks do not change as it moves. The size is a logarithm, and the orientation takes all the last places.
SIZE, ELONGATION, HOLLOWNESS, ORIENTATION = range(4)
LOOKS = ORIENTATION + 6
PRESENT, CLIPPED = 1, 3

# Lengths are in pixels of the finest axis. Two objects that may be parts of one make an object too.
OBJECT = np.dtype(
    [
        ("center", "f8", 3),
        ("moments", "f8", (3, 3)),  # the covariance of its points
        ("looks", "f8", LOOKS),
        ("clipped", "?"),  # whether it reaches the edge of the image
        ("doubtful", "?"),  # whether no plain link has explained it, so that it may be part of a pair
        ("larger", "i4"),  # the row of its larger part, or its own
        ("smaller", "i4"),  # the row of its smaller part, or -1
        ("separation", "f8"),  # of its parts: 1 if they are ellipsoids that touch
        ("unmatched", "f8"),  # the density of new objects there; for a track, the chance that it is not seen
    ],
    align=True,
)


@kernel
def invert(matrix: np.ndarray) -> float:
    """Invert a positive definite matrix in place, and return the determinant that it had."""
    determinant = 1.0
    for k in range(len(matrix)):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        determinant *= pivot
        for b in range(len(matrix)):
            matrix[k, b] /= pivot
        for a in range(len(matrix)):
            if a != k:
                factor, matrix[a, k] = matrix[a, k], 0.0
                for b in range(len(matrix)):
                    matrix[a, b] -= factor * matrix[k, b]
    return determinant


@helper
def squared_length(matrix: np.ndarray, vector: tuple[float, float, float]) -> float:
    total = 0.0
    for a in range(3):
        for b in range(3):
            total += vector[a] * matrix[a, b] * vector[b]
    return total


@helper
def between(first: Any, second: Any) -> tuple[float, float, float]:
    """Return the step from one object to another."""
    start, stop = first.center, second.center
    return stop[0] - start[0], stop[1] - start[1], stop[2] - start[2]


def measure(volume: np.ndarray, count: int, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which labels below `count` a volume holds, and their objects."""
    sums, kinds = np.zeros((count, 4, 4)), np.zeros(count, np.uint8)  # Untouched pages cost nothing.
    _add_runs(volume, sums, kinds)
    present = np.flatnonzero(kinds)
    return present, _from_sums(sums, kinds == CLIPPED, present, spacing, 2 + (len(volume) > 1))


@kernel
def _add_runs(volume: np.ndarray, sums: np.ndarray, kinds: np.ndarray) -> None:
    """Add up each label's products of 1, z, y and x, and note whether it reaches the edge."""
    planes, height, width = volume.shape
    for z in range(planes):
        for y in range(height):
            row, start = volume[z, y], 0
            is_outer = y == 0 or y == height - 1 or (planes > 1 and (z == 0 or z == planes - 1))
            while start < width:
                label, stop = row[start], _end_of_run(row, start)
                if label:
                    length, middle = float(stop - start), (1.0, float(z), float(y), (start + stop - 1) / 2)
                    for a in range(4):
                        for b in range(4):
                            sums[label, a, b] += length * middle[a] * middle[b]
                    sums[label, 3, 3] += length * (length**2 - 1) / 12
                    kinds[label] |= CLIPPED if is_outer or start == 0 or stop == width else PRESENT
                start = stop


@kernel
def _from_sums(sums: np.ndarray, clipped: np.ndarray, present: np.ndarray, spacing: np.ndarray, axes: int) -> Any:
    objects = np.zeros(len(present), OBJECT)
    for row in range(len(present)):
        own, label = objects[row], present[row]
        pixels, own.moments[0, 0] = sums[label, 0, 0], 1.0
        for a in range(3 - axes, 3):
            own.center[a] = sums[label, 0, a + 1] / pixels * spacing[a]
            for b in range(3 - axes, 3):
                product = sums[label, a + 1, b + 1] - sums[label, 0, a + 1] * sums[label, 0, b + 1] / pixels
                own.moments[a, b] = (product / pixels + (a == b) / 12) * spacing[a] * spacing[b]
        own.clipped, own.larger, own.smaller = clipped[label], row, -1
        _describe(own, pixels * spacing[0] * spacing[1] * spacing[2], axes)
    return objects


@helper
def _describe(own: Any, size: float, axes: int) -> None:
    """In a plane, the elongation is the logarithm of the ratio of the axes. The orientation has that length."""
    m, looks = own.moments, own.looks
    mean = (m[0, 0] * (axes == 3) + m[1, 1] + m[2, 2]) / axes
    volume = m[0, 0] * (m[1, 1] * m[2, 2] - m[1, 2] ** 2) - m[0, 1] ** 2 * m[2, 2] - m[0, 2] ** 2 * m[1, 1]
    volume += 2 * m[0, 1] * m[0, 2] * m[1, 2]
    looks[SIZE] = math.log(size)
    looks[ELONGATION] = math.acosh(max(mean / volume ** (1 / axes), 1.0))
    looks[HOLLOWNESS] = math.log(volume) / 2 - looks[SIZE]
    squares = 1e-12
    for a in range(3):
        looks[ORIENTATION + a] = (m[a, a] - mean) * (a >= 3 - axes)
        looks[ORIENTATION + 3 + a] = math.sqrt(2) * m[a, (a + 1) % 3]
        squares += looks[ORIENTATION + a] ** 2 + looks[ORIENTATION + 3 + a] ** 2
    for at in range(ORIENTATION, LOOKS):
        looks[at] *= looks[ELONGATION] / math.sqrt(squares)


@kernel
def with_pairs(objects: np.ndarray, neighbors: np.ndarray, farthest: float, axes: int) -> np.ndarray:
    """Return the objects, and after them the doubtful ones paired with their (n, k) `neighbors`, up to a separation."""
    count = len(objects)
    rows = np.empty(count + np.count_nonzero(objects["doubtful"]) * neighbors.shape[1], OBJECT)
    inverses = objects["moments"].copy()
    for i in range(len(objects)):
        rows[i] = objects[i]
        invert(inverses[i])
    for i in range(len(objects)):
        for k in range(neighbors.shape[1] * objects[i].doubtful):
            j, is_known = np.int64(neighbors[i, k]), False
            for back in range(neighbors.shape[1]):
                is_known |= neighbors[j, back] == i
            if j == i or (j < i and is_known and objects[j].doubtful):
                continue
            apart = between(objects[i], objects[j])
            radii = squared_length(inverses[i], apart) ** -0.5 + squared_length(inverses[j], apart) ** -0.5
            separation = max(1 / (math.sqrt(axes + 2) * radii), 0.5)  # Below that, one curls around the other.
            if separation <= farthest:
                pair, is_larger = rows[count], objects[i].looks[SIZE] >= objects[j].looks[SIZE]
                pair.larger, pair.smaller = (i, j) if is_larger else (j, i)
                pair.separation = separation
                _unite(pair, objects[i], objects[j], axes)
                count += 1
    return rows[:count]


@helper
def _unite(pair: Any, first: Any, second: Any, axes: int) -> None:
    size, apart = math.exp(first.looks[SIZE]) + math.exp(second.looks[SIZE]), between(first, second)
    share = math.exp(second.looks[SIZE]) / size
    for a in range(3):
        pair.center[a] = first.center[a] + share * apart[a]
        for b in range(3):
            spread = first.moments[a, b] + share * apart[a] * apart[b]
            pair.moments[a, b] = (1 - share) * spread + share * second.moments[a, b]
    pair.clipped = first.clipped or second.clipped
    _describe(pair, size, axes)


@helper
def _end_of_run(labels: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(labels) and labels[np.uint64(stop)] == labels[np.uint64(start)]:
        stop += 1
    return stop
