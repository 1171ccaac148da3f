"""Removing hot pixels, which smoothing would spread into objects."""

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32
SPIKE = f32(3)  # A hot pixel is further above its neighbours than this many times their range.


def without_spikes(values: np.ndarray, team: Team) -> np.ndarray:
    """Return `values` with each hot pixel lowered to the highest of the eight around it in its plane."""
    planes = np.ascontiguousarray(values).reshape(-1, *np.atleast_2d(values).shape[-2:])
    out = np.empty_like(planes)
    team.split(_clip_spikes, 0, planes.shape[0] * planes.shape[1], planes, out, cost=planes.shape[2] / 8)
    return out.reshape(values.shape)


@kernel
def _clip_spikes(start: int, stop: int, planes: np.ndarray, out: np.ndarray) -> None:
    height, width = planes.shape[1:]
    for row in range(start, stop):
        plane, y = divmod(row, height)
        here, target = planes[plane, y], out[plane, y]
        for x in range(width):
            target[x] = here[x]
        if min(height, width) < 3:
            continue
        above, below = planes[plane, abs(y - 1)], planes[plane, height - 1 - abs(height - 2 - y)]
        for x in range(width - 2):
            target[x + 1] = _unspiked(above, here, below, x, x + 1, x + 2)
        target[0] = _unspiked(above, here, below, 1, 0, 1)
        target[width - 1] = _unspiked(above, here, below, width - 2, width - 1, width - 2)


@helper
def _unspiked(above: np.ndarray, here: np.ndarray, below: np.ndarray, left: int, x: int, right: int) -> float:
    low, high = f32(np.inf), f32(-np.inf)
    low, high = _widened(*_widened(low, high, above[left], above[x]), above[right], here[left])
    low, high = _widened(*_widened(low, high, below[left], below[x]), below[right], here[right])
    return high if (here[x] - high > SPIKE * (high - low)) & (high >= low) else here[x]


@helper
def _widened(low: float, high: float, a: float, b: float) -> tuple[float, float]:
    low, high = a if a < low else low, a if a > high else high
    return b if b < low else low, b if b > high else high
