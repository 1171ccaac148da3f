"""The paper's pipeline: colour, density, graph, core."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.counts import Counts
from tomato_seg.density.lattice import Lattice
from tomato_seg.density.samples import VOID
from tomato_seg.density.spread import LAG, Fence, Spread, moments, robust_spread, spread_of
from tomato_seg.image.balance import balanced_scale
from tomato_seg.image.colors import load_colors
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Defaults, Options
from tomato_seg.image.outlines import sharpen_outlines
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.plateaus import WIDTH, SmallSteps
from tomato_seg.image.scale import Scale
from tomato_seg.image.smoothing import Edges, smooth
from tomato_seg.image.sweep import PixelGraph
from tomato_seg.image.tiles import About, HeightTile, Local, Tile, Tiles
from tomato_seg.methods.modes import MODES
from tomato_seg.methods.modes.recipe import MIN_SIZE, STEPPED, Neighborhood, Recipe, given_units


class Colors(NamedTuple):
    """The colours of a tile."""

    values: np.ndarray
    grid: Grid


def build(tiles: Tiles, options: Options) -> Any:
    """Return the hierarchy of the modes of an image's colours."""
    given = None if isinstance(options.density, str) else tiles.aligned("density", options.density)
    near = Neighborhood.of(options, tiles.shape, tiles.layout.spacing)
    tiles.keep_margins((np.add(near.outline_reach, near.reach) + near.window - 1).tolist())
    with tiles.progress.part(0, 0.03):
        scale = balanced_scale(tiles, given_units(options, tiles.layout))
    with tiles.progress.part(0.03, 0.12):
        colors = tiles.map(_load, tiles.pixels, scale, near)
        spread = _steadied(_find_spread(tiles, colors, scale.fence), scale, tiles)
        recipe = Recipe.choose(options, spread, scale)
        if spread.changes < STEPPED:
            steps = tiles.gather(_small_steps, colors, recipe.small_steps(scale, tiles.layout), halo=WIDTH)
            recipe = recipe.with_border(options, SmallSteps.add(*steps).finest_border)

    with tiles.progress.part(0.12, 0.4):
        colors = tiles.map(_sharpen, colors, near, recipe.steep, halo=near.outline_reach)
        colors = tiles.map(_smooth, colors, near, recipe.edges, halo=near.reach)
        if given is None:
            recipe, density = _find_density(tiles, colors, recipe, options, spread, scale)
            top = None if options.log_density else np.fmax.reduce(tiles.gather(_top, density))
            heights = tiles.map(_scaled, density, top)
        else:
            heights = tiles.map(_given_heights, colors, given)

    is_log = options.log_density and given is None
    about = About(MODES, recipe.describe(options, near, scale), Defaults(recipe.tau, MIN_SIZE), is_log)
    with tiles.progress.part(0.4, 1):
        return tiles.cluster(heights, PixelGraph(near.window, recipe.threshold), about)


def _load(tile: Tile, pixels: Pixels, scale: Scale, near: Neighborhood) -> Colors:
    grid = near.grid(pixels.shape)
    return Colors(load_colors(pixels, scale, grid, tile.team), grid)


def _find_spread(tiles: Tiles, colors: Local, fence: Fence) -> Spread:
    halo = [0] * (len(tiles.shape) - 1) + [LAG]
    return robust_spread(lambda box: spread_of(tiles.gather(_moments, colors, box, halo=halo), box), fence)


def _steadied(spread: Spread, scale: Scale, tiles: Tiles) -> Spread:
    """Return the spread with the size, in the image's own values, that it has had of late."""
    size = spread.total * float(scale.units.min())
    usual = tiles.steady.median("spread", size)
    return spread._replace(variances=spread.variances * (usual / size) ** 2) if size and usual else spread


def _moments(tile: Tile, colors: Colors, fence: Fence) -> np.ndarray:
    """Return the moments of the tile's own colours, with the steps that lead from them across its right-hand seam."""
    values, grid = colors
    view, columns = grid.view(values), tile.own[-1]
    view[..., : columns.start] = VOID
    total = moments(values if grid.width > 1 else _in_rows(view), fence, tile.team, in_rows=True)
    if columns.stop == grid.width:
        return total
    return total - moments(_in_rows(view[..., columns.stop :]), fence, tile.team, in_rows=True)


def _in_rows(view: np.ndarray) -> np.ndarray:
    """Return flat colours with a void one after each row."""
    return np.pad(view, [(0, 0)] * (view.ndim - 1) + [(0, 1)], constant_values=VOID).reshape(len(view), -1)


def _small_steps(tile: Tile, colors: Colors, bounds: tuple[float, float]) -> SmallSteps:
    own = np.zeros(colors.grid.size, bool)
    colors.grid.view(own)[tile.own] = True
    return SmallSteps.of(*colors, own, bounds, tile.team)


def _sharpen(tile: Tile, colors: Colors, near: Neighborhood, steep: float) -> Colors:
    sharpen_outlines(*colors, near.outline_reach, steep, tile.team)
    return colors


def _smooth(tile: Tile, colors: Colors, near: Neighborhood, edges: Edges) -> Colors:
    values = smooth(*colors, near.sigmas, edges, tile.team)
    for strip in tile.margins():  # Smoothed without all their neighbours, these may lie off the lattice.
        colors.grid.view(values)[(slice(None), *strip)] = VOID
    return Colors(values, colors.grid)


def _find_density(
    tiles: Tiles, colors: Local, recipe: Recipe, options: Options, spread: Spread, scale: Scale
) -> tuple[Recipe, Local]:
    """Return the final recipe, and a `HeightTile` of the density for each tile."""
    estimate = None

    def count_on(centered: Lattice) -> np.ndarray:
        nonlocal estimate
        estimate, bounds = tiles.fold(_count, colors, centered, finish=lambda counts, team: counts.finish(team))
        return bounds

    recipe = recipe.with_lattice(options, spread, scale, count_on)
    if recipe.lattice is None:
        from tomato_seg.methods.modes.sums import estimate_by_sums

        estimate = estimate_by_sums(tiles, colors, recipe, spread, scale.fence)
    return recipe, tiles.map(_density_at, colors, estimate)


def _count(tile: Tile, colors: Colors, centered: Lattice) -> Counts:
    return Counts.of(colors.values, centered, tile.team)


def _density_at(tile: Tile, colors: Colors, estimate: Any) -> HeightTile:
    return HeightTile(estimate.at(colors.values, tile.team), *colors, tile.outer)


def _top(_: Tile, density: HeightTile) -> np.float32:
    return np.fmax.reduce(density.heights)


def _scaled(tile: Tile, density: HeightTile, top: float | None) -> HeightTile:
    """Turn a density, in place, into its logarithm or, if its `top` is given, into a share of that."""

    def convert(start: int, stop: int) -> None:
        part = density.heights[start:stop]
        np.log(part, out=part) if top is None else np.divide(part, top, out=part)

    tile.team.split(convert, 0, len(density.heights), cost=0.1)
    return density


def _given_heights(tile: Tile, colors: Colors, values: np.ndarray) -> HeightTile:
    grid, valid = colors.grid, colors.grid.view(colors.values[0]) < VOID
    if not np.isfinite(values).all(where=valid):
        raise ValueError("density must be finite at every pixel that is not masked")
    heights = grid.new(np.nan, np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)
    grid.view(heights)[...] = np.where(valid, values, np.nan)
    return HeightTile(heights, *colors, tile.outer)
