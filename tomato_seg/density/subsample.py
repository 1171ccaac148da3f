"""Neighbour search on an even sample of a large image, which gives the same density in memory and on any tiles."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.density import ann
from tomato_seg.density.pools import Anchors, Members, Splits, group, pool, pool_keys
from tomato_seg.density.samples import VOID
from tomato_seg.density.spread import Spread
from tomato_seg.runtime.threads import Team

SAMPLE_VALUES = 1 << 25  # Neighbour search looks at about this many values: pixels times channels.


def sampled_share(spread: Spread) -> float:
    """Return the share of the pixels that the pools are made from."""
    return min(SAMPLE_VALUES / max(spread.samples * len(spread.mean), 1), 1)


class Sample(NamedTuple):
    """Pixels that are chosen by their position alone, so that the choice is the same for any tiling."""

    positions: np.ndarray
    colors: np.ndarray  # (n, channels)
    total: int  # of the valid pixels that they stand for

    @classmethod
    def of(cls, colors: np.ndarray, start: Sequence[int], whole: Sequence[int], share: float) -> "Sample":
        """Return about a `share` of channels-first `colors`, which lie from `start` on in an image of shape `whole`."""
        is_valid = colors[0] < VOID
        steps = np.cumprod([1, *whole[:0:-1]])[::-1]
        places = np.ix_(*(np.arange(size) + first for size, first in zip(is_valid.shape, start, strict=True)))
        positions = sum(axis * step for axis, step in zip(places, steps, strict=True))
        # Multiples of the golden ratio spread evenly, and keep in step with no pattern in the image.
        phase = np.asarray(positions, np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)
        chosen = is_valid & (phase < math.ceil(share * 2**53))
        return cls(np.asarray(positions)[chosen], colors[:, chosen].T, int(np.count_nonzero(is_valid)))

    def add(self, *others: "Sample") -> "Sample":
        positions, colors, totals = zip(self, *others, strict=True)
        return Sample(np.concatenate(positions), np.concatenate(colors), sum(totals))

    def pools(self, bandwidth: float, team: Team) -> "Pools":
        """Return the density that this sample gives."""
        colors = self.colors[np.argsort(self.positions)] if self.total else np.zeros((1, self.colors.shape[1]))
        points = ann.in_bandwidths(colors, bandwidth)
        anchors, members, splits = pool(points, team)
        keys = pool_keys(points[members.order[members.starts[:-1]]], splits, team)
        anchors = anchors._replace(weights=anchors.weights * (self.total / len(points)))
        return Pools(anchors, keys, splits, bandwidth)


class Pools(NamedTuple):
    """The anchors of neighbour search, without their members."""

    anchors: Anchors
    keys: np.ndarray
    splits: Splits | None
    bandwidth: float

    def at(self, colors: np.ndarray, team: Team) -> np.ndarray:
        """Return the density at each colour, which joins the anchor of its pool, or else the nearest one."""
        density, valid = np.full(colors.shape[1], np.nan, np.float32), colors[0] < VOID
        if not valid.any():
            return density
        points = ann.in_bandwidths(colors.compress(valid, axis=1).T, self.bandwidth)
        keys, by_key = pool_keys(points, self.splits, team), np.argsort(self.keys)
        owners = by_key.take(np.searchsorted(self.keys[by_key], keys), mode="clip")
        if (is_new := self.keys[owners] != keys).any():
            owners[is_new] = ann.Search(self.anchors.centers).nearest(points[is_new], 1)[0].ravel()
        order = group(owners.astype(np.uint64)).order
        starts = np.searchsorted(owners[order], np.arange(len(self.keys) + 1))
        density[valid] = ann.sum_anchors(points, self.anchors, Members(order, starts), team)
        return density
