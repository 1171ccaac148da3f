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
    noise = np.float32(edges.noise**2)
    for at in range(start, stop, LANES):
        total, repeats = filled(np.float32(1)), filled(np.int32(0))
        for side in (0, reach):
            previous = filled(np.float32(0))
            for k in range(side, side + reach):  # Outwards.
                apart = squared_distances(colors, at, offsets[k]) * falloff
                repeats = where((apart > 0) & (apart < noise), -reach, where(apart == previous, repeats + 1, repeats))
                nearness, previous = where(apart < 1, 1 - apart, 0), apart
                weight = taps[k] * nearness * nearness
                store(weights, k * LANES, weight)
                total += weight
        share = where(repeats >= reach, 0, 1 / total) if edges.keep_flats else 1 / total
        if edges.unmix and reach > 1:
            share = _unmix(colors, at, offsets[reach], reach, falloff, weights, share)
        for here in range(at, colors.size, colors.shape[1]):
            color, shift = load(colors, here), filled(np.float32(0))
            for k in range(0, len(offsets), 2):
                a, b = load(colors, here + offsets[k]) - color, load(colors, here + offsets[k + 1]) - color
                shift += load(weights, k * LANES) * a + load(weights, (k + 1) * LANES) * b
            store(out, here, color + shift * share)


@helper
def _unmix(colors: np.ndarray, at: int, step: int, reach: int, falloff: float, weights: np.ndarray, share: Any) -> Any:
    """Give a mixed pixel's whole weight to the two outermost taps of its nearer side, and return the new `share`."""
    far = (reach - 1) * step
    across = squared_distances(colors, at - far, 2 * far)
    within = squared_distances(colors, at - far, -step) + squared_distances(colors, at + far, step)
    is_mixed = (within < EVEN * across) & (across * falloff > OUTLINE) & (across < VOID)
    if any_lane(is_mixed):
        before, after = squared_distances(colors, at, -far), squared_distances(colors, at, far)
        is_mixed &= before + after < BETWEEN * across
        if any_lane(share == 0):  # In a drawing, a run of one colour is a stripe of its own.
            is_alone = (squared_distances(colors, at, -step) > 0) & (squared_distances(colors, at, step) > 0)
            is_mixed &= is_alone | (share > 0)
        for k in range(2 * reach):
            is_nearer = before < after if k < reach else before >= after
            weight = where(is_nearer, filled(np.float32(k % reach >= reach - 2)), 0)
            store(weights, k * LANES, where(is_mixed, weight, load(weights, k * LANES)))
        share = where(is_mixed, 0.5, share)
    return share
