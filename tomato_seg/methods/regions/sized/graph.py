"""Regions and their borders as plain arrays, and what becomes of them when regions join."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.runtime.jit import helper, kernel


class BorderSums(NamedTuple):
    """The columns of `Borders.sums`: the area of a border, and sums over it. Those of a block have the first two."""

    area: Any
    step: Any
    inner_step: Any  # the usual one within its two regions
    contrast: Any


class Regions(NamedTuple):
    """The colours of regions, as float32."""

    means: np.ndarray  # (n, channels)
    sizes: np.ndarray
    scatters: np.ndarray  # the summed squared distance of the pixels from the mean


class Borders(NamedTuple):
    """The regions that touch."""

    pairs: np.ndarray  # (m, 2) int32
    sums: np.ndarray  # (m, columns) float32


@helper
def squared_distance(colors: np.ndarray, a: int, b: int) -> np.float32:
    total = np.float32(0)
    for channel in range(colors.shape[1]):
        step = colors[np.uint32(a), channel] - colors[np.uint32(b), channel]
        total += step * step
    return total


@helper
def pooled_variance(regions: Regions, a: int, b: int) -> np.float32:
    return (regions.scatters[a] + regions.scatters[b]) / (regions.sizes[a] + regions.sizes[b])


@helper
def unite(parent: np.ndarray, a: int, b: int) -> bool:
    """Join two sets under the earlier root, and return whether they were two."""
    a, b = find(parent, a), find(parent, b)
    parent[np.uint32(max(a, b))] = min(a, b)
    return a != b


@kernel
def join_regions(regions: Regions, parent: np.ndarray) -> Regions:
    """Return a region for each set of a forest from `unite`. `parent` becomes the new number of each old region."""
    count = 0
    for old in range(len(parent)):
        is_root = parent[old] == old
        parent[old] = count if is_root else parent[np.uint32(parent[old])]
        count += is_root
    means = np.zeros((count, regions.means.shape[1]), np.float32)
    sizes, scatters = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for old in range(len(parent)):
        new, squared = np.uint32(parent[old]), np.float32(0)
        share = regions.sizes[old] / (sizes[new] + regions.sizes[old])
        for channel in range(means.shape[1]):  # A running mean keeps a flat colour exactly.
            step = regions.means[old, channel] - means[new, channel]
            means[new, channel] += share * step
            squared += step * step
        scatters[new] += regions.scatters[old] + squared * share * sizes[new]
        sizes[new] += regions.sizes[old]
    return Regions(means, sizes, scatters)


@kernel
def join_borders(borders: Borders, groups: np.ndarray, count: int) -> tuple[Borders, np.ndarray]:
    """Return the borders between `count` groups of regions, each once, and one old border within each."""
    pairs, sums = borders
    starts = np.zeros(count + 2, np.int64)
    for old in range(len(pairs)):
        a, b = groups[np.uint32(pairs[old, 0])], groups[np.uint32(pairs[old, 1])]
        starts[np.uint32(min(a, b) + 2)] += a != b
    starts = np.cumsum(starts)
    order = np.empty(starts[-1], np.int32)
    for old in range(len(pairs)):
        a, b = groups[np.uint32(pairs[old, 0])], groups[np.uint32(pairs[old, 1])]
        if a != b:
            order[starts[np.uint32(min(a, b) + 1)]] = old
            starts[np.uint32(min(a, b) + 1)] += 1
    new_pairs, new_sums = np.empty((len(order), 2), np.int32), np.zeros((len(order), sums.shape[1]), np.float32)
    latest, size = np.full(count, -1, np.int32), 0  # the last new border of each group
    for low in range(count):
        first = size
        for at in range(starts[low], starts[low + 1]):
            part = np.uint32(order[at])
            high = np.uint32(groups[np.uint32(pairs[part, 0])] + groups[np.uint32(pairs[part, 1])] - low)
            is_new = latest[high] < first
            new = np.uint32(size if is_new else latest[high])
            latest[high], new_pairs[new, 0], new_pairs[new, 1], order[new] = new, low, high, part
            size += is_new
            for column in range(sums.shape[1]):
                new_sums[new, column] += sums[part, column]
    return Borders(new_pairs[:size], new_sums[:size]), order[:size]
