"""A label image as runs of one label along its rows. Pieces and contacts then cost a step for each run, not pixel."""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.image.grid import as_three
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import LANES, filled, list_lanes, load, store

u32, u64 = np.uint32, np.uint64
RECENT = 1 << 12  # Slots for pairs seen lately; they spare the sort nearly all repeats.


class Runs(NamedTuple):
    """The runs of an image, in the order of its pixels."""

    starts: np.ndarray  # uint32: the flat position of each, and then the image's size
    labels: np.ndarray  # int32
    firsts: np.ndarray  # uint32: the first run of each row, and then their count
    height: int
    width: int

    @classmethod
    def of(cls, labels: np.ndarray) -> "Runs":
        _, height, width = as_three(labels.shape, 1)
        starts, own, firsts = _find_runs(np.require(labels, np.int32, ["C", "W"]).reshape(-1, width))
        return cls(starts, own, firsts, height, width)

    def pieces(self) -> "Runs":
        """Return these runs with a label for each connected piece, in the order of their first pixels. 0 stays 0."""
        return self._replace(labels=_pieces(self))

    def contacts(self) -> np.ndarray:
        """Return `a << 32 | b` for the labels `0 < a < b` that touch, with some repeats."""
        return _contacts(self)

    def paint(self, out: np.ndarray) -> np.ndarray:
        """Write the labels into a contiguous int32 image, and return it."""
        _paint(self.starts, self.labels, out.reshape(-1))
        return out


@helper
def list_changes(here: np.ndarray, there: np.ndarray, first: int, out: np.ndarray, count: int) -> int:
    """Append `first` plus each index of `here` at which `there` differs to `out[:count]`, and return the new count."""
    whole = len(here) // LANES * LANES
    for at in range(0, whole, LANES):
        count = list_lanes(load(here, at) != load(there, at), first + at, out, count)
    for at in range(whole, len(here)):
        out[u64(count)] = first + at
        count += here[u64(at)] != there[u64(at)]
    return count


@kernel
def _find_runs(rows: np.ndarray) -> tuple[np.ndarray, ...]:
    flat, width = rows.ravel(), rows.shape[1]
    starts, firsts, count = np.empty(rows.size + 1, u32), np.empty(len(rows) + 1, u32), 0
    for row in range(len(rows)):
        firsts[row], starts[count] = count, row * width
        count = list_changes(rows[row, 1:], rows[row], row * width + 1, starts, count + 1)
    firsts[-1], starts[count] = count, rows.size
    labels = np.empty(count, np.int32)
    for run in range(count):
        labels[run] = flat[starts[run]]
    return starts[: count + 1].copy(), labels, firsts


@helper
def _facing(runs: Runs, row: int, axis: int, are_alike: bool, out: np.ndarray) -> int:
    """List the runs of a row with those that they face one step back along axis 0 or 1, if their labels `are_alike`."""
    back = 1 if axis else runs.height
    if (row % runs.height if axis else row) < back:
        return 0
    starts, labels, shift = runs.starts, runs.labels, u64(back * runs.width)
    ours, theirs, count, one = u64(runs.firsts[row]), u64(runs.firsts[row - back]), u64(0), u64(1)
    last = u64(runs.firsts[row + 1])
    while ours < last:
        out[count, 0], out[count, 1] = ours, theirs
        count += u64((labels[ours] == labels[theirs]) == are_alike)
        our_end, their_end = u64(starts[ours + one]), starts[theirs + one] + shift
        ours, theirs = ours + u64(our_end <= their_end), theirs + u64(their_end <= our_end)
    return int(np.int64(count))


@kernel
def _pieces(runs: Runs) -> np.ndarray:
    parent, pairs = np.arange(len(runs.labels), dtype=np.int32), np.empty((runs.width + 1, 2), u32)
    for row in range(len(runs.firsts) - 1):
        for axis in range(2):
            for k in range(_facing(runs, row, axis, True, pairs)):
                ours, theirs = pairs[k, 0], pairs[k, 1]
                if parent[ours] == ours:  # A parent always comes before its child.
                    parent[ours] = parent[theirs]
                else:
                    a, b = find(parent, ours), find(parent, theirs)
                    parent[u32(max(a, b))] = min(a, b)
    count = 0
    for run in range(len(parent)):
        is_root, is_labelled, above = parent[run] == run, runs.labels[run] != 0, parent[u32(parent[run])]
        count += is_root & is_labelled
        parent[run] = count * is_labelled if is_root else above
    return parent


@helper
def note_pair(a: int, b: int, recent: np.ndarray, keys: np.ndarray, size: int) -> int:
    """Append the key of two labels to `keys[:size]`, unless one is 0 or it is `recent`. Return the new size."""
    low, high = np.int64(min(a, b)), np.int64(max(a, b))
    key, slot = low << 32 | high, u64((low * 61 + high) & (RECENT - 1))
    is_new = (recent[slot] != key) & (low > 0)
    keys[u64(size)] = recent[slot] = key
    return size + is_new


@kernel
def _contacts(runs: Runs) -> np.ndarray:
    labels, pairs = runs.labels, np.empty((runs.width + 1, 2), u32)
    keys, recent, size = np.empty(5 * len(labels) + 1, np.int64), np.zeros(RECENT, np.int64), 0
    for row in range(len(runs.firsts) - 1):
        own = labels[runs.firsts[row] : runs.firsts[row + 1]]
        for run in range(len(own) - 1):
            size = note_pair(own[run], own[run + 1], recent, keys, size)
        for axis in range(2):
            for k in range(_facing(runs, row, axis, False, pairs)):
                size = note_pair(labels[pairs[k, 0]], labels[pairs[k, 1]], recent, keys, size)
    return keys[:size]


@kernel
def _paint(starts: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Each run is written in whole lanes, and the next one overwrites what is too much."""
    for run in range(len(labels)):
        start, stop, label = np.int64(starts[run]), np.int64(starts[run + 1]), filled(labels[run])
        if stop + LANES > len(out):
            out[start:stop] = labels[run]
            continue
        store(out, start, label)
        for at in range(start + LANES, stop, LANES):
            store(out, at, label)
