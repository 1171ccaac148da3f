"""What the network is told about each superpixel: what it is like, and how it lies to the prompts."""

from typing import NamedTuple

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.runtime.jit import kernel
from tomato_seg.selection.graph import Graph
from tomato_seg.selection.spreading import FAR, Links, Walk, shortest_paths

f32 = np.float32


class Marks(NamedTuple):
    """Which pieces, or which superpixels, are marked. One may be marked both ways."""

    on: np.ndarray
    off: np.ndarray
    box: Box | None
    is_partition: bool = False  # whether each part of the image has to go with some mark, as with markers

    def taken(self, odds: np.ndarray) -> np.ndarray:
        """Return the parts of the object, given the network's log odds. The marks overrule those."""
        return self.on | ((odds > 0) & ~self.off)

    def grouped(self, groups: np.ndarray, count: int) -> "Marks":
        on, off = (np.bincount(groups[side], minlength=count) > 0 for side in (self.on, self.off))
        return self._replace(on=on, off=off)


class Cues(NamedTuple):
    """What is worked out once for an image."""

    graph: Graph
    fixed: np.ndarray  # the cues that no prompt changes, in rows
    at_frame: np.ndarray
    spaces: tuple[np.ndarray, ...]  # (axes, n) float32 coordinates in which superpixels are near or far
    like_frame: list[np.ndarray]  # in each space
    costs: Links
    levels: Links
    walks: tuple[Walk, ...]

    @classmethod
    def of(cls, graph: Graph) -> "Cues":
        count, shares, levels = len(graph.sizes), graph.sizes / graph.sizes.sum(), graph.levels
        gaps = frame_gaps(graph)
        lengths, contrasts, changes = map(graph.across, (graph.places, graph.colors, graph.features))
        faces = graph.faces / (graph.faces.sum() / count)
        spaces = [as_space(space) for space in (graph.places, graph.looks, graph.features) if space.size]
        fixed = [
            0.5 * np.log(shares * count).clip(-4),
            gaps == 0,
            np.exp(-8 * gaps),
            3 * np.linalg.norm((graph.centers + 0.5) / graph.shape - 0.5, axis=1) - 1,
            np.linalg.norm(graph.colors, axis=1).clip(max=3) - 1,
            graph.looks[:, -1] + 1,
            4 * graph.around(levels) - 1,
            np.sqrt(graph.around(graph.edges)),
        ]
        sharp = faces * (np.exp(-10 * levels) + 1e-5)
        soft = faces * (np.exp(-3 * levels - 2 * contrasts - 2 * graph.edges - 3 * changes) + 1e-5)
        return cls(
            graph=graph,
            fixed=np.array(fixed, f32),
            at_frame=gaps == 0,
            spaces=tuple(spaces),
            like_frame=[nearness(space, gaps == 0)[1] for space in spaces],
            costs=Links.between(graph.pairs, 0.5 * lengths + 2 * levels**2 + 0.15 * contrasts + 0.3 * changes, count),
            levels=Links.between(graph.pairs, levels, count),
            walks=(Walk.of(graph.pairs, sharp, 0.02 * shares), Walk.of(graph.pairs, soft, 0.03 * shares)),
        )

    def given(self, marks: Marks) -> np.ndarray:
        """Return (n, cues) float32 of about unit size."""
        on, off, box, is_partition = marks
        graph, count = self.graph, len(on)
        inside = np.ones(count) if box is None else graph.shares_in(box)
        outside = inside < 0.3
        rows = [on, off, *_box_cues(graph, box, inside)]
        rows += [np.full(count, value) for value in (box is not None, is_partition, on.any(), _few(on), _few(off))]
        paths = [shortest_paths(self.costs, side, False)[0] for side in (on, off, outside if box else self.at_frame)]
        highest = [shortest_paths(self.levels, side, True)[0] for side in (on, off | outside)]
        rows += [np.exp(-2 * path) for path in paths] + [1 - 1.5 * level.clip(max=1) for level in highest]
        rows += [
            compared(paths[1], paths[0], 0.05),
            compared(paths[2], paths[0], 0.05),
            compared(highest[1], highest[0], 0.05),
        ]
        rows += [*_cloud_cues(self.spaces[0], on), *_cloud_cues(self.spaces[0], on | off)]
        # The first walk ends at any mark. The second passes most, so that it counts how many marks agree.
        rim = outside * 30.0 if box else self.at_frame * (0.05 / self.at_frame.sum().clip(1))
        for walk, pull in zip(self.walks, (1000.0, 0.1), strict=True):
            ends = walk.ends(np.array([pull * on, pull * off, rim * ~on])).astype(f32).clip(0, 1)
            rows += [*ends, 0.3 * np.log(ends[0] + 1e-3) + 1, compared(ends[0], ends[1], 1e-4)]
            rows.append(ends[0] / (ends[0].max() + 1e-9))
        rows += list(self.fixed)
        for space, scale, framed in zip(self.spaces, (12, 2, 2), self.like_frame, strict=False):
            near = [nearness(space, side) for side in (on, off)]
            rows += [np.exp(-scale * nearest) for nearest, _ in near] + [usual for _, usual in near]
            rows += [compared(near[1][0], near[0][0], 0.3 / scale), framed]
        return np.array(rows, f32).T  # Those of the features come last.


@kernel
def _cloud_cues(places: np.ndarray, is_marked: np.ndarray) -> np.ndarray:
    """Return three rows on where each superpixel lies in the cloud of the marks, which gather along an outline.

    They tell its Mahalanobis distance, how far it is beyond their box, and the size of the cloud.
    """
    marked, (ndim, count) = np.flatnonzero(is_marked), places.shape
    out, offsets, variance = np.zeros((3, count), f32), np.zeros((ndim, count + ndim)), 0.0
    if not len(marked):
        return out
    # Columns of offsets past the last superpixel widen the cloud, so that even one mark has some width.
    members, beyond = np.append(marked, np.arange(count, count + ndim)), np.full(count, -FAR)
    for axis in range(ndim):
        own, row = places[axis][marked], offsets[axis]
        low, high, mean = own.min(), own.max(), own.mean()
        for i in range(count):
            row[i], beyond[i] = places[axis, i] - mean, max(beyond[i], low - places[axis, i], places[axis, i] - high)
        row[count + axis] = np.sqrt(0.002 * len(marked))
        variance += (row[members] ** 2).sum() / len(marked)
        for earlier in offsets[:axis]:  # Gram-Schmidt makes the cloud round.
            row -= earlier * ((row[members] * earlier[members]).sum() / len(marked))
        row /= np.sqrt((row[members] ** 2).sum() / len(marked))
    for i in range(count):
        squares = 0.0
        for axis in range(ndim):
            squares += offsets[axis, i] ** 2
        out[0, i], out[1, i], out[2, i] = 4 / (2 + squares), np.tanh(-10 * beyond[i]), 4 * np.sqrt(variance)
    return out


def frame_gaps(graph: Graph) -> np.ndarray:
    """Return how far each part is from the image's frame."""
    gaps = np.minimum(graph.bounds[:, 0], graph.shape - graph.bounds[:, 1])
    return np.where(np.greater(graph.shape, 1), gaps * graph.steps, 1).min(axis=1)


def as_space(coordinates: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(coordinates.T, f32)


def _few(marked: np.ndarray) -> float:
    return 3 / (3 + int(np.count_nonzero(marked)))


def compared(first: np.ndarray, second: np.ndarray, softness: float) -> np.ndarray:
    """Compare two distances, on a scale from -1 to 1."""
    return (first - second) / (first + second + softness)


def _box_cues(graph: Graph, box: Box | None, inside: np.ndarray) -> list[np.ndarray]:
    if box is None:
        return [np.zeros(len(inside))] * 5
    offsets = np.abs(2 * (graph.centers + 0.5 - box.start) / box.shape - 1).T.copy()
    depths = ((1 - offsets) * (graph.steps * box.shape / 2)[:, None]).min(axis=0)
    radii = np.sqrt((offsets**2).mean(axis=0))
    size = np.full(len(inside), np.sqrt(inside @ graph.sizes / graph.sizes.sum()))
    return [inside, (2 - 2 * offsets.max(axis=0)).clip(0), (2 - 2 * radii).clip(0), np.tanh(25 * depths), size]


@kernel
def nearness(space: np.ndarray, is_marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's distance to the nearest marked one, and how near it is to all of them, from 0 to 1."""
    count = len(is_marked)
    least, usual, squares = np.full(count, FAR, f32), np.zeros(count, f32), np.empty(count, f32)
    marked = np.flatnonzero(is_marked)
    for mark in marked:
        squares[:] = 0
        for axis in range(len(space)):
            values, own = space[axis], space[axis, mark]
            for i in range(count):
                squares[i] += (values[i] - own) ** 2
        for i in range(count):
            least[i] = min(least[i], squares[i])
            usual[i] += f32(1 / len(marked)) / (f32(1) + f32(8) * squares[i])
    for i in range(count):
        least[i] = np.sqrt(least[i])
    return least, usual
