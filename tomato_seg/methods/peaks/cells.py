"""A coarse grid of box-shaped cells: from pixels to cell means, and back by interpolation."""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.density.samples import run
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

f32, u64 = np.float32, np.uint64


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
    """Return an image of `shape` from one value for each cell, as a quadratic spline.

    Straight lines between the cells would leave a chain of false peaks along each diagonal ridge.
    """
    for axis, (width, phase) in reversed(list(enumerate(zip(cell, _phases(cell, origin), strict=True)))):
        if width > 1:
            source, values = _resized(values, axis, shape[axis])
            out = _around(values, axis)
            team.split(_stretch, 0, out.shape[0] * out.shape[1], source, width, phase, out, cost=out.shape[2] / 16)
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
    """Average along the middle axis, for a range of the places that the first two axes of `out` span."""
    size, (cells, inner) = values.shape[1], out.shape[1:]
    counts = np.empty(inner, f32)
    for outer in range(start // cells, -(-stop // cells)):
        source, target = values[outer].ravel(), out[outer].ravel()
        low, high = max(start - outer * cells, 0), min(stop - outer * cells, cells)
        if inner == 1 and width == 2 and phase == 0:  # The commonest case vectorises along the row.
            paired = min(high, size // 2)
            for at in range(u64(low), u64(paired)):
                total, count = _added(*_added(f32(0), f32(0), source[at + at]), source[at + at + u64(1)])
                target[at] = total / count
            low = max(low, paired)
        for cell in range(low, high):
            rows = range(u64(max(cell * width - phase, 0)), u64(min((cell + 1) * width - phase, size)))
            if inner == 1:  # Loops of one step cost more than their work.
                total = count = f32(0)
                for at in rows:
                    total, count = _added(total, count, source[at])
                target[u64(cell)] = total / count
                continue
            sums = run(target, cell * inner, inner)
            for i in range(inner):
                sums[i] = counts[i] = 0
            for at in rows:
                for j in range(u64(inner)):
                    sums[j], counts[j] = _added(sums[j], counts[j], source[at * u64(inner) + j])
            for i in range(inner):
                sums[i] /= counts[i]


@helper
def _added(total: np.float32, count: np.float32, value: np.float32) -> tuple[np.float32, np.float32]:
    return total + (value if value == value else f32(0)), count + (f32(1) if value == value else f32(0))


@kernel
def _stretch(start: int, stop: int, values: np.ndarray, width: int, phase: int, out: np.ndarray) -> None:
    """Interpolate along the middle axis, for a range of the places that the first two axes of `out` span."""
    cells, (size, inner) = values.shape[1], out.shape[1:]
    shares = (np.arange(width) + 0.5) / width
    backs, forths = (0.5 * (1 - shares) ** 2).astype(f32), (0.5 * shares**2).astype(f32)
    padded, line = np.empty(cells + 2, f32), np.empty(cells * width, f32)
    for outer in range(start // size, -(-stop // size)):
        low, high = max(start - outer * size, 0), min(stop - outer * size, size)
        source, target = values[outer].ravel(), out[outer].ravel()
        if inner == 1:
            for i in range(cells):
                padded[i + 1] = source[i]
            padded[0], padded[-1] = source[0], source[-1]
            if width == 2:  # A constant width lets the commonest case vectorise.
                _stretch_line(padded, 2, backs, forths, line)
            else:
                _stretch_line(padded, width, backs, forths, line)
            for j in range(u64(low), u64(high)):
                target[j] = line[j + u64(phase)]
            continue
        for at in range(low, high):
            cell, place = divmod(at + phase, width)
            before, after = source[max(cell - 1, 0) * inner :], source[min(cell + 1, cells - 1) * inner :]
            here, row, back, forth = source[cell * inner :], target[at * inner :], backs[place], forths[place]
            for i in range(inner):
                row[i] = _mixed(before[i], here[i], after[i], back, forth)


@helper
def _stretch_line(padded: np.ndarray, width: int, backs: np.ndarray, forths: np.ndarray, line: np.ndarray) -> None:
    for cell in range(len(padded) - 2):
        before, here, after = padded[cell], padded[cell + 1], padded[cell + 2]
        for place in range(width):
            line[u64(cell * width + place)] = _mixed(before, here, after, backs[place], forths[place])


@helper
def _mixed(before: float, here: float, after: float, back: float, forth: float) -> float:
    return here + back * (before - here) + forth * (after - here)
