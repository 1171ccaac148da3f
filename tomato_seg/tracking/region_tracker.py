"""Ids for segments that fill a frame, as in video.

Each basin of a frame's hierarchy takes the id that its pixels had in the frame before, so borders stay where they were
and yet follow this frame's edges. The hierarchy fills in what has come into view. It overrules an id only once it has
disagreed clearly for several frames.
"""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.core.hierarchy import Cut
from tomato_seg.image.grid import Grid
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.lineage import basin_pixels
from tomato_seg.image.paint import paint
from tomato_seg.image.pixels import Pixels
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team
from tomato_seg.tracking.lineage import Lineage
from tomato_seg.tracking.motion import Lattice, Motion, find_motion

POINTS, POINTS_PER_SEGMENT = 30_000, 30
PARTS = 200  # Of a frame, which may each move on their own.
SCENE_CUT = 0.5  # The scene is new if less than this share of it is found in the frame before.
KNOWN = 0.3  # So is a segment, below this share.
# Multiples of the cut's level. A border below the first speaks for one id, above the second for two, and above the
# third it leaves no doubt.
WEAK, STRONG, CERTAIN = 0.5, 1.5, 4.0
PATIENCE = 4  # Frames.
PURE = 0.7


class Past(NamedTuple):
    """What is kept of the frame before."""

    colors: np.ndarray
    basins: np.ndarray
    owners: np.ndarray  # for each basin, and last for no basin: its row in `ids`; 0 for none
    doubts: np.ndarray  # for how many frames the hierarchy has disagreed with that
    ids: np.ndarray
    steps: np.ndarray


class Majority(NamedTuple):
    """For each group."""

    value: np.ndarray  # 0 if there are no votes
    votes: np.ndarray  # for that value
    total: np.ndarray


class RegionTracker:
    """Takes one frame after another."""

    def __init__(self) -> None:
        self.lineage = Lineage()
        self._past: Past | None = None
        self._wanted = 0  # points

    def follow(self, tree: ImageHierarchy, cut: Cut, pixels: Pixels) -> np.ndarray:
        """Return the labels of the next frame."""
        colors, count = _colors(pixels), len(tree.merges.link)
        basins = np.ascontiguousarray(tree.basins).reshape(colors.shape[:-1])
        segments = cut.labels.take(basin_pixels(tree))
        if self._past and self._past.colors.shape != colors.shape:
            raise ValueError(
                f"all frames must have one shape, not {self._past.colors.shape[1:]} and {colors.shape[1:]}"
            )
        wanted = max(POINTS, POINTS_PER_SEGMENT * int(segments.max(initial=0)))
        if wanted > 2 * self._wanted:
            self._lattice, self._wanted = Lattice.of(basins.shape, wanted), wanted
            self._past = self._past and self._past._replace(steps=0 * self._lattice.points)
        owners, doubts, steps = np.zeros(count, np.int32), np.zeros(count), 0 * self._lattice.points
        past, ids = self._past, np.array([0], np.int32)
        if past and count:
            nodes = self._lattice.read(basins)
            motion = find_motion(colors, past.colors, self._lattice, _parts(tree, segments)[nodes], past.steps)
            if np.count_nonzero(motion.matches[nodes >= 0]) >= SCENE_CUT * np.count_nonzero(nodes >= 0):
                owners, doubts = _carry(past, motion, nodes, tree, segments, cut.tau)
                ids, steps = past.ids, motion.steps
        # What has no id yet gets one for each of its segments.
        owners = np.where(owners > 0, owners, len(ids) + segments) * (segments > 0)
        used, rows = np.unique(np.append(owners, 0), return_inverse=True)
        ids = np.array([ids[row] if row < len(ids) else self.lineage.new_id() for row in used.tolist()], np.int32)
        self.lineage.close_time_point(ids[1:])
        self._past = Past(colors, basins, rows.astype(np.int32), np.append(doubts, 0), ids, steps)
        with Team(tree.workers) as team:
            return paint(ids[rows[:-1]], basins.ravel(), Grid.plain(pixels.shape), team)


def _colors(pixels: Pixels) -> np.ndarray:
    """Return a (Z, Y, X, C) copy, since a camera may write the next frame over this one."""
    with np.errstate(over="ignore"):
        colors = np.array(pixels.data, np.uint8 if pixels.data.dtype == np.uint8 else np.float32, order="C")
    if pixels.valid is not None:
        colors[~pixels.valid] = 0
    return colors.reshape((1, 1, *colors.shape)[-4:])


def _clusters(tree: ImageHierarchy, level: float) -> np.ndarray:
    with Team(1) as team:
        return tree.merges.clusters(tree.merges.below(level), team).of_node


def _parts(tree: ImageHierarchy, segments: np.ndarray) -> np.ndarray:
    """Return the part of each basin, and last -1 for no basin."""
    if tree.merges.peak is not None or segments.max() >= PARTS:  # Peaks that never merge may be countless.
        return np.append(segments, -1)
    at = max(len(segments) - PARTS, 0)
    return np.append(_clusters(tree, np.partition(tree.merges.level, at)[at]), -1)


def _carry(
    past: Past, motion: Motion, nodes: np.ndarray, tree: ImageHierarchy, segments: np.ndarray, level: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the owner of each basin, or 0 if it is new, and the doubt in it. `nodes` has the basin of each point."""
    seen = np.flatnonzero((nodes >= 0) & (motion.origins >= 0))
    nodes, sources, matches = nodes[seen], past.basins.take(motion.origins[seen]), motion.matches[seen]
    count, sizes, old = len(segments), tree.merges.size, past.owners[sources]
    vote, points = majority(nodes, old, matches, count), np.bincount(nodes, minlength=count)
    owners = vote.value * (vote.votes > 0.5 * points) * (segments > 0)
    doubts = np.bincount(nodes, past.doubts[sources] * (old == owners[nodes]) * matches, count) / np.maximum(
        vote.votes, 1
    )

    level = float(tree.default_tau) if level is None else level
    weak, strong, certain = (_clusters(tree, level * factor) for factor in (WEAK, STRONG, CERTAIN))
    disagrees = (majority(weak, owners, sizes, count).value[weak] != owners) | _is_apart(owners, strong, sizes)
    doubts = np.where(disagrees, doubts + 1, doubts / 2)
    owners[(doubts >= PATIENCE) | _is_apart(owners, certain, sizes)] = 0
    doubts *= owners > 0

    # A segment that is mostly unknown is new, unless it lies where most of an id was, which has changed its looks.
    known = np.bincount(segments, points * (owners > 0)) > KNOWN * np.bincount(segments, points)
    there = majority(segments[nodes], old, np.ones(len(old)), len(known))
    heirs = there.value * (2 * there.votes > np.bincount(old, minlength=len(past.ids))[there.value])
    owners *= known[segments]
    usual = np.where(known, majority(segments, owners, sizes, len(known)).value, heirs)
    owners = _spread(owners.astype(np.int32), segments, tree.merges.link, tree.merge_order)
    return np.where(owners > 0, owners, usual[segments]), doubts


def _is_apart(owners: np.ndarray, clusters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return which basins are not in the cluster that holds most of their owner."""
    return majority(owners, clusters + 1, sizes, owners.max() + 1).value[owners] != clusters + 1


def majority(groups: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> Majority:
    """Return the value with the most weight in each of `count` groups. The value 0 is no vote."""
    return Majority(
        *_majority(groups.astype(np.int32), values.astype(np.int32), weights.astype(np.float64), int(count))
    )


@kernel
def _majority(groups: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> tuple:
    last, before, highest = np.full(count, -1), np.empty(len(groups), np.int64), 0  # A linked list for each group.
    for row in range(len(groups)):
        if values[row] and weights[row]:
            before[row], last[groups[row]], highest = last[groups[row]], row, max(highest, values[row])
    best, votes, total = np.zeros(count, np.int32), np.zeros(count), np.zeros(count)
    sums, counted_for = np.zeros(highest + 1), np.full(highest + 1, -1)
    for group, row in enumerate(last):
        while row >= 0:
            value = values[row]
            sums[value], counted_for[value] = sums[value] * (counted_for[value] == group) + weights[row], group
            total[group] += weights[row]
            if sums[value] > votes[group]:
                best[group], votes[group] = value, sums[value]
            row = before[row]
    return best, votes, total


@kernel
def _spread(owners: np.ndarray, segments: np.ndarray, link: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Replay the merges within segments, so that a basin with no owner takes that of the first which it joins."""
    parent = np.arange(len(link), dtype=np.int32)
    for node in order:
        first, second = find(parent, node), find(parent, link[node])
        if segments[node] == segments[link[node]] and not (owners[first] and owners[second]):
            parent[first], owners[second] = second, max(owners[first], owners[second])
    for node in range(len(link)):
        owners[node] = owners[find(parent, node)]
    return owners
