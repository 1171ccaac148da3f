"""The few numbers that the local stages need from the whole image, and the lengths that follow from them."""

import math
from typing import NamedTuple

from tomato_seg.image.filters import blur_reach
from tomato_seg.image.options import LARGEST_SIGMA
from tomato_seg.methods.peaks.cells import cell_shape, coarser

# Lengths, in object sizes.
SIGMA = 0.055  # The least smoothing of the brightness,
NOISY_SIGMA = 0.6  # that for noise as strong as the contrast,
TEXTURED_SIGMA = 0.95  # that for texture as strong as the objects,
WIDEST_SIGMA = 0.15  # and the most.
CELL = 0.25  # The background and the threshold are found on cells this wide.
GROUND_REACH = 1.25  # What holds a box that reaches this far is background.
FARTHEST = 2.0  # Distances stop growing here.
ROUNDING = 0.06  # Smoothing of the height, which evens out the steps of a pixelated outline.

ACROSS = 9  # Blocks across an object, at least;
GIVEN_ACROSS = 32  # more where an exact outline is given.
BLOCK_SIGMAS = 2.0  # The widest block.
LEAST_SIGMA = 0.5  # In pixels.
GROUND_SIGMA = 0.7  # In cells.
SMALLEST_SHARE = 0.1  # Of the box around a typical object.
TAU = 0.03
SIGNIFICANT = 4.0  # The lowest top of an object, in deviations of the noise.
# In typical contrasts: the lowest threshold, which leaves out haze, and in a stain the tissue around the nuclei.
FAINTEST, FAINTEST_STAIN = 0.22, 0.65


class Recipe(NamedTuple):
    """Lengths are in pixels of the finest axis, and levels in units of brightness."""

    size: float  # the width of a typical object
    steps: tuple[float, ...]  # the length of a pixel along each axis
    sigma: float = 0.0
    height: str = "both"
    foreground: str = "threshold"  # or "mask": all valid pixels; or "binary": those above `ground`
    noise: float = 0.0  # the standard deviation of a cell's mean
    significant: float = 0.0  # the lowest top of an object, which noise of any grain stays below
    contrast: float = 1.0  # how far a typical object rises above the background
    texture: float = 0.0  # the relative deviation of a cell's mean inside objects
    ground: float = 0.0  # the background, unless the threshold finds it locally
    faintest: float = FAINTEST
    padding: float = math.nan  # the brightness of a blank border around the field, which is no background

    @property
    def block(self) -> tuple[int, ...]:
        """The pixels that are averaged first, since the smoothing would mix them anyway. Large objects cost less."""
        is_given = self.foreground != "threshold"
        width = self.size / GIVEN_ACROSS if is_given else min(self.size / ACROSS, BLOCK_SIGMAS * self.sigma)
        return tuple(max(math.floor(width / step), 1) for step in self.steps)

    @property
    def reduced(self) -> "Recipe":
        """The recipe for the means of the blocks."""
        return self._replace(steps=coarser(self.steps, self.block))

    @property
    def cell(self) -> tuple[int, ...]:
        return cell_shape(CELL * self.size, self.steps)

    @property
    def ground_reach(self) -> list[int]:
        """In cells along each axis."""
        reach = self.pixels(GROUND_REACH * self.size)
        return [max(round(far / width), 1) for far, width in zip(reach, self.cell, strict=True)]

    @property
    def farthest(self) -> float:
        return max(FARTHEST * self.size, 2.0)

    @property
    def lift(self) -> float:
        """What is added to the brightness before its root is taken, so that noise makes no prominent peak."""
        if self.height == "both":
            return 0.7 * self.contrast + 10 * self.noise
        # A mask may hold plain background, where there is nothing but noise.
        return 0.01 * self.contrast + (45 if self.foreground == "mask" else 10) * self.noise

    @property
    def reach(self) -> tuple[int, ...]:
        """The halo that a tile needs along each axis, counting the pixel that `load_brightness` looks around."""
        small, reach = self.reduced, []
        for block, step, cell, ground in zip(self.block, small.steps, small.cell, small.ground_reach, strict=True):
            # The top, the interpolation and a cell that the tile cuts each add one; the last two also to the blocks.
            cells = blur_reach(GROUND_SIGMA) + 2 * ground + 3 if self.foreground == "threshold" else 0
            blurs = blur_reach(self.sigma / step) + blur_reach(ROUNDING * self.size / step)
            reach.append(1 + block * (2 + blurs + cells * cell + math.ceil(self.farthest / step)))
        return tuple(reach)

    def pixels(self, length: float) -> list[float]:
        """Return a length in the pixels of each axis."""
        return [length / step for step in self.steps]

    def with_sigma(self, sigma: float | None = None) -> "Recipe":
        """Return the recipe with this smoothing, or else with the one that its size, noise and texture call for."""
        if sigma is not None or self.foreground == "binary":
            return self._replace(sigma=float(sigma or 0))
        noise = max(self.noise, self.significant / SIGNIFICANT)
        share = max(SIGMA, NOISY_SIGMA * noise / self.contrast, TEXTURED_SIGMA * self.texture)
        sigma = rounded(min(share, WIDEST_SIGMA) * self.size)
        return self._replace(sigma=float(min(max(sigma, LEAST_SIGMA), LARGEST_SIGMA)))

    def min_size(self, shape: tuple[int, ...]) -> int:
        """Return the pixel count below which a cluster is no object."""
        box = math.prod(min(max(width, 1), size) for width, size in zip(self.pixels(self.size), shape, strict=True))
        return max(round(SMALLEST_SHARE * box), min(3, math.prod(shape)))


def rounded(length: float) -> float:
    """Keep three digits, which is more than an estimate knows."""
    return float(f"{length:.3g}")
