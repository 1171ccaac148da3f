"""Edge-preserving smoothing: a bilateral filter along each axis in turn.

A plain Gaussian would turn each sharp edge into rim segments. Here the weight of a neighbour falls to exactly zero at a
colour distance, so void pixels count for nothing; and a pixel among runs of exactly equal colours has no noise to lose
and stays as it is, so flat shapes keep their edges even at low contrast.
"""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.density.samples import CHUNK, VOID, run, squared_distances
from tomato_seg.image.grid import Grid
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

NOISE = np.float32(0.06**2)  # A step of under this share of the edge distance is noise, not the border of a flat shape.


def axis_sigmas(sigma: float, spacing: Sequence[float]) -> list[float]:
    """Return `sigma`, which is in pixels of the finest axis, in the pixels of each axis."""
    return [sigma * min(spacing) / size for size in spacing]


def smoothing_reach(sigma: float) -> int:
    """Return how many pixels away the filter looks."""
    return math.floor(2 * sigma + 0.4)


def smooth(colors: np.ndarray, grid: Grid, sigmas: Sequence[float], edge: float, team: Team) -> np.ndarray:
    """Return `colors` smoothed, without mixing any that are `edge` apart. The input is used as scratch space."""
    spare = None
    for sigma, step, size in zip(sigmas, grid.steps, grid.shape, strict=True):
        reach = min(smoothing_reach(sigma), size - 1)
        if reach == 0:
            continue
        if spare is None:
            spare = grid.new(VOID, np.float32, len(colors))
        taps = np.outer([-1, 1], np.arange(1, reach + 1)).ravel()
        weights = np.exp(-0.5 * (taps / sigma) ** 2).astype(np.float32)
        team.split(_smooth_axis, grid.start, grid.stop, colors, taps * step, weights, np.float32(edge**-2), spare)
        colors, spare = spare, colors
    return colors


@kernel
def _smooth_axis(
    start: int, stop: int, colors: np.ndarray, offsets: np.ndarray, taps: np.ndarray, falloff: float, out: np.ndarray
) -> None:
    weights = np.empty((len(offsets), CHUNK), np.float32)
    totals, shifts, previous = np.empty(CHUNK, np.float32), np.empty(CHUNK, np.float32), np.empty(CHUNK, np.float32)
    repeats = np.empty(CHUNK, np.int32)
    reach = np.int32(len(offsets) // 2)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        for i in range(count):
            totals[i], repeats[i] = 1, 0
        for k in range(len(offsets)):  # Outwards on one side, then on the other.
            weight, tap, is_first = weights[k], taps[k], k % reach == 0
            squared_distances(colors, low, count, offsets[k], weight)
            for i in range(count):
                apart = weight[i] * falloff
                repeats[i] += apart == (np.float32(0) if is_first else previous[i])
                repeats[i] = -reach if (apart > 0) & (apart < NOISE) else repeats[i]
                previous[i] = apart
                nearness = max(np.float32(1) - apart, np.float32(0))
                weight[i] = tap * nearness * nearness
                totals[i] += weight[i]
        for i in range(count):
            totals[i] = np.float32(0) if repeats[i] >= reach else np.float32(1) / totals[i]
        for channel in range(len(colors)):
            here, smoothed = run(colors[channel], low, count), run(out[channel], low, count)
            for i in range(count):
                shifts[i] = 0
            for k in range(0, len(offsets), 2):
                a, b = run(colors[channel], low + offsets[k], count), run(colors[channel], low + offsets[k + 1], count)
                for i in range(count):
                    shifts[i] += weights[k, i] * (a[i] - here[i]) + weights[k + 1, i] * (b[i] - here[i])
            for i in range(count):
                smoothed[i] = here[i] + shifts[i] * totals[i]
