"""Where an array jumps, as opposed to sloping or being noisy."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

FAINT = 0.004  # In deviations of the array. Slopes under this, such as those of rounding, are no jumps.
JUMP = 4.0  # A slope this many times the usual one is a jump,
SURE = 6.0  # and noise, however smooth, has next to none of these. That of several channels is steadier still.
SURROUNDINGS = 51  # Pixels of the working copy. A jump may be blurred over about a fifth of this.
FINE = 2.1  # Cells up to this many pixels wide are smoothed against noise.


class Jumps(NamedTuple):
    """Maps with a value for each cell of the array."""

    slopes: np.ndarray  # less their trend
    ratios: np.ndarray  # of those to the usual ones
    roughness: float  # the usual slope of the whole
    reach: int  # the cells from the steepest point of a jump that count as part of it

    @classmethod
    def of(cls, planes: np.ndarray, known: np.ndarray, cell: float) -> "Jumps":
        """`cell` is the width of one in pixels of the working copy."""
        width, sigma = max(round(SURROUNDINGS / cell) | 1, 9), float(cell <= FINE)
        squares, trends = np.zeros((2, *known.shape), np.float32)
        for plane in ndimage.gaussian_filter(planes, [0] + [sigma] * known.ndim, radius=2):
            for axis in np.flatnonzero(np.greater(known.shape, 1)).tolist():
                steps = np.gradient(plane, axis=axis)
                trend = _trend(steps, axis, width)
                squares += (steps - trend) ** 2
                trends += trend**2
        slopes = np.sqrt(squares) * ndimage.maximum_filter(known, 3)
        nearby = ndimage.uniform_filter(ndimage.grey_opening(slopes, width), width)
        roughness = float(1.7 * np.quantile(slopes[known], 0.25))
        usual = np.maximum(2.5 * nearby, roughness) + 0.25 * np.sqrt(trends) + FAINT * cell
        return cls(slopes, slopes / usual, roughness, 4 if sigma else 1)

    def terraces(self, plane: np.ndarray) -> np.ndarray:
        """Return a map that steps where `plane` jumps, by about 1 whatever the jump, and is level elsewhere."""
        peaks, nearby = (ndimage.maximum_filter(values, 2 * self.reach + 1) for values in (self.slopes, self.ratios))
        on_jump = (2 * nearby / JUMP - 1).clip(0, 1) * (4 * self.slopes / (peaks + FAINT) - 1).clip(0, 1)
        levels = _integrated(plane, on_jump / (peaks + FAINT))
        rises = ndimage.morphological_gradient(levels, 4 * self.reach + 1)[self.ratios >= min(JUMP, self.ratios.max())]
        return levels / max(float(np.median(rises)), 2)  # A blurred jump has risen over more cells.


def _integrated(plane: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the map whose steps best fit those of `plane` times `gains`: Poisson's equation, by cosine transform."""
    sources, stiffness = np.zeros_like(plane), np.zeros((), np.float32)
    for axis, size in enumerate(plane.shape):
        values, own, out = (np.moveaxis(each, axis, 0) for each in (plane, gains, sources))
        steps = np.diff(values, axis=0) * np.minimum(own[1:], own[:-1])
        out[1:] += steps
        out[:-1] -= steps
        stiffness = np.add.outer(stiffness, (2 * np.sin(np.pi / 2 * np.arange(size, dtype="f") / size)) ** 2)
    stiffness.flat[0] = np.inf
    return fft.idctn(fft.dctn(sources) / stiffness)


def _trend(steps: np.ndarray, axis: int, width: int) -> np.ndarray:
    """Return the running median along an axis, which a jump does not move."""
    half = width // 2
    lines = np.pad(np.moveaxis(steps, axis, -1), [(0, 0)] * (steps.ndim - 1) + [(half, half)], "symmetric")
    medians = ndimage.median_filter(lines.ravel(), width).reshape(lines.shape)  # It is far quicker on one axis.
    return np.moveaxis(medians[..., half:-half], -1, axis)
