"""The stages of `method="regions"`: a working copy, its atoms, their merges, and all of that at full size."""

import math
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import tally
from tomato_seg.image.colors import load_colors
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.grid import Grid
from tomato_seg.image.options import Options
from tomato_seg.image.paint import relabel
from tomato_seg.image.patches import Patches
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale, find_scale
from tomato_seg.image.smoothing import Edges, axis_sigmas, smooth, smoothing_reach
from tomato_seg.methods.regions import fitted
from tomato_seg.methods.regions.atoms import Atoms, fine_start
from tomato_seg.methods.regions.cues import Graph, measure
from tomato_seg.methods.regions.enlarge import Cells, enlarge
from tomato_seg.methods.regions.filters import REACH
from tomato_seg.methods.regions.hierarchy import PATIENCE, RegionHierarchy, grow_tree
from tomato_seg.methods.regions.merging import merge_regions
from tomato_seg.methods.regions.working import block_for, block_means, normalize, working_grid
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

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
        grid = working_grid(shape, block, max(REACH, smoothing_reach(sigma)))
        sigmas = axis_sigmas(sigma, np.multiply(spacing, block).tolist())
        return cls(block, grid, sigma, sigmas, math.ceil(wanted * SPARE) if max(block) > 1 else wanted)


class Start(NamedTuple):
    """The atoms of a working copy, and what is known of them."""

    atoms: Atoms
    graph: Graph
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
    team.done = 0.2
    atoms = fine_start(smoothed, plan.wanted, plan.grid, team)
    team.done = 0.4
    return Start(atoms, measure(atoms.labels, colors, smoothed, plan.grid, team), spread)


def build_regions(pixels: Pixels, options: Options, team: Team) -> RegionHierarchy:
    """Working copy, atoms, merges, full size."""
    plan = Plan.of(options, pixels.shape, pixels.spacing, 1.0 if pixels.valid is None else pixels.valid.mean())
    plain, is_reduced = Grid.plain(pixels.shape), max(plan.block) > 1
    scale = find_scale(pixels, team)
    colors = load_colors(pixels, scale, plain if is_reduced else plan.grid, team)
    means = block_means(colors, plain, plan.block, plan.grid, team) if is_reduced else colors
    start = start_from(means, scale, plan, team)

    team.done = 0.6
    labels, pieces = start.atoms.labels, None
    if is_reduced:
        enlarged = enlarge(Cells.of(labels, means, plan.grid, plan.block, start.spread), colors, plain, team)
        labels = connected_pieces(enlarged)
        patches = Patches.of(labels, colors, plain, team)
        atom_of = np.zeros(len(patches.sums), np.int32)
        team.split(_note_atoms, 0, labels.size, labels.ravel(), enlarged.ravel(), atom_of, cost=0.1)
        groups, pieces = without_crumbs(patches, atom_of, start.min_size(plan))
        labels = relabel(labels, groups, team)
    return hierarchy_of(labels, pieces, start, plan, describe(plan, options, pixels.color_space), team)


@kernel
def _note_atoms(start: int, stop: int, pieces: np.ndarray, atoms: np.ndarray, atom_of: np.ndarray) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        atom_of[np.uint32(pieces[at])] = atoms[at]


def without_crumbs(patches: Patches, atom_of: np.ndarray, min_size: int) -> tuple[np.ndarray, Pieces]:
    """Return the group of each connected patch of the enlarged atoms once the small ones are absorbed, and those."""
    groups = patches.absorb_small(min_size, grow=True)
    by_size = np.argsort(patches.sizes, kind="stable")
    origins = np.empty(groups.max() + 1, np.int32)
    origins[groups[by_size]] = atom_of[by_size]  # The largest patch of a group is written last.
    whole = patches.grouped(groups)
    return groups, Pieces(origins[1:] - 1, whole.pairs - 1, whole.sizes[1:].copy())


def hierarchy_of(
    labels: np.ndarray, pieces: Pieces | None, start: Start, plan: Plan, parameters: dict[str, Any], team: Team
) -> RegionHierarchy:
    """Merge the atoms, and return the hierarchy of `labels`, which count `pieces` or else the atoms themselves."""
    count = len(start.graph.regions)
    labels -= 1
    if pieces is None:
        pieces = Pieces(np.arange(count, dtype=np.int32), start.graph.pairs.copy(), tally(labels.ravel(), count))
    merges = merge_regions(start.graph, fitted.SCORER, len(plan.block))
    tree, history, reached = grow_tree(merges, count, *pieces)
    plain = Grid.plain(labels.shape)
    return RegionHierarchy(
        merges=tree,
        grid=plain,
        _basins=labels.ravel(),
        _heights=start.atoms.heights,
        _peaks=np.empty(0, np.int32),
        _colors=np.empty((0, plain.size), np.float32),
        _parameters=parameters,
        _history=history,
        _reached=reached,
        _block=plan.block,
        default_tau=default_tau(history.levels),
        default_min_size=start.min_size(plan),
        default_small="merge",
        default_connected=True,
        workers=team.requested,
    )


def default_tau(levels: np.ndarray) -> float:
    """Return the fitted level, or a lower one if no border is far above it, so that structure is never one segment."""
    return min(fitted.TAU, max(round(0.6 * float(levels.max(initial=0)), 2), PATIENCE))


def describe(plan: Plan, options: Options, color_space: str) -> dict[str, Any]:
    """Return the values used, as the options that would give them."""
    used = {"method": "regions", "sigma": plan.sigma, "color_space": color_space}
    return used | ({"max_segments": options.max_segments} if options.max_segments else {})
