"""The local stages: from pixels to brightness, to a foreground, and to the heights whose peaks are objects.

Together they look no further than `Recipe.reach`, so a tile with that halo gets the same bits as the whole image.
"""

from collections.abc import Sequence

import numpy as np

from tomato_seg.image.colors import load_colors
from tomato_seg.image.grid import Grid
from tomato_seg.image.peaks.cells import cell_means, interpolate
from tomato_seg.image.peaks.filters import blur, dilate, distance, erode
from tomato_seg.image.peaks.recipe import GROUND_SIGMA, ROUNDING, Recipe
from tomato_seg.image.peaks.spikes import without_spikes
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import RAW_SPAN, Scale
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32

EDGE = 0.52  # An object ends at this share of the way from the background to the nearby top.
# In typical contrasts.
FAINTEST = 0.2  # The lowest threshold, which leaves out haze.
BRIGHTEST = 4.0  # The highest top, so that a bright speck does not cut away the object around it.
LIFT = 0.1  # Added to the brightness, so that its logarithm stays calm near the background.
# In deviations of the noise.
NOISE_FLOOR = 2.0  # The lowest threshold.
SIGNIFICANT = 5.0  # The lowest top.
NOISE_LIFT = 10.0  # Added to the brightness, so that noise makes no prominent peak,
LONE_NOISE_LIFT = 60.0  # and more where no distance steadies it.


def load_brightness(pixels: Pixels, scale: Scale, dark_objects: bool, team: Team) -> np.ndarray:
    """Return the mean of the channels, in 0..100 with the objects high, without hot pixels; NaN where not valid."""
    # Luv's lightness would all but hide a blue stain, so colours are taken as they are stored.
    unpadded = Grid.around(pixels.shape, [0] * len(pixels.shape))
    channels = load_colors(pixels, scale._replace(is_rgb=False), unpadded, team)
    mean = channels[0] if len(channels) == 1 else channels.mean(axis=0, dtype=np.float64).astype(f32)
    mean = mean.reshape(pixels.shape)
    if pixels.valid is not None:
        mean[~pixels.valid] = np.nan
    if dark_objects:
        np.subtract(f32(RAW_SPAN), mean, out=mean)
    return without_spikes(mean, team)


def find_ground(means: np.ndarray, recipe: Recipe, team: Team) -> np.ndarray:
    """Return the background under the `means` of the cells: what is left once all that is narrow is shaved off."""
    calm = blur(means, [GROUND_SIGMA] * means.ndim, team)
    return dilate(erode(calm, recipe.ground_reach, team), recipe.ground_reach, team)


def find_foreground(
    brightness: np.ndarray, recipe: Recipe, team: Team, origin: Sequence[int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return which pixels lie in objects, small gaps in the data included, and their rise over the background."""
    smooth = blur(brightness, recipe.pixels(recipe.sigma), team)
    if recipe.foreground != "threshold":
        inside = brightness == brightness if recipe.foreground == "mask" else brightness > recipe.ground
        return inside, smooth - f32(recipe.ground)
    means = cell_means(smooth, recipe.cell, team, origin)
    ground = find_ground(means, recipe, team)
    top = dilate(means - ground, [1] * means.ndim, team)
    floor, significant = max(NOISE_FLOOR * recipe.noise, FAINTEST * recipe.contrast), SIGNIFICANT * recipe.noise
    edge = np.maximum(f32(EDGE) * np.minimum(top, f32(BRIGHTEST * recipe.contrast)), f32(floor))
    edge[~(top >= significant)] = max(floor, significant)
    rise = interpolate(ground, recipe.cell, smooth.shape, team, origin)
    np.subtract(smooth, rise, out=rise)
    return rise > interpolate(edge, recipe.cell, smooth.shape, team, origin), rise


def find_heights(brightness: np.ndarray, recipe: Recipe, team: Team, origin: Sequence[int] | None = None) -> np.ndarray:
    """Return the logarithm of the height in the foreground, and NaN elsewhere. `origin` is where a tile starts.

    The height is the distance to the background, the root of the brightness, or their product. It is about 1 at the
    top of a typical object.
    """
    inside, heights = find_foreground(brightness, recipe, team, origin)
    lift = LIFT * recipe.contrast + (LONE_NOISE_LIFT if recipe.height == "intensity" else NOISE_LIFT) * recipe.noise
    if recipe.height == "distance":
        heights.fill(1)
    else:
        team.split(_root, 0, heights.size, heights.ravel(), f32(lift), f32(1 / (recipe.contrast + lift)), cost=0.05)
    if recipe.height != "intensity":
        heights *= distance(inside, recipe.steps, recipe.farthest, team)
    heights = blur(heights, recipe.pixels(ROUNDING * recipe.size), team)
    unit = f32(1 if recipe.height == "intensity" else 2 / recipe.size)
    team.split(_logarithm, 0, heights.size, heights.ravel(), unit, inside.ravel(), brightness.ravel(), cost=0.2)
    return heights


@kernel
def _root(start: int, stop: int, rise: np.ndarray, lift: float, unit: float) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        rise[at] = np.sqrt(((rise[at] if rise[at] > 0 else f32(0)) + lift) * unit)


@kernel
def _logarithm(start: int, stop: int, heights: np.ndarray, unit: float, inside: np.ndarray, data: np.ndarray) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        heights[at] = np.log(heights[at] * unit) if inside[at] and data[at] == data[at] else f32(np.nan)
