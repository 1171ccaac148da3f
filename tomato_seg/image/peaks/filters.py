"""Separable filters on float32 arrays of any dimension, in which NaN and the outside count for nothing.

Each value is computed from its neighbours in one fixed order, so it has the same bits in a tile as in the whole image;
library filters round differently in their vector and scalar loops.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tomato_seg.density.samples import CHUNK, run
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32


def blur_reach(sigma: float) -> int:
    """Return how many pixels away `blur` looks."""
    return math.floor(2.5 * sigma + 0.25)


def blur(values: np.ndarray, sigmas: Sequence[float], team: Team) -> np.ndarray:
    """Return the Gaussian mean. Gaps within its reach are filled."""
    taps = [[math.exp(-0.5 * (k / sigma) ** 2) for k in range(1, blur_reach(sigma) + 1)] for sigma in sigmas]
    return _along_axes(_blur, values, taps, team)


def erode(values: np.ndarray, reach: Sequence[int], team: Team) -> np.ndarray:
    """Return the minimum over a box."""
    return _along_axes(_erode, values, [[0.0] * far for far in reach], team)


def dilate(values: np.ndarray, reach: Sequence[int], team: Team) -> np.ndarray:
    """Return the maximum over a box."""
    return -erode(-values, reach, team)


def distance(inside: np.ndarray, steps: Sequence[float], limit: float, team: Team) -> np.ndarray:
    """Return the Euclidean distance to the nearest pixel that is not `inside`, up to `limit`."""
    costs = [
        (np.arange(1, min(limit / step, size)) * step) ** 2 for step, size in zip(steps, inside.shape, strict=True)
    ]
    squared = _along_axes(_erode, np.multiply(inside, f32(limit**2), order="C"), costs, team)
    return np.sqrt(squared, out=squared)


def _along_axes(apply: Callable[..., None], values: np.ndarray, taps: Sequence, team: Team) -> np.ndarray:
    """Run a kernel along each axis that has taps: one for each step away from the middle."""
    source, spare = np.ascontiguousarray(values), None
    given = source
    for axis, size in enumerate(values.shape):
        used = np.array(taps[axis][: size - 1], f32)
        if len(used):
            out = np.empty_like(source) if spare is None else spare
            step = math.prod(values.shape[axis + 1 :])
            team.split(apply, 0, out.size, source.ravel(), step, size * step, used, out.ravel(), cost=len(used) / 32)
            source, spare = out, None if source is given else source
    return source


@helper
def _overlap(low: int, high: int, shift: int, span: int) -> tuple[int, int]:
    """Return the start and length of the part of `low..high` that stays in its `span` when shifted."""
    base = low - low % span
    first = max(low, base - shift)
    return first, max(min(high, base + span - shift) - first, 0)


@kernel
def _blur(start: int, stop: int, values: np.ndarray, step: int, span: int, taps: np.ndarray, out: np.ndarray) -> None:
    weights = np.empty(CHUNK, f32)
    low = start
    while low < stop:
        high = min(low + CHUNK, stop, low - low % span + span)
        here, sums = run(values, low, high - low), run(out, low, high - low)
        for i in range(high - low):
            sums[i], weights[i] = (here[i], f32(1)) if here[i] == here[i] else (f32(0), f32(0))
        for k in range(2 * len(taps)):
            shift, tap = (k // 2 + 1) * (step if k % 2 else -step), taps[k // 2]
            first, count = _overlap(low, high, shift, span)
            source, target, slot = np.uint64(first + shift), np.uint64(first), np.uint64(first - low)
            for j in range(np.uint64(count)):
                value = values[source + j]
                out[target + j] += tap * value if value == value else f32(0)
                weights[slot + j] += tap if value == value else f32(0)
        for i in range(high - low):
            sums[i] /= weights[i]
        low = high


@kernel
def _erode(start: int, stop: int, values: np.ndarray, step: int, span: int, costs: np.ndarray, out: np.ndarray) -> None:
    """Take the least of each neighbour plus its cost. Rising costs need values that are not negative."""
    low = start
    while low < stop:
        high = min(low + CHUNK, stop, low - low % span + span)
        here, least = run(values, low, high - low), run(out, low, high - low)
        for i in range(high - low):
            least[i] = here[i]
        for k in range(2 * len(costs)):
            shift, cost = (k // 2 + 1) * (step if k % 2 else -step), costs[k // 2]
            first, count = _overlap(low, high, shift, span)
            source, target, improvable = np.uint64(first + shift), np.uint64(first), np.int32(0)
            for j in range(np.uint64(count)):
                value, best = values[source + j] + cost, out[target + j]
                out[target + j] = value if (value < best) | (best != best) else best
                improvable |= np.int32(best > cost)
            if cost > 0 and count == high - low and not improvable:
                break
        low = high
