"""The stages of `method="regions"`: a working copy, its atoms, their merges, and all of that at full size."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import tally
from tomato_seg.density.samples import VOID
from tomato_seg.files.memory import TRIFLE, available_bytes
from tomato_seg.image.balance import balanced_scale
from tomato_seg.image.blocks import block_means, reduced_shape
from tomato_seg.image.colors import load_colors
from tomato_seg.image.fills import label_fills, set_fills_aside
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Options
from tomato_seg.image.patches import Patches
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.image.smoothing import Edges, axis_sigmas, smooth, smoothing_reach
from tomato_seg.image.tiles import LabelTile, Tile, Tiles
from tomato_seg.methods.regions import REGIONS, fitted
from tomato_seg.methods.regions.atoms import Atoms, fine_start
from tomato_seg.methods.regions.cues import RegionGraph, measure
from tomato_seg.methods.regions.enlarge import Cells, enlarge
from tomato_seg.methods.regions.filters import REACH
from tomato_seg.methods.regions.hierarchy import PATIENCE, RegionHierarchy, grow_tree
from tomato_seg.methods.regions.merging import merge_regions
from tomato_seg.methods.regions.working import block_for, normalize
from tomato_seg.runtime.threads import Team

WORKING_BYTES = 100  # Per pixel of the working copy.
SIGMA = 1.0
EDGE = 1.5  # Spreads; colours this far apart do not mix in the smoothing.
SPARE = 1.3  # Enlarging loses some atoms.


class Plan(NamedTuple):
    """The working copy of one image."""

    block: tuple[int, ...]
    grid: Grid
    sigma: float
    sigmas: list[float]
    wanted: int  # the fewest atoms

    @classmethod
    def of(cls, options: Options, shape: tuple[int, ...], spacing: tuple[float, ...], valid_share: float) -> "Plan":
        wanted = options.max_segments or 0
        block = block_for(shape, spacing, valid_share, wanted)
        sigma = SIGMA if options.sigma is None else float(options.sigma)
        grid = Grid.around(reduced_shape(shape, block), [max(REACH, smoothing_reach(sigma))] * len(shape))
        if grid.size * WORKING_BYTES > TRIFLE and grid.size * WORKING_BYTES > available_bytes():
            raise MemoryError(
                f'method="regions" needs a working copy of shape {grid.shape} here, which does not fit in memory; '
                "crop the image to its valid pixels, or ask for fewer segments"
            )
        sigmas = axis_sigmas(sigma, np.multiply(spacing, block).tolist())
        return cls(block, grid, sigma, sigmas, math.ceil(wanted * SPARE) if max(block) > 1 else wanted)


class Start(NamedTuple):
    """The atoms of a working copy, and what is known of them."""

    atoms: Atoms
    graph: RegionGraph
    spread: float

    def min_size(self, plan: Plan) -> int:
        """Return the smallest segment at full size."""
        pixels = math.prod(plan.block)
        return self.atoms.min_size if pixels == 1 else max(self.atoms.min_size * pixels // 2, 1)


class Pieces(NamedTuple):
    """The connected pieces of the atoms at full size, counted from 0."""

    origins: np.ndarray  # the atom of each
    pairs: np.ndarray  # those that touch
    sizes: np.ndarray


def start_from(means: np.ndarray, scale: Scale, plan: Plan, team: Team) -> Start:
    """Find and measure the atoms of the block `means`."""
    colors, spread = normalize(means, scale, team)
    smoothed = smooth(colors.copy(), plan.grid, plan.sigmas, Edges(EDGE, unmix=False), team)
    atoms = fine_start(smoothed, plan.wanted, plan.grid, team)
    return Start(atoms, measure(atoms.labels, colors, smoothed, plan.grid, team), spread)


def build(tiles: Tiles, options: Options, scorer: np.ndarray = fitted.SCORER) -> Any:
    """Working copy, atoms, merges, full size."""
    if options.object_size is not None:
        from tomato_seg.methods.regions.sized import build as sized

        return sized.build(tiles, options)
    with tiles.progress.part(0, 0.15):
        scale = balanced_scale(tiles)
        fills, pixels, valid = set_fills_aside(tiles)  # In the working copy they would change every cue.
    plan = Plan.of(options, tiles.shape, tiles.layout.spacing, valid / math.prod(tiles.shape))
    with tiles.progress.part(0.15, 0.4):
        colors = tiles.map(_load, pixels, scale)
        means = plan.grid.new(VOID, np.float32, tiles.layout.channels)
        plan.grid.view(means)[...] = tiles.reduce(_block_means, colors, plan.block, block=plan.block)
    with tiles.progress.part(0.4, 0.5):
        start = start_from(means, scale, plan, tiles.team)

    used = {"sigma": plan.sigma} | ({"max_segments": options.max_segments} if options.max_segments else {})
    hierarchy = partial(hierarchy_of, start=start, plan=plan, scorer=scorer, parameters=used, team=tiles.team)

    def grouping(patches: Patches, atom_of: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], RegionHierarchy]]:
        groups, pieces = without_crumbs(patches, atom_of, start.min_size(plan))
        return groups, partial(hierarchy, pieces=pieces)

    with tiles.progress.part(0.5, 1):
        if max(plan.block) == 1 and not fills:  # The image is its own working copy.
            return hierarchy(start.atoms.labels, pieces=None)
        cells = tiles.share(Cells.of(start.atoms.labels, means, plan.grid, plan.block, start.spread))
        labels = tiles.map(_enlarge, colors, cells)
        if fills:  # One more atom, which merges last.
            labels = tiles.map(label_fills, labels, tiles.pixels, fills, len(start.graph.regions) + 1)
        return tiles.group_pieces(labels, grouping)


def _load(tile: Tile, pixels: Pixels, scale: Scale) -> np.ndarray:
    return load_colors(pixels, scale, Grid.plain(pixels.shape), tile.team)


def _block_means(tile: Tile, colors: np.ndarray, block: tuple[int, ...]) -> np.ndarray:
    return block_means(colors, Grid.plain(tile.outer.shape), block, tile.team)


def _enlarge(tile: Tile, colors: np.ndarray, cells: Cells) -> LabelTile:
    grid = Grid.plain(tile.outer.shape)
    return LabelTile(enlarge(cells, colors, grid, tile.team, tile.outer.start), colors, grid)


def without_crumbs(patches: Patches, atom_of: np.ndarray, min_size: int) -> tuple[np.ndarray, Pieces]:
    """Return the group of each connected patch of the enlarged atoms once the small ones are absorbed, and those."""
    groups = patches.absorb_small(min_size, grow=True)
    by_size = np.argsort(patches.sizes, kind="stable")
    origins = np.empty(groups.max() + 1, np.int32)
    origins[groups[by_size]] = atom_of[by_size]  # The largest patch of a group is written last.
    whole = patches.grouped(groups)
    return groups, Pieces(origins[1:] - 1, whole.pairs - 1, whole.sizes[1:].copy())


def hierarchy_of(
    labels: np.ndarray,
    pieces: Pieces | None,
    start: Start,
    plan: Plan,
    scorer: np.ndarray,
    parameters: dict[str, Any],
    team: Team,
) -> RegionHierarchy:
    """Merge the atoms, and return the hierarchy of `labels`, which count `pieces` or else the atoms themselves."""
    count = len(start.graph.regions)
    labels -= 1
    if pieces is None:
        pieces = Pieces(np.arange(count, dtype=np.int32), start.graph.pairs.copy(), tally(labels.ravel(), count))
    merges = merge_regions(start.graph, scorer, len(plan.block))
    tree, history, reached = grow_tree(merges, count + 1, *pieces)
    plain = Grid.plain(labels.shape)
    return RegionHierarchy(
        merges=tree,
        grid=plain,
        _basins=labels.ravel(),
        _heights=start.atoms.heights,
        _method=REGIONS,
        _parameters=parameters,
        _history=history,
        _reached=reached,
        _block=plan.block,
        default_tau=default_tau(history.levels[history.levels < 1]),
        default_min_size=start.min_size(plan),
        default_small="merge",
        default_connected=True,
        workers=team.requested,
    )


def default_tau(levels: np.ndarray) -> float:
    """Return the fitted level, or a lower one if no border is far above it, so that structure is never one segment."""
    return min(fitted.TAU, max(round(0.6 * float(levels.max(initial=0)), 2), PATIENCE))
