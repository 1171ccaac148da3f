"""The sweep and its cut, stitched exactly.

A basin near a seam is *open*: its true peak may lie in another tile, and be of any height. A tile sweeps twice. With
every open basin infinitely high, a merge below `tau` is one whatever the other tiles hold, so it is made at once. With
the heights that the tile sees, which are lower bounds, a closed cluster that dies at the same saddle as before has its
final prominence. Only the other saddles, and the clusters that hold them together, go to the global sweep.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import follow
from tomato_seg.core.persistence import Saddles, falling_order, merge_basins
from tomato_seg.core.tree import MergeTree
from tomato_seg.image.paint import paint, relabel
from tomato_seg.image.sweep import PixelGraph, climb, strip_saddles
from tomato_seg.image.tiles import HeightTile
from tomato_seg.image.window import window_on
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.graph import task
from tomato_seg.tiled.parts import (
    DROPPED,
    Parts,
    PendingTile,
    Seams,
    SizeFilter,
    Stage,
    cut_seams,
    first_rows,
    near_seams,
    sew,
    wholes_by_tile,
)
from tomato_seg.tiled.spill import SpillStore
from tomato_seg.tiled.stitcher import HeightsAt, Stitcher


class Rules(NamedTuple):
    """The graph and the cut."""

    graph: PixelGraph
    tau: float
    keep: SizeFilter
    with_colors: bool  # whether a later stage compares the clusters' colours


class TileBasins(NamedTuple):
    """The basins or clusters of one tile, in the order of their peaks. Row 0 is the pixels that take no part."""

    image: np.ndarray
    parts: Parts
    saddles: Saddles  # in sweep order, with the place of the lower end on the grid as a third column
    on_seam: np.ndarray
    beyond: np.ndarray  # these only stand in for whatever lies further out


class SweepReport(NamedTuple):
    """What one tile leaves to the global sweep."""

    parts: Parts
    seams: Seams
    saddles: Saddles  # between `parts`, in sweep order
    lower_ends: np.ndarray  # the position of each saddle
    pixels: int


def cluster(heights_at: HeightsAt, rules: Rules, stitcher: Stitcher) -> Stage:
    """Return the clusters of the whole image, tile by tile."""
    tiling, margin = stitcher.tiling, 2 * (rules.graph.window // 2)
    tasks = [
        task(_sweep_tile, heights_at(box.grown(margin)), box, rules, tiling, stitcher.store) for box in tiling.boxes
    ]
    return stitcher.stage(tasks, partial(_sweep_seams, rules=rules, stitcher=stitcher))


def _sweep_tile(
    area: HeightTile, tile: Box, rules: Rules, tiling: Tiling, store: SpillStore
) -> tuple[PendingTile, SweepReport]:
    graph, ending = _contract(_find_basins(area, tile, rules), rules.tau)
    seen = _merge(graph.saddles, graph.parts.height)
    shared, saddles = _undecided(graph, ending, seen)

    # A saddle belongs to the tile of its lower end. Those of the neighbours served only to spare us some of our own.
    outer, ends = area.box, area.grid.locate(saddles.basins[:, 2])
    is_ours = ((ends + outer.start >= tile.start) & (ends + outer.start < tile.stop)).all(axis=1)
    ours = Saddles(np.searchsorted(shared, saddles.basins[is_ours, :2]).astype(np.int32), saddles.heights[is_ours])
    seams = cut_seams(graph.image, outer, tile, rules.graph.window // 2, tiling, shared)
    parts = graph.parts._replace(prominence=seen.level)
    report = SweepReport(parts.take(shared), seams, ours, outer.positions(ends[is_ours]), int(parts.sums[1:, 0].sum()))
    return PendingTile.of(graph.image[tile.grown(1).inside(outer)], parts, shared, rules.keep, store), report


def _find_basins(area: HeightTile, tile: Box, rules: Rules) -> TileBasins:
    """Pixels within the window's reach of the tile see their whole window. Climbs end at those in the next ring."""
    (heights, colors, grid, outer), reach, team = area, rules.graph.window // 2, Team(1)
    for strip in outer.around(tile.grown(2 * reach)):
        grid.view(heights)[strip] = np.nan
    window = window_on(grid, rules.graph.window)
    links, earlier, peaks = climb(heights, rules.graph.gating(colors), rules.graph.threshold, window, grid, team)
    is_end = np.zeros(grid.size, bool)
    for strip in outer.around(tile.grown(reach)):
        grid.view(earlier)[(slice(None), *strip)] = 0
        grid.view(is_end)[strip] = ~np.isnan(grid.view(heights)[strip])
    peaks = np.sort(np.append(peaks[~is_end[peaks]], np.flatnonzero(is_end).astype(np.int32)))
    basins = follow(links, peaks, team)
    find = partial(strip_saddles, located=True)
    arrays = heights, basins, earlier, peaks, window, grid
    saddles = Saddles.joined(team.split(find, grid.start, grid.stop, *arrays, cost=window.words))
    saddles.basins[:, :2] += 1

    count = len(peaks) + 1
    image = paint(np.arange(1, count), basins, grid, team)
    positions = np.append(DROPPED, outer.positions(grid.locate(peaks)))
    sums = area.sums(image, count, tile, rules.with_colors)
    parts = Parts(positions, positions, np.append(-np.inf, heights[peaks]), np.full(count, np.nan), sums)
    on_seam, beyond = near_seams(image, outer, tile, reach, count), np.append(False, is_end[peaks])
    return TileBasins(image, parts, _take(saddles, falling_order(saddles.heights)), on_seam, beyond & ~on_seam)


def _contract(basins: TileBasins, tau: float) -> tuple[TileBasins, np.ndarray]:
    """Make the merges that are certain, since they happen even if every open basin is infinitely high.

    Also return, for each saddle that is left, the cluster that would end there in that case.
    """
    utmost = _merge(basins.saddles, np.where(basins.on_seam | basins.beyond, np.inf, basins.parts.height))
    certain, team = utmost.below(tau), Team(1)
    parts, of_basin = basins.parts.in_order(utmost.clusters(certain, team).of_node, by_peak=True)
    ending = np.flatnonzero(~certain & _dies(utmost))
    ending = ending[np.argsort(utmost.turn[ending])]
    saddles = _take(basins.saddles, utmost.turn[ending])
    saddles.basins[:, :2] = of_basin[saddles.basins[:, :2]]
    on_seam, beyond = np.zeros((2, len(parts.key)), bool)
    on_seam[of_basin[basins.on_seam]] = beyond[of_basin[basins.beyond]] = True
    return TileBasins(relabel(basins.image, of_basin, team), parts, saddles, on_seam, beyond), of_basin[ending]


def _undecided(graph: TileBasins, ending: np.ndarray, seen: MergeTree) -> tuple[np.ndarray, Saddles]:
    """Return the clusters and the saddles that the global sweep needs."""
    dies = _dies(seen)
    needed = dies.copy()
    needed[ending[seen.turn[ending] == np.arange(len(ending))]] = False
    needed |= graph.on_seam | graph.beyond
    latest = np.flatnonzero(needed)
    while len(latest):  # A saddle needs both its ends, and they need the saddles at which they die.
        ends = graph.saddles.basins[seen.turn[latest[dies[latest]]], :2].ravel()
        latest = np.unique(ends[~needed[ends]])
        needed[latest] = True
    return np.flatnonzero(needed & ~graph.beyond), _take(graph.saddles, np.sort(seen.turn[needed & dies]))


def _sweep_seams(reports: Sequence[SweepReport], rules: Rules, stitcher: Stitcher) -> list[Parts]:
    """The global step: make whole basins of the open ones, and sweep what the tiles could not decide."""
    lists, seams, saddles, lower_ends, pixels = zip(*reports, strict=True)
    stitcher.valid, firsts = sum(pixels), first_rows(lists)
    basins, of_part = Parts.joined(lists).in_order(sew(seams, firsts, stitcher.tiling), by_peak=True)
    renamed = [own._replace(basins=of_part[own.basins + first]) for own, first in zip(saddles, firsts, strict=False)]
    tree = _merge(_take(Saddles.joined(renamed), np.argsort(np.concatenate(lower_ends), kind="stable")), basins.height)
    groups = tree.clusters(tree.below(rules.tau), Team(1)).of_node
    clusters, of_basin = basins._replace(prominence=tree.level).in_order(groups, by_peak=True)
    return wholes_by_tile(rules.keep(clusters), of_basin[of_part], firsts)


def _take(saddles: Saddles, rows: np.ndarray) -> Saddles:
    return Saddles(saddles.basins.take(rows, axis=0), saddles.heights.take(rows))


def _merge(saddles: Saddles, heights: np.ndarray) -> MergeTree:
    with np.errstate(invalid="ignore"):  # Row 0 has no height.
        return merge_basins(saddles, heights.astype(saddles.heights.dtype), np.zeros(len(heights), np.int64))


def _dies(tree: MergeTree) -> np.ndarray:
    return tree.link != np.arange(len(tree.link))
