"""The small U-Net that finds objects in a plane. scripts/fit_peaks makes its weights."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from tomato_seg.methods.peaks.contrast import MULTIPLE, network_input
from tomato_seg.runtime.onnx import open_network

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
    [squares] = _network().run(None, {"planes": seen, "polarity": np.full(planes, polarity, np.float32)})
    maps = np.empty((2, *padded.shape[1:]), np.float32)
    for channel, (output, y, x) in enumerate(np.ndindex(2, 2, 2)):
        maps[output, :, y::2, x::2] = squares[:, channel]
    if polarity:
        maps *= is_wanted
    return maps[..., :height, :width]
