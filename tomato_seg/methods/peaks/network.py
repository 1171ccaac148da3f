"""The small U-Net that finds objects in a plane. scripts/fit_peaks makes its weights."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from tomato_seg.methods.peaks.contrast import MULTIPLE, network_input
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.onnx import open_network

f32 = np.float32

MIDDLE, BESIDE = f32(2 / 3), f32(1 / 6)  # The weights that smooth the maps.
FAR_OUT = 0.95  # The compressed contrast of six deviations. The gaps in a crowded field are nearer.


@cache
def _network() -> Any:
    return open_network((files(__package__) / "network.onnx").read_bytes())


def predict(colors: np.ndarray, dark_objects: bool | None) -> np.ndarray:
    """Return (2, planes, height, width) from (1 or 3, planes, height, width) float32 colours without gaps.

    The first is the chance that a pixel lies in an object. The second is the height: the expected distance to the
    object's outline, over the largest in that object.
    """
    channels, planes, height, width = colors.shape
    padded = np.pad(colors, ((0, 0), (0, 0), (0, -height % MULTIPLE), (0, -width % MULTIPLE)), "symmetric")
    polarity = 0 if dark_objects is None else -1 if dark_objects else 1
    if polarity < 0 and channels == 1:  # Most grey images that it learned from have bright objects.
        padded, polarity = -padded, 1
    seen = network_input(padded)
    if polarity:  # Clear objects of the other polarity are neither shown nor found.
        is_wanted = polarity * seen[:, 0] > -FAR_OUT
        seen[:, :2] *= is_wanted[:, None]
    [squares] = _network().run(None, {"planes": seen, "polarity": np.full(planes, polarity, f32)})
    maps = _smoothed(squares)
    if polarity:
        maps *= is_wanted
    return maps[..., :height, :width]


@kernel
def _smoothed(squares: np.ndarray) -> np.ndarray:
    """Return the two maps, smoothed over 3x3 pixels, from a channel for each pixel of a 2x2 square.

    The four channels disagree slightly, which would fray outlines and make false peaks.
    """
    planes, _, rows, columns = squares.shape
    maps, halves = np.empty((2, planes, 2 * rows, 2 * columns), f32), np.empty((2, columns + 2), f32)
    for output, plane, y in np.ndindex(maps.shape[:3]):
        up, down = max(y - 1, 0), min(y + 1, 2 * rows - 1)
        for side in range(2):  # The even and the odd pixels of the row, smoothed down the columns.
            own, half = squares[plane, 4 * output + side :], halves[side, 1:]
            above, here, below = own[up % 2 * 2, up // 2], own[y % 2 * 2, y // 2], own[down % 2 * 2, down // 2]
            for x in range(columns):
                half[x] = MIDDLE * here[x] + BESIDE * (above[x] + below[x])
        halves[1, 0], halves[0, -1] = halves[0, 1], halves[1, -2]
        before, even, odd, after, row = halves[1], halves[0, 1:], halves[1, 1:], halves[0, 2:], maps[output, plane, y]
        for x in range(columns):
            row[2 * x] = MIDDLE * even[x] + BESIDE * (before[x] + odd[x])
            row[2 * x + 1] = MIDDLE * odd[x] + BESIDE * (even[x] + after[x])
    return maps
