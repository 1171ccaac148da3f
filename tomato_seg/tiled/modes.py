"""`method="modes"` on tiles: passes for the spread and the density of the colours, then the sweep."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.lattice import Lattice
from tomato_seg.density.samples import VOID
from tomato_seg.density.spread import LAG, Fence, Spread, moments, robust_spread, spread_of
from tomato_seg.density.subsample import Pools, Sample, sampled_share
from tomato_seg.image.colors import load_colors
from tomato_seg.image.grid import Grid
from tomato_seg.image.options import Options
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.image.smoothing import Edges, smooth, smoothing_reach
from tomato_seg.methods.modes.build import given_heights, to_heights
from tomato_seg.methods.modes.recipe import MIN_SIZE, Neighborhood, Recipe
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Box
from tomato_seg.tiled.density import Counts, Field
from tomato_seg.tiled.graph import Task, step, task
from tomato_seg.tiled.labels import Cut, Result, number, stitch
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.source import Lazy, Source
from tomato_seg.tiled.stitcher import Stitcher
from tomato_seg.tiled.terrain import Surveyor, Terrain


class Colors(NamedTuple):
    """The smoothed colours on the grid of a `box`."""

    values: np.ndarray
    grid: Grid
    box: Box


class Smoother(NamedTuple):
    """How a box of the source becomes colours."""

    source: Source
    scale: Scale
    near: Neighborhood
    edges: Edges

    def outer(self, box: Box) -> Box:
        return box.grown([smoothing_reach(sigma) for sigma in self.near.sigmas])

    def __call__(self, box: Box) -> Task:
        """Return a task that gives `Colors` which are right in `box`, and void around it."""
        outer = self.outer(box)
        return step(_smooth, self.source.read(outer), outer, box, self.scale, self.near, self.edges)


def segment_modes(source: Source, options: Options, cut: Cut, stitcher: Stitcher) -> Result:
    """Colour, density, graph, core."""
    if isinstance(options.density, str) and options.density == "exact":
        raise ValueError('density="exact" compares all pairs of pixels, which cannot work on tiles; use "auto"')
    given = None if isinstance(options.density, str) else Lazy.of_pixels("density", options.density, source.shape)
    runner, blank = stitcher.runner, source.blank()
    near = Neighborhood.of(options, source.shape, blank.spacing)
    if runner.client is None:  # The workers of a cluster could not share them.
        source = source.with_rims([smoothing_reach(sigma) + near.window - 1 for sigma in near.sigmas], stitcher.shelf)
    with runner.part(0, 0.03):
        scale = source.find_scale(runner)
    with runner.part(0.03, 0.12):
        spread = _find_spread(source, scale, runner)
    recipe = Recipe.choose(options, spread, scale)
    smoother = Smoother(source, scale, near, recipe.edges)

    survey: Surveyor = partial(_survey_given, smoother, given)
    if given is None:
        with runner.part(0.12, 0.35):
            recipe, density = _find_density(smoother, recipe, options, spread, runner)
            top = None
            if not options.log_density:
                top = np.fmax.reduce(runner.gather([task(_top, smoother(box), density) for box in source.tiling.boxes]))
        survey = lambda box: step(_terrain, smoother(box), density, top)  # noqa: E731

    cut = cut.with_defaults(recipe.tau, MIN_SIZE, "discard", False)
    with runner.part(0.35, 1):
        stage = stitch(survey, near.window, recipe.threshold, cut, stitcher)
    used = {"method": "modes", **recipe.describe(options, near, scale), "color_space": blank.color_space}
    return number(stage, used | {"tau": cut.tau, "min_size": cut.min_size}, stitcher)


def _find_spread(source: Source, scale: Scale, runner: Runner) -> Spread:
    """Return the robust spread of the image's colours."""

    def measure(fence: Fence) -> Spread:
        tasks = []
        for box in source.tiling.boxes:
            wider = Box(box.start, (*box.stop[:-1], min(box.stop[-1] + LAG, box.whole[-1])), box.whole)
            tasks.append(task(_moments, source.read(wider), box.shape[-1], scale, fence))
        return spread_of(runner.gather(tasks), fence)

    return robust_spread(measure, scale.fence)


def _moments(pixels: Pixels, width: int, scale: Scale, fence: Fence) -> np.ndarray:
    """Return the moments of the first `width` columns. Further ones serve only for the steps across the seam."""
    grid, team = Grid.around(pixels.shape, [0] * (len(pixels.shape) - 1) + [1]), Team(1)
    colors = load_colors(pixels, scale, grid, team)
    rim = grid.view(colors)[..., width:]
    beyond = np.pad(rim, [(0, 0)] * grid.ndim + [(0, LAG)], constant_values=VOID).reshape(len(colors), -1)
    return moments(colors, fence, team, in_rows=grid.width > 1) - moments(beyond, fence, team, in_rows=True)


def _smooth(pixels: Pixels, outer: Box, box: Box, scale: Scale, near: Neighborhood, edges: Edges) -> Colors:
    grid, team = near.grid(pixels.shape), Team(1)
    colors = smooth(load_colors(pixels, scale, grid, team), grid, near.sigmas, edges, team)
    for strip in outer.around(box):  # Smoothed without all their neighbours, these may lie off the lattice.
        grid.view(colors)[(slice(None), *strip)] = VOID
    return Colors(colors, grid, outer)


def _find_density(
    smoother: Smoother, recipe: Recipe, options: Options, spread: Spread, runner: Runner
) -> tuple[Recipe, Task]:
    """Return the final recipe, and the density as a `Field` or as `Pools`."""
    boxes, fields = smoother.source.tiling.boxes, []

    def measure(centered: Lattice) -> np.ndarray:
        field, bounds = runner.fold(Counts.add, [task(_count, smoother(box), centered) for box in boxes], Counts.finish)
        fields.append(field)
        return bounds

    recipe = recipe.with_lattice(options, spread, measure)
    if recipe.lattice is not None:
        return recipe, fields[-1]
    samples = [task(_sample, smoother(box), box, sampled_share(spread)) for box in boxes]
    return recipe, runner.fold(Sample.add, samples, partial(_pools, bandwidth=recipe.bandwidth))[0]


def _count(colors: Colors, centered: Lattice) -> Counts:
    return Counts.of(colors.values, centered)


def _sample(colors: Colors, tile: Box, share: float) -> Sample:
    return Sample.of(
        colors.grid.view(colors.values)[(slice(None), *tile.inside(colors.box))], tile.start, tile.whole, share
    )


def _pools(sample: Sample, bandwidth: float) -> tuple[Pools, None]:
    return sample.pools(bandwidth, Team(1)), None


def _top(colors: Colors, density: Field | Pools) -> np.float32:
    return np.fmax.reduce(density.at(colors.values, Team(1)))


def _terrain(colors: Colors, density: Field | Pools, top: float | None) -> Terrain:
    heights = density.at(colors.values, Team(1))
    to_heights(heights, top, Team(1))
    return Terrain(heights, *colors)


def _survey_given(smoother: Smoother, given: Any, box: Box) -> Task:
    return step(_given_terrain, smoother(box), given.read(smoother.outer(box).slices))


def _given_terrain(colors: Colors, values: np.ndarray) -> Terrain:
    valid = colors.grid.view(colors.values[0]) < VOID
    return Terrain(given_heights(values, Pixels(values[..., None], valid, "raw", (), None), colors.grid), *colors)
