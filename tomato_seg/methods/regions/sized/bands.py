"""The colours of bands that are not RGB: balanced, and with no stray value that would set the contrast around it."""

import math

import numpy as np
from scipy import ndimage

from tomato_seg.image.scale import RAW_SPAN, Scale
from tomato_seg.methods.regions.sized.atoms import SPECK
from tomato_seg.runtime.jit import kernel

UNLIKE = 5  # Bands share a unit unless the balanced weights of some are this many times those of all the others.
PER_LOG = 0.05  # Beyond the ordinary range, a colour grows by this share of it for each factor of e.


def band_colors(data: np.ndarray, valid: np.ndarray, scale: Scale) -> np.ndarray:
    """Return float32 colours, channels last."""
    balanced = scale.bands.gains / scale.span
    gains = _round_gains(balanced)
    zeros = np.floor((scale.low + scale.bands.starts * scale.span) * gains) - 1
    values = np.require(data, np.result_type(data, np.float32), ("C", "W")).reshape(valid.size, -1)
    tops = RAW_SPAN * gains / balanced + 3
    colors, is_stray = _stretch(values, scale.low, scale.low + scale.span, gains, zeros, tops)
    colors = colors.reshape(data.shape)
    if (is_stray := is_stray.reshape(valid.shape) & valid).any():
        _remove_specks(colors, is_stray, valid)
    return colors


def _round_gains(gains: np.ndarray) -> np.ndarray:
    """Return a power of two for the largest group of bands that share a unit, and for others that times one of ten.

    The very gains change a little with the extent, and that would decide between almost equally near neighbours.
    """
    order = np.argsort(gains)
    groups = np.split(order, np.flatnonzero(gains[order[1:]] > UNLIKE * gains[order[:-1]]) + 1)
    usual, rounded = np.median(gains[max(groups, key=len)]), np.empty(len(gains))
    for group in groups:
        rounded[group] = 10.0 ** round(math.log10(np.median(gains[group]) / usual))
    return np.ldexp(rounded, math.frexp(usual)[1])


@kernel
def _stretch(
    values: np.ndarray, least: np.ndarray, most: np.ndarray, gains: np.ndarray, zeros: np.ndarray, tops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the colours, and which of them lie outside the ordinary range from 0 to `tops`."""
    colors, is_stray = np.empty(values.shape, np.float32), np.zeros(len(values), np.bool_)
    for at in range(len(values)):
        for band in range(len(gains)):
            color = min(max(values[at, band], least[band]), most[band]) * gains[band] - zeros[band]
            if color < 0 or color > tops[band]:
                edge, rate = tops[band] if color > 0 else 0, PER_LOG * tops[band]
                color = edge + math.copysign(rate * math.log1p(abs(color - edge) / rate), color)
                is_stray[at] = True
            colors[at, band] = color
    return colors, is_stray


def _remove_specks(colors: np.ndarray, is_stray: np.ndarray, valid: np.ndarray) -> None:
    """Give stray pixels that are too few to be an atom the colour of an ordinary neighbour, in place."""
    groups = ndimage.label(is_stray)[0]
    specks = np.argwhere(is_stray & (np.bincount(groups.ravel()) < SPECK)[groups])
    steps, is_ordinary = np.eye(valid.ndim, dtype=int), valid & ~is_stray
    for step in (*steps, *-steps):
        beside = (specks + step).clip(0, np.subtract(valid.shape, 1))
        found = is_ordinary[*beside.T]
        colors[*specks[found].T] = colors[*beside[found].T]
