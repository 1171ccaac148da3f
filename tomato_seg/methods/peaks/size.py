"""How wide the objects in a sample are."""

from collections.abc import Sequence

import numpy as np

from tomato_seg.image.filters import dilate, distance
from tomato_seg.methods.peaks.levels import with_levels
from tomato_seg.methods.peaks.octaves import Octave, pyramid, rough_size, size_of_outliers
from tomato_seg.methods.peaks.recipe import Recipe
from tomato_seg.methods.peaks.relief import find_foreground
from tomato_seg.methods.peaks.summaries import middle, quantiles
from tomato_seg.runtime.threads import Team

SMALLEST = 3.0
UNKNOWN = 16.0  # The size where there is nothing to measure.
TRIAL = 4.5  # The values across an object in a trial, at least,
TRIAL_VALUES = 500  # and in all.
AGREE = 0.75  # The ratio within which a trial confirms its size.
TRIAL_FAINTEST = 0.35  # A trial needs only the typical objects, and not the grain between them.
SEAM = 0.05  # It also gives up this share of the rise, which parts neighbours that would hold a wider ball together.
SPARSE_SIGMA = 0.14  # In object sizes: the smoothing of objects that are too few to run together.
# The contrast that a trial finds, over the lowest significant top.
CHANCE = 1.15  # The highest peaks of noise stay below this,
SURE = 3.0  # and parts of larger objects in noise below this.


def size_of_blobs(sample: np.ndarray, recipe: Recipe, team: Team) -> float:
    """Return the width of the bright objects: guess it from a pyramid, and measure what is found at that size."""
    octaves = dimmed = pyramid(sample, recipe.steps, team)
    # A few hot pixels can hold more contrast than all the objects.
    usual, high = quantiles(sample, 0.5, 0.98)
    if usual < (ceiling := usual + 3 * (high - usual)) < np.fmax.reduce(sample, axis=None):
        dimmed = pyramid(np.minimum(sample, np.float32(ceiling)), recipe.steps, team)

    guess = rough_size(dimmed)
    if guess > dimmed[-3:][0].width:
        # A pyramid ends below the size of an object that fills the frame, and too low a guess finds only its rim.
        guess = max(guess, _size_of_plateaus(dimmed[-4:][0], team))
    size, clarity = _agreed_size(octaves, guess, 0, recipe, team)
    if clarity < SURE:
        # Most contrast may be in the grain of the noise, with a few larger objects in it.
        other = _agreed_size(octaves, size_of_outliers(dimmed, team), SPARSE_SIGMA, recipe, team)[0]
        size = other if size < 0.9 * other else size  # Its smoothing alone widens objects a little.
    return max(size or UNKNOWN, SMALLEST)


def _size_of_plateaus(octave: Octave, team: Team) -> float:
    """Return the width of the bright areas, or 0 if they fade out as lighting does."""
    low, high = quantiles(octave.values, 0.03, 0.95)
    inside, wider = (octave.values > low + share * (high - low) for share in (0.5, 0.3))
    is_steep = np.count_nonzero(wider) < 1.2 * np.count_nonzero(inside)
    return size_of_shapes(inside, octave.steps, team) if is_steep else 0


def _agreed_size(octaves: list[Octave], guess: float, share: float, recipe: Recipe, team: Team) -> tuple[float, float]:
    """Return the width of the objects on a reduced copy, once it agrees with the size assumed, and their clarity.

    Both are 0 if there is no object. `share` is the least smoothing, in sizes.
    """
    size = clarity = 0.0
    for _ in range(4 if guess else 0):
        fine = (octave for octave in reversed(octaves) if octave.width * TRIAL <= guess)
        small = next((octave for octave in fine if octave.values.size >= TRIAL_VALUES), octaves[0])
        trial = Recipe(guess, small.steps, faintest=max(recipe.faintest, TRIAL_FAINTEST))
        trial = with_levels(trial, small.values, team).with_sigma()
        if trial.contrast < CHANCE * trial.significant:
            break
        margin, rise = find_foreground(small.values, trial.with_sigma(max(trial.sigma, share * guess)), team)
        if not (width := typical_width(margin > SEAM * np.abs(rise), trial.steps, trial.farthest, team)):
            break
        size, clarity = width, trial.contrast / trial.significant
        if AGREE < size / guess < 1 / AGREE:
            break
        guess = size
    return size, clarity


def size_of_shapes(inside: np.ndarray, steps: tuple[float, ...], team: Team) -> float:
    """Return the width of the objects in a foreground."""
    longest = max(step * size for step, size in zip(steps, inside.shape, strict=True))
    return max(typical_width(inside, steps, longest / 2, team) or UNKNOWN, SMALLEST)


def typical_width(inside: np.ndarray, steps: Sequence[float], limit: float, team: Team) -> float:
    """Return the diameter of the largest ball in a typical object, which clumps and specks hardly change; else 0."""
    depth = distance(inside, steps, limit, team)
    radii = depth[inside & (depth == dilate(depth, [2] * depth.ndim, team))]
    return 2 * middle(radii, 2) if len(radii) else 0
