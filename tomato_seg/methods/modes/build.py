"""`method="modes"`: the paper's pipeline."""

from typing import Any

import numpy as np

from tomato_seg.density.lattice import bounds, lattice_density
from tomato_seg.density.samples import VOID
from tomato_seg.density.spread import Spread, measure_spread
from tomato_seg.image.colors import load_colors
from tomato_seg.image.grid import Grid
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.options import Options
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import find_scale
from tomato_seg.image.smoothing import smooth
from tomato_seg.image.sweep import sweep
from tomato_seg.methods.modes.recipe import MIN_SIZE, Neighborhood, Recipe
from tomato_seg.runtime.threads import Team


def build_modes(pixels: Pixels, options: Options, team: Team) -> ImageHierarchy:
    """Colour, density, graph, core."""
    near = Neighborhood.of(options, pixels.shape, pixels.spacing)
    grid = near.grid(pixels.shape)
    scale = find_scale(pixels, team)
    colors = load_colors(pixels, scale, grid, team)
    spread = measure_spread(colors, scale.fence, team, in_rows=grid.width > 1)
    recipe = Recipe.choose(options, spread, scale)

    team.done = 0.1
    colors = smooth(colors, grid, near.sigmas, recipe.edges, team)

    team.done = 0.3
    recipe = recipe.with_lattice(options, spread, lambda lattice: bounds(colors, lattice, team))
    if recipe.density == "given":
        heights = given_heights(options.density, pixels, grid)
    else:
        heights = _estimate(colors, grid, spread, recipe, team)
        to_heights(heights, None if options.log_density else np.fmax.reduce(heights), team)

    team.done = 0.5
    basins, peaks, merges = sweep(heights, colors, recipe.threshold, near.window, grid, team)
    return ImageHierarchy(
        merges=merges,
        grid=grid,
        _basins=basins,
        _heights=heights,
        _peaks=peaks,
        _colors=colors,
        _gate=recipe.threshold,
        _parameters={"method": "modes", **recipe.describe(options, near, scale), "color_space": pixels.color_space},
        default_tau=recipe.tau,
        default_min_size=MIN_SIZE,
        is_log=options.log_density and recipe.density != "given",
        workers=team.requested,
    )


def _estimate(colors: np.ndarray, grid: Grid, spread: Spread, recipe: Recipe, team: Team) -> np.ndarray:
    """Return the density of colours at each position; NaN where it is void."""
    if recipe.lattice is not None:
        return lattice_density(colors, recipe.lattice, team)
    from tomato_seg.density.ann import ann_density
    from tomato_seg.density.gaussian import exact_density
    from tomato_seg.density.subsample import Sample, sampled_share

    if recipe.density == "ann" and (share := sampled_share(spread)) < 1:
        sample = Sample.of(grid.view(colors), [0] * grid.ndim, grid.shape, share)
        return sample.pools(recipe.bandwidth, team).at(colors, team)
    density = np.full(colors.shape[1], np.nan, np.float32)
    valid = colors[0] < VOID
    if valid.any():
        estimator = ann_density if recipe.density == "ann" else exact_density
        density[valid] = estimator(colors.compress(valid, axis=1).T, recipe.bandwidth, team)
    return density


def to_heights(density: np.ndarray, top: float | None, team: Team) -> None:
    """Turn a density, in place, into its logarithm or, if its `top` is given, into a share of that."""

    def convert(start: int, stop: int) -> None:
        part = density[start:stop]
        np.log(part, out=part) if top is None else np.divide(part, top, out=part)

    team.split(convert, 0, len(density), cost=0.1)


def given_heights(density: Any, pixels: Pixels, grid: Grid) -> np.ndarray:
    values = np.asarray(density)
    if values.shape != pixels.shape or values.dtype.kind not in "biuf":
        raise ValueError(f"density must be an array of numbers of the image's spatial shape {pixels.shape}")
    valid = True if pixels.valid is None else pixels.valid
    if not np.isfinite(values).all(where=valid):
        raise ValueError("density must be finite at every pixel that is not masked")
    heights = grid.new(np.nan, np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)
    grid.view(heights)[...] = np.where(valid, values, np.nan)
    return heights
