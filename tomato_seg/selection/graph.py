"""A fine cut of a hierarchy as a graph of superpixels, on which a prompt is quick at any image size."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.image.contacts import pair_keys, touching_pairs
from tomato_seg.image.grid import as_three
from tomato_seg.image.paint import paint
from tomato_seg.methods.regions.hierarchy import RegionHierarchy
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

SUPERPIXELS = 800
GIANT = 4  # A segment this many times the mean size is cut along a grid, so that a prompt can take a part of it.


class Graph(NamedTuple):
    """Superpixels and their contacts. Lengths are in units of the side of a square, or cube, of all valid pixels."""

    labels: np.ndarray  # int32 image: the superpixel of each pixel plus 1, and 0 for none
    atoms: np.ndarray  # a node of the hierarchy in each superpixel
    sizes: np.ndarray
    bounds: np.ndarray  # (n, 2, ndim): where each starts and stops, in pixels
    centers: np.ndarray  # (n, ndim), in pixels
    steps: np.ndarray  # the length of a pixel along each axis
    colors: np.ndarray  # (n, channels) means, in units of their spread over the image
    textures: np.ndarray  # the mean colour step between pixels inside each
    pairs: np.ndarray  # (m, 2) superpixels that touch
    faces: np.ndarray  # how many pixel faces each pair shares
    edges: np.ndarray  # the mean colour step across those
    levels: np.ndarray  # at which the hierarchy joins each pair

    @classmethod
    def of(cls, tree: RegionHierarchy, colors: np.ndarray, spacing: tuple[float, ...], team: Team) -> "Graph":
        """Return the graph of `tree`, whose image has these (channels, *shape) `colors`."""
        shape, total = colors.shape[1:], int(tree.merges.size.sum())
        steps = np.divide(spacing, (total * math.prod(spacing)) ** (1 / len(shape)))
        segment_of = coarse_segments(tree, SUPERPIXELS, team)
        labels, segments = _without_giants(tree, segment_of, steps, team)
        pairs = touching_pairs(labels, team) - 1
        volume, first = labels.reshape(as_three(shape, 1)), np.searchsorted(pairs[:, 0], np.arange(len(segments) + 1))
        sums, bounds, borders = _measure(volume, colors.reshape(-1, *volume.shape), first, pairs)
        sizes, means = sums[:, 0], sums[:, 6:] / sums[:, :1]
        means -= sizes @ means / total
        spread = max(math.sqrt(sizes @ (means**2).sum(axis=1) / total), 2.0)
        atom_of = np.empty(segment_of.max() + 1, np.intp)
        atom_of[segment_of] = np.arange(len(segment_of))
        return cls(
            labels=labels,
            atoms=atom_of[segments],
            sizes=sizes,
            bounds=bounds[..., -len(shape) :],
            centers=sums[:, 6 - len(shape) : 6] / sums[:, :1],
            steps=steps,
            colors=means / spread,
            textures=sums[:, 1] / np.maximum(sums[:, 2], 1) / spread,
            pairs=pairs,
            faces=borders[:, 0],
            edges=borders[:, 1] / borders[:, 0] / spread,
            levels=_levels(tree, segment_of, segments[pairs]),
        )

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Return the superpixels at valid positions of the flat image."""
        return self.labels.ravel()[positions] - 1

    def box_of(self, superpixel: int) -> Box:
        start, stop = self.bounds[superpixel].tolist()
        return Box(tuple(start), tuple(stop), self.labels.shape)

    def shares_in(self, box: Box) -> np.ndarray:
        """Return about how much of each superpixel lies in a box."""
        start, stop = self.bounds[:, 0], self.bounds[:, 1]
        return ((np.minimum(stop, box.stop) - np.maximum(start, box.start)).clip(0) / (stop - start)).prod(axis=1)


def coarse_segments(tree: RegionHierarchy, count: int, team: Team) -> np.ndarray:
    """Return the segment of each atom when about `count` are left."""
    joined = np.zeros(len(tree.merges.link), bool)
    joined[tree.merge_order[: max(len(tree.merge_order) + 1 - count, 0)]] = True
    return tree.merges.clusters(joined, team).of_node


def _without_giants(
    tree: RegionHierarchy, segment_of: np.ndarray, steps: np.ndarray, team: Team
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels of the superpixels, and the segment that each is a part of."""
    sizes = np.bincount(segment_of, tree.merges.size)
    is_giant = sizes > max(GIANT * sizes.sum() / SUPERPIXELS, 16)
    labels = paint(segment_of + 1, tree._basins, tree.grid, team)
    sides = np.maximum(((GIANT / 2 / SUPERPIXELS) ** (1 / len(steps)) / steps).round(), 2)
    return labels, _split(labels.reshape(as_three(labels.shape, 1)), is_giant, as_three(sides, 1))


@kernel
def _split(labels: np.ndarray, is_giant: np.ndarray, sides: tuple[int, int, int]) -> np.ndarray:
    """Give each giant a label for each cell of a grid, in place. Returns the segment of each new label."""
    segments = [np.int32(0) for _ in range(0)]
    names, cells, cell = np.zeros(len(is_giant), np.int32), np.full(len(is_giant), -1), 0
    for front in range(0, labels.shape[0], sides[0]):
        for top in range(0, labels.shape[1], sides[1]):
            for left in range(0, labels.shape[2], sides[2]):
                cell += 1
                for z in range(front, min(front + sides[0], labels.shape[0])):
                    for y in range(top, min(top + sides[1], labels.shape[1])):
                        row = labels[z, y, left : left + sides[2]]
                        for x in range(len(row)):
                            if row[x]:
                                segment = np.uint32(row[x] - 1)
                                if not names[segment] or (is_giant[segment] and cells[segment] != cell):
                                    segments.append(np.int32(segment))
                                    names[segment], cells[segment] = len(segments), cell
                                row[x] = names[segment]
    return np.array(segments)


def _levels(tree: RegionHierarchy, segment_of: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the level at which each pair of segments that touch is joined; 0 within a segment."""
    keys, wanted = pair_keys(*segment_of[tree.contacts.pairs].T), pair_keys(*pairs.T)
    order = np.argsort(keys)
    levels = np.append(tree.contacts.levels[order], 1)[np.searchsorted(keys[order], wanted)]
    return np.where(pairs[:, 0] == pairs[:, 1], 0, levels)


@kernel
def _measure(labels: np.ndarray, colors: np.ndarray, first: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return sums and bounds for each superpixel, and the count of faces and their summed colour step for each pair.

    The sums are of: 1; the colour step at inner faces, and their count; three coordinates; and the channels.
    """
    sums, borders = np.zeros((len(first) - 1, 6 + len(colors))), np.zeros((len(pairs), 2))
    bounds = np.zeros((len(sums), 2, 3), np.int64)
    bounds[:, 0] = 1 << 40
    width = labels.shape[2]
    squares = np.empty(width, np.float32)
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            row, start = labels[z, y], 0
            for stop in range(1, width + 1):
                if stop < width and row[stop] == row[start]:
                    continue
                if row[start]:
                    own, length = row[start] - 1, stop - start
                    sums[own, 0] += length
                    for axis, (low, high) in enumerate(((z, z + 1), (y, y + 1), (start, stop))):
                        sums[own, 3 + axis] += length * (low + high - 1) / 2
                        bounds[own, 0, axis] = min(bounds[own, 0, axis], low)
                        bounds[own, 1, axis] = max(bounds[own, 1, axis], high)
                    for channel in range(len(colors)):
                        total = 0.0
                        for x in range(np.uint64(start), np.uint64(stop)):
                            total += colors[channel, z, y, x]
                        sums[own, 6 + channel] += total
                start = stop
            for back, up, left in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
                if z < back or y < up:
                    continue
                squares[:] = 0
                for channel in range(len(colors)):
                    ours, theirs = colors[channel, z, y, left:], colors[channel, z - back, y - up]
                    for x in range(len(ours)):
                        squares[x] += (ours[x] - theirs[x]) ** 2
                here, there = row[left:], labels[z - back, y - up]
                for x in range(len(here)):
                    a, b = min(here[x], there[x]) - 1, max(here[x], there[x]) - 1
                    if a < 0:
                        continue
                    if a == b:
                        sums[np.uint32(a), 1] += np.sqrt(squares[x])
                        sums[np.uint32(a), 2] += 1
                    else:
                        pair = first[a]
                        while pairs[pair, 1] != b:
                            pair += 1
                        borders[pair, 0] += 1
                        borders[pair, 1] += np.sqrt(squares[x])
    return sums, bounds, borders
