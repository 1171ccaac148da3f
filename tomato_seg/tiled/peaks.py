"""`method="peaks"` on tiles: a survey from reduced samples, heights from tiles with a wide margin, then the sweep."""

import math

import numpy as np

from tomato_seg.image.options import Options
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.methods.peaks.build import WINDOW, default_small, describe, on_grid
from tomato_seg.methods.peaks.cells import cell_means
from tomato_seg.methods.peaks.recipe import TAU, Recipe
from tomato_seg.methods.peaks.relief import find_heights, load_brightness
from tomato_seg.methods.peaks.survey import survey
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Box
from tomato_seg.tiled.graph import Task, step, task
from tomato_seg.tiled.labels import Cut, Result, number, stitch
from tomato_seg.tiled.source import Source
from tomato_seg.tiled.stitcher import Stitcher
from tomato_seg.tiled.terrain import Terrain

SPIKE_MARGIN = 2  # Hot pixels are judged by their neighbours, and only where there are three pixels a side.


def segment_peaks(source: Source, options: Options, cut: Cut, stitcher: Stitcher) -> Result:
    """Brightness, survey, heights, core."""
    runner, blank, window = stitcher.runner, source.blank(), int(options.window or WINDOW)
    with runner.part(0, 0.05):
        scale = source.find_scale(runner)

    def brightness(box: Box) -> Task:
        outer = box.grown(SPIKE_MARGIN)
        return step(_brightness, source.read(outer), box.inside(outer), scale, options.dark_objects)

    def read(slices: tuple[slice, ...], cell: tuple[int, ...]) -> np.ndarray:
        return source.shrunk(
            lambda box: task(_means, brightness(box), cell), Box.of(slices, source.shape), cell, runner
        )

    with runner.part(0.05, 0.15):
        recipe = survey(
            read, source.shape, blank.spacing, options, Team(1), is_selected=blank.is_selected, is_rgb=scale.is_rgb
        )

    def terrain(box: Box) -> Task:
        outer = box.grown(recipe.reach)
        return step(_terrain, brightness(outer), outer, box, recipe, window)

    cut = cut.with_defaults(TAU, recipe.min_size(source.shape), default_small(recipe), False)
    with runner.part(0.15, 1):
        stage = stitch(terrain, window, math.inf, cut, stitcher)
    used = {"method": "peaks", **describe(recipe, options), "color_space": blank.color_space}
    return number(stage, used | {"tau": cut.tau, "min_size": cut.min_size}, stitcher)


def _brightness(pixels: Pixels, slices: tuple[slice, ...], scale: Scale, dark_objects: bool) -> np.ndarray:
    return np.ascontiguousarray(load_brightness(pixels, scale, dark_objects, Team(1))[slices])


def _means(brightness: np.ndarray, cell: tuple[int, ...]) -> np.ndarray:
    return cell_means(brightness, cell, Team(1))


def _terrain(brightness: np.ndarray, outer: Box, box: Box, recipe: Recipe, window: int) -> Terrain:
    heights = find_heights(brightness, recipe, Team(1), outer.start)
    return Terrain(*on_grid(heights[box.inside(outer)], brightness[box.inside(outer)], window), box)
