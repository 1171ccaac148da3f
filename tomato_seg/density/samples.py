"""How samples are held: float32, one row per channel, with `VOID` in every channel of one that takes no part."""

from typing import Any

import numpy as np

from tomato_seg.runtime.jit import helper
from tomato_seg.runtime.lanes import filled, load

# Far from every real value, yet finite, so that a weight of zero cancels it where NaN would spread.
VOID = np.float32(1e15)
CHUNK = 1024  # Samples that a kernel takes at a time, so that its working arrays stay in the first-level cache.
CUTOFF = 3.0  # The Gaussian ends this many standard deviations out.


@helper
def run(values: np.ndarray, start: int, count: int) -> np.ndarray:
    """Return `count` values from `start` on. A loop over such a slice vectorises; one with an offset does not."""
    return values[start : start + count]


@helper
def squared_distance(samples: np.ndarray, a: int, b: int) -> np.float32:
    """Return the squared distance between the samples at two positions."""
    total = np.float32(0)
    for channel in range(len(samples)):
        step = samples[channel, np.uint64(a)] - samples[channel, np.uint64(b)]
        total += step * step
    return total


@helper
def squared_distances(samples: np.ndarray, at: int, offset: int) -> Any:
    """Return the squared distances from the lanes of samples `at` a position to those `offset` further on."""
    if len(samples) == 3:  # A constant count unrolls the loop.
        return _summed_squares(samples, 3, at, offset)
    return _summed_squares(samples, len(samples), at, offset)


@helper
def _summed_squares(samples: np.ndarray, channels: int, at: int, offset: int) -> Any:
    total = filled(np.float32(0))
    for channel in range(channels):
        here = channel * samples.shape[1] + at
        step = load(samples, here + offset) - load(samples, here)
        total = total + step * step if channel else step * step
    return total


@helper
def squared_distances_to(samples: np.ndarray, at: int, centers: np.ndarray, which: int) -> Any:
    """Return the squared distances from the lanes of samples `at` a position to a row of `centers`."""
    if len(samples) == 3:
        return _summed_squares_to(samples, 3, at, centers, which)
    return _summed_squares_to(samples, len(samples), at, centers, which)


@helper
def _summed_squares_to(samples: np.ndarray, channels: int, at: int, centers: np.ndarray, which: int) -> Any:
    total = filled(np.float32(0))
    for channel in range(channels):
        step = load(samples, channel * samples.shape[1] + at) - centers[which, channel]
        total = total + step * step if channel else step * step
    return total
