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

f32, u32, u64 = np.float32, np.uint32, np.uint64


def blur_reach(sigma: float) -> int:
    """Return how many pixels away `blur` looks."""
    return math.floor(2.5 * sigma + 0.25)


def blur(values: np.ndarray, sigmas: Sequence[float], team: Team) -> np.ndarray:
    """Return the Gaussian mean of the known values, along each axis in turn. Gaps within its reach are filled."""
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
    rows = np.ascontiguousarray(inside).reshape(len(inside), -1)
    squared = np.empty(rows.shape, f32)
    team.split(_scan, 0, rows.shape[1], rows, f32(steps[0]), f32(limit), squared, cost=len(rows) / 32)
    costs = [
        (np.arange(1, min(limit / step, size)) * step) ** 2 for step, size in zip(steps, inside.shape, strict=True)
    ]
    squared = _along_axes(_erode, squared.reshape(inside.shape), [[], *costs[1:]], team)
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
def _write_places(low: int, count: int, span: int, places: np.ndarray) -> None:
    """Write where each of a run of values lies in its `span`: the line, plane or volume that its axis runs through."""
    done, place = 0, low % span
    while done < count:
        part = run(places, done, min(span - place, count - done))
        for i in range(len(part)):
            part[i] = place + i
        done, place = done + len(part), 0


@helper
def _overlap(low: int, count: int, shift: int, size: int) -> tuple[np.uint64, ...]:
    """Return the part of a run that stays in the array when shifted: its start there and in the run, and its length."""
    first = max(low + shift, 0)
    return u64(first), u64(first - low - shift), u64(max(min(low + count + shift, size) - first, 0))


@kernel
def _blur(start: int, stop: int, values: np.ndarray, step: int, span: int, taps: np.ndarray, out: np.ndarray) -> None:
    sums, weights, places = np.empty(CHUNK, f32), np.empty(CHUNK, f32), np.empty(CHUNK, u32)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        _write_places(low, count, span, places)
        sums[:] = weights[:] = 0
        for k in range(-len(taps), len(taps) + 1):
            tap, shift = taps[abs(k) - 1] if k else f32(1), u32(k * step)
            source, slot, length = _overlap(low, count, k * step, len(values))
            for j in range(length):
                value = values[source + j]
                counts = (value == value) & (u32(places[slot + j] + shift) < u32(span))
                sums[slot + j] += tap * value if counts else f32(0)
                weights[slot + j] += tap if counts else f32(0)
        means = run(out, low, count)
        for i in range(count):
            means[i] = sums[i] / weights[i]


@kernel
def _erode(start: int, stop: int, values: np.ndarray, step: int, span: int, costs: np.ndarray, out: np.ndarray) -> None:
    """Take the least of each neighbour plus its cost. Rising costs need values that are not negative."""
    least, places = np.empty(CHUNK, f32), np.empty(CHUNK, u32)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        _write_places(low, count, span, places)
        here, result = run(values, low, count), run(out, low, count)
        for i in range(count):
            least[i] = here[i] if here[i] == here[i] else f32(np.inf)
        for k, cost in enumerate(costs):
            if cost > 0 and k % 2 == 0 and not _any_above(least, count, cost):
                break
            for offset in (-(k + 1) * step, (k + 1) * step):
                source, slot, length = _overlap(low, count, offset, len(values))
                for j in range(length):
                    value, best = values[source + j] + cost, least[slot + j]
                    is_near = u32(places[slot + j] + u32(offset)) < u32(span)
                    least[slot + j] = min(best, value if is_near & (value == value) else f32(np.inf))
        for i in range(count):
            result[i] = least[i] if least[i] < f32(np.inf) else f32(np.nan)


@kernel
def _scan(start: int, stop: int, inside: np.ndarray, step: float, limit: float, out: np.ndarray) -> None:
    """Write the squared distance to the outside along a range of columns: count down them, then up."""
    counts = np.full(stop - start, np.inf, f32)
    for row in range(len(inside)):
        here, result = inside[row, start:stop], out[row, start:stop]
        for i in range(len(counts)):
            result[i] = counts[i] = counts[i] + f32(1) if here[i] else f32(0)
    for row in range(len(inside) - 1, -1, -1):
        result = out[row, start:stop]
        for i in range(len(counts)):
            counts[i] = min(counts[i] + f32(1), result[i])
            result[i] = min(counts[i] * step, limit) ** 2


@helper
def _any_above(values: np.ndarray, count: int, level: float) -> bool:
    found = u32(0)
    for i in range(count):
        found = u32(found | u32(values[i] > level))
    return bool(found)
