"""From arcs to valid polygons. Pixels that meet only at a corner are not connected there."""

import numpy as np
import shapely

from tomato_seg.outlines.arcs import Arcs
from tomato_seg.runtime.jit import helper, kernel


def polygons(arcs: Arcs, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels on the `wanted` sides, whose arcs must all be here, and a MultiPolygon for each.

    Side `s` is arc `s // 2` as one of its labels walks it, with itself on the right: backwards if `s` is odd.
    """
    if not wanted.any():
        return np.empty(0, np.int64), np.empty(0, object)
    stops = np.cumsum(arcs.lengths)
    ends = np.stack([stops - arcs.lengths, stops - 1], axis=1).ravel()
    nodes = arcs.points.view(np.int64)[ends, 0]
    labels = arcs.sides.ravel()
    order = np.flatnonzero(wanted)
    order = order[np.lexsort((nodes[order], labels[order]))]
    points, offsets, owners, areas = _link(order, labels, nodes, arcs.headings.ravel(), ends, arcs.points)
    rings = shapely.linearrings(points, indices=np.arange(len(areas)).repeat(np.diff(offsets)))

    shell_of = _shells(rings, owners, areas, points[offsets[:-1]] / 2 + points[offsets[:-1] + 1] / 2)
    is_shell = areas > 0
    by_shell = np.lexsort((~is_shell, shell_of))
    parts = shapely.polygons(rings[by_shell], indices=np.cumsum(is_shell[by_shell]) - 1)
    found, segments = np.unique(owners[is_shell], return_inverse=True)
    return found, shapely.multipolygons(parts, indices=segments)


def _shells(rings: np.ndarray, owners: np.ndarray, areas: np.ndarray, midpoints: np.ndarray) -> np.ndarray:
    """Return each ring's shell: itself, or for a hole the smallest of its label around the middle of its first edge."""
    shells, holes = np.flatnonzero(areas > 0), np.flatnonzero(areas < 0)
    first, stop = (np.searchsorted(owners[shells], owners[holes], side) for side in ("left", "right"))
    shell_of = np.arange(len(rings))
    shell_of[holes] = shells[first]
    if len(holes := holes[stop - first > 1]):
        shells = shells[np.isin(owners[shells], owners[holes])]
        shells = shells[np.argsort(-areas[shells])]
        outer, inner = shapely.STRtree(shapely.points(midpoints[holes])).query(
            shapely.polygons(rings[shells]), predicate="contains"
        )
        is_own = owners[shells[outer]] == owners[holes[inner]]
        shell_of[holes[inner[is_own]]] = shells[outer[is_own]]  # The smallest is written last.
    return shell_of


@kernel
def _link(
    order: np.ndarray, labels: np.ndarray, nodes: np.ndarray, headings: np.ndarray, ends: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the rings' points, where each ring starts, its label, and its area, which is negative for a hole.

    `order` has the sides by label and first node. A walk that comes back to one of its nodes closes a ring there, so no
    ring touches itself.
    """
    size, sorted_nodes = len(order), nodes[order]
    out = np.empty((np.abs(ends[order] - ends[order ^ 1]).sum(), 2))
    offsets, owners, areas = np.zeros(size + 1, np.int64), np.empty(size, np.int64), np.empty(size)
    is_used, depth_at = np.zeros(size, np.bool_), np.full(size, -1)
    walked, visited = np.empty(size, np.int64), np.empty(size, np.int64)
    low = high = count = 0
    for start in range(size):
        if start == high:
            low = start
            while high < size and labels[order[high]] == labels[order[low]]:
                high += 1
        at, depth = start, 0
        node = start - (start > low and sorted_nodes[start - 1] == sorted_nodes[start])
        while not is_used[at]:
            side = order[at]
            is_used[at], walked[depth], visited[depth], depth_at[node] = True, side, node, depth
            depth += 1
            at = node = low + np.searchsorted(sorted_nodes[low:high], nodes[side ^ 1])
            has_two_ways = at + 1 < high and sorted_nodes[at + 1] == sorted_nodes[at]
            if has_two_ways and headings[order[at]] != (headings[side ^ 1] + 3) % 4:  # Turn right, around one pixel.
                at += 1
            first = depth_at[node]
            if first >= 0:
                stop = _draw(walked[first:depth], labels, headings, ends, points, out, offsets[count])
                owners[count], offsets[count + 1] = labels[side], stop
                areas[count] = _area(out[offsets[count] : stop])
                for passed in visited[first:depth]:
                    depth_at[passed] = -1
                depth, count = first, count + 1
    return out[: offsets[count]], offsets[: count + 1], owners[:count], areas[:count]


@helper
def _draw(
    sides: np.ndarray,
    labels: np.ndarray,
    headings: np.ndarray,
    ends: np.ndarray,
    points: np.ndarray,
    out: np.ndarray,
    size: int,
) -> int:
    """Append a ring's points to `out`, without those where a straight border merely passes from block to block."""
    before = sides[-1]
    for side in sides:
        first, step = ends[side], 1 - 2 * (side & 1)
        if headings[side] == headings[before ^ 1] ^ 2 and labels[side ^ 1] == labels[before ^ 1]:
            a, b = ends[before ^ 1] - 1 + 2 * (before & 1), first + step
            ax, ay = np.int64(points[a, 0] - points[first, 0]), np.int64(points[a, 1] - points[first, 1])
            if ax * (points[b, 1] - points[first, 1]) == ay * (points[b, 0] - points[first, 0]):
                first += step
        for index in range(first, ends[side ^ 1], step):
            out[size, 0], out[size, 1] = points[index, 0], points[index, 1]
            size += 1
        before = side
    return size


@helper
def _area(ring: np.ndarray) -> float:
    twice = 0.0
    for index in range(len(ring)):
        twice += (ring[index - 1, 0] - ring[index, 0]) * (ring[index - 1, 1] + ring[index, 1])
    return twice / 2
