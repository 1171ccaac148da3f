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
from tomato_seg.tracking.layers import keeps_pace
from tomato_seg.tracking.lineage import Lineage
from tomato_seg.tracking.motion import Lattice, Motion, find_motion
from tomato_seg.tracking.votes import majority

POINTS, POINTS_PER_SEGMENT = 15_000, 30
PARTS = 200  # Of a frame, which may each move on their own.
# The scene is new if less than this share of it is found in the frame before, or that share has fallen by this factor.
LEAST_FOUND, SCENE_CUT = 0.5, 0.78
KNOWN = 0.3  # A segment is new if less than this share of it has an id.
# Multiples of the cut's level. A border below the first speaks for one id, above the second for two, and above the
# third it leaves no doubt.
WEAK, STRONG, CERTAIN = 0.65, 1.4, 4.0
PATIENCE = 3  # Frames.
PURE = 0.7  # The share of its points that must agree on the id of a basin.


class Past(NamedTuple):
    """What is kept of the frame before."""

    colors: np.ndarray
    basins: np.ndarray
    owners: np.ndarray  # for each basin, and last for no basin: its row in `ids`; 0 for none
    doubts: np.ndarray  # for how many frames the hierarchy has disagreed with that
    ids: list[int]


class Evidence(NamedTuple):
    """Owners and doubts for the basins of this frame, with 0 for unknown; and the points that they come from."""

    owners: np.ndarray
    doubts: np.ndarray
    nodes: np.ndarray  # the basin of each point that was in view
    old: np.ndarray  # the owner at the place where it was


class RegionTracker:
    """Takes one frame after another."""

    def __init__(self) -> None:
        self.lineage = Lineage()
        self._past: Past | None = None
        self._wanted = 0  # points
        self._found = 0.85  # the share of the last frame that was found in the one before

    def follow(self, tree: ImageHierarchy, cut: Cut, pixels: Pixels) -> np.ndarray:
        """Return the labels of the next frame."""
        past, colors, segments = self._past, _colors(pixels), cut.labels.take(basin_pixels(tree))
        if past and past.colors.shape != colors.shape:
            raise ValueError(f"all frames must have one shape, and now comes {pixels.data.shape}")
        basins = np.ascontiguousarray(tree.basins).reshape(colors.shape[:-1])
        wanted = max(min(POINTS, basins.size // 4), POINTS_PER_SEGMENT * int(segments.max(initial=0)), 1)
        if wanted > 2 * self._wanted:
            self._lattice, self._wanted = Lattice.of(basins.shape, wanted), wanted
            self._steps = 0 * self._lattice.points
        owners, doubts, ids = np.zeros_like(segments), np.zeros(len(segments)), [0]
        if past and len(past.ids) > 1 and segments.any():
            nodes = self._lattice.read(basins)
            motion = find_motion(colors, past.colors, self._lattice, _parts(tree, segments)[nodes], self._steps)
            found = float(motion.matches[nodes >= 0].sum() / max((nodes >= 0).sum(), 1))
            goes_on = found > max(LEAST_FOUND, SCENE_CUT * self._found)
            self._steps, self._found = motion.steps * goes_on, found
            if goes_on:
                evidence = _carry(past, motion, self._lattice, nodes, len(segments))
                evidence = _doubt(evidence, tree, float(tree.default_tau if cut.tau is None else cut.tau))
                owners, doubts, ids = _fill(evidence, tree, segments), evidence.doubts, past.ids
                owners = _without_small(owners, tree.merges.size * (segments > 0), segments, cut.min_size)
        # What has no id yet gets one for each of its segments.
        owners = np.where(owners > 0, owners, len(ids) + segments) * (segments > 0)
        used, rows = np.unique(np.append(owners, 0), return_inverse=True)
        ids = [ids[row] if row < len(ids) else self.lineage.new_id() for row in used.tolist()]
        self.lineage.close_time_point(np.array(ids[1:], np.int32))
        self._past = Past(colors, basins, rows, np.append(doubts, 0), ids)
        with Team(tree.workers) as team:
            return paint(np.take(ids, rows[:-1]), basins.ravel(), Grid.plain(pixels.shape), team)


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


def _carry(past: Past, motion: Motion, lattice: Lattice, nodes: np.ndarray, count: int) -> Evidence:
    """Return what the frame before says of `count` basins. `nodes` has the basin of each point."""
    sources = np.where((nodes >= 0) & (motion.origins >= 0), past.basins.take(motion.origins), -1)
    old, seen = past.owners[sources], np.flatnonzero(sources >= 0)
    is_sure = (motion.matches & keeps_pace(lattice, motion.steps, old * motion.matches))[seen]
    nodes, sources, old = nodes[seen], sources[seen], old[seen]
    vote, points = majority(nodes, old, is_sure, count), np.bincount(nodes, minlength=count)
    owners = vote.value * (vote.votes > PURE * points)
    doubts = np.bincount(nodes, past.doubts[sources] * (old == owners[nodes]) * is_sure, count)
    return Evidence(owners, doubts / np.maximum(vote.votes, 1), nodes, old)


def _doubt(evidence: Evidence, tree: ImageHierarchy, level: float) -> Evidence:
    """Take away the owners with which the hierarchy has disagreed for too long."""
    owners, sizes = evidence.owners, tree.merges.size
    weak, strong, certain = (_clusters(tree, level * factor) for factor in (WEAK, STRONG, CERTAIN))

    def is_apart(clusters: np.ndarray) -> np.ndarray:
        return majority(owners, clusters + 1, sizes, owners.max() + 1).value[owners] != clusters + 1

    is_outvoted = majority(weak, owners, sizes, len(owners)).value[weak] != owners
    is_split, doubts = is_apart(strong), evidence.doubts / 2
    # The basins of one owner in one cluster share their doubt, or those that stay would hand the id back to the others.
    rows = np.flatnonzero((is_outvoted | is_split) & (owners > 0))
    clusters = np.where(is_split, strong + len(owners), weak)[rows].astype(np.int64)
    groups = np.unique(clusters << 32 | owners[rows], return_inverse=True)[1]
    means = np.bincount(groups, (evidence.doubts * sizes)[rows]) / np.bincount(groups, sizes[rows])
    doubts[rows] = means[groups] + 1
    stays = (doubts < PATIENCE) & ~is_apart(certain) & (owners > 0)
    return evidence._replace(owners=owners * stays, doubts=doubts * stays)


def _fill(evidence: Evidence, tree: ImageHierarchy, segments: np.ndarray) -> np.ndarray:
    """Return an owner for each basin, from the others in its segment; 0 if that is new."""
    owners, _, nodes, old = evidence
    count, places = int(segments.max()) + 1, segments[nodes]
    known = np.bincount(places, owners[nodes] > 0, count) > KNOWN * np.bincount(places, minlength=count)
    # An unknown segment that lies where most of an id was is that id, which has changed its looks.
    there = majority(places, old, np.ones(len(old)), count)
    heirs = there.value * (2 * there.votes > np.bincount(old, minlength=1)[there.value])
    usual = np.where(known, majority(segments, owners, tree.merges.size, count).value, heirs)
    owners = _spread((owners * known[segments]).astype(np.int32), segments, tree.merges.link, tree.merge_order)
    return np.where(owners > 0, owners, usual[segments])


def _without_small(owners: np.ndarray, sizes: np.ndarray, segments: np.ndarray, min_size: int) -> np.ndarray:
    """Give what is left of a dwindling id to the main other one in its segment, or else to none."""
    large = owners * (np.bincount(owners, sizes) >= min_size)[owners]
    return np.where(large > 0, large, majority(segments, large, sizes, segments.max() + 1).value[segments])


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
