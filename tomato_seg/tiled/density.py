"""The density of colours over a whole image, in a form that any tile can evaluate."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.density import ann
from tomato_seg.density.lattice import MOST_CELLS, Lattice, blur, bounds, count, interpolate
from tomato_seg.density.pools import Anchors, Members, Splits, pool, pool_keys
from tomato_seg.density.samples import VOID
from tomato_seg.runtime.lanes import LANES
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Box

SAMPLE_VALUES = 1 << 25  # Neighbour search looks at about this many values: pixels times channels.


class Counts(NamedTuple):
    """The colours of some tiles, counted on just the part of a lattice that they reach."""

    centered: Lattice
    bounds: np.ndarray  # (1, 2, 3)
    cells: np.ndarray = np.empty(0, np.int64)  # those that are occupied; none if the lattice would be too large
    counts: np.ndarray = np.empty(0, np.int64)  # one colour may fill more than 2 gigapixels

    @classmethod
    def of(cls, colors: np.ndarray, centered: Lattice) -> "Counts":
        own = cls(centered, _union(bounds(colors, centered, Team(1))))
        if own.lattice.cells > MOST_CELLS:
            return own
        counts, _ = count(colors, own.lattice, Team(1))
        cells = np.flatnonzero(counts != 0)
        return own._replace(cells=cells, counts=counts[cells].astype(np.int64))

    @property
    def lattice(self) -> Lattice:
        return self.centered.covering(self.bounds)

    def add(self, *others: "Counts") -> "Counts":
        parts = self, *others
        total = Counts(self.centered, _union(np.concatenate([part.bounds for part in parts])))
        if total.lattice.cells > MOST_CELLS:
            return total
        cells = np.concatenate([part.cells_on(total.lattice) for part in parts])
        order = np.argsort(cells, kind="stable")
        starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
        counts = np.add.reduceat(np.concatenate([part.counts for part in parts])[order], starts)
        return total._replace(cells=cells[order[starts]], counts=counts)

    def cells_on(self, larger: Lattice) -> np.ndarray:
        """Return `cells` as those of a lattice that holds this one. All the cells of a row move alike."""
        (depth, height, width), (z, y, x) = self.lattice.shape, np.subtract(self.lattice.corner, larger.corner)
        planes, rows = np.ogrid[:depth, :height]
        moves = ((planes + z) * larger.shape[1] + rows + y) * larger.shape[2] + x - (planes * height + rows) * width
        return self.cells + moves.take(self.cells // width)

    def finish(self) -> tuple["Field | None", np.ndarray]:
        """Return the density if the lattice fits, and its bounds."""
        if self.lattice.cells > MOST_CELLS:
            return None, self.bounds
        counts = np.zeros(self.lattice.cells, np.float32)
        counts[self.cells] = self.counts
        touched = np.bincount(self.cells // LANES, minlength=len(counts) // LANES) > 0
        return Field(self.lattice, blur(counts, touched, self.lattice, Team(1))), self.bounds


def _union(boxes: np.ndarray) -> np.ndarray:
    return np.stack([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])[None]


class Field(NamedTuple):
    """The density at the nodes of a lattice."""

    lattice: Lattice
    values: np.ndarray

    def at(self, colors: np.ndarray) -> np.ndarray:
        return interpolate(colors, self.lattice, self.values, Team(1))


class Sample(NamedTuple):
    """Pixels that are chosen by their position alone, so that the choice is the same for any tiling."""

    positions: np.ndarray
    colors: np.ndarray  # (n, channels)
    total: int  # of the valid pixels that they stand for

    @classmethod
    def of(cls, colors: np.ndarray, tile: Box, share: float) -> "Sample":
        """Return about a `share` of the (channels, *tile.shape) `colors`."""
        is_valid = colors[0] < VOID
        steps = np.cumprod([1, *tile.whole[:0:-1]])[::-1]
        positions = sum(axis * step for axis, step in zip(np.ogrid[tile.slices], steps, strict=True))
        # Multiples of the golden ratio spread evenly, and keep in step with no pattern in the image.
        phase = np.asarray(positions, np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)
        chosen = is_valid & (phase < math.ceil(min(share, 1) * 2**53))
        return cls(np.asarray(positions)[chosen], colors[:, chosen].T, int(np.count_nonzero(is_valid)))

    def add(self, *others: "Sample") -> "Sample":
        positions, colors, totals = zip(self, *others, strict=True)
        return Sample(np.concatenate(positions), np.concatenate(colors), sum(totals))

    def finish(self, bandwidth: float) -> tuple["Pools", None]:
        """Return the density that this sample gives."""
        colors = self.colors[np.argsort(self.positions)] if self.total else np.zeros((1, self.colors.shape[1]))
        points, team = ann.in_bandwidths(colors, bandwidth), Team(1)
        anchors, members, splits = pool(points, team)
        keys = pool_keys(points[members.order[members.starts[:-1]]], splits, team)
        anchors = anchors._replace(weights=anchors.weights * (self.total / len(points)))
        return Pools(anchors, keys, splits, bandwidth), None


class Pools(NamedTuple):
    """The anchors of neighbour search, without their members."""

    anchors: Anchors
    keys: np.ndarray
    splits: Splits | None
    bandwidth: float

    def at(self, colors: np.ndarray) -> np.ndarray:
        """Return the density at each colour, which joins the anchor of its pool, or else the nearest one."""
        density, valid, team = np.full(colors.shape[1], np.nan, np.float32), colors[0] < VOID, Team(1)
        if not valid.any():
            return density
        points = ann.in_bandwidths(colors.compress(valid, axis=1).T, self.bandwidth)
        keys, by_key = pool_keys(points, self.splits, team), np.argsort(self.keys)
        owners = by_key.take(np.searchsorted(self.keys[by_key], keys), mode="clip")
        if (is_new := self.keys[owners] != keys).any():
            owners[is_new] = ann.Search(self.anchors.centers).nearest(points[is_new], 1)[0].ravel()
        order = np.argsort(owners)
        starts = np.searchsorted(owners[order], np.arange(len(self.keys) + 1))
        density[valid] = ann.sum_anchors(points, self.anchors, Members(order, starts), team)
        return density
