"""The filters that the scorers were fitted to: a binomial blur and a gradient, on the grid.

A void neighbour stands in as the pixel itself, so masks and frames make no edge. `image.filters.blur` would weigh the
others more instead, which takes four times as long.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import CHUNK, VOID, run
from tomato_seg.image.grid import Grid, as_three
from tomato_seg.image.smoothing import Edges, smooth
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

REACH = 4  # The widest stride.
f32 = np.float32
GRAIN = f32(0.01)  # In spreads. Fainter slopes count as this, so that a flat area is like a nearly flat one.
EDGE = 1.5  # Spreads; colours this far apart do not mix in the bilateral filter.
WORK = 0.15  # Of filtering one value, for `Team.split`.


class Filtered(NamedTuple):
    """A working copy, and the filtered copies that every stage reads. All are (channels, size) on one grid."""

    colors: np.ndarray  # of unit spread, with the lightness first
    fine: np.ndarray  # the colours, blurred a little
    edges: np.ndarray  # the slope of `fine`
    energy: np.ndarray  # the slope of the lightness itself, which shows the finest texture
    nearby: np.ndarray  # the energy, blurred widely

    @classmethod
    def of(cls, colors: np.ndarray, sigmas: Sequence[float], grid: Grid, team: Team) -> "Filtered":
        """`sigmas` are for each axis. A binomial blur stands for a sigma of 1, and a bilateral filter adds any more."""
        rest = [math.sqrt(max(sigma**2 - 1, 0)) for sigma in sigmas]
        colors = smooth(colors, grid, rest, Edges(EDGE, unmix=False), team)
        fine = _binomial_along(colors, offsets_of(grid, 1)[-grid.ndim :] * np.greater(sigmas, 0.5), grid, team)
        energy = slope(colors[:1], grid, team, 1)
        return cls(colors, fine, slope(fine, grid, team, 1), energy, binomial(energy, grid, team, 1, 2, 4))


@lru_cache(maxsize=16)
def offsets_of(grid: Grid, stride: int) -> np.ndarray:
    """Return the flat offset of `stride` pixels along each of three axes; 0 along an axis that the image lacks."""
    offsets = [min(stride, size - 1) * step for size, step in zip(grid.shape, grid.steps, strict=True)]
    return np.array(as_three(offsets, 0))


def binomial(values: np.ndarray, grid: Grid, team: Team, *strides: int) -> np.ndarray:
    """Return `values` blurred by 1-2-1 taps that are each of `strides` apart. Strides 1, 2, 4 are near a Gaussian."""
    return _binomial_along(values, np.concatenate([offsets_of(grid, stride) for stride in strides]), grid, team)


def _binomial_along(values: np.ndarray, offsets: np.ndarray, grid: Grid, team: Team) -> np.ndarray:
    for offset in offsets[offsets > 0]:
        values, source = grid.framed(VOID, f32, len(values)), values
        team.split(_binomial_axis, grid.start, grid.stop, source, offset, values, cost=WORK * len(values) / 2)
    return values


def slope(values: np.ndarray, grid: Grid, team: Team, stride: int) -> np.ndarray:
    """Return, as one channel, the root of the length of the central differences over all channels.

    The root evens out strong and weak edges, as a logarithm would at several times the cost.
    """
    out = grid.framed(VOID, f32, 1)
    team.split(_slope, grid.start, grid.stop, values, offsets_of(grid, stride), out[0], cost=WORK * len(values))
    return out


@helper
def beside(there: float, here: float) -> float:
    """Return a neighbour's value, or the pixel's own if the neighbour is void."""
    return there if there < VOID else here


@kernel
def _binomial_axis(start: int, stop: int, values: np.ndarray, offset: int, out: np.ndarray) -> None:
    for channel in range(len(values)):
        source, target = values[channel], out[channel, start:stop]
        before, here, after = source[start - offset :], source[start:], source[start + offset :]
        for i in range(stop - start):
            mean = f32(0.25) * (beside(before[i], here[i]) + beside(after[i], here[i])) + f32(0.5) * here[i]
            target[i] = mean if here[i] < VOID else VOID


@kernel
def _slope(start: int, stop: int, values: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for low in range(start, stop, CHUNK):
        squared = run(out, low, min(CHUNK, stop - low))
        for i in range(len(squared)):
            squared[i] = GRAIN * GRAIN
        for channel in range(len(values)):
            source = values[channel]
            for offset in offsets:
                before, here, after = source[low - offset :], source[low:], source[low + offset :]
                for i in range(len(squared) if offset else 0):
                    step = beside(after[i], here[i]) - beside(before[i], here[i])
                    squared[i] += step * step
        first = values[0, low:] if len(values) else np.zeros(CHUNK, f32)
        for i in range(len(squared)):
            root = np.sqrt(np.sqrt(squared[i]))
            squared[i] = root if first[i] < VOID else VOID
