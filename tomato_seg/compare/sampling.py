"""Farthest-point samples, each weighted by the points that are nearest to it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

from tomato_seg.image.measure import as_segments
from tomato_seg.runtime.jit import kernel

STEP = 2.0**-16  # Path lengths are multiples of this, so their sums are exact in any order and ties stay ties.


class Cover(NamedTuple):
    """The samples so far, and what each point knows of them."""

    chosen: np.ndarray
    matrix: np.ndarray  # the distances between samples
    cells: np.ndarray  # each point's nearest sample
    nearest: np.ndarray  # its distance to that one
    total: np.ndarray  # its summed distance to all


def farthest_points(
    space: np.ndarray | Callable[[int], np.ndarray], remoteness: np.ndarray, count: int, weights: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return up to `count` samples, their distances and their cells' weights, starting from the most remote point.

    `space` is (d, n) coordinates, or gives the distances from a point. Ties go to the point with the largest summed
    distance, not to an index, so that a turned copy gets the same samples.
    """
    count, cells = min(count, len(remoteness)), np.zeros(len(remoteness), np.int64)
    cover = Cover(np.zeros(count, np.int64), np.zeros((count, count)), cells, cells + np.inf, remoteness.copy())
    point, size = int(remoteness.argmax()), 0
    if callable(space):
        while size < count and point >= 0:
            point, size = _claim(cover, size, point, space(point)), size + 1
    else:
        size = _claim_all(cover, point, np.ascontiguousarray(space))
    return cover.chosen[:size], cover.matrix[:size, :size], np.bincount(cells, weights)


@kernel
def _claim_all(cover: Cover, point: int, points: np.ndarray) -> int:
    """Sample coordinates in one call, which for a small segment is several times faster; return the count."""
    size = np.int64(0)
    while size < len(cover.chosen) and point >= 0:
        point = _claim(cover, size, point, _straight(points, point))
        size += 1
    return int(size)


@kernel
def _claim(cover: Cover, sample: int, point: int, row: np.ndarray) -> int:
    """Make a sample of `point`, whose distances are `row`. Return the next point, or -1 if none is left."""
    chosen, matrix, cells, nearest, total = cover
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


def segments_of(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each label but 0, ascending, with the (ndim, n) coordinates of its pixels."""
    places = np.flatnonzero(labels)
    values = labels.ravel()[places]
    order = np.argsort(values, kind="stable")
    values = values[order]
    if len(values):
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        for value, part in zip(values[starts], np.split(places[order], starts[1:]), strict=True):
            yield int(value), np.array(np.unravel_index(part, labels.shape))


def check_labels(labels: Any) -> np.ndarray:
    """Return a 2-D or 3-D label image as a plain array."""
    if len(shape := as_segments(labels).shape) < 2:
        raise ValueError(f"labels must be a 2-D or 3-D label image, not an array of shape {shape}")
    return np.ma.filled(labels, 0)


def sample_segment(
    pixels: np.ndarray, count: int, spacing: np.ndarray, window: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and weights of a segment's samples: along a `window` graph, or straight for None."""
    pixels = pixels - pixels.min(axis=1, keepdims=True)
    unit = spacing.min()
    sides = spacing / unit
    points = np.ascontiguousarray(pixels * sides[:, None])
    size = pixels.shape[1]
    remoteness = np.linalg.norm((size * pixels - pixels.sum(axis=1, keepdims=True)) * sides[:, None], axis=0) / size
    if window is None:
        _, matrix, weights = farthest_points(points, remoteness, count)
        return matrix * unit, weights

    radius = window // 2
    box = np.full(pixels.max(axis=1) + 1 + 2 * radius, -np.inf)
    places = np.ravel_multi_index(tuple(pixels + radius), box.shape)
    moves = np.indices([window] * box.ndim).reshape(box.ndim, -1).T - radius
    moves = moves[moves.any(axis=1)]
    offsets = moves @ (np.array(box.strides) // box.itemsize)
    lengths = np.round(np.linalg.norm(moves * sides, axis=1) / STEP) * STEP
    flat, pieces = box.ravel(), np.empty(size, np.intp)

    def along(source: int) -> np.ndarray:
        row = _walk(flat, places, offsets, lengths, source)
        reached = row < np.inf
        pieces[source] = reached.argmax()
        return row if reached.all() else np.where(reached, row, _straight(points, source))

    chosen, matrix, weights = farthest_points(along, remoteness, count)
    apart = pieces[chosen, None] != pieces[chosen]
    return (_bridge(matrix, apart) if apart.any() else matrix) * unit, weights


def _bridge(matrix: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Join a segment's pieces by the fewest and shortest straight bridges, so that a speck is no short cut."""
    bridges = minimum_spanning_tree(np.where(apart, matrix, 0.5)).toarray() > 0  # Pixels are at least 1 apart.
    return shortest_path(np.where(~apart | bridges, matrix, 0), directed=False)


@kernel
def _straight(points: np.ndarray, source: int) -> np.ndarray:
    row = np.zeros(points.shape[1])
    for axis in points:
        origin = axis[source]
        for at in range(len(row)):
            row[at] += (axis[at] - origin) ** 2
    return np.sqrt(row, row)


@kernel
def _walk(box: np.ndarray, places: np.ndarray, offsets: np.ndarray, lengths: np.ndarray, source: int) -> np.ndarray:
    """Return the shortest paths to `places` in a `box` that is -inf elsewhere.

    This is Dijkstra's method without a heap: all of the front within one shortest step of its minimum is final.
    """
    for place in places:
        box[place] = np.inf
    box[places[source]] = 0
    front = np.empty(len(places), np.int64)
    front[0] = places[source]
    start, stop, shortest = 0, 1, lengths.min()
    while start < stop:
        least = np.inf
        for place in front[start:stop]:
            least = min(least, box[np.uint64(place)])
        for at in range(start, stop):
            place = front[at]
            here = box[np.uint64(place)]
            if here > least + shortest:
                continue
            front[at] = front[start]
            start += 1
            for move in range(len(offsets)):
                there = np.uint64(place + offsets[move])
                if here + lengths[move] < box[there]:
                    if box[there] == np.inf:
                        front[stop] = there
                        stop += 1
                    box[there] = here + lengths[move]
    return box[places]
