"""How samples are held: float32, one row per channel, with `VOID` in every channel of one that takes no part."""

import numpy as np

from tomato_seg.runtime.jit import helper

# Far from every real value, yet finite, so that a weight of zero cancels it where NaN would spread.
VOID = np.float32(1e15)
CHUNK = 1024  # Samples that a kernel takes at a time, so that its working arrays stay in the first-level cache.
CUTOFF = 3.0  # The Gaussian ends this many standard deviations out.


@helper
def run(values: np.ndarray, start: int, count: int) -> np.ndarray:
    """Return `count` values from `start` on. A loop over such a slice vectorises; one with an offset does not."""
    return values[start : start + count]


@helper
def squared_distances(samples: np.ndarray, start: int, count: int, offset: int, out: np.ndarray) -> None:
    """Write the squared distance from each of a run of samples to the one `offset` further on."""
    here, there = np.uint64(start), np.uint64(start + offset)
    done = 3 if len(samples) >= 3 else 0
    for i in range(np.uint64(count)):  # The first three channels share a pass: that is all of a colour image.
        total = np.float32(0)
        if done:
            for channel in range(3):
                step = samples[channel, there + i] - samples[channel, here + i]
                total += step * step
        out[i] = total
    for channel in range(done, len(samples)):
        values = samples[channel]
        for i in range(np.uint64(count)):
            step = values[there + i] - values[here + i]
            out[i] += step * step
