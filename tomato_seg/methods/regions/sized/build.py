"""The stages of `regions` with an `object_size`: atoms block by block, the local contrast, and the merges."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tomato_seg.core.forest import tally
from tomato_seg.files.memory import TRIFLE, available_bytes
from tomato_seg.image.balance import balanced_scale
from tomato_seg.image.colors import load_colors
from tomato_seg.image.filters import blur, blur_reach
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Options
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.image.smoothing import axis_sigmas
from tomato_seg.image.tiles import Tile, Tiles
from tomato_seg.methods.regions import REGIONS
from tomato_seg.methods.regions.hierarchy import RegionHierarchy
from tomato_seg.methods.regions.sized.atoms import SPECK
from tomato_seg.methods.regions.sized.bands import band_colors
from tomato_seg.methods.regions.sized.blocks import Block, regions_of, stitch, survey, total_coverage
from tomato_seg.methods.regions.sized.contrast import with_contrast
from tomato_seg.methods.regions.sized.merging import join_pieces, merge_atoms
from tomato_seg.methods.regions.sized.plan import Plan
from tomato_seg.methods.regions.tree import join_in_order
from tomato_seg.runtime.checks import check_number

OPTIONS = ("object_size", "sigma", "max_segments")
TAU = 0.5  # The level of a cost of 1.
ATOM_BYTES, ATOM_BYTES_PER_CHANNEL = 350, 10


def build(tiles: Tiles, options: Options) -> Any:
    """Return the hierarchy whose level `TAU` has segments about `object_size` wide."""
    for option in REGIONS.options:
        if option.name not in OPTIONS and not option.is_default(getattr(options, option.name)):
            raise ValueError(f"give object_size or {option.name}, not both")
    check_number("object_size", options.object_size, least=1)
    plan = Plan.of(options.object_size, tiles.shape, tiles.layout.spacing, options.max_segments or 1)
    _check_memory(plan, tiles)
    sigmas = axis_sigmas(options.sigma or 0.0, tiles.layout.spacing)
    used = {name: getattr(options, name) for name in OPTIONS if getattr(options, name)}
    with tiles.progress.part(0, 0.1):
        scale = balanced_scale(tiles)

    def grouping(blocks: list[Block]) -> tuple[list[np.ndarray], Callable[[np.ndarray], RegionHierarchy]]:
        coverage = total_coverage(blocks, plan)
        pieces, borders, firsts = stitch(blocks, plan)
        borders, contrast = with_contrast(pieces, borders, coverage * plan.border_density)
        regions, borders, atom_of = join_pieces(regions_of(pieces), borders)
        sizes = tally(atom_of, len(regions.sizes), pieces.sizes)
        del pieces
        pairs, costs = merge_atoms(regions, borders, plan, tiles.team, tiles.progress)
        about: dict[str, Any] = {"_parameters": used, "_heights": -contrast.astype(np.float32), "_block": plan.cell}
        hierarchy = partial(_hierarchy, pairs=pairs, costs=costs, sizes=sizes, workers=tiles.team.requested, **about)
        return np.split(atom_of + 1, firsts[1:-1]), hierarchy

    with tiles.progress.part(0.1, 1):
        halo = np.add(plan.margin, list(map(blur_reach, sigmas))).tolist()
        step = partial(_survey, scale=scale, sigmas=sigmas, plan=plan)
        return tiles.group_blocks(step, grouping, block=plan.block, halo=halo)


def _check_memory(plan: Plan, tiles: Tiles) -> None:
    atoms = math.prod(tiles.shape) / plan.usual_atom
    need = atoms * (ATOM_BYTES * len(tiles.shape) / 2 + ATOM_BYTES_PER_CHANNEL * tiles.layout.channels)
    if need > TRIFLE and need > available_bytes():
        raise MemoryError(f"so many objects need about {need / 1e9:,.0f} GB of memory; raise object_size, or crop")


def _survey(tile: Tile, pixels: Pixels, scale: Scale, sigmas: list[float], plan: Plan) -> Any:
    valid = np.ones(pixels.shape, bool) if pixels.valid is None else pixels.valid.copy()
    colors = _colors(tile, pixels, valid, scale)
    if any(sigmas):
        colors[~valid] = np.nan
        colors = blur(colors, [*sigmas, 0], tile.team)
    if pixels.valid is not None:
        colors[~valid] = 0
    return survey(colors, valid, tile.box, tile.outer, plan)


def _colors(tile: Tile, pixels: Pixels, valid: np.ndarray, scale: Scale) -> np.ndarray:
    """Return float32 colours, channels last."""
    if not scale.is_rgb:
        return band_colors(pixels.data, valid, scale)
    grid = Grid.plain(pixels.shape)
    return np.stack(list(grid.view(load_colors(pixels, scale, grid, tile.team))), axis=-1)


def _hierarchy(
    labels: np.ndarray, pairs: np.ndarray, costs: np.ndarray, sizes: np.ndarray, **about: Any
) -> RegionHierarchy:
    """Return the hierarchy of `labels`, which count the atoms from 1."""
    odds = np.sqrt(costs)  # They grow about as the width of the segments.
    tree = join_in_order(pairs, odds / (1 + odds), sizes, len(pairs))
    labels -= 1
    return RegionHierarchy(
        merges=tree.links,
        grid=Grid.plain(labels.shape),
        _basins=labels.ravel(),
        _method=REGIONS,
        _history=tree.history,
        _reached=tree.reached,
        has_pixel_heights=False,
        default_tau=TAU,
        default_min_size=SPECK,
        default_small="merge",
        default_connected=True,
        **about,
    )
