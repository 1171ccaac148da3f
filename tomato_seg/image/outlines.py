"""Making soft outlines sharp. The gate would cut their slopes into rings, and each ring would be a segment."""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.density.samples import VOID, squared_distance, squared_distances
from tomato_seg.image.grid import Grid
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import LANES, any_lane, scratch, store, where
from tomato_seg.runtime.threads import Team

WIDEST = (16, 8)  # A slope is at most this many `sigma` wide, in a plane and in a volume,
NARROWEST = 3  # and at least this many pixels. The smoothing deals with narrower ones.
SOFT = np.float32(1.2**2)  # Over four pixels it changes this much more than over the middle two.
FOOT = np.float32(0.06)  # It ends where a step is under this share of its steepest,
SIDE = 2  # and over this many more pixels
EVEN = np.float32(0.08**2)  # the colour keeps within this share of the whole change.


def outline_reach(sigma: float, is_volume: bool) -> int:
    """Return how many pixels away `sharpen_outlines` looks."""
    return math.floor(WIDEST[is_volume] * sigma) + SIDE if sigma >= 0.75 else 0


def sharpen_outlines(colors: np.ndarray, grid: Grid, reach: Sequence[int], steep: float, team: Team) -> None:
    """Give each pixel on a steady slope between two even sides the colour of the nearer side, in place.

    Somewhere on the slope, pixels two apart must differ by more than `steep`.
    """
    axes = zip(reach, grid.steps, grid.shape, strict=True)
    looks = [(step, far - SIDE) for far, step, size in axes if far and size > NARROWEST + 2 * SIDE]
    limit = np.float32(steep**2)

    def search(start: int, stop: int) -> list[tuple[np.ndarray, np.ndarray]]:
        moves = (_find_slopes(start, stop, colors, step, widest, limit).T for step, widest in looks)
        return [(targets, colors.take(sources, axis=1)) for targets, sources in moves]

    for spans in zip(*team.split(search, grid.start, grid.stop, cost=len(looks) / 4 or 0.01), strict=True):
        for targets, values in spans:  # Axis by axis, so that the same move wins in any split.
            colors[:, targets] = values


@kernel
def _find_slopes(start: int, stop: int, colors: np.ndarray, step: int, widest: int, limit: float) -> np.ndarray:
    """Return (n, 2): each pixel of the slopes that are steepest in `start..stop`, and the side that it is nearer to."""
    moves = [(0, 0)][:0]
    for middle in _steepest(start, stop, colors, step, limit):
        least = FOOT * squared_distance(colors, middle - step, middle + step) / 2
        first, last = _foot(colors, middle, -step, widest, least), _foot(colors, middle, step, widest, least)
        if NARROWEST * step < last - first <= widest * step and _has_even_sides(colors, first, last, step):
            for pixel in range(first + step, last, step):
                is_first = squared_distance(colors, pixel, first) < squared_distance(colors, pixel, last)
                moves.append((pixel, first if is_first else last))
    return np.array(moves).reshape(-1, 2) if moves else np.empty((0, 2), np.int64)


@helper
def _steepest(start: int, stop: int, colors: np.ndarray, step: int, limit: float) -> np.ndarray:
    """Return the middles of soft slopes."""
    middles, count, marks = np.empty(stop - start + 1, np.int32), 0, scratch(1)
    for at in range(start, stop, LANES):
        across = squared_distances(colors, at - step, 2 * step)
        is_steep = (across > limit) & (across < VOID)
        if any_lane(is_steep):
            is_steep &= across >= squared_distances(colors, at, -2 * step)
            is_steep &= across > squared_distances(colors, at, 2 * step)
            is_steep &= squared_distances(colors, at - 2 * step, 4 * step) > SOFT * across
            store(marks, 0, where(is_steep, across, 0))
            for lane in range(min(LANES, stop - at) if any_lane(is_steep) else 0):
                middles[np.uint64(count)] = at + lane
                count += marks[lane] > 0
    return middles[:count]


@helper
def _foot(colors: np.ndarray, middle: int, step: int, widest: int, least: float) -> int:
    """Walk from the middle of a slope while the colour changes by over `least` the way that it does there."""
    at = middle
    for _ in range(widest):
        change = np.float32(0)
        for channel in range(len(colors)):
            way = colors[channel, np.uint64(middle + step)] - colors[channel, np.uint64(middle - step)]
            change += way * (colors[channel, np.uint64(at + step)] - colors[channel, np.uint64(at)])
        if change <= least or colors[0, np.uint64(at + step)] >= VOID:
            break
        at += step
    return at


@helper
def _has_even_sides(colors: np.ndarray, first: int, last: int, step: int) -> bool:
    most = EVEN * squared_distance(colors, first, last)
    for far in range(step, (SIDE + 1) * step, step):
        if squared_distance(colors, first, first - far) > most or squared_distance(colors, last, last + far) > most:
            return False
    return True
