"""Edge-preserving smoothing: a bilateral filter along each axis in turn.

A plain Gaussian would turn each sharp edge into rim segments. Here the weight of a neighbour falls to exactly zero at a
colour distance, so void pixels count for nothing; and in a drawing, a pixel among runs of exactly equal colours has no
noise to lose and stays as it is, so flat shapes keep their edges even at low contrast.

A pixel on an outline mixes the colours of both sides, and the gate would cut it off from both. It takes the nearer one.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID, squared_distances
from tomato_seg.image.grid import Grid
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import LANES, any_lane, filled, load, scratch, store, where
from tomato_seg.runtime.threads import Team

OUTLINE = np.float32(0.1**2)  # The sides of an outline are at least this share of the edge distance apart,
EVEN = np.float32(0.02)  # and the squared steps within them are under this share of the one between them.
BETWEEN = np.float32(1.05)  # At 1, a mixed colour lies in the ball that has its sides as poles.


class Edges(NamedTuple):
    """What the filter preserves."""

    distance: float  # colours this far apart do not mix
    keep_flats: bool = True  # for drawings; equal neighbours in a noisy image are chance, or pixels that were repeated
    noise: float = 0.06  # a step of under this share of the distance is noise, not the border of a flat shape
    unmix: bool = True


def axis_sigmas(sigma: float, spacing: Sequence[float]) -> list[float]:
    """Return `sigma`, which is in pixels of the finest axis, in the pixels of each axis."""
    return [sigma * min(spacing) / size for size in spacing]


def smoothing_reach(sigma: float) -> int:
    """Return how many pixels away the filter looks."""
    return math.floor(2 * sigma + 0.4)


def smooth(colors: np.ndarray, grid: Grid, sigmas: Sequence[float], edges: Edges, team: Team) -> np.ndarray:
    """Return `colors` smoothed. The input is used as scratch space."""
    spare = None
    for sigma, step, size in zip(sigmas, grid.steps, grid.shape, strict=True):
        reach = min(smoothing_reach(sigma), size - 1)
        if reach == 0:
            continue
        if spare is None:
            spare = grid.framed(VOID, np.float32, len(colors))
        taps = np.outer([-1, 1], np.arange(1, reach + 1)).ravel()
        weights = np.exp(-0.5 * (taps / sigma) ** 2).astype(np.float32)
        team.split(_smooth_axis, grid.start, grid.stop, colors, taps * step, weights, edges, spare)
        colors, spare = spare, colors
    return colors


@kernel
def _smooth_axis(
    start: int,
    stop: int,
    colors: np.ndarray,
    offsets: np.ndarray,
    taps: np.ndarray,
    edges: Edges,
    out: np.ndarray,
) -> None:
    weights, reach, falloff = scratch(len(offsets)), len(offsets) // 2, np.float32(edges.distance**-2)
    noise, size = np.float32(edges.noise**2), colors.shape[1]
    for at in range(start, stop, LANES):
        if len(colors) == 3:
            total, shifts = _sum_in_colour(colors, at, offsets, taps, falloff)
        else:
            total, shifts = filled(np.float32(1)), (filled(np.float32(0)), filled(np.float32(0)), filled(np.float32(0)))
            for k in range(len(offsets)):
                weight = _weight(squared_distances(colors, at, offsets[k]) * falloff, taps[k])
                store(weights, k * LANES, weight)
                total += weight
        share = 1 / total
        if edges.keep_flats:
            share = where(_repeats(colors, at, offsets, falloff, noise) >= reach, 0, share)
        side = filled(np.int32(0))
        if edges.unmix and reach > 1:
            side = _nearer_side(colors, at, offsets[reach], reach, falloff, share)
        is_mixed = any_lane(side != 0)
        for channel in range(len(colors)):
            here = channel * size + at
            color, shift = load(colors, here), shifts[0] if channel == 0 else shifts[1] if channel == 1 else shifts[2]
            for k in range(0 if len(colors) == 3 else len(offsets)):
                shift += load(weights, k * LANES) * (load(colors, here + offsets[k]) - color)
            color += shift * share
            if is_mixed:  # The mean of the two outermost taps of the nearer side.
                before = load(colors, here + offsets[reach - 1]) + load(colors, here + offsets[reach - 2])
                after = load(colors, here + offsets[-1]) + load(colors, here + offsets[-2])
                color = where(side == 0, color, where(side < 0, before, after) * 0.5)
            store(out, here, color)


@helper
def _weight(apart: Any, tap: float) -> Any:
    nearness = 1 - apart
    nearness = where(nearness > 0, nearness, 0)
    return tap * nearness * nearness


@helper
def _sum_in_colour(colors: np.ndarray, at: int, offsets: np.ndarray, taps: np.ndarray, falloff: float) -> Any:
    """Return the sum of the weights, and the weighted steps in three channels. Each neighbour is loaded only once."""
    size, total = colors.shape[1], filled(np.float32(1))
    x = y = z = filled(np.float32(0))
    for k in range(len(offsets)):
        a = load(colors, at + offsets[k]) - load(colors, at)
        b = load(colors, size + at + offsets[k]) - load(colors, size + at)
        c = load(colors, 2 * size + at + offsets[k]) - load(colors, 2 * size + at)
        weight = _weight((a * a + b * b + c * c) * falloff, taps[k])
        total, x, y, z = total + weight, x + weight * a, y + weight * b, z + weight * c
    return total, (x, y, z)


@helper
def _repeats(colors: np.ndarray, at: int, offsets: np.ndarray, falloff: float, noise: float) -> Any:
    """Return how many taps are exactly as far in colour as the one before; noise takes the count below 0."""
    repeats, reach = filled(np.int32(0)), len(offsets) // 2
    for side in (0, reach):
        previous = filled(np.float32(0))
        for k in range(side, side + reach):  # Outwards.
            apart = squared_distances(colors, at, offsets[k]) * falloff
            repeats = where((apart > 0) & (apart < noise), -reach, where(apart == previous, repeats + 1, repeats))
            previous = apart
    return repeats


@helper
def _nearer_side(colors: np.ndarray, at: int, step: int, reach: int, falloff: float, share: Any) -> Any:
    """Return -1 or 1 for a pixel that mixes two even sides and is nearer the one before or after it, and else 0."""
    far, side = (reach - 1) * step, filled(np.int32(0))
    across = squared_distances(colors, at - far, 2 * far)
    is_mixed = (across * falloff > OUTLINE) & (across < VOID)
    if any_lane(is_mixed):
        within = squared_distances(colors, at - far, -step) + squared_distances(colors, at + far, step)
        is_mixed &= within < EVEN * across
    if any_lane(is_mixed):
        before, after = squared_distances(colors, at, -far), squared_distances(colors, at, far)
        is_mixed &= before + after < BETWEEN * across
        if any_lane(share == 0):  # In a drawing, a run of one colour is a stripe of its own.
            is_alone = (squared_distances(colors, at, -step) > 0) & (squared_distances(colors, at, step) > 0)
            is_mixed &= is_alone | (share > 0)
        side = where(is_mixed, where(before < after, side - 1, side + 1), side)
    return side
