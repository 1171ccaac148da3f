"""How large the objects in a sample are, and how far they and the noise rise above the background."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.image.grid import as_three
from tomato_seg.image.peaks.cells import cell_means, coarser
from tomato_seg.image.peaks.filters import blur, dilate, distance
from tomato_seg.image.peaks.recipe import Recipe
from tomato_seg.image.peaks.relief import SIGNIFICANT, find_foreground, find_ground
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

SMALLEST = 3.0
UNKNOWN = 16.0  # The size where there is nothing to measure.
BAND = 2.0  # The first guess of the size, in values of the strongest octave. Trials recover better from a low one.
WHITE = 1.3  # Allows for noise that is not quite white.
TAIL = 0.1  # The weight of the coarsest octave.
GRAIN = 5.0  # Noise that is not white looks like objects below this size.
TRIAL = 4.5  # The values across an object in a trial, at least.
AGREE = 0.6  # The ratio within which a trial confirms its size.
QUARTILE = 0.3186  # A quarter of Gaussian noise lies within this many deviations.
FLAT = 1e-3  # A difference in brightness that is only rounding.


class Octave(NamedTuple):
    """One level of a pyramid of means."""

    values: np.ndarray
    steps: tuple[float, ...]
    width: float  # of a value, along the axes that are fine enough to be halved


def pyramid(sample: np.ndarray, steps: tuple[float, ...], team: Team) -> list[Octave]:
    """Return the sample, halved again and again. Coarse axes wait for the others to catch up."""
    octaves = [Octave(sample, steps, min(steps))]
    while max(octaves[-1].values.shape) >= 8:
        values, steps, width = octaves[-1]
        halve = [1 + (step <= 1.45 * width) for step in steps]
        octaves.append(Octave(cell_means(values, halve, team), coarser(steps, halve), 2 * width))
    return octaves


def rough_size(octaves: list[Octave]) -> float:
    """Return the object size of the octave that holds most contrast beyond that of white noise."""
    energies, whites = np.array([_energy(octave) for octave in octaves]).T
    if whites[0] == 0:
        return UNKNOWN
    counts = np.array([octave.values.size for octave in octaves])
    excess = energies - (WHITE + 10 / np.sqrt(counts)) * energies[0] * whites / whites[0]
    # Contrast that still grows at the coarsest octave is lighting, unless finer ones show the edges that go with it.
    has_edges = excess[-1] < 30 * excess[-3:][0]
    crests = excess * np.append(excess[:-1] >= excess[1:], TAIL * has_edges)
    return BAND * octaves[crests.argmax()].width if crests.max() > 0 else UNKNOWN


def _energy(octave: Octave) -> tuple[float, float]:
    """Return the variance of the Laplacian, and what white noise of one deviation in a unit of volume would give."""
    shape = octave.values.shape
    weights = [min(octave.width / step, 1) ** 2 * (n > 2) for step, n in zip(octave.steps, shape, strict=True)]
    total = 2 * sum(weights) or 1
    shares = np.array([0] * (3 - len(shape)) + [weight / total for weight in weights], np.float32)
    volume = np.ascontiguousarray(octave.values).reshape(as_three(shape, 1))
    white = (1 + 2 * sum((weight / total) ** 2 for weight in weights)) / math.prod(octave.steps)
    return (_laplacian_variance(volume, shares), white) if any(weights) else (0, 0)


@kernel
def _laplacian_variance(volume: np.ndarray, shares: np.ndarray) -> float:
    dz, dy, dx = int(shares[0] > 0), int(shares[1] > 0), int(shares[2] > 0)
    depth, height, width = volume.shape[0], volume.shape[1], volume.shape[2] - 2 * dx
    counts, sums, squares = np.zeros(width, np.float32), np.zeros(width, np.float32), np.zeros(width, np.float32)
    for z in range(dz, depth - dz):
        for y in range(dy, height - dy):
            left, here, right = volume[z, y], volume[z, y, dx:], volume[z, y, 2 * dx :]
            up, down = volume[z, y - dy, dx:], volume[z, y + dy, dx:]
            front, back = volume[z - dz, y, dx:], volume[z + dz, y, dx:]
            for x in range(width):
                around = shares[0] * (front[x] + back[x]) + shares[1] * (up[x] + down[x])
                detail = here[x] - around - shares[2] * (left[x] + right[x])
                counts[x] += np.float32(detail == detail)
                detail = detail if detail == detail else np.float32(0)
                sums[x] += detail
                squares[x] += detail * detail
    count = max(counts.sum(), 1)
    return squares.sum() / count - (sums.sum() / count) ** 2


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
    size = rough_size(octaves)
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
    rise = means - find_ground(means, recipe, team)[0]
    least = max(SIGNIFICANT * noise, _clutter(known(rise)), FLAT)
    tall = rise[rise > least]
    contrast = _middle(tall, np.sqrt(tall)) if len(tall) else least
    texture = _noise(np.log(np.where(rise > contrast / 2, rise, np.float32(np.nan))))
    return recipe._replace(noise=noise, contrast=contrast, texture=texture)


def known(values: np.ndarray) -> np.ndarray:
    """Return the values that are not NaN, in one row."""
    return values[values == values]


def _clutter(rise: np.ndarray) -> float:
    """Return how far the background's own texture rises, if the objects tower over it; 0 if it may be the objects."""
    if not len(rise):
        return 0.0
    usual, energy = float(np.partition(rise, len(rise) // 2)[len(rise) // 2]), np.square(rise)
    return SIGNIFICANT * usual if energy[rise > 2 * SIGNIFICANT * usual].sum() > energy.sum() / 2 else 0.0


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


def _middle(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted mean of the middle half of the values, which unlike a median has no steps."""
    order = np.argsort(values)
    reached = np.append(0, np.cumsum(weights[order], dtype=np.float64))
    return 2 * float((np.diff(np.clip(reached / reached[-1], 0.25, 0.75)) * values[order]).sum())
