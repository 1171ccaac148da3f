"""The local stages: from pixels to brightness, to a foreground, and to the heights whose peaks are objects.

Together they look no further than `Recipe.reach`, so a tile with that halo gets the same bits as the whole image.
"""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.image.colors import load_colors
from tomato_seg.image.filters import blur, dilate, distance, erode
from tomato_seg.image.grid import Grid
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import RAW_SPAN, Scale
from tomato_seg.methods.peaks.cells import cell_means, interpolate
from tomato_seg.methods.peaks.padding import without_padding
from tomato_seg.methods.peaks.recipe import GROUND_SIGMA, ROUNDING, Recipe
from tomato_seg.methods.peaks.spikes import without_spikes
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32

GLARE = 5.0  # The light that even black lets through, of 100.
EDGE = 0.52  # An object ends at this share of the way from the background to the nearby top.
FOCUS = 1.15  # A cell counts for at most this many times its surroundings, so that foci do not raise the top.
CORE = 0.1  # Distances start where the margin is this share of the rise, which opens the dim seams between objects.
RIM = 0.04  # In object sizes: added to the distance, so that the brightness still counts outside the cores.
BRIGHTEST = 4.0  # The highest top, in typical contrasts, so that a bright speck does not cut away its neighbours.
NOISE_FLOOR = 2.0  # The lowest threshold, in deviations of the noise.


def load_brightness(pixels: Pixels, scale: Scale, dark_objects: bool, team: Team) -> np.ndarray:
    """Return the mean of the channels, in 0..100 with the objects high, without hot pixels; NaN where not valid."""
    # Luv's lightness would all but hide a blue stain, so colours are taken as they are stored.
    unpadded = Grid.plain(pixels.shape)
    channels = load_colors(pixels, scale._replace(is_rgb=False), unpadded, team)
    mean = channels[0] if len(channels) == 1 else channels.mean(axis=0, dtype=np.float64).astype(f32)
    mean = mean.reshape(pixels.shape)
    if pixels.valid is not None:
        mean[~pixels.valid] = np.nan
    if dark_objects and scale.is_rgb:
        # Stains absorb, so their amount is the optical density, which also sets nuclei apart from paler tissue.
        mean = np.log(f32(RAW_SPAN + GLARE) / (mean + f32(GLARE))) * f32(RAW_SPAN / math.log(1 + RAW_SPAN / GLARE))
    elif dark_objects:
        np.subtract(f32(RAW_SPAN), mean, out=mean)
    return without_spikes(mean, team)


def find_ground(means: np.ndarray, recipe: Recipe, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Return the background under the `means` of the cells, and the smoothed means that it was found from.

    The background is what is left once all that is too narrow for a box is shaved off.
    """
    calm, reach = blur(means, [GROUND_SIGMA] * means.ndim, team), recipe.ground_reach
    # The box may hang over the image's edge, or light that rises towards it would count as an object.
    overhang = [far // 2 for far in reach]
    inner = tuple(slice(over, over + size) for over, size in zip(overhang, means.shape, strict=True))
    padded = np.full([size + 2 * over for over, size in zip(overhang, means.shape, strict=True)], np.nan, f32)
    padded[inner] = calm
    return dilate(erode(padded, reach, team), reach, team)[inner].copy(), calm


def find_foreground(
    brightness: np.ndarray, recipe: Recipe, team: Team, origin: Sequence[int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a margin that is positive in objects, even at small gaps in the data, and the rise over the ground."""
    smooth, cell = blur(brightness, recipe.pixels(recipe.sigma), team), recipe.cell
    means = cell_means(smooth, cell, team, origin)
    ground, calm = find_ground(means, recipe, team)
    top = dilate(np.minimum(means - ground, f32(FOCUS) * (calm - ground)), [1] * means.ndim, team)
    floor = max(NOISE_FLOOR * recipe.noise, recipe.faintest * recipe.contrast)
    edge = np.maximum(f32(EDGE) * np.minimum(top, f32(BRIGHTEST * recipe.contrast)), f32(floor))
    edge[~(top >= recipe.significant)] = max(floor, recipe.significant)
    ground, edge = (interpolate(level, cell, smooth.shape, team, origin) for level in (ground, edge))
    rise = np.subtract(smooth, ground, out=ground)
    return np.subtract(rise, edge, out=edge), rise


def find_relief(core: np.ndarray, rise: np.ndarray, recipe: Recipe, team: Team) -> np.ndarray:
    """Return the logarithm of the height, which is about 1 at the top of a typical object.

    The height is the distance to the outside of the `core`, the root of the `rise`, or their product.
    """
    unit = 1 if recipe.height == "intensity" else 2 / recipe.size
    heights = np.full(core.shape, unit, f32)
    if recipe.height != "distance":
        scale = f32(unit**2 / (recipe.contrast + recipe.lift))
        team.split(_root, 0, rise.size, rise.ravel(), f32(recipe.lift), scale, heights.ravel(), cost=0.05)
    if recipe.height != "intensity":
        depth = distance(core, recipe.steps, recipe.farthest, team)
        heights *= np.add(depth, f32(RIM * recipe.size), out=depth)
    heights = blur(heights, recipe.pixels(ROUNDING * recipe.size), team)
    return np.log(heights, out=heights)


def find_heights(brightness: np.ndarray, recipe: Recipe, team: Team, origin: Sequence[int] | None = None) -> np.ndarray:
    """Return the relief in the foreground, and NaN elsewhere. `origin` is where a tile starts in the whole image."""
    block, reduced = recipe.block, recipe.reduced
    brightness = without_padding(brightness, recipe.padding)
    means = cell_means(brightness, block, team, origin)
    if recipe.foreground == "threshold":
        corner = None if origin is None else [at // width for at, width in zip(origin, block, strict=True)]
        margin, rise = find_foreground(means, reduced, team, corner)
        core = margin > f32(CORE) * np.abs(rise)
        margin = interpolate(margin, block, brightness.shape, team, origin)
    else:
        margin = (brightness == brightness if recipe.foreground == "mask" else brightness > recipe.ground).astype(f32)
        core = cell_means(margin, block, team, origin) == 1
        rise = blur(means, reduced.pixels(recipe.sigma), team) - f32(recipe.ground)
    heights = interpolate(find_relief(core, rise, reduced, team), block, brightness.shape, team, origin)
    team.split(_hide_background, 0, heights.size, heights.ravel(), margin.ravel(), brightness.ravel(), cost=0.05)
    return heights


@kernel
def _root(start: int, stop: int, rise: np.ndarray, lift: float, scale: float, out: np.ndarray) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        out[at] = np.sqrt(((rise[at] if rise[at] > 0 else f32(0)) + lift) * scale)


@kernel
def _hide_background(start: int, stop: int, heights: np.ndarray, margin: np.ndarray, brightness: np.ndarray) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        height = heights[at]
        heights[at] = height if (margin[at] > 0) & (brightness[at] == brightness[at]) else f32(np.nan)
