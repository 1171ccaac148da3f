"""Where an array jumps, as opposed to sloping or being noisy."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

FAINT = 0.004  # In deviations of the array. Slopes under this, such as those of rounding, are no jumps.
JUMP = 4.0  # A slope this many times the usual one is a jump,
SURE = 6.0  # and noise, however smooth, has next to none of these.
SURROUNDINGS = 51  # Cells. A jump may be blurred over about a third of this.


class Jumps(NamedTuple):
    """Maps with a value for each cell of the array."""

    slopes: np.ndarray  # less their trend
    ratios: np.ndarray  # of those to the usual ones
    roughness: float  # the usual slope of the whole

    @classmethod
    def of(cls, planes: np.ndarray, known: np.ndarray, sigmas: list[float]) -> "Jumps":
        squares, trends = np.zeros((2, *known.shape), np.float32)
        for plane in ndimage.gaussian_filter(planes, [0, *sigmas], radius=2):
            for axis in np.flatnonzero(np.greater(known.shape, 1)):
                steps = np.gradient(plane, axis=axis)
                trend = _trend(steps, axis)
                squares += (steps - trend) ** 2
                trends += trend**2
        slopes = np.sqrt(squares) * ndimage.maximum_filter(known, 3)
        nearby = ndimage.uniform_filter(ndimage.grey_opening(slopes, SURROUNDINGS), SURROUNDINGS)
        roughness = float(1.7 * np.quantile(slopes[known], 0.25))
        return cls(slopes, slopes / (np.maximum(2.5 * nearby, roughness) + 0.25 * np.sqrt(trends) + FAINT), roughness)

    def terraces(self, plane: np.ndarray, reach: int) -> np.ndarray:
        """Return a map that steps where `plane` jumps, by about 1 whatever the jump, and is level elsewhere.

        A jump is taken to lie within `reach` cells of its steepest point.
        """
        peaks, nearby = (ndimage.maximum_filter(values, 2 * reach + 1) for values in (self.slopes, self.ratios))
        gains = (2 * nearby / JUMP - 1).clip(0, 1) * (4 * self.slopes / (peaks + FAINT) - 1).clip(0, 1) / (peaks + FAINT)
        # The least-squares fit to these steps solves Poisson's equation, which the cosine transform makes a division.
        sources, stiffness = np.zeros_like(plane), np.zeros((), np.float32)
        for axis, size in enumerate(plane.shape):
            values, own, out = (np.moveaxis(each, axis, 0) for each in (plane, gains, sources))
            steps = np.diff(values, axis=0) * np.minimum(own[1:], own[:-1])
            out[1:] += steps
            out[:-1] -= steps
            stiffness = np.add.outer(stiffness, (2 * np.sin(np.pi / 2 * np.arange(size, dtype="f") / size)) ** 2)
        stiffness.flat[0] = np.inf
        levels = fft.idctn(fft.dctn(sources) / stiffness)
        rises = ndimage.morphological_gradient(levels, 4 * reach + 1)[self.ratios > JUMP]
        return levels / max(float(np.median(rises)), 2)  # A blurred jump has risen over more cells.


def _trend(steps: np.ndarray, axis: int) -> np.ndarray:
    """Return the running median along an axis, which a jump does not move."""
    half = SURROUNDINGS // 2
    lines = np.pad(np.moveaxis(steps, axis, -1), [(0, 0)] * (steps.ndim - 1) + [(half, half)], "symmetric")
    medians = ndimage.median_filter(lines.ravel(), SURROUNDINGS).reshape(lines.shape)  # It is far quicker on one axis.
    return np.moveaxis(medians[..., half:-half], -1, axis)
