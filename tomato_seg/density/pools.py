"""Pools of nearby samples, which stand in for their members as weighted anchors. Lengths are in bandwidths.

Samples in one cell of a grid make a pool. In many channels nearly every sample has a cell of its own; there the pools
are the leaves of a tree, which is fine where that removes most variance and coarse elsewhere.
"""

import heapq
from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

CELL = 1.4  # The width of a cell.
MOST_POOLS = 1 << 14
SAMPLES_PER_LEAF, LEAVES = 128, (1 << 10, 1 << 13)  # Above three channels, where comparing anchors is slow.
CHEAP = 1 << 27  # Pairs of samples, times channels, that are compared in about the time that growing a tree takes.
TRAINING = 16  # Samples for each leaf from which the tree is grown.
FINEST = 0.25  # A leaf with less variance along its main direction stays whole;
ROUND = 4  # up to this many times more if it is round, since one Gaussian fits noise better than its halves would.


class Splits(NamedTuple):
    """A tree from node 0. A sample goes on to `child`, or to the next node if it is above `level` along `axis`."""

    axis: np.ndarray
    level: np.ndarray  # inf at a leaf,
    child: np.ndarray  # which is its own child


class Members(NamedTuple):
    """The samples of pool `p` are `order[starts[p] : starts[p + 1]]`."""

    order: np.ndarray
    starts: np.ndarray


class Anchors(NamedTuple):
    centers: np.ndarray  # (pools, channels) float32
    variances: np.ndarray  # summed over the channels
    main_variances: np.ndarray  # along the direction of most variance
    radii: np.ndarray
    weights: np.ndarray  # how many samples each stands for


def pool(points: np.ndarray, total: int, team: Team) -> tuple[Anchors, Members, Splits | None]:
    """Return the anchors of (n, channels) points out of `total`, their members, and the tree unless pools are cells."""
    count, channels = points.shape
    is_cheap = channels <= 3 or count * count * channels <= CHEAP
    splits, members = None, group(_cell_keys(points)) if is_cheap else None
    if members is None or len(members.starts) > MOST_POOLS + 1:
        leaves = MOST_POOLS if is_cheap else int(np.clip(total // SAMPLES_PER_LEAF, *LEAVES))
        scattered = np.arange(min(TRAINING * leaves, count)) * 0.6180339887498949 % 1  # In step with no pattern.
        splits = Splits(*_grow(points[np.sort((scattered * count).astype(np.intp))], leaves))
        members = group(pool_keys(points, splits, team))
    pools = len(members.starts) - 1
    centers, weights = np.empty((pools, channels), np.float32), np.diff(members.starts) * (total / count)
    anchors = Anchors(centers, np.empty(pools), np.empty(pools), np.empty(pools), weights)
    team.split(_measure, 0, pools, points, members, anchors, cost=points.size / pools)
    return anchors, members, splits


def pool_keys(points: np.ndarray, splits: Splits | None, team: Team) -> np.ndarray:
    """Return what the points of one pool share: their cell, or their leaf."""
    if splits is None:
        return _cell_keys(points)
    return np.concatenate(team.split(_leaves, 0, len(points), points, splits, cost=4))


def group(keys: np.ndarray) -> Members:
    """Return the samples that share each of the uint64 `keys`."""
    index_bits = np.uint64(len(keys).bit_length())
    packed = np.sort(keys << index_bits | np.arange(len(keys), dtype=np.uint64))
    groups = packed >> index_bits
    starts = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1], [True]]))
    return Members((packed - (groups << index_bits)).view(np.int64), starts)


@kernel
def _cell_keys(points: np.ndarray) -> np.ndarray:
    """Return a hash of each point's cell."""
    keys = np.zeros(len(points), np.uint64)
    for i in range(len(points)):
        for value in points[i]:
            key = (keys[i] ^ np.uint64(np.int64(np.floor(value / CELL)))) * np.uint64(0x9E3779B97F4A7C15)
            keys[i] = key ^ key >> np.uint64(29)
    return keys


@helper
def _describe(points: np.ndarray, rows: np.ndarray, work: np.ndarray) -> tuple[float, float, float, int]:
    """Return the variance of some rows, the part of it along their main direction, their radius, and the widest axis.

    Their mean is left in `work[0]`. The main direction is the one along which the channels vary with the widest.
    """
    channels, share, first = points.shape[1], 1 / len(rows), np.uint64(rows[0])
    work[:] = 0
    for row in rows:
        for channel in range(channels):
            shift = np.float64(points[np.uint64(row), channel] - points[first, channel])
            work[0, channel] += shift
            work[1, channel] += shift * shift
    total, widest = 0.0, 0
    for channel in range(channels):
        shift = work[0, channel] * share
        work[0, channel], work[1, channel] = points[first, channel] + shift, max(work[1, channel] * share - shift**2, 0)
        total, widest = total + work[1, channel], channel if work[1, channel] > work[1, widest] else widest
    farthest = main = 0.0
    for row in rows:
        squared, lead = 0.0, points[np.uint64(row), widest] - work[0, widest]
        for channel in range(channels):
            step = points[np.uint64(row), channel] - work[0, channel]
            squared += step * step
            work[2, channel] += step * lead
        farthest = max(farthest, squared)
    for channel in range(channels):
        main += (work[2, channel] * share) ** 2
    return total, min(main / (work[1, widest] + 1e-12), total), np.sqrt(farthest), widest


@kernel
def _grow(points: np.ndarray, leaves: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Halve the leaf with the most deviation at its mean, along its widest axis, until there are enough."""
    axis, level = np.zeros(2 * leaves, np.uint32), np.full(2 * leaves, np.inf)
    child, rows = np.arange(2 * leaves, dtype=np.uint32), np.arange(len(points))
    work, widest = np.empty((3, points.shape[1])), [(0.0, 0, 0, 0, 0.0)][:0]
    fresh, nodes = [(0, 0, len(points))], 1
    while True:
        for node, low, high in fresh:
            total, main, _, axis[node] = _describe(points, rows[low:high], work)
            if main > FINEST * min(max(total / (2 * main + 1e-12), 1), ROUND):
                heapq.heappush(widest, (-main * (high - low), node, low, high, work[0, axis[node]]))
        if not widest or nodes + 2 > 2 * leaves:
            return axis, level, child
        _, node, low, high, level[node] = heapq.heappop(widest)
        middle = low
        for at in range(low, high):
            rows[at], rows[middle] = rows[middle], rows[at]
            middle += points[rows[middle], axis[node]] <= level[node]
        fresh = [(nodes, low, middle), (nodes + 1, middle, high)]
        child[node], nodes = nodes, nodes + 2


@kernel
def _leaves(start: int, stop: int, points: np.ndarray, splits: Splits) -> np.ndarray:
    """Return the leaf of each point. A block descends level by level, so that its steps overlap."""
    nodes = np.zeros(stop - start, np.uint64)
    for low in range(0, len(nodes), 64):
        moved = True
        while moved:
            moved = False
            for i in range(np.uint64(low), np.uint64(min(low + 64, len(nodes)))):
                node = nodes[i]
                nodes[i] = splits.child[node] + (points[np.uint64(start) + i, splits.axis[node]] > splits.level[node])
                moved |= nodes[i] != node
    return nodes


@kernel
def _measure(start: int, stop: int, points: np.ndarray, members: Members, out: Anchors) -> None:
    work = np.empty((3, points.shape[1]))
    for anchor in range(start, stop):
        rows = members.order[members.starts[anchor] : members.starts[anchor + 1]]
        out.variances[anchor], out.main_variances[anchor], out.radii[anchor], _ = _describe(points, rows, work)
        for channel in range(points.shape[1]):
            out.centers[anchor, channel] = work[0, channel]
