"""How large the objects in a sample are, and how far they and the noise rise above the background."""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.image.peaks.cells import cell_means, cell_shape, coarser
from tomato_seg.image.peaks.filters import blur, dilate, distance
from tomato_seg.image.peaks.recipe import Recipe
from tomato_seg.image.peaks.relief import SIGNIFICANT, find_foreground, find_ground
from tomato_seg.runtime.threads import Team

SMALLEST = 3.0
UNKNOWN = 16.0  # The size where there is nothing to measure.
TRIAL = 8  # The pixels across an object in a trial.
QUARTILE = 0.3186  # A quarter of Gaussian noise lies within this many deviations.
FLAT = 1e-3  # A difference in brightness that is only rounding.


def rough_size(sample: np.ndarray, steps: Sequence[float], team: Team) -> float:
    """Return the octave of detail that holds most contrast beyond white noise, as an object size."""
    energies, averaged = [], []
    level, cell, width = sample, (1,) * sample.ndim, 1
    while max(level.shape) >= 6:
        detail = level - blur(level, [width / length for length in coarser(steps, cell)], team)
        detail = known(detail[tuple(slice(1, -1) if size > 4 else slice(None) for size in level.shape)])
        energies.append(float(detail.var()) if len(detail) else 0.0)
        averaged.append(math.prod(cell))
        width *= 2
        halve = [1 + (1.4 * step <= width and n > 1) for step, n in zip(coarser(steps, cell), level.shape, strict=True)]
        level, cell = cell_means(level, halve, team), tuple(a * b for a, b in zip(cell, halve, strict=True))
    if len(energies) < 2:
        return UNKNOWN
    excess = energies - 1.3 * energies[0] / np.array(averaged)
    # Contrast that still grows at the coarsest octave is more likely the lighting than an object.
    crests = excess * np.append(excess[:-1] >= excess[1:], 0.1)
    return 4.0 * 2 ** int(crests.argmax()) if crests.max() > 0 else UNKNOWN


def size_of_blobs(sample: np.ndarray, steps: tuple[float, ...], team: Team) -> float:
    """Return the width of the objects that are found on a reduced copy, once it agrees with the size assumed."""
    size = rough_size(sample, steps, team)
    for _ in range(4):
        cell = cell_shape(size / TRIAL, steps)
        small = cell_means(sample, cell, team)
        trial = with_levels(Recipe(size, coarser(steps, cell)), small, team).with_sigma()
        size = typical_width(find_foreground(small, trial, team)[0], trial.steps, trial.farthest, team) or size
        if 0.6 < size / trial.size < 1.7:
            break
    return max(size, SMALLEST)


def size_of_shapes(inside: np.ndarray, steps: tuple[float, ...], team: Team) -> float:
    """Return the width of the objects in a foreground."""
    longest = max(step * size for step, size in zip(steps, inside.shape, strict=True))
    return max(typical_width(inside, steps, longest / 2, team) or UNKNOWN, SMALLEST)


def typical_width(inside: np.ndarray, steps: Sequence[float], limit: float, team: Team) -> float | None:
    """Return the diameter of the largest ball in a typical object, which clumps hardly change; None for no object."""
    depth = distance(inside, steps, limit, team)
    radii = depth[inside & (depth == dilate(depth, [2] * depth.ndim, team))]
    return 2 * _middle(radii, radii) if len(radii) else None


def with_levels(recipe: Recipe, sample: np.ndarray, team: Team) -> Recipe:
    """Return the recipe with the noise, the contrast and, for a mask, the background of a sample."""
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
    rise = means - find_ground(means, recipe, team)
    least = max((SIGNIFICANT - 1) * noise, FLAT)
    tall = rise[rise > least]
    return recipe._replace(noise=noise, contrast=_middle(tall, np.sqrt(tall)) if len(tall) else least)


def known(values: np.ndarray) -> np.ndarray:
    """Return the values that are not NaN, in one row."""
    return values[values == values]


def _noise(values: np.ndarray) -> float:
    """Return the deviation of noise, from the calmest quarter of the second differences along the two longest axes."""
    for axis in np.argsort(values.shape, kind="stable")[-2:]:
        if values.shape[axis] > 2:
            values = np.diff(values, 2, axis) / np.float32(math.sqrt(6))
    sizes = np.abs(known(values))
    return float(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]) / QUARTILE if len(sizes) >= 16 else 0.0


def _middle(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted mean of the middle half of the values, which unlike a median has no steps."""
    order = np.argsort(values)
    reached = np.append(0, np.cumsum(weights[order], dtype=np.float64))
    return 2 * float((np.diff(np.clip(reached / reached[-1], 0.25, 0.75)) * values[order]).sum())
