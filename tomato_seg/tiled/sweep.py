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
from tomato_seg.image.sweep import all_saddles, climb
from tomato_seg.image.window import window_on
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.parts import (
    DROPPED,
    Parts,
    Seams,
    Sheet,
    Sieve,
    Stage,
    cut_seams,
    first_rows,
    near_seams,
    sew,
    verdicts,
)
from tomato_seg.tiled.runner import task
from tomato_seg.tiled.shelf import Shelf
from tomato_seg.tiled.terrain import Stitcher, Surveyor, Terrain


class Rules(NamedTuple):
    """The graph and the cut."""

    window: int
    threshold: float
    tau: float
    sieve: Sieve
    with_colors: bool  # whether a later stage compares the clusters' colours


class Report(NamedTuple):
    """What one tile leaves to the global sweep."""

    parts: Parts
    seams: Seams
    saddles: Saddles  # between `parts`, in sweep order
    lower_ends: np.ndarray  # the position of each saddle


def cluster(survey: Surveyor, rules: Rules, stitcher: Stitcher) -> Stage:
    """Return the clusters of the whole image, tile by tile."""
    tiling, margin = stitcher.tiling, 2 * (rules.window // 2)
    tasks = [task(_sweep_tile, survey(box.grown(margin)), box, rules, tiling, stitcher.shelf) for box in tiling.boxes]
    return stitcher.stage(tasks, partial(_sweep_seams, rules=rules, tiling=tiling))


def _sweep_tile(terrain: Terrain, tile: Box, rules: Rules, tiling: Tiling, shelf: Shelf) -> tuple[Sheet, Report]:
    team, grid, outer, reach = Team(1), terrain.grid, terrain.box, rules.window // 2
    basins, peaks, saddles, beyond = _basins(terrain, tile, rules, team)
    # Basins are counted from 1 from here on, as labels are.
    image = paint(np.arange(1, len(peaks) + 1), basins, grid, team)
    on_seam = near_seams(image, outer, tile, reach, len(peaks) + 1)
    is_open = on_seam | np.append(False, beyond)
    positions = np.append(DROPPED, outer.positions(grid.locate(peaks)))
    heights = np.append(-np.inf, terrain.heights[peaks])
    sums = terrain.sums(image, len(heights), tile, rules.with_colors)
    parts = Parts(positions, positions, heights, np.full(len(heights), np.nan), sums)
    saddles.basins[:, :2] += 1

    saddles = _take(saddles, falling_order(saddles.heights))
    utmost = _merge(saddles, np.where(is_open, np.inf, heights))
    certain = utmost.below(rules.tau)
    parts, of_basin = _by_peak(parts, utmost.clusters(certain, team).of_node)
    dying = np.flatnonzero(~certain & (utmost.link != np.arange(len(heights))))
    dying = dying[np.argsort(utmost.turn[dying])]
    saddles = _take(saddles, utmost.turn[dying])
    saddles.basins[:, :2] = of_basin[saddles.basins[:, :2]]

    seen = _merge(saddles, parts.height)
    dies = seen.link != np.arange(len(parts.key))
    needed = dies.copy()
    closed = np.flatnonzero(~is_open[dying])
    needed[of_basin[dying[closed]]] &= seen.turn[of_basin[dying[closed]]] != closed
    needed[of_basin[is_open]] = True
    edges = _hold_together(needed, dies, seen.turn, saddles.basins[:, :2])
    needed[of_basin[is_open & ~on_seam]] = False  # Beyond the seam, they served only to spare us saddles.
    shared = np.flatnonzero(needed)

    parts = parts._replace(prominence=seen.level)
    image = relabel(image, of_basin, team)
    ends = grid.locate(saddles.basins[edges, 2])
    is_ours = ((ends + outer.start >= tile.start) & (ends + outer.start < tile.stop)).all(axis=1)
    pairs = np.searchsorted(shared, saddles.basins[edges[is_ours], :2]).astype(np.int32)
    seams = cut_seams(image, outer, tile, reach, tiling, shared)
    report = Report(
        parts.take(shared), seams, Saddles(pairs, saddles.heights[edges[is_ours]]), outer.positions(ends[is_ours])
    )
    return Sheet.draw(image[tile.grown(1).inside(outer)], parts, shared, rules.sieve, shelf), report


def _basins(
    terrain: Terrain, tile: Box, rules: Rules, team: Team
) -> tuple[np.ndarray, np.ndarray, Saddles, np.ndarray]:
    """Return the basins, their peaks, the saddles, and which peaks only stand in for whatever lies further out.

    Pixels within the window's reach of the tile see their whole window. Those in the next ring are where climbs end.
    """
    heights, grid, outer, reach = terrain.heights, terrain.grid, terrain.box, rules.window // 2
    for strip in outer.around(tile.grown(2 * reach)):
        grid.view(heights)[strip] = np.nan
    window = window_on(grid, rules.window)
    links, earlier, peaks = climb(heights, terrain.colors, rules.threshold, window, grid, team)
    is_end = np.zeros(grid.size, bool)
    for strip in outer.around(tile.grown(reach)):
        grid.view(earlier)[(slice(None), *strip)] = 0
        grid.view(is_end)[strip] = ~np.isnan(grid.view(heights)[strip])
    peaks = np.sort(np.append(peaks[~is_end[peaks]], np.flatnonzero(is_end).astype(np.int32)))
    basins = follow(links, peaks, team)
    return basins, peaks, all_saddles(heights, basins, earlier, peaks, window, grid, team, located=True), is_end[peaks]


def _take(saddles: Saddles, rows: np.ndarray) -> Saddles:
    return Saddles(saddles.basins.take(rows, axis=0), saddles.heights.take(rows))


def _merge(saddles: Saddles, heights: np.ndarray) -> MergeTree:
    with np.errstate(invalid="ignore"):  # Row 0 has no height.
        return merge_basins(saddles, heights.astype(saddles.heights.dtype), np.zeros(len(heights), np.int64))


def _by_peak(parts: Parts, groups: np.ndarray) -> tuple[Parts, np.ndarray]:
    """Return the wholes in the order of their peaks, which breaks ties in a sweep, and the whole of each part."""
    wholes = parts.grouped(groups)
    order = np.argsort(wholes.peak, kind="stable")
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    return wholes._replace(key=wholes.peak).take(order), rank[groups]


def _hold_together(needed: np.ndarray, dies: np.ndarray, turn: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the saddles at which `needed` clusters die, in order, marking both their ends as needed too."""
    latest = np.flatnonzero(needed)
    while len(latest):
        ends = pairs[turn[latest[dies[latest]]]].ravel()
        latest = np.unique(ends[~needed[ends]])
        needed[latest] = True
    return np.sort(turn[needed & dies])


def _sweep_seams(reports: Sequence[Report], rules: Rules, tiling: Tiling) -> list[Parts]:
    """The global step: make whole basins of the open ones, and sweep what the tiles could not decide."""
    firsts = first_rows([report.parts for report in reports])
    groups = sew([report.seams for report in reports], firsts, tiling)
    basins, of_part = _by_peak(Parts.joined([report.parts for report in reports]), groups)
    saddles = Saddles.joined(
        [
            own._replace(basins=of_part[own.basins + first])
            for (_, _, own, _), first in zip(reports, firsts, strict=False)
        ]
    )
    by_position = np.argsort(np.concatenate([report.lower_ends for report in reports]), kind="stable")
    tree = _merge(_take(saddles, by_position), basins.height)
    clusters, of_basin = _by_peak(
        basins._replace(prominence=tree.level), tree.clusters(tree.below(rules.tau), Team(1)).of_node
    )
    return verdicts(rules.sieve(clusters), of_basin[of_part], firsts)
