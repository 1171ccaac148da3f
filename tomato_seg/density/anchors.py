"""The density as a sum over weighted anchors, each of which stands for a pool of nearby samples.

Each sample sums the Gaussians of the anchors nearest to its own. What the other anchors would add is measured once for
each pool, at its centre. A fixed number of neighbours among raw samples would flatten the dense peaks that matter.
"""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.flann import LOW_DIMENSION, FlannSearch
from tomato_seg.density.gaussian import bell
from tomato_seg.density.pools import Anchors, Members
from tomato_seg.density.samples import CUTOFF, VOID, squared_distances_to
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.lanes import LANES, any_lane, filled, lane_sum, load, scratch, store, where
from tomato_seg.runtime.threads import Team

POOL_AXES = 4  # Bands are correlated, so a pool is taken to spread along this many axes, unless it is rounder.
NEIGHBORS, NEIGHBORS_IN_MANY_CHANNELS = 48, 28


class Gaussians(NamedTuple):
    """The Gaussian of each anchor, widened by the spread of its pool. Void ones fill up the last lanes."""

    centers: np.ndarray  # (anchors, channels)
    columns: np.ndarray  # the same, transposed
    precisions: np.ndarray  # one over the variance
    heights: np.ndarray

    @classmethod
    def of(cls, anchors: Anchors) -> "Gaussians":
        count, channels = anchors.centers.shape
        axes = np.maximum(anchors.variances / (anchors.main_variances + 1e-12), min(channels, POOL_AXES))
        precisions, spare = 1 / (1 + anchors.variances / axes), (0, -count % LANES)
        centers = np.pad(anchors.centers, [spare, (0, 0)], constant_values=VOID)
        heights = np.pad(anchors.weights * precisions ** (axes / 2), spare).astype(np.float32)
        return cls(centers, centers.T.copy(), np.pad(precisions, spare, "edge").astype(np.float32), heights)

    def nearest(self, queries: np.ndarray) -> np.ndarray:
        """Return the anchor that is nearest to each query."""
        return _compare_with_all(queries, np.full(len(queries), 1e14), self, 1)[0].ravel()


def sum_anchors(points: np.ndarray, anchors: Anchors, members: Members, team: Team, *, flann: bool) -> np.ndarray:
    """Return the density at the points, which are the `members` of the anchors. `flann` finds the nearest anchors."""
    gaussians, search = Gaussians.of(anchors), FlannSearch(anchors.centers) if flann else None
    density, occupied = np.empty(len(points), np.float32), np.flatnonzero(np.diff(members.starts))
    count = NEIGHBORS if points.shape[1] <= LOW_DIMENSION else NEIGHBORS_IN_MANY_CHANNELS

    def sum_around(start: int, stop: int) -> None:
        which, rows = occupied[start:stop], np.arange(stop - start)
        centers, radii = anchors.centers[which], CUTOFF + anchors.radii[which]
        found, whole = _compare_with_all(centers, radii, gaussians, 0 if search else count)
        found = search.within(centers, radii, count) if search else found
        near, gains = np.empty_like(whole), np.ones_like(whole)
        _sum_gaussians(centers, Members(rows, np.arange(len(rows) + 1)), rows, found, gains, gaussians, near)
        np.divide(whole, near, out=gains, where=near > 0)
        _sum_gaussians(points, members, which, found, gains, gaussians, density)

    team.split(sum_around, 0, len(occupied), cost=1024)
    return np.maximum(density, 1, out=density)  # A sample counts itself.


@kernel
def _compare_with_all(
    queries: np.ndarray, radii: np.ndarray, gaussians: Gaussians, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return, per query, the `count` nearest anchors within its radius or else -1, and the sum of all Gaussians."""
    found, sums = np.full((len(queries), count), -1, np.int32), np.empty(len(queries), np.float32)
    kept, block = np.empty(count + 1, np.float32), scratch(1)
    for row in range(len(queries)):
        kept[0], kept[1:] = -1, radii[row] ** 2  # The squared distances of those found, after a sentinel.
        total = filled(np.float32(0))
        for at in range(0, len(gaussians.heights), LANES):
            squared = squared_distances_to(gaussians.columns, at, queries, row)
            scaled = squared * load(gaussians.precisions, at)
            if any_lane(scaled <= CUTOFF**2):
                total += where(scaled <= CUTOFF**2, load(gaussians.heights, at) * bell(scaled), 0)
            if any_lane(squared < kept[count]):
                store(block, 0, squared)
                for lane in range(LANES):
                    place = count
                    if block[lane] < kept[place]:
                        while block[lane] < kept[place - 1]:
                            kept[place], found[row, place - 1] = kept[place - 1], found[row, place - 2]
                            place -= 1
                        kept[place], found[row, place - 1] = block[lane], at + lane
        sums[row] = lane_sum(total)
    return found, sums


@kernel
def _sum_gaussians(
    points: np.ndarray,
    members: Members,
    which: np.ndarray,
    found: np.ndarray,
    gains: np.ndarray,
    gaussians: Gaussians,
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
                squared = squared_distances_to(block, 0, gaussians.centers, other) * gaussians.precisions[other]
                total += where(squared <= CUTOFF**2, gaussians.heights[other] * bell(squared), 0)
            store(sums, 0, total)
            for i in range(count):
                out[members.order[low + i]] = sums[i] * gains[row]
