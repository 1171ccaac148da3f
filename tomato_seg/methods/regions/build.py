"""The stages of `method="regions"`: a working copy, its atoms, superpixels and objects, and those at full size."""

import math
from collections.abc import Callable
from functools import partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.files.memory import TRIFLE, available_bytes
from tomato_seg.image.balance import balanced_scale
from tomato_seg.image.blocks import block_means, reduced_shape
from tomato_seg.image.colors import load_colors
from tomato_seg.image.fills import label_fills, set_fills_aside
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Options
from tomato_seg.image.patches import COLOR_STEPS, Patches
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.image.smoothing import axis_sigmas, smoothing_reach
from tomato_seg.image.tiles import Local, Tile, Tiles
from tomato_seg.methods.regions import REGIONS
from tomato_seg.methods.regions.atoms import Atoms, find_atoms, regroup
from tomato_seg.methods.regions.enlarge import Cells, enlarge, settle
from tomato_seg.methods.regions.features.maps import Maps
from tomato_seg.methods.regions.features.voting import atom_vectors, usual_tau, vote_again, with_features
from tomato_seg.methods.regions.filters import REACH, Filtered
from tomato_seg.methods.regions.hierarchy import RegionHierarchy, Votes
from tomato_seg.methods.regions.merging import consensus, merge_regions
from tomato_seg.methods.regions.scorer import fitted
from tomato_seg.methods.regions.sums import RegionGraph, measure
from tomato_seg.methods.regions.superpixels import FEWEST, Graph, Superpixels, atom_graph, grow_superpixels
from tomato_seg.methods.regions.tree import PATIENCE, Pieces, grow_tree
from tomato_seg.methods.regions.working import ColorAxes, block_for
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

if TYPE_CHECKING:
    from tomato_seg.methods.regions.features.source import Source

WORKING_BYTES = 100  # Per pixel of the working copy.
SIGMA = 1.0
SPARE = 1.3  # Enlarging loses some atoms.
MANY = 1500  # Among more segments than this, the widest of the usual atoms would be a giant.
SHORT = 0.7  # For a single cut, superpixels stop at this share of its count. Some fall to pieces at full size.
COMPACT_SEGMENTS = 300  # The cells that `compactness` lays out if no count is given.


class Plan(NamedTuple):
    """The working copy of one image."""

    block: tuple[int, ...]
    grid: Grid
    sigmas: list[float]
    segments: int  # that cuts must reach; 0 for the usual
    compactness: float
    parameters: dict[str, Any]

    @classmethod
    def of(cls, options: Options, shape: tuple[int, ...], spacing: tuple[float, ...], valid_share: float) -> "Plan":
        segments, asked, compactness = options.max_segments or 0, options.n_segments or 0, options.compactness or 0.0
        if compactness:
            segments = segments or asked or COMPACT_SEGMENTS
        elif asked > MANY:
            segments = max(segments, asked)
        block = block_for(shape, spacing, valid_share, segments)
        sigma = SIGMA if options.sigma is None else float(options.sigma)
        grid = Grid.around(reduced_shape(shape, block), [max(REACH, smoothing_reach(sigma))] * len(shape))
        if grid.size * WORKING_BYTES > TRIFLE and grid.size * WORKING_BYTES > available_bytes():
            raise MemoryError(
                f'method="regions" needs a working copy of shape {grid.shape} here, which does not fit in memory; '
                "crop the image to its valid pixels, or ask for fewer segments"
            )
        widths = np.multiply(spacing, block)  # That of a single slice must not count as the finest.
        sigmas = axis_sigmas(sigma, np.where(np.equal(shape, 1), widths.max(), widths).tolist())
        given = {name: value for name, value in {"max_segments": segments, "compactness": compactness}.items() if value}
        if isinstance(options.features, str | PathLike):
            given["features"] = fspath(options.features)
        return cls(block, grid, sigmas, segments, compactness, {"sigma": sigma, **given})


class Start(NamedTuple):
    """The atoms of a working copy."""

    plan: Plan
    means: np.ndarray  # of the blocks
    axes: ColorAxes
    image: Filtered
    atoms: Atoms
    graph: Graph
    maps: Maps | None  # of the `features`

    @classmethod
    def of(cls, means: np.ndarray, scale: Scale, plan: Plan, team: Team, features: "Source | None") -> "Start":
        axes = ColorAxes.of(means, scale, team)
        maps = None if features is None else features.maps(plan.grid.view(means), plan.block, team)
        colors = axes.normalize(means, team)
        image = Filtered.of(maps.guiding(colors, plan.grid) if maps else colors, plan.sigmas, plan.grid, team)
        spare = SPARE if max(plan.block) > 1 else 1
        atoms = find_atoms(image, plan.grid, team, plan.segments, spare, plan.compactness)
        return cls(plan, means, axes, image, atoms, atom_graph(atoms, image, plan.grid, team), maps)

    @property
    def min_size(self) -> int:
        """The smallest segment at full size."""
        pixels = math.prod(self.plan.block)
        return self.atoms.min_size if pixels == 1 else max(self.atoms.min_size * pixels // 2, 1)

    def superpixels(self, scorer: np.ndarray, team: Team, enough: int = 0) -> Superpixels:
        compactness = self.plan.compactness
        fewest = max(min(FEWEST, self.plan.segments // 2) if compactness else FEWEST, enough)
        return grow_superpixels(self.graph, self.atoms.cells, scorer, team, fewest=fewest, compactness=compactness)

    def measure(self, superpixels: Superpixels, team: Team) -> RegionGraph:
        return measure(self.labels(superpixels, team), self.atoms, self.image, self.plan.grid, team)

    def labels(self, superpixels: Superpixels, team: Team) -> np.ndarray:
        return regroup(self.atoms.labels, superpixels.of_atom, team)


def working_copy(tiles: Tiles, options: Options) -> tuple[Start, Local, Any]:
    """Return the atoms of the working copy, the colours at full size, and the fill values that were set aside."""
    features = None
    if options.features is not None:
        from tomato_seg.methods.regions.features.source import open_features

        features = open_features(options.features, tiles.layout, tiles.shape)
    with tiles.progress.part(0, 0.15):
        scale = balanced_scale(tiles)
        fills, pixels, valid = set_fills_aside(tiles)  # In the working copy they would change every cue.
    plan = Plan.of(options, tiles.shape, tiles.layout.spacing, valid / math.prod(tiles.shape))
    with tiles.progress.part(0.15, 0.4):
        colors = tiles.map(_load, pixels, scale)
        means = plan.grid.new(VOID, np.float32, tiles.layout.channels)
        plan.grid.view(means)[...] = tiles.reduce(_block_means, colors, plan.block, block=plan.block)
    with tiles.progress.part(0.4, 0.5):
        return Start.of(means, scale, plan, tiles.team, features), colors, fills


def build(tiles: Tiles, options: Options, weights: Callable[[str], np.ndarray] = fitted) -> Any:
    """Working copy, atoms, superpixels, objects, full size. `weights` gives the fitted arrays by name."""
    if options.object_size is not None:
        from tomato_seg.methods.regions.sized import build as sized

        return sized.build(tiles, options)
    start, colors, fills = working_copy(tiles, options)
    plan, is_reduced = start.plan, max(start.plan.block) > 1
    only_count = (options.n_segments or 0) if options.is_only_cut and not options.min_size else 0
    hierarchy = partial(hierarchy_of, start=start, only_count=only_count, weights=weights, team=tiles.team)

    def grouping(patches: Patches, atom_of: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], RegionHierarchy]]:
        groups, pieces = without_crumbs(patches, atom_of, start)
        return groups, lambda labels: hierarchy(labels.ravel(), Grid.plain(labels.shape), pieces)

    with tiles.progress.part(0.5, 1):
        if not is_reduced and not fills:  # The image is its own working copy.
            sizes = start.atoms.named.size.astype(np.int64)
            atoms = Pieces(np.arange(len(sizes), dtype=np.int32), start.graph.pairs, sizes)
            return hierarchy(start.atoms.labels, plan.grid, atoms)
        labels = settle(start.atoms, start.image.colors, plan.grid, tiles.team) if is_reduced else start.atoms.labels
        cells = tiles.share(Cells.of(labels, start.means, plan.grid, plan.block, start.axes.spread))
        enlarged = tiles.map(_enlarge, colors, cells)
        if fills:  # One more atom, which merges last.
            enlarged = tiles.map(label_fills, enlarged, tiles.pixels, fills, len(start.atoms.sums) + 1)
        return tiles.group_pieces(enlarged, grouping)


def _load(tile: Tile, pixels: Pixels, scale: Scale) -> np.ndarray:
    return load_colors(pixels, scale, Grid.plain(pixels.shape), tile.team)


def _block_means(tile: Tile, colors: np.ndarray, block: tuple[int, ...]) -> np.ndarray:
    return block_means(colors, Grid.plain(tile.outer.shape), block, tile.team)


def _enlarge(tile: Tile, colors: np.ndarray, cells: Cells) -> np.ndarray:
    return enlarge(cells, colors, Grid.plain(tile.outer.shape), tile.team, tile.outer.start)


def without_crumbs(patches: Patches, atom_of: np.ndarray, start: Start) -> tuple[np.ndarray, Pieces]:
    """Return the group of each connected patch of the enlarged atoms once the small ones are absorbed, and those."""
    colors = np.pad(start.atoms.colors, ((1, 1), (1, 0)), constant_values=100)  # Nothing is like a fill.
    pixel = (colors * COLOR_STEPS).astype(np.int64)  # What one pixel of each atom adds to the sums.
    pixel[:, 0] = 1
    groups = patches._replace(sums=pixel.take(atom_of, axis=0) * patches.sums).absorb_small(start.min_size, grow=True)
    origins = atom_of.take(_largest(groups, patches.sizes))
    whole = patches.grouped(groups)
    return groups, Pieces(origins[1:] - 1, whole.pairs - 1, whole.sizes[1:].copy())


@kernel
def _largest(groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the largest member of each group, or the last of those."""
    largest = np.full(groups.max() + 1, -1)
    for member, group in enumerate(groups):
        if largest[group] < 0 or sizes[member] >= sizes[largest[group]]:
            largest[group] = member
    return largest


def hierarchy_of(
    basins: np.ndarray,
    grid: Grid,
    pieces: Pieces,
    start: Start,
    only_count: int,
    weights: Callable[[str], np.ndarray],
    team: Team,
) -> RegionHierarchy:
    """Merge the atoms, and return the hierarchy of the `pieces` that `basins` numbers.

    If it will only be cut to a count that superpixels reach, the merges above them are left in no order.
    """
    enough = int(SHORT * only_count)
    superpixels = start.superpixels(weights("superpixels"), team, enough)
    grow = partial(grow_tree, count=len(superpixels.of_atom), pieces=pieces, even=len(superpixels.merges.kept))
    tree = grow(superpixels.merges) if only_count >= len(superpixels.names) else None
    votes, tau, maps = [], float(weights("plain_tau")), start.maps
    if tree is None or np.count_nonzero(tree.links.level >= 1) > only_count:
        if enough and enough == len(superpixels.names):  # They stopped too early.
            return hierarchy_of(basins, grid, pieces, start, 0, weights, team)
        graph = start.measure(superpixels, team)
        votes = team.map(partial(merge_regions, graph), weights("plain"))
        if maps:
            graph = with_features(graph, start.plan.grid.view(start.labels(superpixels, team)), maps, votes)
        if maps and graph.features:
            votes, tau = vote_again(graph, maps.kind, weights("plain"), team), usual_tau(maps.kind)
        tree = grow(superpixels.merges.then(consensus(graph, votes), superpixels.names))
    return RegionHierarchy(
        merges=tree.links,
        grid=grid,
        _basins=basins,
        _heights=-start.plan.grid.view(start.atoms.slopes),
        _method=REGIONS,
        _parameters=start.plan.parameters,
        _history=tree.history,
        _reached=tree.reached,
        _block=start.plan.block,
        _pairs=pieces.pairs,
        _votes=Votes(superpixels, votes, pieces),
        atom_features=maps and atom_vectors(maps, start.plan.grid.view(start.atoms.labels))[pieces.origins],
        default_tau=default_tau(tree.history.levels[tree.history.levels < 1], round(tau, 2)),
        default_min_size=start.min_size,
        default_small="merge",
        default_connected=True,
        workers=team.requested,
    )


def default_tau(levels: np.ndarray, usual: float) -> float:
    """Return the usual level, or a lower one if no border is far above it, so that structure is never one segment."""
    return min(usual, max(round(0.6 * float(levels.max(initial=0)), 2), PATIENCE))
