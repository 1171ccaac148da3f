"""The density from approximate neighbour search, with OpenCV's FLANN.

A fixed number of neighbours among raw samples would flatten exactly the dense peaks that matter. So nearby samples are
pooled into weighted anchors, FLANN finds the anchors around each anchor, and each sample sums the Gaussian over those.
What the other anchors would add is measured once for each pool, at its centre.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.gaussian import bell
from tomato_seg.density.pools import Anchors, Members, pool
from tomato_seg.density.samples import CUTOFF, squared_distances_to
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.lanes import LANES, filled, scratch, store, where
from tomato_seg.runtime.threads import Team

POOL_AXES = 4  # Bands are correlated, so a pool is taken to spread along this many axes, unless it is rounder.
NEIGHBORS, FOREST_NEIGHBORS = 48, 28
LOW_DIMENSION = 6  # Up to here one exact k-d tree is fastest; above, a randomised forest with limited checks.
KD_FOREST, KD_TREE = 1, 4  # FLANN's numbers for its algorithms.


class Bells(NamedTuple):
    """The Gaussian of each anchor."""

    centers: np.ndarray
    narrow: np.ndarray  # one over the variance
    heights: np.ndarray


class Search:
    """A FLANN index."""

    def __init__(self, points: np.ndarray) -> None:
        import cv2

        self._points = points  # FLANN may refer to them.
        options = {"algorithm": KD_TREE} if points.shape[1] <= LOW_DIMENSION else {"algorithm": KD_FOREST, "trees": 4}
        # OpenCV's random state is per thread: a new thread gives a fixed seed, and leaves the caller's state alone.
        with ThreadPoolExecutor(1) as thread:
            self._index: Any = thread.submit(cv2.flann_Index, points, options).result()

    def nearest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of, and squared distances to, about the `count` nearest points, nearest first."""
        count = min(count, len(self._points))
        return self._index.knnSearch(np.ascontiguousarray(queries), count, params={"checks": max(2 * count, 16)})


def ann_density(points: np.ndarray, bandwidth: float, team: Team) -> np.ndarray:
    """Return the approximate sum of the Gaussian at each of the (n, channels) points."""
    scaled = in_bandwidths(points, bandwidth)
    anchors, members, _ = pool(scaled, team)
    return sum_anchors(scaled, anchors, members, team)


def in_bandwidths(points: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return (n, channels) points in the unit and layout that pools take."""
    return np.divide(points, bandwidth, order="C").astype(np.float32, copy=False)


def sum_anchors(points: np.ndarray, anchors: Anchors, members: Members, team: Team) -> np.ndarray:
    """Return the density at each of the points, which are the `members` of the anchors."""
    search, centers = Search(anchors.centers), anchors.centers
    # Each anchor's Gaussian is widened by the spread of its pool.
    axes = np.maximum(anchors.variances / (anchors.main_variances + 1e-12), min(points.shape[1], POOL_AXES))
    narrow = 1 / (1 + anchors.variances / axes)
    bells = Bells(centers, narrow.astype(np.float32), (anchors.weights * narrow ** (axes / 2)).astype(np.float32))
    density, occupied = np.empty(len(points), np.float32), np.flatnonzero(np.diff(members.starts))
    count = NEIGHBORS if points.shape[1] <= LOW_DIMENSION else FOREST_NEIGHBORS

    def sum_around(start: int, stop: int) -> None:
        which = occupied[start:stop]
        found, squared = search.nearest(centers[which], count)
        found[squared > (CUTOFF + anchors.radii[which, None]) ** 2] = -1
        _sum_bells(points, members, which, found, _gains(which, found, bells), bells, density)

    team.split(sum_around, 0, len(occupied), cost=1024)
    return np.maximum(density, 1, out=density)  # A sample counts itself.


def _gains(which: np.ndarray, found: np.ndarray, bells: Bells) -> np.ndarray:
    """Return by how much the sum of all bells exceeds that of those `found`, at the centres of `which`."""
    centers, rows, ones = bells.centers[which], np.arange(len(which)), np.ones(len(which), np.float32)
    near, whole, every = np.empty_like(ones), np.empty_like(ones), np.arange(len(bells.centers), dtype=np.int32)[None]
    _sum_bells(centers, Members(rows, np.arange(len(rows) + 1)), rows, found, ones, bells, near)
    _sum_bells(centers, Members(rows, np.array([0, len(rows)])), rows[:1], every, ones, bells, whole)
    return np.divide(whole, near, out=ones, where=near > 0)


@kernel
def _sum_bells(
    points: np.ndarray,
    members: Members,
    which: np.ndarray,
    found: np.ndarray,
    gains: np.ndarray,
    bells: Bells,
    out: np.ndarray,
) -> None:
    """Sum the Gaussians of the anchors `found`, up to a -1, at the members of each of `which`."""
    channels = points.shape[1]
    block, sums = scratch(channels)[: channels * LANES].reshape(channels, LANES), scratch(1)
    block[:] = 0
    for row, anchor in enumerate(which):
        for low in range(members.starts[anchor], members.starts[anchor + 1], LANES):
            count = min(LANES, members.starts[anchor + 1] - low)
            for i in range(count):
                member = np.uint64(members.order[low + i])
                for channel in range(channels):
                    block[channel, i] = points[member, channel]
            total = filled(np.float32(0))
            for k in range(found.shape[1]):
                if found[row, k] < 0:
                    break
                other = np.uint32(found[row, k])
                squared = squared_distances_to(block, 0, bells.centers, other) * bells.narrow[other]
                total += where(squared <= CUTOFF**2, bells.heights[other] * bell(squared), 0)
            store(sums, 0, total)
            for i in range(count):
                out[members.order[low + i]] = sums[i] * gains[row]
