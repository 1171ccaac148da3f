"""Joining small basins, and the mixed pixels along an edge, to the neighbour most like them."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.methods.regions.nearest import NO_NEIGHBOR, neighbor_key, of_key
from tomato_seg.methods.regions.rows import add_row, get_row
from tomato_seg.runtime.jit import helper, kernel

f32, u32 = np.float32, np.uint32
TIE = f32(1e-3)  # Slopes decide between equally like neighbours, so that neither rounding nor a mirror does.
STANDS_OUT = f32(1)  # A basin this many spreads from all its neighbours may stay small.
BLEND = f32(1.2)  # It is a blend of its neighbours if the colour changes across it by this many times their distance.
IS_CALM, IS_BLEND, IS_SMALL = 1, 2, 4  # The bits of a basin's state; the last alone exceeds the others together.


class Sums(NamedTuple):
    """The first columns of a basin or an atom, as sums over its pixels. The channels of its colour follow."""

    size: Any
    edges: Any
    energy: Any
    squares: Any  # of the colour


COLOR = len(Sums._fields)


@kernel
def join_small(
    sums: np.ndarray, cells: np.ndarray, pairs: np.ndarray, small: int, least: int, cell: float, wall: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the atom of each basin, and the sums and cell of each atom.

    In rounds, basins join if they are `small`, or under the `least` size if they stand out, or blends of up to half a
    `cell`. A neighbour in another of the `cells` is further off by `wall`, which is squared.
    """
    count = len(sums)
    parent, means = np.arange(count, dtype=np.int32), np.empty((count, sums.shape[1] - COLOR + 1), f32)
    active, sizes, steepness = parent.copy(), np.empty(count, f32), np.empty(count, f32)
    while len(pairs):
        for basin in active.view(u32):
            own = get_row(sums, basin, Sums)
            for channel in range(means.shape[1] - 1):
                means[basin, channel] = sums[basin, COLOR + channel] / own.size
            means[basin, -1] = np.sqrt(TIE) * own.edges / own.size
            sizes[basin], steepness[basin] = own.size, _steepness(own)
        nearest, blends = _nearest(means, cells, pairs, wall), np.zeros(count, np.bool_)
        for basin in active.view(u32):
            squared, other = of_key(nearest[basin])
            is_blend = (sizes[basin] < cell / 2) & (steepness[basin] > BLEND * max(np.sqrt(squared), STANDS_OUT))
            is_small = sizes[basin] < (small if np.sqrt(squared) < STANDS_OUT else least)
            if (is_blend | is_small) & (nearest[basin] < NO_NEIGHBOR):
                a, b = u32(find(parent, basin)), u32(find(parent, other))
                if a != b:
                    a, b = (a, b) if sums[a, 0] < sums[b, 0] else (b, a)
                    parent[a], blends[b] = b, blends[a] | blends[b] | is_blend
                    add_row(sums, a, sums, b)
        (pairs, active), small = _unsettled(parent, active, sums, pairs, least, blends), least
    roots = np.flatnonzero(parent == np.arange(count))
    numbers = np.empty(count, np.int32)
    for atom, root in enumerate(roots):
        numbers[root] = atom
    for member in range(count):
        numbers[member] = numbers[find(parent, member)]
    return numbers, sums[roots], cells[roots]


@helper
def _steepness(own: Sums) -> float:
    return (own.edges / own.size) ** 2


@helper
def _nearest(means: np.ndarray, cells: np.ndarray, pairs: np.ndarray, wall: float) -> np.ndarray:
    """Return the key of each basin's most similar neighbour."""
    nearest = np.full(len(means), NO_NEIGHBOR)
    for k in range(len(pairs)):
        a, b = u32(pairs[k, 0]), u32(pairs[k, 1])
        squared = wall if cells[a] != cells[b] else f32(0)
        for channel in range(means.shape[1]):
            squared += (means[a, channel] - means[b, channel]) ** 2
        nearest[a], nearest[b] = min(nearest[a], neighbor_key(squared, b)), min(nearest[b], neighbor_key(squared, a))
    return nearest


@helper
def _unsettled(
    parent: np.ndarray, active: np.ndarray, sums: np.ndarray, pairs: np.ndarray, least: int, blends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of groups of which one is under the `least` size or has just joined a blend, and those groups.

    Two blends are no such pair, or they would grow along their edge and never join a side.
    """
    states, stays, count = np.empty(len(parent), np.uint8), np.zeros(len(parent), np.bool_), np.uint64(0)
    for basin in active.view(u32):
        parent[basin], own = find(parent, basin), get_row(sums, basin, Sums)
        is_calm = _steepness(own) <= BLEND * STANDS_OUT
        states[basin] = IS_SMALL * (own.size < least) | IS_BLEND * blends[basin] | IS_CALM * is_calm
    for k in range(len(pairs)):
        a, b = u32(parent[u32(pairs[k, 0])]), u32(parent[u32(pairs[k, 1])])
        pairs[count, 0], pairs[count, 1] = a, b
        count += np.uint64((a != b) & (states[a] | states[b] >= IS_BLEND | IS_CALM))
    for k in range(count):
        stays[u32(pairs[k, 0])] = stays[u32(pairs[k, 1])] = True
    left = np.uint64(0)
    for basin in active.view(u32):
        active[left] = basin
        left += np.uint64(stays[basin])
    return pairs[:count], active[:left]
