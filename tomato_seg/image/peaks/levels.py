"""How far the objects of a known size, their texture and the noise rise above the background."""

import math

import numpy as np

from tomato_seg.image.peaks.cells import cell_means
from tomato_seg.image.peaks.recipe import FAINTEST, Recipe
from tomato_seg.image.peaks.relief import SIGNIFICANT, find_ground
from tomato_seg.runtime.threads import Team

QUARTILE = 0.3186  # A quarter of Gaussian noise lies within this many deviations.
FLAT = 1e-3  # A difference in brightness that is only rounding.


def with_levels(recipe: Recipe, sample: np.ndarray, team: Team) -> Recipe:
    """Return the recipe with the noise and contrast of a sample, and its texture or, for a mask, its background."""
    means = cell_means(sample, recipe.cell, team)
    # Cells see noise that is blurred over several pixels, but crowded objects too; finer cells bound that error.
    half = [max(width // 2, 1) for width in recipe.cell]
    noise = _noise(means)
    if max(recipe.cell) > 1:
        finer = _noise(cell_means(sample, half, team))
        noise = min(noise, 2 * finer * math.sqrt(math.prod(half) / math.prod(recipe.cell)))
    if recipe.foreground == "mask":
        values = known(means)
        if not len(values):
            return recipe
        # The background is hidden. An outline lies about half way up, so mirror the objects' mean in their lowest.
        low, mean = float(values.min()), float(values.mean(dtype=np.float64))
        return recipe._replace(noise=noise, contrast=max(2 * (mean - low), FLAT), ground=2 * low - mean)
    rise = means - find_ground(means, recipe, team)[0]
    values = known(rise)
    usual = float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0
    # The usual rise is the background's own texture if the objects tower over it; else it may be the objects.
    towers = np.square(values[values > 2 * SIGNIFICANT * usual]).sum() > np.square(values).sum() / 2
    least = max(SIGNIFICANT * noise, SIGNIFICANT * usual * bool(towers), FLAT)
    tall = rise[rise > least]
    contrast = middle(tall, np.sqrt(tall)) if len(tall) else least
    texture = _noise(np.log(np.where(rise > contrast / 2, rise, np.float32(np.nan))))
    # Only a stain's recipe allows a higher floor, and only a field full of tissue needs it.
    faintest = min(max(2 * usual / contrast, FAINTEST), recipe.faintest)
    return recipe._replace(noise=noise, contrast=contrast, texture=texture, faintest=faintest)


def known(values: np.ndarray) -> np.ndarray:
    """Return the values that are not NaN, in one row."""
    return values[values == values]


def _noise(values: np.ndarray) -> float:
    """Return the deviation of noise, from the calmest quarter of the second differences along the two longest axes."""
    axes = [axis for axis in sorted(range(values.ndim), key=values.shape.__getitem__)[-2:] if values.shape[axis] > 2]
    stride = math.ceil(math.sqrt(values.size / 8192))  # A few thousand differences are enough.
    for axis in axes:
        lines = values.swapaxes(0, axis)
        bends = lines[:-2:stride] + lines[2::stride] - 2 * lines[1:-1:stride]
        values = bends.swapaxes(0, axis) / np.float32(math.sqrt(6))
    sizes = np.abs(known(values))
    return float(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]) / QUARTILE if len(sizes) >= 16 else 0.0


def middle(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted mean of the middle half of the values, which unlike a median has no steps."""
    order = np.argsort(values)
    reached = np.append(0, np.cumsum(weights[order], dtype=np.float64))
    return 2 * float((np.diff(np.clip(reached / reached[-1], 0.25, 0.75)) * values[order]).sum())
