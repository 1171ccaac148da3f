"""A coarse grid of box-shaped cells: from pixels to cell means, and back by interpolation."""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32


def cell_shape(width: float, steps: Sequence[float]) -> tuple[int, ...]:
    """Return the pixels along each axis of a cell that is about `width` wide."""
    return tuple(max(round(width / step), 1) for step in steps)


def coarser(steps: Sequence[float], cell: Sequence[int]) -> tuple[float, ...]:
    """Return the length of a cell along each axis."""
    return tuple(step * width for step, width in zip(steps, cell, strict=True))


def cell_means(values: np.ndarray, cell: Sequence[int], team: Team, origin: Sequence[int] | None = None) -> np.ndarray:
    """Return the mean in each cell, without NaN. For a tile at `origin`, the cells are those of the whole image."""
    for axis, (width, phase) in enumerate(zip(cell, _phases(cell, origin), strict=True)):
        if width > 1:
            source, values = _resized(values, axis, -(-(values.shape[axis] + phase) // width))
            out = _around(values, axis)
            team.split(_shrink, 0, out.shape[0] * out.shape[1], source, width, phase, out, cost=out.shape[2] / 8)
    return values


def interpolate(
    values: np.ndarray, cell: Sequence[int], shape: Sequence[int], team: Team, origin: Sequence[int] | None = None
) -> np.ndarray:
    """Return an image of `shape` that runs linearly between the `values` at the middles of the cells."""
    for axis, (width, phase) in reversed(list(enumerate(zip(cell, _phases(cell, origin), strict=True)))):
        if width > 1:
            before, rest = np.divmod(2 * (np.arange(shape[axis]) + phase) + 1 - width, 2 * width)
            ends = np.minimum(np.maximum([before, before + 1], 0), values.shape[axis] - 1).astype(np.uint32)
            source, values = _resized(values, axis, shape[axis])
            out, shares = _around(values, axis), (rest / (2 * width)).astype(f32)
            team.split(_stretch, 0, out.shape[0] * out.shape[1], source, ends, shares, out, cost=out.shape[2] / 16)
    return values


def _phases(cell: Sequence[int], origin: Sequence[int] | None) -> list[int]:
    return [0] * len(cell) if origin is None else [int(at) % width for at, width in zip(origin, cell, strict=True)]


def _around(values: np.ndarray, axis: int) -> np.ndarray:
    """Return `values` with three axes: those before `axis`, itself, and those after."""
    return np.ascontiguousarray(values).reshape(math.prod(values.shape[:axis]), values.shape[axis], -1)


def _resized(values: np.ndarray, axis: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` around `axis`, and an empty array with another `size` along it."""
    return _around(values, axis), np.empty((*values.shape[:axis], size, *values.shape[axis + 1 :]), f32)


@kernel
def _shrink(start: int, stop: int, values: np.ndarray, width: int, phase: int, out: np.ndarray) -> None:
    cells, inner = out.shape[1:]
    counts = np.empty(inner, f32)
    for outer in range(start // cells, -(-stop // cells)):
        for cell in range(max(start - outer * cells, 0), min(stop - outer * cells, cells)):
            first, last = max(cell * width - phase, 0), min((cell + 1) * width - phase, values.shape[1])
            if inner == 1:  # Loops of one step cost more than their work.
                total = count = f32(0)
                for at in range(np.uint64(first), np.uint64(last)):
                    value = values[outer, at, 0]
                    total += value if value == value else f32(0)
                    count += f32(value == value)
                out[outer, cell, 0] = total / count
                continue
            for i in range(inner):
                out[outer, cell, i] = counts[i] = 0
            for at in range(first, last):
                for i in range(inner):
                    value = values[outer, at, i]
                    out[outer, cell, i] += value if value == value else f32(0)
                    counts[i] += f32(value == value)
            for i in range(inner):
                out[outer, cell, i] /= counts[i]


@kernel
def _stretch(start: int, stop: int, values: np.ndarray, ends: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
    size, inner = out.shape[1:]
    for outer in range(start // size, -(-stop // size)):
        places = range(np.uint64(max(start - outer * size, 0)), np.uint64(min(stop - outer * size, size)))
        if inner == 1:
            for at in places:
                before = values[outer, ends[0, at], 0]
                out[outer, at, 0] = before + shares[at] * (values[outer, ends[1, at], 0] - before)
            continue
        for at in places:
            low, high, share = ends[0, at], ends[1, at], shares[at]
            for i in range(inner):
                out[outer, at, i] = values[outer, low, i] + share * (values[outer, high, i] - values[outer, low, i])
