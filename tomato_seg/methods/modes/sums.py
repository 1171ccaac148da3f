"""The densities that sum Gaussians, over anchors or over all colours. A photograph needs neither, so they load late."""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.gaussian import exact_density
from tomato_seg.density.samples import VOID
from tomato_seg.density.spread import Fence, Spread
from tomato_seg.density.subsample import AnchorDensity, Sample, sampled_share
from tomato_seg.image.grid import Grid
from tomato_seg.image.tiles import Local, Tile, Tiles
from tomato_seg.methods.modes.recipe import Recipe
from tomato_seg.runtime.threads import Team


class ExactSum(NamedTuple):
    """The density of the very colours at which it is evaluated, so it needs them all in one tile."""

    bandwidth: float

    def at(self, colors: np.ndarray, team: Team) -> np.ndarray:
        density, valid = np.full(colors.shape[1], np.nan, np.float32), colors[0] < VOID
        if valid.any():
            density[valid] = exact_density(colors.compress(valid, axis=1).T, self.bandwidth, team)
        return density


def estimate_by_sums(tiles: Tiles, colors: Local, recipe: Recipe, spread: Spread, fence: Fence) -> ExactSum | Local:
    """Return what gives the density `at` the colours of any tile."""
    if recipe.density == "exact":
        return ExactSum(recipe.bandwidth)

    def finish(sample: Sample, team: Team) -> tuple[AnchorDensity, None]:
        return sample.density(recipe.bandwidth, team, flann=recipe.density == "ann"), None

    return tiles.fold(_sample, colors, fence, sampled_share(spread), finish=finish)[0]


def _sample(tile: Tile, colors: tuple[np.ndarray, Grid], fence: Fence, share: float) -> Sample:
    values, grid = colors
    own = grid.view(values)[(slice(None), *tile.own)]
    return Sample.of(own, fence.holds(own), tile.box.start, tile.box.whole, share)
