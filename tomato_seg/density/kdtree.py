"""Exact Euclidean neighbours in few dimensions.

All points look for their neighbours in the tree's own order, so each can guess its radius from the one before, gather
that ball with vector instructions, and choose from it without a heap. That is several times faster than the general
trees of SciPy and scikit-learn, and neighbour search is most of the time that clustering points takes.
"""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.density.gaussian import squared_to
from tomato_seg.density.neighbors import Balls, Nearest, keep_nearest
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

LEAF = 64
START, STOP, CHILD, PARENT = range(4)  # The columns of `nodes`. The second child follows the first; a leaf has child 0.

u64 = np.uint64


class Layout(NamedTuple):
    points: np.ndarray  # (axes, n), in tree order
    ids: np.ndarray  # the input row of each
    nodes: np.ndarray
    boxes: np.ndarray  # (nodes, axes, 2): the least and the greatest coordinate


class KdTree:
    """A k-d tree over (n, axes) finite points. Equal distances go to the lower index."""

    def __init__(self, points: np.ndarray, team: Team) -> None:
        self.points, self._team = points, team
        # A power of two changes no digit, and keeps squares from overflowing or vanishing.
        self._unit = math.ldexp(0.5, math.frexp(max(points.max(), -points.min(), 1e-300))[1])
        self._layout = build_layout(points / self._unit, LEAF)

    def nearest(self, count: int, queries: np.ndarray | None = None) -> Nearest:
        """Return the `count` points nearest to each query, or to each point itself."""
        own = queries is None
        columns = self._layout.points if queries is None else self._columns(queries)
        rows = self._layout.ids if own else np.arange(columns.shape[1], dtype=np.int32)
        found = Nearest(np.empty((len(rows), count), np.int32), np.empty((len(rows), count)))
        self._team.split(_nearest, 0, len(rows), self._layout, columns, rows, self._unit, *found, cost=count)
        return found

    def within(self, radius: float, queries: np.ndarray) -> Balls:
        """Return the points at most `radius` from each query."""
        # The slack covers rounding, so that a distance of exactly the radius is inside.
        limit = min(radius / self._unit, 1e100) ** 2 * (1 + 1e-12)
        arguments = self._layout, self._columns(queries), limit, self._unit
        parts = self._team.split(_within, 0, len(queries), *arguments, cost=64)
        return Balls(*map(np.concatenate, zip(*parts, strict=True)))

    def _columns(self, queries: np.ndarray) -> np.ndarray:
        return np.divide(queries.T, self._unit, order="C")


def build_layout(points: np.ndarray, leaf: int) -> Layout:
    """Return the tree of (n, axes) points, with at most `leaf` of them in a leaf."""
    return Layout(*_build(points.T.copy(), leaf))


@kernel
def nearest_among(points: np.ndarray, queries: np.ndarray, count: int) -> Nearest:
    """As `KdTree.nearest`, for a kernel to call. The coordinates must be of ordinary size."""
    columns, ids, nodes, boxes = _build(points.T.copy(), np.int64(LEAF))
    tree, size = Layout(columns, ids, nodes, boxes), len(queries)
    indices, distances = np.empty((size, count), np.int32), np.empty((size, count))
    _nearest(np.int64(0), size, tree, queries.T.copy(), np.arange(size, dtype=np.int32), 1.0, indices, distances)
    return Nearest(indices, distances)


@kernel
def _build(points: np.ndarray, leaf: int) -> tuple[np.ndarray, ...]:
    """Split each node at the mean of its widest axis, reordering `points` in place."""
    axes, size = points.shape
    ids = np.arange(size, dtype=np.int32)
    nodes, boxes = np.empty((2 * size, 4), np.int32), np.empty((2 * size, axes, 2))
    nodes[0, START], nodes[0, STOP], nodes[0, PARENT] = 0, size, 0
    waiting, depth, count = np.zeros(size + 1, np.int32), 1, 1
    while depth:
        depth -= 1
        node = waiting[depth]
        start, stop = nodes[node, START], nodes[node, STOP]
        widest, width, mean = 0, -1.0, 0.0
        for axis in range(axes):
            least, greatest, total = np.inf, -np.inf, 0.0
            for value in points[axis, start:stop]:
                least, greatest, total = min(least, value), max(greatest, value), total + value
            boxes[node, axis, 0], boxes[node, axis, 1] = least, greatest
            if greatest - least > width:
                widest, width, mean = axis, greatest - least, total / (stop - start)
        nodes[node, CHILD] = count if stop - start > leaf else 0
        if stop - start > leaf:
            middle = _partition(points, ids, start, stop, widest, mean)
            middle = middle if start < middle < stop else (start + stop) // 2
            for low, high in ((start, np.int32(middle)), (np.int32(middle), stop)):
                nodes[count, START], nodes[count, STOP], nodes[count, PARENT] = low, high, node
                waiting[depth] = count
                depth, count = depth + 1, count + 1
    return points, ids, nodes[:count].copy(), boxes[:count].copy()


@helper
def _partition(points: np.ndarray, ids: np.ndarray, start: int, stop: int, along: int, pivot: float) -> int:
    """Move the points below `pivot` to the front, without a branch, and return where they end."""
    front = u64(start)
    for at in range(u64(start), u64(stop)):
        below = points[along, at] < pivot
        for axis in range(len(points)):
            points[axis, at], points[axis, front] = points[axis, front], points[axis, at]
        ids[at], ids[front] = ids[front], ids[at]
        front += u64(below)
    return np.int64(front)  # type: ignore[return-value]


@helper
def _squared_to_box(boxes: np.ndarray, node: int, center: np.ndarray) -> float:
    squared = 0.0
    for axis in range(len(center)):
        squared += max(boxes[u64(node), axis, 0] - center[axis], center[axis] - boxes[u64(node), axis, 1], 0.0) ** 2
    return squared


@helper
def _holds(boxes: np.ndarray, node: int, center: np.ndarray, limit: float) -> bool:
    """Return whether a node's box holds the whole ball, so that no point of another node is in it."""
    margin = np.inf
    for axis in range(len(center)):
        margin = min(margin, center[axis] - boxes[u64(node), axis, 0], boxes[u64(node), axis, 1] - center[axis])
    return margin > 0 and margin * margin > limit


@helper
def _leaf_under(nodes: np.ndarray, node: int, position: int) -> int:
    """Return the leaf under `node` that holds a position in tree order, or is next to it."""
    while nodes[node, CHILD]:
        child = nodes[node, CHILD]
        node = child + (position >= nodes[child, STOP])
    return node


@helper
def _gather(
    tree: Layout, top: int, center: np.ndarray, limit: float, wanted: int, scratch: tuple[np.ndarray, ...]
) -> int:
    """List the points under `top` within the squared distance `limit`; of too many, at least the `wanted` nearest."""
    waiting, block, squared, ids, spare_squared, spare_ids = scratch
    waiting[0], depth, size = top, 1, u64(0)
    while depth:
        depth -= 1
        node = u64(waiting[depth])
        child = tree.nodes[node, CHILD]
        if child:
            first, second = _squared_to_box(tree.boxes, child, center), _squared_to_box(tree.boxes, child + 1, center)
            waiting[depth] = child + (first <= second)
            depth += max(first, second) <= limit
            waiting[depth] = child + (first > second)
            depth += min(first, second) <= limit
            continue
        start, count = tree.nodes[node, START], tree.nodes[node, STOP] - tree.nodes[node, START]
        squared_to(tree.points, start, count, center, block)
        for i in range(u64(count)):
            squared[size], ids[size] = block[i], tree.ids[u64(start) + i]
            size += u64(block[i] <= limit)
        if size > 3 * wanted + 16:
            keep_nearest(squared, ids, np.int64(size), wanted, spare_squared, spare_ids)
            size, limit = u64(wanted), squared[wanted - 1]
    return np.int64(size)  # type: ignore[return-value]


@helper
def _scratch(tree: Layout, wanted: int) -> tuple[np.ndarray, ...]:
    room = min(3 * wanted + 16, len(tree.ids)) + 2 * LEAF
    waiting = np.empty(len(tree.nodes) + 1, np.int32)
    return waiting, np.empty(LEAF), np.empty(room), np.empty(room, np.int32), np.empty(room), np.empty(room, np.int32)


@kernel
def _nearest(
    start: int,
    stop: int,
    tree: Layout,
    queries: np.ndarray,
    rows: np.ndarray,
    unit: float,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    wanted, center = indices.shape[1], np.empty(len(queries))
    scratch = _scratch(tree, wanted)
    squared, ids, spare_squared, spare_ids = scratch[2:]
    widening = (1.15 + 2 / np.sqrt(wanted)) ** (2 / len(center))  # Enough for most balls to hold `wanted` points.
    guess, top = np.inf, np.int64(0)
    for query in range(start, stop):
        for axis in range(len(center)):
            center[axis] = queries[axis, query]
        limit = guess * widening
        for attempt in range(4):
            while top and not _holds(tree.boxes, top, center, limit):
                top = tree.nodes[top, PARENT]
            size = _gather(tree, top, center, limit, wanted, scratch)
            if size >= wanted:
                break
            limit = limit * widening * (wanted / max(size, 1)) ** (2 / len(center)) if attempt < 2 else np.inf
        keep_nearest(squared, ids, size, wanted, spare_squared, spare_ids)
        guess = squared[wanted - 1] if guess == np.inf else (guess + squared[wanted - 1]) / 2
        for k in range(wanted):
            indices[rows[query], k], distances[rows[query], k] = ids[k], np.sqrt(squared[k]) * unit
        top = _leaf_under(tree.nodes, top, query)


@kernel
def _within(
    start: int, stop: int, tree: Layout, queries: np.ndarray, limit: float, unit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    scratch = _scratch(tree, len(tree.ids))
    squared, ids = scratch[2:4]
    lengths, indices, distances, total = np.empty(stop - start, np.int64), np.empty(0, np.int32), np.empty(0), 0
    for query in range(start, stop):
        size = lengths[query - start] = _gather(tree, 0, queries[:, query].copy(), limit, len(tree.ids), scratch)
        if total + size > len(indices):
            more = max(size, total)
            indices = np.concatenate((indices, np.empty(more, np.int32)))
            distances = np.concatenate((distances, np.empty(more)))
        for k in range(u64(size)):
            indices[u64(total) + k], distances[u64(total) + k] = ids[k], np.sqrt(squared[k]) * unit
        total += size
    return lengths, indices[:total], distances[:total]
