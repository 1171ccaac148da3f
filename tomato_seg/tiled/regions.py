"""`method="regions"` on tiles.

The regions are found on a small working copy, so tiles only shrink the image and then draw the borders at full size.
The connected pieces that this leaves are few enough to go to the global step, all of them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.files.memory import available_bytes
from tomato_seg.image.colors import load_colors
from tomato_seg.image.contacts import as_pairs, pair_keys, touching_pairs
from tomato_seg.image.grid import Grid
from tomato_seg.image.options import Options
from tomato_seg.image.patches import Patches
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.methods.regions.build import (
    Plan,
    Start,
    build_regions,
    describe,
    hierarchy_of,
    start_from,
    without_crumbs,
)
from tomato_seg.methods.regions.enlarge import Cells, enlarge
from tomato_seg.methods.regions.hierarchy import RegionHierarchy
from tomato_seg.methods.regions.working import block_means, working_grid
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.graph import constant, task
from tomato_seg.tiled.labels import Cut, Result, number
from tomato_seg.tiled.parts import Parts, Seams, Sheet, Sieve, cut_seams, first_rows, sew, verdicts
from tomato_seg.tiled.pieces import measure_pieces
from tomato_seg.tiled.shelf import Shelf
from tomato_seg.tiled.source import Source
from tomato_seg.tiled.stitcher import Stitcher
from tomato_seg.tiled.terrain import Terrain

WORKING_BYTES = 100  # Per pixel of the working copy.


class Report(NamedTuple):
    """The connected pieces of the enlarged atoms in one tile."""

    parts: Parts
    seams: Seams
    atoms: np.ndarray
    pairs: np.ndarray  # (m, 2) rows of `parts` that touch


class _TooCoarse(Exception):
    """The hierarchy cannot reach the count that was asked for."""


def segment_regions(source: Source, options: Options, cut: Cut, stitcher: Stitcher) -> Result:
    """Build and cut; as in memory, start again from finer atoms if `n_segments` needs them."""
    runner = stitcher.runner
    with runner.part(0, 0.2):
        stitcher.valid = sum(runner.gather(source.each(_count_valid)))
        scale = source.find_scale(runner)
    with runner.part(0.2, 1):
        try:
            return _segment(source, scale, options, cut, stitcher)
        except _TooCoarse:
            return _segment(source, scale, replace(options, max_segments=cut.n_segments), cut, stitcher)


def _segment(source: Source, scale: Scale, options: Options, cut: Cut, stitcher: Stitcher) -> Result:
    runner, tiling, blank, team = stitcher.runner, stitcher.tiling, source.blank(), Team(1)
    plan = Plan.of(options, source.shape, blank.spacing, stitcher.valid / math.prod(source.shape))
    if plan.grid.size * WORKING_BYTES > available_bytes():
        raise MemoryError(
            f'method="regions" needs a working copy of shape {plan.grid.shape} here, which does not fit in memory; '
            "crop the image to its valid pixels, or ask for fewer segments"
        )
    used = describe(plan, options, blank.color_space)

    def labels_of(tree: RegionHierarchy) -> np.ndarray:
        if (cut.n_segments or 0) > len(tree.merges.link) > 0 and options.max_segments != cut.n_segments:
            raise _TooCoarse
        labels, used["tau"], used["min_size"] = tree.partition(**cut._asdict())
        return labels

    if max(plan.block) == 1:  # The image is its own working copy.
        labels = labels_of(build_regions(runner.gather([source.read(tiling.image)])[0], options, team))
        return Result(da.from_array(labels, tiling.chunks), int(labels.max()), stitcher.valid, used, None, 0)

    means = plan.grid.new(VOID, np.float32, blank.channels)
    with runner.part(0, 0.25):
        plan.grid.view(means)[...] = source.shrunk(
            lambda box: task(_means, source.read(box), scale, plan.block), tiling.image, plan.block, runner
        )
    start = start_from(means, scale, plan, team)
    cells = constant(Cells.of(start.atoms.labels, means, plan.grid, plan.block, start.spread))

    def judge(reports: Sequence[Report]) -> list[Parts]:
        firsts = first_rows([report.parts for report in reports])
        wholes, piece, tree = _merge_pieces(reports, firsts, start, plan, used, tiling)
        return verdicts(wholes._replace(key=labels_of(tree).astype(np.int64)), piece, firsts)

    with runner.part(0.25, 1):
        arguments = scale, cells, tiling, stitcher.shelf
        stage = stitcher.stage(
            [task(_enlarge, source.read(box.grown(1)), box, *arguments) for box in tiling.boxes], judge
        )
    return number(stage, used, stitcher)._replace(stage=None)


def _count_valid(pixels: Pixels) -> int:
    return math.prod(pixels.shape) if pixels.valid is None else int(np.count_nonzero(pixels.valid))


def _colors(pixels: Pixels, scale: Scale) -> tuple[np.ndarray, Grid]:
    grid = Grid.plain(pixels.shape)
    return load_colors(pixels, scale, grid, Team(1)), grid


def _means(pixels: Pixels, scale: Scale, block: tuple[int, ...]) -> np.ndarray:
    small = working_grid(pixels.shape, block, 0)
    return small.view(block_means(*_colors(pixels, scale), block, small, Team(1)))


def _enlarge(
    pixels: Pixels, tile: Box, scale: Scale, cells: Cells, tiling: Tiling, shelf: Shelf
) -> tuple[Sheet, Report]:
    outer, (colors, grid) = tile.grown(1), _colors(pixels, scale)
    labels = enlarge(cells, colors, grid, Team(1), outer.start)
    flat = Terrain(np.zeros(grid.size, np.float32), colors, grid, outer)
    pieces, parts, atoms = measure_pieces(labels, flat, tile, with_colors=True)
    shared = np.arange(1, len(atoms))
    seams = cut_seams(pieces, outer, tile, 1, tiling, shared)
    report = Report(parts.take(shared), seams, atoms[1:], touching_pairs(pieces, Team(1)) - 1)
    return Sheet.draw(pieces, parts, shared, Sieve(1), shelf), report


def _merge_pieces(
    reports: Sequence[Report], firsts: np.ndarray, start: Start, plan: Plan, used: dict[str, Any], tiling: Tiling
) -> tuple[Parts, np.ndarray, RegionHierarchy]:
    """Return the whole pieces, the one that each part belongs to, and a hierarchy that has a pixel for each."""
    parts = Parts.joined([report.parts for report in reports])
    wholes, piece = parts.in_order(sew([report.seams for report in reports], firsts, tiling))
    atom_of = np.zeros(len(wholes.key) + 1, np.int32)
    atom_of[piece + 1] = np.concatenate([report.atoms for report in reports])
    ends = [piece[report.pairs + first] + 1 for report, first in zip(reports, firsts, strict=False)]
    patches = Patches(np.pad(wholes.sums, [(1, 0), (0, 0)]), as_pairs(pair_keys(*np.concatenate(ends).T)))
    groups, pieces = without_crumbs(patches, atom_of, start.min_size(plan))
    return wholes, piece, hierarchy_of(groups[1:] if len(piece) else groups, pieces, start, plan, used, Team(1))
