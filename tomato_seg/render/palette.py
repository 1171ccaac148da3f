"""The colours that segments may take, and how different any two of them look."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tomato_seg.image.luv import linear_light

# Björn Ottosson's Oklab, in which distance follows perceived difference.
_TO_CONES = [[0.412221, 0.536333, 0.051446], [0.211903, 0.680700, 0.107397], [0.088302, 0.281719, 0.629979]]
_TO_OKLAB = [[0.210454, 0.793618, -0.004072], [1.977998, -2.428592, 0.450594], [0.025904, 0.782772, -0.808676]]
_LEVELS = np.array([20, 75, 120, 160, 195, 225, 250], np.uint8)
# Large segments tend to choose first, and these are easier on the eye than the corners of the RGB cube.
_FIRST = ([225, 75, 75], [75, 160, 225], [250, 195, 75], [20, 160, 120], [120, 75, 195], [250, 160, 225])
_DARKEST = 0.48  # Oklab lightness. Anything darker could pass for the black of label 0.
_RGB_STEPS_PER_UNIT = 6  # Colours must also differ in plain RGB, for eyes and screens that Oklab does not model.


class Palette(NamedTuple):
    """Colours in an order where each is as far as can be from all before it."""

    colors: np.ndarray  # (n, 3) uint8
    contrast: np.ndarray  # (n, n) uint8, in hundredths of the distance from black to white


@cache
def palette() -> Palette:
    """Return the palette."""
    colors = np.stack(np.meshgrid(_LEVELS, _LEVELS, _LEVELS), axis=-1).reshape(-1, 3)
    oklab = np.cbrt(linear_light(256)[colors] @ np.transpose(_TO_CONES)) @ np.transpose(_TO_OKLAB)
    bright = oklab[:, 0] >= _DARKEST
    colors, oklab = colors[bright], oklab[bright]
    contrast = np.minimum(_distances(100 * oklab), _distances(colors / _RGB_STEPS_PER_UNIT)).astype(np.uint8)

    order = [colors.tolist().index(color) for color in _FIRST]
    nearest = contrast[order].min(axis=0)
    while len(order) < len(colors):
        order.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, contrast[order[-1]])
    return Palette(colors[order], np.ascontiguousarray(contrast[order][:, order]))


def _distances(points: np.ndarray) -> np.ndarray:
    return np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in points.T))
