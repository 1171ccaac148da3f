"""Blur and gradient on the grid. A void neighbour stands in as the pixel itself, so masks and frames make no edge."""

import numpy as np

from tomato_seg.density.samples import VOID, run
from tomato_seg.image.grid import Grid, as_three
from tomato_seg.runtime.jit import helper, kernel

REACH = 4  # The widest stride.
f32 = np.float32
GRAIN = f32(0.01)  # In spreads. Fainter slopes are all alike, or exactly flat would differ from nearly flat.


def strides(grid: Grid, stride: int) -> np.ndarray:
    """Return the flat offset of `stride` pixels along each of three axes; 0 along an axis that the image lacks."""
    offsets = [min(stride, size - 1) * step for size, step in zip(grid.shape, grid.steps, strict=True)]
    return np.array(as_three(offsets, 0))


def blur(values: np.ndarray, grid: Grid, stride: int) -> np.ndarray:
    """Return (channels, size) `values` blurred by 1-2-1 taps `stride` apart. Strides 1, 2, 4 near a Gaussian."""
    for offset in strides(grid, stride):
        if offset:
            values = _blur_axis(values, grid.start, offset)
    return values


@helper
def beside(there: float, here: float) -> float:
    """Return a neighbour's value, or the pixel's own if the neighbour is void."""
    return there if there < VOID else here


@helper
def list_faces(labels: np.ndarray, offset: int, out: np.ndarray) -> int:
    """List the positions whose label differs from that `offset` further on, and return how many there are."""
    found, there = np.uint64(0), labels[offset:]
    for at in range(len(there) if offset else 0):
        out[found] = at
        found += np.uint64(labels[at] != there[at])
    return int(found)


@kernel
def _blur_axis(values: np.ndarray, margin: int, offset: int) -> np.ndarray:
    out = np.empty_like(values)
    count = values.shape[1] - 2 * margin
    for channel in range(len(values)):
        source, target = values[channel], run(out[channel], margin, count)
        before, here, after = run(source, margin - offset, count), source[margin:], source[margin + offset :]
        for i in range(count):
            mean = f32(0.25) * (beside(before[i], here[i]) + beside(after[i], here[i])) + f32(0.5) * here[i]
            target[i] = mean if here[i] < VOID else VOID
        for i in range(margin):
            out[channel, i] = out[channel, margin + count + i] = VOID
    return out


@kernel
def slope(values: np.ndarray, margin: int, offsets: np.ndarray) -> np.ndarray:
    """Return the root of the length of the central differences, over all channels.

    The root evens out strong and weak edges, as a logarithm would at several times the cost.
    """
    out = np.zeros(values.shape[1], f32)
    count = values.shape[1] - 2 * margin
    squared = run(out, margin, count)
    for channel in range(len(values)):
        source = values[channel]
        for offset in offsets:
            before, here, after = source[margin - offset :], source[margin:], source[margin + offset :]
            for i in range(count if offset else 0):
                step = beside(after[i], here[i]) - beside(before[i], here[i])
                squared[i] += step * step if here[i] < VOID else f32(0)
    for i in range(count):
        squared[i] = np.sqrt(np.sqrt(squared[i] + GRAIN**2))
    return out
