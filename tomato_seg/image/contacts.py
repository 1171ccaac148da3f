"""Which segments of a label image touch, and the connected pieces of each. Pixels touch if they share a face."""

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.image.grid import as_three
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

RECENT = 1 << 12  # Slots for pairs seen lately; they spare the sort nearly all repeats.


def touching_pairs(labels: np.ndarray, team: Team) -> np.ndarray:
    """Return the (m, 2) sorted pairs `a < b` of non-zero labels that touch."""
    depth, height, width = as_three(labels.shape, 1)
    rows = np.require(labels, np.int32, ["C", "W"]).reshape(-1, width)
    keys = np.concatenate(
        team.split(lambda *span: distinct(_contacts(*span, rows, height)), 0, depth * height, cost=width)
    )
    return as_pairs(keys)


def pair_keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return one int64 for each pair of labels, whichever comes first."""
    return np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)


def as_pairs(keys: np.ndarray) -> np.ndarray:
    """Return the sorted, distinct (m, 2) pairs that int64 `keys` hold as `a << 32 | b`."""
    keys = distinct(keys)
    return (keys << 32 | keys >> 32).view(np.int32).reshape(-1, 2)


def distinct(keys: np.ndarray) -> np.ndarray:
    """Sort integer `keys` in place, and return each once. This is many times faster than `np.unique`."""
    keys.sort()
    return keys.compress(np.append(True, keys[1:] != keys[:-1])) if len(keys) else keys


@kernel
def _contacts(start: int, stop: int, rows: np.ndarray, height: int) -> np.ndarray:
    width = rows.shape[1]
    keys = np.empty((2 + (len(rows) > height)) * (stop - start) * width + 1, np.int64)
    recent = np.zeros(RECENT, np.int64)
    differing = np.empty(width + 1, np.uint64)
    size = np.uint64(0)
    for row in range(start, stop):
        here = rows[row]
        for axis in range(3):
            if (axis == 1 and row % height == 0) or (axis == 2 and row < height):
                continue
            there = here[1:] if axis == 0 else rows[row - 1] if axis == 1 else rows[row - height]
            found = np.uint64(0)
            for x in range(len(there)):
                differing[found] = x
                found += np.uint64(here[x] != there[x])
            for at in differing[:found]:
                low, high = np.int64(min(here[at], there[at])), np.int64(max(here[at], there[at]))
                key, slot = low << 32 | high, np.uint64((low * 61 + high) & (RECENT - 1))
                keys[size] = key
                size += np.uint64((recent[slot] != key) & (low > 0))
                recent[slot] = key
    return keys[:size]


def connected_pieces(labels: np.ndarray) -> np.ndarray:
    """Return labels in which each connected piece of a segment has its own, in the order of their first pixels."""
    _, height, width = as_three(labels.shape, 1)
    pieces = np.empty(labels.shape, np.int32)
    _pieces(labels.reshape(-1, width), height, pieces.reshape(-1, width))
    return pieces


@kernel
def _pieces(rows: np.ndarray, height: int, out: np.ndarray) -> None:
    """Number the runs in each row, join those that touch, and number what is left."""
    width = rows.shape[1]
    parent = np.empty(rows.size + 1, np.int32)
    meetings = np.empty(width + 1, np.uint64)
    parent[0] = runs = 0
    for row in range(len(rows)):
        here, ours, before, first = rows[row], out[row], 0, runs + 1
        for x in range(width):
            runs += (here[x] != before) & (here[x] != 0)
            ours[x], before = runs if here[x] else 0, here[x]
        for run in range(first, runs + 1):
            parent[run] = run
        for back in (1, height):
            if row < back or (back == 1 and height > 1 and row % height == 0):
                continue
            there, theirs = rows[row - back], out[row - back]
            found, last = np.uint64(0), -1
            for x in range(width):
                meetings[found] = x
                found += np.uint64((here[x] == there[x]) & (ours[x] + theirs[x] != last))
                last = ours[x] + theirs[x] if here[x] == there[x] else -1
            for at in meetings[:found]:
                a, b = find(parent, ours[at]), find(parent, theirs[at])
                parent[max(a, b)] = min(a, b)
    count = 0
    for run in range(1, runs + 1):
        count += parent[run] == run
        parent[run] = count if parent[run] == run else parent[parent[run]]
    for row in range(len(rows)):
        for x in range(width):
            out[row, x] = parent[np.uint32(out[row, x])]
