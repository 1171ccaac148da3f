"""The density from approximate neighbour search, with OpenCV's FLANN.

A fixed number of neighbours among raw samples would flatten exactly the dense peaks that matter. So nearby samples are
pooled into weighted anchors, FLANN finds the anchors around each anchor, and each sample sums the Gaussian over those.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.gaussian import gaussian, squared_to
from tomato_seg.density.samples import CUTOFF
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

CELL = 1.4  # Samples in one cell of this width, in bandwidths, share an anchor.
MOST_ANCHORS = 1 << 16  # In low dimension; above it, where searches are slow, twice this divided by the dimension.
SAMPLED_SHARE = 8  # Where there would be more, as with noise in many channels, this part of the limit stands in.
POOL_AXES = 4  # Bands are correlated, so a pool spreads along this many axes at most.
NEIGHBORS = (24, 96, 384)  # An anchor asks for the next count while its farthest neighbour is within reach.
LOW_DIMENSION = 6  # Up to here one exact k-d tree is fastest; above, a randomised forest with limited checks.
KD_FOREST, KD_TREE = 1, 4  # FLANN's numbers for its algorithms.


class Anchors(NamedTuple):
    """Pools of samples. The members of anchor `a` are `points[:, starts[a] : starts[a + 1]]`."""

    points: np.ndarray  # (channels, n)
    starts: np.ndarray
    centers: np.ndarray  # (anchors, channels)
    variances: np.ndarray  # per axis
    radii: np.ndarray
    weights: np.ndarray  # how many samples each stands for


class Search:
    """A FLANN index."""

    def __init__(self, points: np.ndarray) -> None:
        import cv2

        self._points = points  # FLANN may refer to them.
        options = {"algorithm": KD_TREE} if points.shape[1] <= LOW_DIMENSION else {"algorithm": KD_FOREST, "trees": 4}
        # OpenCV's random state is per thread: a new thread gives a fixed seed, and leaves the caller's state alone.
        with ThreadPoolExecutor(1) as pool:
            self._index: Any = pool.submit(cv2.flann_Index, points, options).result()

    def nearest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of, and squared distances to, about the `count` nearest points, nearest first."""
        count = min(count, len(self._points))
        checks = max(2 * count, 16) if count > 1 else 4  # Any nearby seed will do for a pool.
        return self._index.knnSearch(np.ascontiguousarray(queries), count, params={"checks": checks})


def ann_density(points: np.ndarray, bandwidth: float, team: Team) -> np.ndarray:
    """Return the approximate sum of the Gaussian at each of the (n, channels) points."""
    anchors, order, _ = pool(in_bandwidths(points, bandwidth), team)
    return sum_anchors(anchors, order, team)


def in_bandwidths(points: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return (n, channels) points in the unit and layout that the functions below take."""
    return (points / bandwidth).astype(np.float32, order="C", copy=False)


def pool(points: np.ndarray, team: Team) -> tuple[Anchors, np.ndarray, np.ndarray | None]:
    """Return the anchors, the order of their members among `points`, and the seeds if pools are not cells."""
    order, starts = _group(pool_keys(points, None, team))
    seeds = None
    most = MOST_ANCHORS if points.shape[1] <= LOW_DIMENSION else max(2 * MOST_ANCHORS // points.shape[1], 2048)
    if len(starts) > most:
        seeds = np.unique(points[order[:: len(order) * SAMPLED_SHARE // most]], axis=0)
        order, starts = _group(pool_keys(points, seeds, team))
    return Anchors._make((*_pool(points, order, starts), np.diff(starts).astype(np.float64))), order, seeds


def sum_anchors(anchors: Anchors, order: np.ndarray, team: Team) -> np.ndarray:
    """Return the density at the members of the anchors, put back from their `order`."""
    search = Search(anchors.centers)
    sums = np.empty(len(order), np.float32)
    occupied = np.flatnonzero(np.diff(anchors.starts))

    def sum_around(start: int, stop: int) -> None:
        waiting = occupied[start:stop]
        for count in NEIGHBORS:
            found, squared = search.nearest(anchors.centers[waiting], count)
            done = (squared[:, -1] > (CUTOFF + anchors.radii[waiting]) ** 2) | (count == NEIGHBORS[-1])
            _sum_anchors(anchors, waiting[done], found[done], squared[done], sums)
            waiting = waiting[~done]
            if not len(waiting):
                break

    team.split(sum_around, 0, len(occupied), cost=1024)
    density = np.empty_like(sums)
    density[order] = sums
    return density


def _group(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that puts equal keys side by side, and where each group starts and the last one ends."""
    index_bits = np.uint64(len(keys).bit_length())
    packed = np.sort(keys << index_bits | np.arange(len(keys), dtype=np.uint64))
    groups = packed >> index_bits
    starts = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1], [True]]))
    return (packed - (groups << index_bits)).view(np.int64), starts


@kernel
def _cell_keys(points: np.ndarray) -> np.ndarray:
    """Return a hash of each point's cell."""
    keys = np.zeros(len(points), np.uint64)
    for i in range(len(points)):
        for value in points[i]:
            key = (keys[i] ^ np.uint64(np.int64(np.floor(value / CELL)))) * np.uint64(0x9E3779B97F4A7C15)
            keys[i] = key ^ key >> np.uint64(29)
    return keys


def pool_keys(points: np.ndarray, seeds: np.ndarray | None, team: Team) -> np.ndarray:
    """Return what the points of one pool share: their cell, or the nearest of `seeds`."""
    if seeds is None:
        return _cell_keys(points)
    search = Search(seeds)
    parts = team.split(lambda start, stop: search.nearest(points[start:stop], 1)[0], 0, len(points), cost=32)
    return np.concatenate(parts).ravel().astype(np.uint64)


@kernel
def _pool(points: np.ndarray, order: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    count, channels = len(starts) - 1, points.shape[1]
    grouped = np.empty((channels, len(points)), np.float32)
    centers = np.empty((count, channels), np.float32)
    variances, radii = np.zeros(count), np.zeros(count)
    for anchor in range(count):
        low, high = starts[anchor], starts[anchor + 1]
        for channel in range(channels):
            total = 0.0
            for at in range(low, high):
                grouped[channel, at] = points[order[at], channel]
                total += grouped[channel, at]
            centers[anchor, channel] = total / (high - low)
        for at in range(low, high):
            squared = 0.0
            for channel in range(channels):
                squared += (grouped[channel, at] - centers[anchor, channel]) ** 2
            variances[anchor] += squared / ((high - low) * min(channels, POOL_AXES))
            radii[anchor] = max(radii[anchor], np.sqrt(squared))
    return grouped, starts, centers, variances, radii


@kernel
def _sum_anchors(anchors: Anchors, which: np.ndarray, found: np.ndarray, apart: np.ndarray, out: np.ndarray) -> None:
    """Sum the Gaussians of the anchors `found` at the members of each of `which`, each widened by its pool's spread."""
    block = 256
    squared, sums = np.empty(block, np.float32), np.empty(block)
    for row, anchor in enumerate(which):
        reach = (CUTOFF + anchors.radii[anchor]) ** 2
        for low in range(anchors.starts[anchor], anchors.starts[anchor + 1], block):
            count = min(block, anchors.starts[anchor + 1] - low)
            sums[:count] = 0
            for k in range(found.shape[1]):
                other = found[row, k]
                if apart[row, k] > reach or other < 0:
                    break
                narrow = 1 / (1 + anchors.variances[other])
                weight = anchors.weights[other] * narrow ** (min(len(anchors.points), POOL_AXES) / 2)
                squared_to(anchors.points, low, count, anchors.centers[other], squared)
                for i in range(count):
                    sums[i] += weight * gaussian(squared[i] * narrow) if squared[i] <= CUTOFF**2 else 0.0
            for i in range(count):
                out[low + i] = max(sums[i], 1.0)  # A sample counts itself.
