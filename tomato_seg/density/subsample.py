"""Anchors from an even sample of an image, which give the same density in memory and on any tiles."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.density.anchors import Gaussians, sum_anchors
from tomato_seg.density.pools import Anchors, Members, Splits, pool, pool_keys
from tomato_seg.density.samples import VOID
from tomato_seg.density.spread import Spread
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

SAMPLE_VALUES = 1 << 25  # The sample has at most about this many values: pixels times channels;
SAMPLE_PIXELS = 1 << 18  # and above three channels, where anchors are few, this many pixels.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def sampled_share(spread: Spread) -> float:
    """Return the share of the pixels that the pools are made from."""
    pixels = min(SAMPLE_VALUES / len(spread.mean), SAMPLE_PIXELS if len(spread.mean) > 3 else math.inf)
    return min(pixels / max(spread.samples, 1), 1)


class Sample(NamedTuple):
    """Pixels that are chosen by their position alone, so that the choice is the same for any tiling."""

    positions: np.ndarray
    colors: np.ndarray  # (channels, n)
    total: int  # of the valid pixels that they stand for

    @classmethod
    def of(
        cls, colors: np.ndarray, is_valid: np.ndarray, start: Sequence[int], whole: Sequence[int], share: float
    ) -> "Sample":
        """Return about a `share` of the valid `colors`, which lie from `start` on in an image of shape `whole`."""
        steps = np.cumprod([1, *whole[:0:-1]])[::-1]
        places = np.ix_(*(np.arange(size) + first for size, first in zip(is_valid.shape, start, strict=True)))
        # Multiples of the golden ratio spread evenly, and keep in step with no pattern in the image.
        phase = sum((axis * step).astype(np.uint64) * GOLDEN for axis, step in zip(places, steps, strict=True))
        chosen = np.nonzero(is_valid & (phase <= min(math.ceil(share * 2**64), 2**64 - 1)))
        positions = (np.transpose(chosen) + start) @ steps
        return cls(positions, np.stack([band[chosen] for band in colors]), int(np.count_nonzero(is_valid)))

    def add(self, *others: "Sample") -> "Sample":
        positions, colors, totals = zip(self, *others, strict=True)
        return Sample(np.concatenate(positions), np.concatenate(colors, axis=1), sum(totals))

    def density(self, bandwidth: float, team: Team, *, flann: bool) -> "AnchorDensity":
        """Return the density that this sample gives."""
        colors = self.colors.take(np.argsort(self.positions, kind="stable"), axis=1)
        points = _in_bandwidths(colors if colors.size else np.zeros((len(colors), 1), np.float32), bandwidth)
        anchors, members, splits = pool(points, self.total, team)
        keys = pool_keys(points[members.order[members.starts[:-1]]], splits, team)
        return AnchorDensity(anchors, keys, splits, bandwidth, flann)


class AnchorDensity(NamedTuple):
    """Anchors, and how to find the one that a colour belongs to."""

    anchors: Anchors
    keys: np.ndarray
    splits: Splits | None
    bandwidth: float
    flann: bool

    def at(self, colors: np.ndarray, team: Team) -> np.ndarray:
        """Return the density at each colour, which joins the anchor of its pool, or else the nearest one."""
        density = np.full(colors.shape[1], np.nan, np.float32)
        points = _in_bandwidths(colors, self.bandwidth)
        if len(points):
            members = self._members(points, team)
            density[colors[0] < VOID] = sum_anchors(points, self.anchors, members, team, flann=self.flann)
        return density

    def _members(self, points: np.ndarray, team: Team) -> Members:
        keys = pool_keys(points, self.splits, team)
        if self.splits is not None:  # Then the keys are nodes, and every leaf has an anchor.
            of_node = np.zeros(len(self.splits.child), np.intp)
            of_node[self.keys] = np.arange(len(self.keys))
            owners = of_node[keys.view(np.intp)]
        else:
            by_key = np.argsort(self.keys)
            owners = by_key.take(np.searchsorted(self.keys[by_key], keys), mode="clip")
            is_new = self.keys[owners] != keys
            owners[is_new] = Gaussians.of(self.anchors).nearest(points[is_new])
        return Members(*_sort_by_owner(owners, len(self.keys)))


@kernel
def _in_bandwidths(colors: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return the colours that are not void as (n, channels) points, in the unit that pools take."""
    points, count = np.empty((colors.shape[1], len(colors)), np.float32), np.uint64(0)
    for at in range(colors.shape[1]):
        for channel in range(len(colors)):
            points[count, channel] = colors[channel, at] / np.float32(bandwidth)
        count += np.uint64(colors[0, at] < VOID)
    return points[:count]


@kernel
def _sort_by_owner(owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the order and the starts of a counting sort."""
    order, starts = np.empty(len(owners), np.int64), np.zeros(count + 2, np.int64)
    for owner in owners:
        starts[owner + 2] += 1
    starts = np.cumsum(starts)
    for point, owner in enumerate(owners):
        order[starts[owner + 1]] = point
        starts[owner + 1] += 1
    return order, starts[:-1]
