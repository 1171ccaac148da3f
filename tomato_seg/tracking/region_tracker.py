"""Ids for segments that fill a frame, as in video.

Each basin of a frame's hierarchy takes the id that its pixels had in the frame before, so borders stay where they were
and yet follow this frame's edges. Within a frame an id is known by its row in a short table, which is called an owner.
"""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.hierarchy import Cut, number
from tomato_seg.image.grid import Grid
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.lineage import basin_pixels
from tomato_seg.image.paint import paint
from tomato_seg.image.pixels import Pixels
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team
from tomato_seg.tracking.layers import keeps_pace
from tomato_seg.tracking.lineage import Lineage
from tomato_seg.tracking.motion import Lattice, Motion, find_motion
from tomato_seg.tracking.owners import Points, clusters_at, region_owners
from tomato_seg.tracking.superpixels import superpixel_owners

POINTS, POINTS_PER_SEGMENT = 15_000, 30
PARTS = 200  # Of a frame, which may each move on their own.
# The scene is new if less than this share of it is found in the frame before, or that share has fallen by this factor.
LEAST_FOUND, SCENE_CUT = 0.5, 0.78


class Past(NamedTuple):
    """What is kept of the frame before."""

    colors: np.ndarray
    basins: np.ndarray  # flat
    owners: np.ndarray  # of each basin; 0 for none
    doubts: np.ndarray  # for how many frames the hierarchy has disagreed with that
    ids: np.ndarray  # of each owner


class RegionTracker:
    """Takes one frame after another. For `superpixels`, it uses nothing of a hierarchy above the cut."""

    def __init__(self, *, superpixels: bool) -> None:
        self.lineage, self._superpixels = Lineage(), superpixels
        self._past: Past | None = None
        self._wanted = 0  # points
        self._found = 0.85  # the share of the last frame that was found in the one before

    def follow(self, tree: ImageHierarchy, cut: Cut, pixels: Pixels) -> np.ndarray:
        """Return the labels of the next frame."""
        past, colors, segments = self._past, _colors(pixels), cut.labels.take(basin_pixels(tree))
        if past and past.colors.shape != colors.shape:
            shapes = " and then ".join(str(own.squeeze().shape) for own in (past.colors, colors))
            raise ValueError(f"all frames must have one shape, not {shapes}")
        basins = tree.basins.flatten()
        owners, doubts, ids = np.zeros_like(segments), np.zeros(len(segments)), np.zeros(1, np.int32)
        if past and len(past.ids) > 1 and segments.any():
            self._place_points(colors.shape[:-1], int(segments.max()))
            nodes = basins.take(self._lattice.pixels)
            if motion := self._match(colors, past.colors, nodes, self._parts(tree, segments)):
                points = Points(*_look_back(past, motion.origins, nodes))
                if self._superpixels:
                    seen = colors.reshape(basins.size, -1).take(self._lattice.pixels.take(points.rows), axis=0)
                    owners = superpixel_owners(points, seen, tree, segments, cut.min_size)
                else:
                    is_sure = motion.matches.take(points.rows)
                    is_sure &= keeps_pace(self._lattice, motion.steps, points.rows, points.old * is_sure)
                    owners, doubts = region_owners(points, is_sure, tree, segments, cut)
                ids = past.ids
        owners, ids = self._named(owners, ids, segments)
        self._past = Past(colors, basins, owners, doubts, ids)
        with Team(tree.workers) as team:
            return paint(ids.take(owners), basins, Grid.plain(pixels.shape), team)

    def _place_points(self, shape: tuple[int, ...], segments: int) -> None:
        wanted = max(min(POINTS, int(np.prod(shape)) // 4), POINTS_PER_SEGMENT * segments)
        if wanted > 2 * self._wanted:
            self._lattice, self._wanted = Lattice.of(shape, wanted), wanted
            self._steps = np.zeros_like(self._lattice.points)

    def _parts(self, tree: ImageHierarchy, segments: np.ndarray) -> np.ndarray:
        """Return, for each basin, the part of the frame that it moves with."""
        # Where a hierarchy has peaks, those that never merge may be countless.
        if self._superpixels or tree.merges.peak is not None or segments.max() >= PARTS:
            return segments
        at = max(len(segments) - PARTS, 0)
        return clusters_at(tree, np.partition(tree.merges.level, at)[at])

    def _match(self, colors: np.ndarray, before: np.ndarray, nodes: np.ndarray, parts: np.ndarray) -> Motion | None:
        """Return the motion of the points, whose basins are `nodes`; or None after a scene cut."""
        motion = find_motion(colors, before, self._lattice, np.append(parts, -1).take(nodes), self._steps)
        found = float(np.count_nonzero(motion.matches & (nodes >= 0)) / (np.count_nonzero(nodes >= 0) or 1))
        goes_on = found > max(LEAST_FOUND, SCENE_CUT * self._found)
        self._steps, self._found = motion.steps if goes_on else np.zeros_like(motion.steps), found
        return motion if goes_on else None

    def _named(self, owners: np.ndarray, ids: np.ndarray, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give what has no owner a new one in each segment. Return the owners, numbered without gaps, and their ids."""
        owners = np.where(owners > 0, owners, len(ids) + segments) * (segments > 0)
        is_used = np.bincount(owners, minlength=len(ids)) > 0
        is_used[0] = False
        new = [self.lineage.new_id() for _ in range(np.count_nonzero(is_used[len(ids) :]))]
        ids = np.concatenate([ids[:1], ids[is_used[: len(ids)]], np.array(new, np.int32)])
        self.lineage.close_time_point(ids[1:])
        return number(is_used).take(owners), ids


def _colors(pixels: Pixels) -> np.ndarray:
    """Return a (Z, Y, X, C) copy, since a camera may write the next frame over this one."""
    with np.errstate(over="ignore"):
        colors = np.array(pixels.data, np.uint8 if pixels.data.dtype == np.uint8 else np.float32, order="C")
    if pixels.valid is not None:
        colors[~pixels.valid] = 0
    return colors.reshape((1, 1, *colors.shape)[-4:])


@kernel
def _look_back(past: Past, origins: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the fields of `Points`, given where each point of the lattice was and its basin."""
    rows, own, old = np.empty((3, len(nodes)), np.int32)
    doubts, count = np.empty(len(nodes)), 0
    for row in range(len(nodes)):
        source = past.basins[origins[row]] if nodes[row] >= 0 and origins[row] >= 0 else -1
        if source >= 0:
            rows[count], own[count], old[count], doubts[count] = (
                row,
                nodes[row],
                past.owners[source],
                past.doubts[source],
            )
            count += 1
    return rows[:count], own[:count], old[:count], doubts[:count]
