"""How wide the objects in a sample are."""

from collections.abc import Sequence

import numpy as np

from tomato_seg.image.peaks.filters import blur, dilate, distance
from tomato_seg.image.peaks.levels import known, middle, with_levels
from tomato_seg.image.peaks.octaves import pyramid, rough_size
from tomato_seg.image.peaks.recipe import Recipe
from tomato_seg.image.peaks.relief import find_foreground
from tomato_seg.runtime.threads import Team

SMALLEST = 3.0
UNKNOWN = 16.0  # The size where there is nothing to measure.
GRAIN = 5.0  # Noise that is not white looks like objects below this size.
TRIAL = 4.5  # The values across an object in a trial, at least.
AGREE = 0.6  # The ratio within which a trial confirms its size.


def size_of_blobs(sample: np.ndarray, recipe: Recipe, team: Team) -> float:
    """Return the width of the bright objects. Tiny ones get a second look, since they may be defects or noise."""
    size = _agreed_size(sample, recipe, team)
    if size >= GRAIN:
        return size
    sample = np.minimum(sample, np.nanquantile(sample, 0.9998, method="lower"))
    smooth = blur(sample, recipe.pixels(1), team)
    detail = known(smooth - blur(smooth, recipe.pixels(2), team))
    # Noise dips as much as it rises, but spots only rise.
    is_noise = np.mean(detail**3) < 0.2 * np.mean(detail**2) ** 1.5
    return UNKNOWN if is_noise else _agreed_size(sample, recipe, team)


def _agreed_size(sample: np.ndarray, recipe: Recipe, team: Team) -> float:
    """Return the width of the objects that are found on a reduced copy, once it agrees with the size assumed."""
    octaves = pyramid(sample, recipe.steps, team)
    size = rough_size(octaves) or UNKNOWN
    for _ in range(4):
        small = next((octave for octave in reversed(octaves) if octave.width * TRIAL <= size), octaves[0])
        trial = with_levels(Recipe(size, small.steps, faintest=recipe.faintest), small.values, team).with_sigma()
        inside = find_foreground(small.values, trial, team)[0] > 0
        size = typical_width(inside, trial.steps, trial.farthest, team) or size
        if AGREE < size / trial.size < 1 / AGREE:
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
    return 2 * middle(radii, radii) if len(radii) else None
