"""How far the objects of a known size, their texture and the noise rise above the background."""

import math

import numpy as np

from tomato_seg.image.filters import blur
from tomato_seg.methods.peaks.cells import cell_means
from tomato_seg.methods.peaks.recipe import FAINTEST, SIGNIFICANT, Recipe
from tomato_seg.methods.peaks.relief import find_ground
from tomato_seg.methods.peaks.summaries import known, middle, quantiles
from tomato_seg.runtime.threads import Team

QUARTILE = 0.3186  # A quarter of Gaussian noise lies within this many deviations.
FLAT = 1e-3  # A difference in brightness that is only rounding.
FEW = 80  # Fewer cells may all lie on the slopes of one object, and tell nothing of the noise.
COARSER = 4.0  # The noise of cells is at most this many times that of the finer sample.
LIFTED = 5.5  # The lowest top of an object, in usual rises of the background.
# Each range leads from a field packed with objects to one that is mostly background.
TOWERING = (5, 8)  # The rise that a tenth of the cells exceed, over the usual one.
ALIKE = (0.65, 0.9)  # The likeness to noise.


def with_levels(recipe: Recipe, sample: np.ndarray, team: Team) -> Recipe:
    """Return the recipe with the noise and contrast of a sample, and its texture or, for a mask, its background."""
    means = cell_means(sample, recipe.cell, team)
    # Cells see noise that is blurred over several pixels, but crowded objects too; the finer sample bounds that error.
    noise = min(_noise(means), (COARSER if means.size >= FEW else 1) * _noise(sample))
    if recipe.foreground == "mask":
        values = known(means)
        if not len(values):
            return recipe
        # The background is hidden. An outline lies about half way up, so mirror the objects' mean in their lowest.
        low, mean = float(values.min()), float(values.mean(dtype=np.float64))
        return recipe._replace(noise=noise, contrast=max(2 * (mean - low), FLAT), ground=2 * low - mean)
    ground, calm = find_ground(means, recipe, team)
    rise = means - ground
    usual, high = quantiles(rise, 0.5, 0.9)
    significant = max(SIGNIFICANT * noise, FLAT)
    if LIFTED * usual > significant:
        # Noise with a coarse grain hardly shows between neighbours, but it lifts most cells off the ground.
        # So do packed objects; but nothing towers over those, and they do not spread as noise does.
        likeness = _likeness_to_noise(means, calm, ground + np.float32(1.5 * high), team)
        if is_background := max(_ramp(high / usual, *TOWERING), _ramp(likeness, *ALIKE)):
            significant = max(significant, is_background * LIFTED * quantiles(rise[rise < LIFTED * usual], 0.5)[0])
    tall = rise[rise > significant]
    contrast = middle(tall, 0.5) if len(tall) else significant
    texture = _noise(np.log(np.where(rise > contrast / 2, rise, np.float32(np.nan))))
    # Only a stain's recipe allows a higher floor, and only a field full of tissue needs it.
    faintest = min(max(2 * usual / contrast, FAINTEST), recipe.faintest)
    return recipe._replace(noise=noise, significant=significant, contrast=contrast, texture=texture, faintest=faintest)


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0), 1)


def _likeness_to_noise(means: np.ndarray, calm: np.ndarray, ceiling: np.ndarray, team: Team) -> float:
    """Return about 1 for Gaussian noise of any grain, more with a few objects in it, and less for packed objects.

    Gaps that end on a floor, or flat tops, shorten a tail of the local contrast. Thin seams skew the finest detail.
    The `ceiling` keeps a very bright speck from darkening its surroundings.
    """
    if means.size < FEW:
        return 0
    cells = np.minimum(calm, ceiling)[(slice(None, None, 2),) * calm.ndim]
    lowest, low, high, highest = quantiles(cells - blur(cells, [2] * cells.ndim, team), 0.02, 0.25, 0.75, 0.98)
    lower, upper = (tail / max(high - low, FLAT) for tail in (low - lowest, highest - high))
    if min(lower, upper) < ALIKE[0] or upper > 1.3:  # The dark rims of sparse objects would pass for seams.
        return min(lower, upper)
    low, usual, high = quantiles(means - calm, 0.05, 0.5, 0.95)
    return min(lower, upper, (high - usual) / max(usual - low, FLAT))


def _noise(values: np.ndarray) -> float:
    """Return the deviation of noise, from the calmest quarter of the second differences along the two longest axes."""
    axes = [axis for axis in sorted(range(values.ndim), key=values.shape.__getitem__)[-2:] if values.shape[axis] > 2]
    stride = math.ceil(math.sqrt(values.size / 8192))  # A few thousand differences are enough.
    for axis in axes:
        lines = values.swapaxes(0, axis)
        bends = lines[:-2:stride] + lines[2::stride] - 2 * lines[1:-1:stride]
        values = bends.swapaxes(0, axis) / np.float32(math.sqrt(6))
    sizes = np.abs(known(values))
    return float(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]) / QUARTILE if len(sizes) >= 6 else 0.0
