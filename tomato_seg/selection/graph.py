"""An image as two graphs, of small pieces and of superpixels, on which a prompt is quick at any image size."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tomato_seg.image.box import Box
from tomato_seg.image.contacts import as_pairs, pair_keys, touching_pairs
from tomato_seg.image.grid import as_three
from tomato_seg.image.paint import paint
from tomato_seg.methods.regions.hierarchy import RegionHierarchy
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

PIECES, SUPERPIXELS = 3000, 400
GIANT = 4  # A segment this many times the mean size is cut along a grid, so that a prompt can take a part of it.


class Graph(NamedTuple):
    """Parts of an image and their contacts. The unit of length is the side of a square or cube of all valid pixels."""

    shape: tuple[int, ...]
    steps: np.ndarray  # the length of a pixel along each axis
    atoms: np.ndarray  # a node of the hierarchy in each part
    sizes: np.ndarray
    bounds: np.ndarray  # (n, 2, ndim): where each starts and stops, in pixels
    centers: np.ndarray  # (n, ndim), in pixels
    colors: np.ndarray  # (n, channels) means, in units of their spread over the image
    features: np.ndarray  # (n, values) means; no values without pretrained features
    inner: np.ndarray  # (n, 2): the summed colour step at the faces inside each, and their count
    pairs: np.ndarray  # (m, 2) parts that touch
    faces: np.ndarray  # how many pixel faces each pair shares
    edges: np.ndarray  # the mean colour step across those
    levels: np.ndarray  # at which the hierarchy joins each pair

    @property
    def places(self) -> np.ndarray:
        return self.centers * self.steps

    @property
    def textures(self) -> np.ndarray:
        """The mean colour step between the pixels inside each part."""
        return self.inner[:, 0] / self.inner[:, 1].clip(1)

    @property
    def looks(self) -> np.ndarray:
        """The colours, and last the texture."""
        return np.column_stack([self.colors, 0.5 * np.log(self.textures + 0.03)])

    def across(self, values: np.ndarray) -> np.ndarray:
        """Return the distance between the (n, k) `values` of each pair."""
        return np.linalg.norm(values[self.pairs[:, 0]] - values[self.pairs[:, 1]], axis=1)

    def around(self, values: np.ndarray) -> np.ndarray:
        """Return the mean along each part's outline, given a value for each pair."""
        sums = [np.bincount(self.pairs.ravel(), (self.faces * one).repeat(2), len(self.sizes)) for one in (values, 1)]
        return sums[0] / sums[1].clip(1)

    def box_of(self, part: int) -> Box:
        start, stop = self.bounds[part].tolist()
        return Box(tuple(start), tuple(stop), self.shape)

    def shares_in(self, box: Box, parts: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return about how much of each part lies in a box."""
        return _shares(np.ascontiguousarray(self.bounds[parts]), np.array([box.start, box.stop]))

    def grouped(self, groups: np.ndarray) -> "Graph":
        """Return the graph of the `groups` of these parts, which count from 0 without gaps."""
        members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        sizes, starts, order = members @ self.sizes, members.indptr[:-1], members.indices
        centers, colors, features = (
            members @ (values * self.sizes[:, None]) / sizes[:, None]
            for values in (self.centers, self.colors, self.features)
        )
        first, second = groups[self.pairs].T
        is_inner, inner = first == second, members @ self.inner
        np.add.at(inner, first[is_inner], np.column_stack([self.edges * self.faces, self.faces])[is_inner])
        keys, of_pair = np.unique(pair_keys(first, second)[~is_inner], return_inverse=True)
        faces, edges, levels = (np.bincount(of_pair, (self.faces * one)[~is_inner]) for one in (1, *self[-2:]))
        low, high = self.bounds[order].swapaxes(0, 1)
        bounds = np.stack([np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)], axis=1)
        parts = (self.atoms[order[starts]], sizes, bounds, centers, colors, features, inner)
        return Graph(self.shape, self.steps, *parts, as_pairs(keys), faces, edges / faces, levels / faces)


@kernel
def _shares(bounds: np.ndarray, box: np.ndarray) -> np.ndarray:
    shares = np.ones(len(bounds))
    for part in range(len(bounds)):
        for axis in range(box.shape[1]):
            start, stop = bounds[part, 0, axis], bounds[part, 1, axis]
            shares[part] *= max(min(stop, box[1, axis]) - max(start, box[0, axis]), 0) / (stop - start)
    return shares


def find_pieces(
    tree: RegionHierarchy, colors: np.ndarray, features: np.ndarray, spacing: tuple[float, ...], team: Team
) -> tuple[np.ndarray, Graph]:
    """Return the int32 image of the pieces, from 1, and their graph.

    The image of `tree` has these (channels, *shape) `colors`, and its nodes have these `features`.
    """
    shape, total = colors.shape[1:], int(tree.merges.size.sum())
    steps = np.divide(spacing, (total * math.prod(spacing)) ** (1 / len(shape)))
    segment_of = segments_of_atoms(tree, PIECES, team)
    is_giant, sides = _giants(np.bincount(segment_of, tree.merges.size), PIECES, steps)
    labels = paint(segment_of + 1, tree._basins, tree.grid, team)
    volume = labels.reshape(as_three(shape, 1))
    segments = _split(volume, is_giant, as_three(sides.tolist(), 1))
    pairs = touching_pairs(labels, team) - 1
    first = np.searchsorted(pairs[:, 0], np.arange(len(segments) + 1))
    sums, bounds, borders = _measure(volume, colors.reshape(-1, *volume.shape), first, pairs)
    sizes, means = sums[:, 0], sums[:, 6:] / sums[:, :1]
    means -= sizes @ means / total
    spread = max(math.sqrt(sizes @ (means**2).sum(axis=1) / total), 2.0)
    atoms = np.unique(segment_of, return_index=True)[1][segments]
    return labels, Graph(
        shape=shape,
        steps=steps,
        atoms=atoms,
        sizes=sizes,
        bounds=bounds[..., -len(shape) :],
        centers=sums[:, 6 - len(shape) : 6] / sums[:, :1],
        colors=means / spread,
        features=features[atoms],
        inner=sums[:, 1:3] / (spread, 1),
        pairs=pairs,
        faces=borders[:, 0],
        edges=borders[:, 1] / borders[:, 0] / spread,
        levels=_levels(tree, segment_of, segments[pairs]).clip(0, 1),
    )


def find_superpixels(tree: RegionHierarchy, pieces: Graph, team: Team) -> np.ndarray:
    """Return the superpixel of each piece."""
    segments = segments_of_atoms(tree, SUPERPIXELS, team)[pieces.atoms]
    is_giant, sides = _giants(np.bincount(segments, pieces.sizes), SUPERPIXELS, pieces.steps)
    cells = np.ravel_multi_index(tuple((pieces.centers // sides).astype(int).T), pieces.shape)
    return np.unique(cells * is_giant[segments] * len(is_giant) + segments, return_inverse=True)[1]


def segments_of_atoms(tree: RegionHierarchy, count: int, team: Team) -> np.ndarray:
    """Return the segment of each atom when about `count` are left."""
    joined = np.zeros(len(tree.merges.link), bool)
    joined[tree.merge_order[: max(len(tree.merge_order) + 1 - count, 0)]] = True
    return tree.merges.clusters(joined, team).of_node


def _giants(sizes: np.ndarray, count: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which of about `count` segments are giants, and the sides in pixels of the cells that divide them."""
    sides = np.maximum(((GIANT / 2 / count) ** (1 / len(steps)) / steps).round(), 2).astype(int)
    return sizes > max(GIANT * sizes.sum() / count, 16), sides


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
    """Return sums and bounds for each piece, and the count of faces and their summed colour step for each pair.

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
