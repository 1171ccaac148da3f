"""What a neighbour search returns, whichever way it searches."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from tomato_seg.runtime.jit import helper

PROBES = 256  # Points whose balls are measured to foresee the size of all of them.
BATCH_PAIRS = 1 << 21

u64 = np.uint64


class Nearest(NamedTuple):
    """One row per query, nearest first. A point of the set finds itself."""

    indices: np.ndarray  # int32
    distances: np.ndarray


class Balls(NamedTuple):
    """The points around each query, one query after another. A point of the set finds itself."""

    lengths: np.ndarray
    indices: np.ndarray  # int32
    distances: np.ndarray


class NeighborSearch(Protocol):
    """Points that can be searched. Queries have the form of rows of `points`."""

    points: Any

    def nearest(self, count: int, queries: Any = None) -> Nearest: ...

    def within(self, radius: float, queries: Any) -> Balls: ...


def balls_around(search: NeighborSearch, queries: Any, radius: float, most_pairs: int, option: str) -> Iterator[Balls]:
    """Yield the balls around `queries` in batches; refuse at once, naming `option`, if they would hold too much."""
    count = queries.shape[0]
    probes = np.random.default_rng(0).choice(count, min(count, PROBES), replace=False)
    mean = 0.0
    for batch in np.array_split(probes, -(-len(probes) // 16)):
        mean += search.within(radius, queries[batch]).lengths.sum() / len(probes)
        if mean * count / 2 > most_pairs:
            raise ValueError(f"{option} would join more pairs of points than the limit of {most_pairs:,}; lower it")
    step = int(BATCH_PAIRS / (mean + 16)) + 1
    for start in range(0, count, step):
        yield search.within(radius, queries[start : start + step])


@helper
def keep_nearest(
    keys: np.ndarray, ids: np.ndarray, size: int, wanted: int, spare_keys: np.ndarray, spare_ids: np.ndarray
) -> None:
    """Put the `wanted` least of the first `size` keys in front, in order, with their distinct ids; ties go by id.

    Each key counts those before it. For tens of keys that beats sorting, since it vectorises and never branches.
    """
    padded = u64((size + 15) // 16 * 16)  # The arrays have room for this; a whole number of vectors needs no tail.
    for j in range(u64(size), padded):
        keys[j] = np.inf
    total = 0
    for i in range(u64(size)):
        key, place = keys[i], 0
        for j in range(padded):
            place += keys[j] < key
        spare_keys[u64(place)], spare_ids[u64(place)] = key, ids[i]
        total += place
    if total != size * (size - 1) // 2:  # Equal keys took the same place.
        for i in range(u64(size)):
            key, own, place = keys[i], ids[i], 0
            for j in range(padded):
                place += (keys[j] < key) | ((keys[j] == key) & (ids[j] < own))
            spare_keys[u64(place)], spare_ids[u64(place)] = key, own
    for i in range(u64(wanted)):
        keys[i], ids[i] = spare_keys[i], spare_ids[i]
