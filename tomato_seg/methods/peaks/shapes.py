"""Heights within a known foreground, with no network: the distance to its edge, the brightness, or both.

They are logarithms, so prominence is a ratio, and one `tau` serves large and small objects alike.
"""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.image.filters import blur, blur_reach, dilate, distance
from tomato_seg.image.options import LARGEST_SIGMA
from tomato_seg.image.resize import resize
from tomato_seg.image.tiles import Tile
from tomato_seg.methods.peaks.lattice import Lattice, working_shape
from tomato_seg.methods.peaks.samples import Sample, Samples, rounded
from tomato_seg.runtime.threads import Team

f32 = np.float32

# Lengths, in object sizes.
SIGMA, WIDEST_SIGMA = 0.055, 0.15  # The least and the most smoothing of the brightness,
NOISY_SIGMA = 0.6  # and that for noise as strong as the contrast.
CELL = 0.25  # Noise is measured on cells this wide.
FARTHEST = 2.0  # Distances stop growing here.
ROUNDING = 0.06  # Smoothing of the height, which evens out the steps of a pixelated outline.
RIM = 0.04  # Added to the distance, so that the brightness counts at the outline too.

ACROSS = 32  # Larger objects are reduced by a whole factor, to no fewer working pixels than this.
SMALLEST = 3.0
QUARTILE = 0.3186  # A quarter of Gaussian noise lies within this many deviations.
FLAT = 1e-3  # A difference in brightness that is only rounding.


class Recipe(NamedTuple):
    """What the whole image decides. Lengths are in pixels of the finest axis."""

    size: float
    height: str
    sigma: float = 0.0
    ground: float = 0.0  # the brightness of the background
    contrast: float = 1.0  # how far a typical object rises above it; below 0 if it is darker
    lift: float = 0.0  # in contrasts: added to the brightness before its root is taken, so that noise makes no peak

    def lattice(self, steps: tuple[float, ...]) -> Lattice:
        unit = max(self.size // ACROSS, 1)
        margin = FARTHEST * self.size + blur_reach(ROUNDING * self.size) + blur_reach(self.sigma) + 2
        return Lattice(self.size, steps, unit, margin, 1024 if len(steps) < 3 else 384)


def size_of_shapes(samples: Samples, team: Team) -> float:
    """Return the diameter of the largest ball in a typical object, which clumps and specks hardly change."""
    sizes = ((_typical_width(sample, team), sample) for sample in samples)
    return next(rounded(max(size, SMALLEST)) for size, sample in sizes if sample.fits(size))


def _typical_width(sample: Sample, team: Team) -> float:
    inside = ~np.isnan(sample.values[0])
    depth = distance(inside, sample.steps, max(np.multiply(sample.steps, inside.shape)) / 2, team)
    radii = np.sort(depth[inside & (depth == dilate(depth, [2] * depth.ndim, team))])
    areas = np.cumsum(radii**2, dtype=np.float64)
    return 2 * float(radii[np.searchsorted(areas, areas[-1] / 2)]) if len(radii) else 0


def with_levels(recipe: Recipe, sample: Sample, dark_objects: bool | None, sigma: float | None, team: Team) -> Recipe:
    """Return the recipe with the brightness of a sample's objects, and the smoothing that its noise calls for."""
    values = sample.values[0]
    means = _reduced(values, working_shape(values.shape, sample.steps, CELL * recipe.size))
    is_known = ~np.isnan(means)
    if not is_known.any():
        return recipe._replace(sigma=sigma or 0.0)
    known = means[is_known].astype(np.float64)
    if dark_objects is None:  # Objects are dark if they are darker within than at their outlines.
        depth = distance(is_known, [1.0] * means.ndim, 3, team)[is_known]
        dark_objects = np.dot(depth - depth.mean(dtype=np.float64), known - known.mean()) < -FLAT
    # The background is hidden. An outline lies about half way up, so mirror the objects' mean in their faintest.
    faintest = known.max() if dark_objects else known.min()
    contrast = max(2 * abs(known.mean() - faintest), FLAT) * (-1 if dark_objects else 1)
    # Cells see noise that is blurred over several pixels, but crowded objects too; the pixels bound that error.
    noise = min(_noise(means), 4 * _noise(values)) / abs(contrast)
    if sigma is None:
        sigma = rounded(np.clip(np.clip(NOISY_SIGMA * noise, SIGMA, WIDEST_SIGMA) * recipe.size, 0.5, LARGEST_SIGMA))
    lift = 0.7 + 10 * noise if recipe.height == "both" else 0.01 + 45 * noise
    return recipe._replace(sigma=sigma, ground=float(faintest - contrast / 2), contrast=float(contrast), lift=lift)


def _noise(values: np.ndarray) -> float:
    """Return the deviation of noise, from the calmest quarter of the second differences along the two longest axes."""
    axes = [axis for axis in sorted(range(values.ndim), key=values.shape.__getitem__)[-2:] if values.shape[axis] > 2]
    stride = math.ceil(math.sqrt(values.size / 8192))  # A few thousand differences are enough.
    for axis in axes:
        lines = values.swapaxes(0, axis)
        bends = lines[:-2:stride] + lines[2::stride] - 2 * lines[1:-1:stride]
        values = bends.swapaxes(0, axis) / f32(math.sqrt(6))
    sizes = np.abs(values[~np.isnan(values)])
    return float(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]) / QUARTILE if len(sizes) >= 6 else 0.0


def _reduced(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the means of the known values, no larger than `shape`; NaN where there is none."""
    shape, is_known = tuple(map(min, shape, values.shape)), ~np.isnan(values)
    if shape == values.shape:
        return values
    with np.errstate(invalid="ignore"):
        return resize(np.where(is_known, values, f32(0)), shape) / resize(is_known, shape)


def shape_heights(tile: Tile, brightness: np.ndarray, lattice: Lattice, recipe: Recipe) -> np.ndarray:
    """Return the heights where the one channel of `brightness` is not NaN. A typical object's top is near 0."""
    values, team = brightness[0], tile.team
    inside, shape = (
        ~np.isnan(values),
        tuple(map(min, working_shape(values.shape, lattice.steps, lattice.unit), values.shape)),
    )
    steps = [step * old / new for step, old, new in zip(lattice.steps, values.shape, shape, strict=True)]
    heights = np.ones(shape, f32)
    if recipe.height != "intensity":
        core = inside if shape == values.shape else resize(inside, shape) > 0.999
        heights = distance(core, steps, max(FARTHEST * recipe.size, 2), team)
        heights += f32(RIM * recipe.size)
        heights *= f32(2 / recipe.size)
    if recipe.height != "distance":
        rise = blur(_reduced(values, shape), [recipe.sigma / step for step in steps], team) - f32(recipe.ground)
        rise *= f32(1 / recipe.contrast / (1 + recipe.lift))
        np.fmax(rise, 0, out=rise)
        rise += f32(recipe.lift / (1 + recipe.lift) + 1e-9)
        heights *= np.sqrt(rise, out=rise)
    heights = blur(heights, [ROUNDING * recipe.size / step for step in steps], team)
    return np.where(inside[tile.own], resize(np.log(heights), values.shape)[tile.own], f32(np.nan))
