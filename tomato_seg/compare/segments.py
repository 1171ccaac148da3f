"""The segments of a label image, and samples of them under straight or geodesic distances."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

from tomato_seg.compare.sampling import check_samples, euclidean_row, farthest_points
from tomato_seg.image.measure import as_segments
from tomato_seg.image.options import WINDOW
from tomato_seg.runtime.checks import check_choice
from tomato_seg.runtime.jit import kernel

STEP = 2.0**-16  # Path lengths are multiples of this, so their sums are exact in any order and ties stay ties.


def check_labels(labels: Any) -> np.ndarray:
    """Return a 2-D or 3-D label image as a plain array."""
    if len(shape := as_segments(labels).shape) < 2:
        raise ValueError(f"labels must be a 2-D or 3-D label image, not an array of shape {shape}")
    return np.ma.filled(labels, 0)


def check_sampling(
    labels: np.ndarray, samples: Any, metric: Any, spacing: Any, window: Any
) -> tuple[int, np.ndarray, int | None]:
    """Return the options of `from_segment` as `sample_segment` takes them."""
    sides = np.ones(labels.ndim) if spacing is None else np.asarray(spacing, np.float64)
    if sides.shape != (labels.ndim,) or not 0 < sides.min() <= sides.max() < np.inf:
        raise ValueError(f"spacing must be {labels.ndim} positive numbers, one per axis, not {spacing!r}")
    if check_choice("metric", metric, ("euclidean", "geodesic")) == "geodesic":
        window = WINDOW.checked(window) or (3 if labels.ndim == 3 else 5)
    elif window is not None:
        raise ValueError('window applies only to metric="geodesic"')
    return check_samples(samples), sides, window


def pixels_of(labels: np.ndarray, label: Any) -> np.ndarray:
    """Return the (ndim, n) coordinates of a segment, or of the only one."""
    if label is None:
        present = np.unique(labels[labels != 0])
        if len(present) != 1:
            raise ValueError(f"labels holds {len(present)} segments; give the label of one")
        label = int(present[0])
    if label == 0:
        raise ValueError("label 0 marks what is not segmented; choose a segment")
    if np.ndim(label) or not (inside := labels == label).any():
        raise ValueError(f"labels has no segment {label!r}")
    return np.array(np.nonzero(inside))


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


def sample_segment(
    pixels: np.ndarray, count: int, spacing: np.ndarray, window: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and weights of a segment's samples: along a `window` graph, or straight for None."""
    pixels = pixels - pixels.min(axis=1, keepdims=True)
    unit = spacing.min()
    sides = spacing / unit
    points = np.ascontiguousarray(pixels * sides[:, None])
    size = pixels.shape[1]
    eccentricity = np.linalg.norm((size * pixels - pixels.sum(axis=1, keepdims=True)) * sides[:, None], axis=0) / size
    if window is None:
        _, matrix, weights = farthest_points(points, eccentricity, count)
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
        row = _shortest_paths(flat, places, offsets, lengths, source)
        reached = row < np.inf
        pieces[source] = reached.argmax()
        return row if reached.all() else np.where(reached, row, euclidean_row(points, source))

    chosen, matrix, weights = farthest_points(along, eccentricity, count)
    apart = pieces[chosen, None] != pieces[chosen]
    return (_bridge(matrix, apart) if apart.any() else matrix) * unit, weights


def _bridge(matrix: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Join a segment's pieces by the fewest and shortest straight bridges, so that a speck is no short cut."""
    bridges = minimum_spanning_tree(np.where(apart, matrix, 0.5)).toarray() > 0  # Pixels are at least 1 apart.
    return shortest_path(np.where(~apart | bridges, matrix, 0), directed=False)


@kernel
def _shortest_paths(
    box: np.ndarray, places: np.ndarray, offsets: np.ndarray, lengths: np.ndarray, source: int
) -> np.ndarray:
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
