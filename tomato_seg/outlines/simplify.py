"""Douglas and Peucker's simplification, with only those shortcuts that keep the map's topology.

A shortcut is taken if no point of another border lies on it, or between it and the stretch that it replaces. Two such
shortcuts cannot cross, so each arc is simplified alone, and outlines stay valid and keep their neighbours.
"""

import math

import numpy as np

from tomato_seg.runtime.jit import helper, kernel

STEEPEST = 0.25  # A shortcut strays by at most this share of its length, so the smallest segments keep their shape.
CLEARANCE = 0.5  # Pixels between a shortcut and any other border, so that no slivers arise.


@kernel
def simplify(path: np.ndarray, starts: np.ndarray, width: int, height: int, tolerance: float) -> np.ndarray:
    """Return which points to keep. `path` has every point of each arc, as a flat position in a block of this size."""
    ys, xs = path // width, path % width
    index_at = np.full((height, width), -1, np.int32)
    for index in range(len(path)):
        index_at[ys[index], xs[index]] = index
    is_kept = np.zeros(len(path), np.bool_)
    # A second shortcut between the same points would leave no area between the two. The first pair only sets the type.
    taken = {(np.int32(0), np.int32(0))}
    waiting = [(starts[arc], starts[arc + 1] - 1) for arc in range(len(starts) - 1)]
    while waiting:
        first, last = waiting.pop()
        is_kept[first] = is_kept[last] = True
        farthest, distance = _farthest(xs, ys, first, last)
        if distance == 0:
            continue
        dx, dy = xs[last] - xs[first], ys[last] - ys[first]
        ends = (min(path[first], path[last]), max(path[first], path[last]))
        is_on_rim = (dx == 0 and xs[first] % (width - 1) == 0) or (dy == 0 and ys[first] % (height - 1) == 0)
        is_near = distance <= min(tolerance, STEEPEST * math.hypot(dx, dy)) and not is_on_rim and ends not in taken
        if is_near and (
            _is_clear(xs, ys, first, last, index_at.T)
            if abs(dx) >= abs(dy)
            else _is_clear(ys, xs, first, last, index_at)
        ):
            taken.add(ends)
        else:
            waiting.append((first, farthest))
            waiting.append((farthest, last))
    return is_kept


@helper
def _farthest(xs: np.ndarray, ys: np.ndarray, first: int, last: int) -> tuple[int, float]:
    """Return the point between two others that is farthest from the line segment that joins them, and how far."""
    dx, dy = xs[last] - xs[first], ys[last] - ys[first]
    squared, farthest, most = dx * dx + dy * dy, first, 0
    for index in range(first + 1, last):
        x, y = xs[index] - xs[first], ys[index] - ys[first]
        along, across = x * dx + y * dy, x * dy - y * dx
        beyond = min(along, 0) + max(along - squared, 0)
        scaled = across * across + beyond * beyond if squared else x * x + y * y
        if scaled > most:
            farthest, most = index, scaled
    return farthest, math.sqrt(most / max(squared, 1))


@helper
def _is_clear(us: np.ndarray, vs: np.ndarray, first: int, last: int, index_at: np.ndarray) -> bool:
    """Walk from each point of the stretch along v, to just past the shortcut, and return whether no border is met."""
    for index in range(first, last + 1):
        u, v = us[index], vs[index]
        line = vs[first] + (u - us[first]) * (vs[last] - vs[first]) / (us[last] - us[first])
        low, high = min(v, math.ceil(line - CLEARANCE)), max(v, math.floor(line + CLEARANCE))
        for across in range(max(low, 0), min(high + 1, index_at.shape[1])):
            other = index_at[u, across]
            is_end = (u == us[first] and across == vs[first]) or (u == us[last] and across == vs[last])
            if other >= 0 and not (first < other < last or is_end):
                return False
    return True
