"""The pipeline: brightness, a survey of the whole image, local heights, core."""

import math
from typing import Any

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.image.grid import Grid
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.options import Options
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import find_scale
from tomato_seg.image.sweep import sweep
from tomato_seg.methods.peaks.cells import cell_means
from tomato_seg.methods.peaks.recipe import TAU, Recipe
from tomato_seg.methods.peaks.relief import find_heights, load_brightness
from tomato_seg.methods.peaks.survey import Box, survey
from tomato_seg.runtime.threads import Team

WINDOW = 3


def build_peaks(pixels: Pixels, options: Options, team: Team) -> ImageHierarchy:
    """Brightness, survey, heights, core."""
    window = int(options.window or WINDOW)
    scale = find_scale(pixels, team)
    brightness = load_brightness(pixels, scale, options.dark_objects, team)

    def read(box: Box, cell: tuple[int, ...]) -> np.ndarray:
        return cell_means(brightness[box], cell, team)

    team.done = 0.1
    recipe = survey(
        read, pixels.shape, pixels.spacing, options, team, is_selected=pixels.is_selected, is_rgb=scale.is_rgb
    )

    team.done = 0.2
    heights, colors, grid = on_grid(find_heights(brightness, recipe, team), brightness, window)

    team.done = 0.6
    # There is no colour gate, so the sweep needs no channel; cuts use the colours to merge small segments.
    basins, peaks, merges = sweep(heights, colors[:0], math.inf, window, grid, team)
    return ImageHierarchy(
        merges=merges,
        grid=grid,
        _basins=basins,
        _heights=heights,
        _peaks=peaks,
        _colors=colors,
        _parameters={"method": "peaks", **describe(recipe, options), "color_space": pixels.color_space},
        default_tau=TAU,
        default_min_size=recipe.min_size(pixels.shape),
        default_small=default_small(recipe),
        is_log=True,
        workers=team.requested,
    )


def on_grid(heights: np.ndarray, brightness: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray, Grid]:
    """Return the heights and the colours as the sweep takes them, and their grid."""
    grid = Grid.around(heights.shape, [window // 2] * heights.ndim)
    flat, colors = grid.new(np.nan, np.float32), grid.new(VOID, np.float32, 1)
    grid.view(flat)[...] = heights
    np.fmin(brightness, VOID, out=grid.view(colors)[0])
    return flat, colors, grid


def default_small(recipe: Recipe) -> str:
    """Return what becomes of small clusters: a threshold lets specks through, but a given foreground is kept whole."""
    return "discard" if recipe.foreground == "threshold" else "merge"


def describe(recipe: Recipe, options: Options) -> dict[str, Any]:
    """Return the values used, as the options that would give them."""
    return {
        "object_size": recipe.size,
        "sigma": recipe.sigma,
        "height": recipe.height,
        "dark_objects": bool(options.dark_objects),
        "window": int(options.window or WINDOW),
    }
