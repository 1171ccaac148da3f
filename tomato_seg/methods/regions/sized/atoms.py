"""The atoms of one block. Round by round, each small region joins the neighbour that is nearest in colour.

This is Borůvka's order of merging. A round makes regions about three times as large, and looks only next door.
"""

from typing import NamedTuple

import numpy as np

from tomato_seg.methods.regions.nearest import NO_NEIGHBOR, neighbor_key, of_key
from tomato_seg.methods.regions.sized.graph import Regions, join_regions, pooled_variance, squared_distance, unite
from tomato_seg.runtime.jit import helper, kernel

SPECK = 4  # A region of this many pixels may stay small,
STANDS_OUT = 50  # if its squared distance from each neighbour is this many times the variance within the two.


class Atoms(NamedTuple):
    labels: np.ndarray  # for each pixel, flat; a pixel that is not valid is an atom of its own
    regions: Regions


@kernel
def measure_steps(colors: np.ndarray, valid: np.ndarray, shape: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """Return, by axis, the distance in colour from each pixel to the next; inf if one is missing or not valid."""
    steps = np.full((len(shape), len(colors)), np.inf, np.float32)
    for axis, stride in enumerate(strides):
        span = shape[axis] * stride
        for start in range(0, len(colors), span):
            for at in range(np.uint32(start), np.uint32(start + span - stride)):
                if valid[at] & valid[np.uint32(at + stride)]:
                    steps[axis, at] = np.sqrt(squared_distance(colors, at, at + stride))
    return steps


@kernel
def find_atoms(colors: np.ndarray, steps: np.ndarray, strides: np.ndarray, enough: float, rounds: int) -> Atoms:
    """Grow regions until they have `enough` pixels, or for so many rounds."""
    count = len(colors)
    labels, nearest = np.arange(count, dtype=np.int32), np.full(count, NO_NEIGHBOR)
    for axis, stride in enumerate(strides):
        own, before, after = steps[axis], nearest[: count - stride], nearest[stride:]
        for at in range(len(before)):
            before[at] = min(before[at], neighbor_key(own[at], at + stride))
        for at in range(len(after)):
            after[at] = min(after[at], neighbor_key(own[at], at))
    for at in range(count):
        if nearest[at] < NO_NEIGHBOR:
            unite(labels, at, of_key(nearest[at])[1])
    regions = join_regions(Regions(colors, np.ones(count, np.float32), np.zeros(count, np.float32)), labels)

    pairs, size = np.empty((steps.size + 1, 2), np.uint32), np.uint64(0)
    for axis, stride in enumerate(strides):
        own, others = steps[axis], labels[stride:]
        for at in range(len(others)):
            pairs[size, 0], pairs[size, 1] = labels[at], others[at]
            size += np.uint64((labels[at] != others[at]) & (own[at] < np.inf))
    atom_of = np.arange(len(regions.sizes), dtype=np.int32)
    for _ in range(rounds - 1):
        groups = _join_nearest(regions, pairs[:size], enough)
        regions = join_regions(regions, groups)
        _renumber(atom_of, groups)
        old, size = size, np.uint64(0)
        for pair in range(old):
            a, b = np.uint32(groups[pairs[pair, 0]]), np.uint32(groups[pairs[pair, 1]])
            pairs[size, 0], pairs[size, 1] = a, b
            size += np.uint64((a != b) & (min(regions.sizes[a], regions.sizes[b]) < enough))
    _renumber(labels, atom_of)
    return Atoms(labels, regions)


@helper
def _join_nearest(regions: Regions, pairs: np.ndarray, enough: float) -> np.ndarray:
    """Return the forest in which each small region has joined its nearest neighbour."""
    count = len(regions.sizes)
    parent, nearest = np.arange(count, dtype=np.int32), np.full(count, NO_NEIGHBOR)
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        squared = squared_distance(regions.means, a, b)
        nearest[a], nearest[b] = min(nearest[a], neighbor_key(squared, b)), min(nearest[b], neighbor_key(squared, a))
    for a in range(count):
        if nearest[a] < NO_NEIGHBOR and regions.sizes[a] < enough:
            squared, b = of_key(nearest[a])
            if (regions.sizes[a] < SPECK) | (squared <= STANDS_OUT * pooled_variance(regions, a, b)):
                unite(parent, a, b)
    return parent


@helper
def _renumber(labels: np.ndarray, table: np.ndarray) -> None:
    for at in range(len(labels)):
        labels[at] = table[np.uint32(labels[at])]
