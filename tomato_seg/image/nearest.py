"""The nearest nucleus of each pixel, exactly, by one pass along each axis (Felzenszwalb and Huttenlocher, 2012)."""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32
BUNDLE = 16  # Lines that are copied together, so that each cache line is read once.


def nearest_labels(labels: np.ndarray, steps: Sequence[float], limit: float, team: Team) -> np.ndarray:
    """Return the nearest label above 0 that is no further than `limit`, and otherwise 0, for a volume of int32."""
    owners, squared = labels.copy(), np.empty(labels.shape, f32)
    farthest, (planes, rows, columns) = min(limit**2 * (1 + 1e-6), 1e30), labels.shape
    flat = owners.reshape(-1, columns), squared.reshape(-1, columns)
    team.split(_along_rows, 0, planes * rows, *flat, f32(steps[2]), cost=columns / 8)
    for axis in (1, 0) if planes > 1 else (1,):
        around = (math.prod(labels.shape[:axis]), labels.shape[axis], -1)
        lines = owners.reshape(around), squared.reshape(around)
        team.split(_across, 0, labels.size // around[1], *lines, float(steps[axis]) ** 2, farthest, cost=around[1] / 2)
    return owners


@kernel
def _along_rows(start: int, stop: int, owners: np.ndarray, squared: np.ndarray, step: float) -> None:
    """Spread each label to the right and then to the left, with its squared distance."""
    for row in range(start, stop):
        labels, distances = owners[row], squared[row]
        owner, count = np.int32(0), f32(np.inf)
        for x in range(len(labels)):
            owner, count = (labels[x], f32(0)) if labels[x] else (owner, count + f32(1))
            labels[x], distances[x] = owner, count
        for back in range(len(labels)):
            at = np.uint64(len(labels) - 1 - back)
            owner, count = (labels[at], distances[at]) if distances[at] <= count + f32(1) else (owner, count + f32(1))
            labels[at], distances[at] = owner, (count * step) ** 2


@kernel
def _across(start: int, stop: int, owners: np.ndarray, squared: np.ndarray, weight: float, farthest: float) -> None:
    """Take the lower envelope of the parabolas along the middle axis, for a range of the lines along it."""
    size, inner = owners.shape[1:]
    labels, distances = np.empty((BUNDLE, size), np.int32), np.empty((BUNDLE, size), f32)
    sites, begins, heights, names = np.empty(size), np.empty(size + 1), np.empty(size), np.empty(size, np.int32)
    while start < stop:
        outer, first = divmod(start, inner)
        width = min(BUNDLE, inner - first, stop - start)
        for at in range(size):
            for line in range(width):
                column = np.uint64(first + line)
                labels[line, at], distances[line, at] = owners[outer, at, column], squared[outer, at, column]
        for line in range(width):
            count = 0
            for at in range(size):
                height = distances[line, at]
                if height > farthest:
                    continue
                begin = -np.inf
                while count:
                    site = sites[count - 1]
                    begin = ((height - heights[count - 1]) / (weight * (at - site)) + at + site) / 2
                    if begin > begins[count - 1]:
                        break
                    count -= 1
                sites[count], begins[count], heights[count], names[count] = at, begin, height, labels[line, at]
                count += 1
            begins[count], current = np.inf, 0
            for at in range(size if count else 0):
                while begins[current + 1] < at:
                    current += 1
                distances[line, at] = heights[current] + weight * (at - sites[current]) ** 2
                labels[line, at] = names[current]
        for at in range(size):
            for line in range(width):
                column = np.uint64(first + line)
                squared[outer, at, column] = distances[line, at]
                owners[outer, at, column] = labels[line, at] if distances[line, at] <= farthest else 0
        start += width
