"""The stages of `method="regions"`: a working copy, its atoms, superpixels and objects, and those at full size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tomato_seg.image.fills import label_fills
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Options
from tomato_seg.image.patches import Patches
from tomato_seg.image.tiles import Tile, Tiles
from tomato_seg.methods.regions import REGIONS
from tomato_seg.methods.regions.enlarge import Cells, enlarge, settle
from tomato_seg.methods.regions.features.voting import atom_vectors, usual_tau, vote_again, with_features
from tomato_seg.methods.regions.hierarchy import RegionHierarchy, Votes
from tomato_seg.methods.regions.merging import consensus, merge_regions
from tomato_seg.methods.regions.pieces import Pieces, join_crumbs
from tomato_seg.methods.regions.scorer import fitted
from tomato_seg.methods.regions.start import Start, working_copy
from tomato_seg.methods.regions.tree import PATIENCE, grow_tree
from tomato_seg.runtime.threads import Team

SHORT = 0.7  # For a single cut, superpixels stop at this share of its count. Some fall to pieces at full size.


def build(tiles: Tiles, options: Options) -> Any:
    """Return the hierarchy of an image."""
    if options.object_size is not None:
        from tomato_seg.methods.regions.sized import build as sized

        return sized.build(tiles, options)
    start, colors, fills = working_copy(tiles, options)
    plan, is_reduced = start.plan, max(start.plan.block) > 1
    only_count = (options.n_segments or 0) if options.is_only_cut and not options.min_size else 0
    hierarchy = partial(hierarchy_of, start=start, only_count=only_count, team=tiles.team)

    def grouping(patches: Patches, atom_of: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], RegionHierarchy]]:
        groups, pieces = join_crumbs(patches, atom_of, start.atoms.colors, start.min_size)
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


def _enlarge(tile: Tile, colors: np.ndarray, cells: Cells) -> np.ndarray:
    return enlarge(cells, colors, Grid.plain(tile.outer.shape), tile.team, tile.outer.start)


def hierarchy_of(
    basins: np.ndarray, grid: Grid, pieces: Pieces, start: Start, only_count: int, team: Team
) -> RegionHierarchy:
    """Merge the atoms, and return the hierarchy of the `pieces` that `basins` numbers.

    If it will only be cut to a count that superpixels reach, the merges above them are left in no order.
    """
    enough = int(SHORT * only_count)
    superpixels = start.superpixels(fitted("superpixels"), team, enough)
    grow = partial(grow_tree, count=len(superpixels.of_atom), pieces=pieces, even=len(superpixels.merges.kept))
    tree = grow(superpixels.merges) if only_count >= len(superpixels.names) else None
    votes, tau, maps = [], float(fitted("plain_tau")), start.maps
    if tree is None or np.count_nonzero(tree.links.level >= 1) > only_count:
        if enough and enough == len(superpixels.names):  # They stopped too early.
            return hierarchy_of(basins, grid, pieces, start, 0, team)
        graph = start.measure(superpixels, team)
        votes = team.map(partial(merge_regions, graph), fitted("plain"))
        if maps:
            graph = with_features(graph, start.plan.grid.view(start.labels(superpixels, team)), maps, votes)
        if maps and graph.features:
            votes, tau = vote_again(graph, maps.kind, fitted("plain"), team), usual_tau(maps.kind)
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
