"""Which segments of a label image touch, and the connected pieces of each. Pixels touch if they share a face."""

import math

import numpy as np

from tomato_seg.image.runs import Runs
from tomato_seg.runtime.threads import Team

SLAB = 8  # A thread takes at least this many rows or planes, since it reads the one before them too.


def touching_pairs(labels: np.ndarray, team: Team) -> np.ndarray:
    """Return the (m, 2) sorted pairs `a < b` of non-zero labels that touch."""

    def keys(start: int, stop: int) -> np.ndarray:
        return distinct(Runs.of(labels[max(start * SLAB - 1, 0) : stop * SLAB]).contacts())

    slabs, cost = -(-len(labels) // SLAB), SLAB * math.prod(labels.shape[1:]) / 2
    return as_pairs(np.concatenate(team.split(keys, 0, slabs, cost=cost)))


def connected_pieces(labels: np.ndarray) -> np.ndarray:
    """Return labels in which each connected piece of a segment has its own, in the order of their first pixels."""
    return Runs.of(labels).pieces().paint(np.empty(labels.shape, np.int32))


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
