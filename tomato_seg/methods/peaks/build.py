"""The pipeline: brightness, a survey of the whole image, local heights, core."""

from typing import Any

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.image.box import Box
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Defaults, Options
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale, find_scale
from tomato_seg.image.sweep import PixelGraph
from tomato_seg.image.tiles import About, HeightTile, Tile, Tiles
from tomato_seg.methods.peaks import PEAKS
from tomato_seg.methods.peaks.cells import cell_means
from tomato_seg.methods.peaks.recipe import TAU, Recipe
from tomato_seg.methods.peaks.relief import find_heights, load_brightness
from tomato_seg.methods.peaks.survey import survey

WINDOW = 3
SPIKE_HALO = 2  # Hot pixels are judged by their neighbours, and only where there are three pixels a side.


def build(tiles: Tiles, options: Options) -> Any:
    """Brightness, survey, heights, core."""
    window, layout = options.window or WINDOW, tiles.layout
    with tiles.progress.part(0, 0.1):
        scale = find_scale(tiles)
        brightness = tiles.map(_brightness, tiles.pixels, scale, options.dark_objects, halo=SPIKE_HALO)

    def read(slices: tuple[slice, ...], cell: tuple[int, ...]) -> np.ndarray:
        return tiles.reduce(_means, brightness, cell, block=cell, box=Box.of(slices, tiles.shape))

    with tiles.progress.part(0.1, 0.3):
        recipe = survey(
            read, tiles.shape, layout.spacing, options, tiles.team, is_selected=layout.is_selected, is_rgb=scale.is_rgb
        )
    with tiles.progress.part(0.3, 0.7):
        heights = tiles.map(_heights, brightness, recipe, window, halo=recipe.reach)
    defaults = Defaults(TAU, recipe.min_size(tiles.shape), default_small(recipe))
    with tiles.progress.part(0.7, 1):
        return tiles.cluster(heights, PixelGraph(window), About(PEAKS, describe(recipe, options), defaults, True))


def _brightness(tile: Tile, pixels: Pixels, scale: Scale, dark_objects: bool) -> np.ndarray:
    return load_brightness(pixels, scale, dark_objects, tile.team)


def _means(tile: Tile, brightness: np.ndarray, cell: tuple[int, ...]) -> np.ndarray:
    return cell_means(brightness[tile.own], cell, tile.team)


def _heights(tile: Tile, brightness: np.ndarray, recipe: Recipe, window: int) -> HeightTile:
    heights = find_heights(brightness, recipe, tile.team, tile.outer.start)
    return HeightTile(*on_grid(heights[tile.own], brightness[tile.own], window), tile.box)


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
