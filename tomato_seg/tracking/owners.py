"""Which id of the frame before owns each basin of this one. The owner 0 is none.

The hierarchy fills in what has come into view. It overrules an owner only once it has disagreed clearly for several
frames.
"""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.core.hierarchy import Cut
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team
from tomato_seg.tracking.votes import majority

PURE = 0.7  # The share of its points that must agree on the owner of a basin.
KNOWN = 0.3  # A segment is new if less than this share of it has an owner.
# Multiples of the cut's level. A border below the first speaks for one id, above the second for two, and above the
# third it leaves no doubt.
WEAK, STRONG, CERTAIN = 0.65, 1.4, 4.0
PATIENCE = 3  # Frames.


class Points(NamedTuple):
    """The points that were in view in the frame before, and lie in a basin in both frames."""

    rows: np.ndarray  # in the lattice
    nodes: np.ndarray  # the basin of each
    old: np.ndarray  # the owner at the place where it was
    doubts: np.ndarray  # for how many frames the hierarchy had disagreed with that


def region_owners(
    points: Points, is_sure: np.ndarray, tree: ImageHierarchy, segments: np.ndarray, cut: Cut
) -> tuple[np.ndarray, np.ndarray]:
    """Return the owner and the doubt of each basin, given its segment in the cut. Only sure points vote."""
    vote = majority(points.nodes, points.old, is_sure, len(segments))
    owners, doubts = _carry(points, is_sure, vote.value, vote.votes)
    owners, doubts = _overrule(owners, doubts, tree, float(tree.default_tau if cut.tau is None else cut.tau))
    return completed(owners, points, tree, segments, cut.min_size), doubts


def completed(
    owners: np.ndarray, points: Points, tree: ImageHierarchy, segments: np.ndarray, min_size: float
) -> np.ndarray:
    """Give the basins with no owner, or with one that has dwindled, one from their segment, unless that is new."""
    sizes, count, places = tree.merges.size * (segments > 0), int(segments.max()) + 1, segments.take(points.nodes)
    known, is_lost = _known(owners, points.nodes, places, count)
    # A segment with no owner that lies where most of an id was is that id, which has changed its looks.
    there = majority(places, points.old, is_lost, count)
    heirs = there.value * (2 * there.votes > np.bincount(points.old, minlength=1)[there.value])
    usual = np.where(known, majority(segments, owners, sizes, count).value, heirs)
    owners = _spread(owners * known.take(segments), segments, tree.merges.link, tree.merge_order)
    owners = np.where(owners > 0, owners, usual.take(segments))
    large = owners * (np.bincount(owners, sizes) >= min_size).take(owners)
    return np.where(large > 0, large, majority(segments, large, sizes, count).value.take(segments))


def clusters_at(tree: ImageHierarchy, level: float) -> np.ndarray:
    """Return the cluster of each basin."""
    return tree.merges.clusters(tree.merges.below(level), Team(1)).of_node


@kernel
def _carry(points: Points, is_sure: np.ndarray, winners: np.ndarray, votes: np.ndarray) -> tuple:
    """Return the winners that have a clear majority, and the mean doubt of their voters."""
    counts, doubts = np.zeros(len(winners)), np.zeros(len(winners))
    for row, node in enumerate(points.nodes):
        counts[node] += 1
        doubts[node] += points.doubts[row] * (is_sure[row] and points.old[row] == winners[node])
    owners = np.zeros_like(winners)
    for node in range(len(winners)):
        is_clear = votes[node] > PURE * counts[node]
        owners[node], doubts[node] = winners[node] * is_clear, doubts[node] / votes[node] if is_clear else 0.0
    return owners, doubts


def _overrule(
    owners: np.ndarray, past: np.ndarray, tree: ImageHierarchy, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Update the `past` doubts, and take away the owners with which the hierarchy has disagreed for too long."""
    sizes, count = tree.merges.size * (owners > 0), owners.max() + 1
    weak, strong, certain = (clusters_at(tree, level * factor) + 1 for factor in (WEAK, STRONG, CERTAIN))

    def is_apart(clusters: np.ndarray) -> np.ndarray:
        return majority(owners, clusters, sizes, count).value.take(owners) != clusters

    is_outvoted = majority(weak, owners, sizes, len(owners) + 1).value.take(weak) != owners
    is_split, doubts = is_apart(strong), past / 2
    # The basins of one owner in one cluster share their doubt, or those that stay would hand the id back to the others.
    rows = np.flatnonzero((is_outvoted | is_split) & (owners > 0))
    clusters = np.where(is_split[rows], strong[rows] + len(owners), weak[rows]).astype(np.int64)
    groups = np.unique(clusters << 32 | owners[rows], return_inverse=True)[1]
    doubts[rows] = (np.bincount(groups, past[rows] * sizes[rows]) / np.bincount(groups, sizes[rows]))[groups] + 1
    stays = (doubts < PATIENCE) & ~is_apart(certain) & (owners > 0)
    return owners * stays, doubts * stays


@kernel
def _known(owners: np.ndarray, nodes: np.ndarray, places: np.ndarray, count: int) -> tuple:
    """Return which segments have enough points with an owner, and which points lie in the others."""
    owned, totals = np.zeros(count), np.zeros(count)
    for row, segment in enumerate(places):
        owned[segment] += owners[nodes[row]] > 0
        totals[segment] += 1
    known, is_lost = np.empty(count, np.bool_), np.empty(len(places), np.bool_)
    for segment in range(count):
        known[segment] = owned[segment] > KNOWN * totals[segment]
    for row, segment in enumerate(places):
        is_lost[row] = not known[segment]
    return known, is_lost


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
