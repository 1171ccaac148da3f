"""The density from a lattice: count the samples in cells, blur the counts, and interpolate.

The lattice lies along the samples' first principal axes, which makes it several times smaller than one along the
channels. Its three stages are separate because bounds and counts add up, exactly, over tiles.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import CHUNK, CUTOFF, VOID, run
from tomato_seg.density.spread import Spread
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

CELLS_PER_BANDWIDTH = 2
REACH = 5  # Cells. A cube of this half-width, once interpolated, is nearest to the ball of the cutoff.
CELLS_ON_A_LINE = 16  # One channel can afford a lattice fine enough for 8-bit values, which come in spikes.
MOST_CELLS = 1 << 24
FENCES = (16, 8, 6, 5, 4)  # Deviations from the mean at which to cut off a lattice that would be too large.
FAR = 1 << 30


class Lattice(NamedTuple):
    """An affine map from samples to cell coordinates. The axis of most variance is the last, contiguous one."""

    basis: np.ndarray  # (3, channels) float32
    origin: np.ndarray  # (3,) float32
    gain: np.float32
    deviations: np.ndarray  # (3,) of the samples, in cells
    limits: np.ndarray  # (3,) float32; samples further from the mean count as lying here
    shape: tuple[int, int, int] = (0, 0, 0)
    corner: tuple[int, int, int] = (0, 0, 0)  # The first cell. Kept apart from the origin, it changes no rounding.

    @classmethod
    def along(cls, spread: Spread, bandwidth: float) -> "Lattice":
        """Return the lattice that is centred on the mean, and has no extent yet."""
        basis = np.zeros((3, len(spread.mean)))
        is_line = len(spread.mean) == 1
        basis[: len(spread.axes)] = spread.axes[:3] * (CELLS_ON_A_LINE if is_line else CELLS_PER_BANDWIDTH) / bandwidth
        basis = basis[::-1]
        # Along an axis with no spread, all samples sit on a node, and the blur's allowance for rounding is not due.
        flat_axes = 0 if is_line else 3 - np.count_nonzero(spread.variances[:3] > (bandwidth / 20) ** 2)
        deviations = np.sqrt((basis @ spread.axes.T) ** 2 @ spread.variances)
        origin, limits = (-basis @ spread.mean).astype(np.float32), np.full(3, FAR, np.float32)
        return cls(basis.astype(np.float32), origin, np.float32(W0**-flat_axes), deviations, limits)

    def fenced(self, bounds: np.ndarray) -> "Lattice | None":
        """Return this lattice with the widest limits under which it fits, or None if they would cut into the bulk.

        A vivid speck in a dull image lies hundreds of bandwidths out. Its own density then matters little.
        """
        for fence in FENCES:
            limits = np.ceil(fence * self.deviations).clip(max=FAR).astype(np.int64) + 16
            if self.covering(bounds.clip(-limits, limits)).cells <= MOST_CELLS:
                return self._replace(limits=limits.astype(np.float32))
        return None

    def covering(self, bounds: np.ndarray) -> "Lattice":
        """Return this lattice with the extent that (n, 2, 3) `bounds` call for."""
        low, high = bounds[:, 0].min(axis=0) - 1, bounds[:, 1].max(axis=0) + 2
        depth, height, width = (high - low + 1).tolist()
        return self._replace(corner=tuple(low.tolist()), shape=(depth, height, width + REACH))

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


@helper
def _project(samples: np.ndarray, low: int, count: int, lattice: Lattice, out: np.ndarray) -> None:
    """Write the cell coordinates of a run of samples; those of a void sample mean nothing."""
    for axis in range(3):
        origin = lattice.origin[axis]
        for i in range(count):
            out[axis, i] = origin
    for channel in range(len(samples)):
        values = run(samples[channel], low, count)
        z, y, x = lattice.basis[0, channel], lattice.basis[1, channel], lattice.basis[2, channel]
        for i in range(count):
            out[0, i] += z * values[i]
            out[1, i] += y * values[i]
            out[2, i] += x * values[i]
    for axis in range(3):
        limit = lattice.limits[axis]
        for i in range(count if limit < FAR else 0):
            out[axis, i] = min(max(out[axis, i], -limit), limit)


@kernel
def _bounds(start: int, stop: int, samples: np.ndarray, lattice: Lattice) -> np.ndarray:
    bounds, far = np.zeros((2, 3), np.int64), np.float32(FAR)
    at = np.empty((3, CHUNK), np.float32)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        _project(samples, low, count, lattice, at)
        first = run(samples[0], low, count)
        for axis in range(3):
            least, most = np.int32(bounds[0, axis]), np.int32(bounds[1, axis])
            for i in range(count):
                cell = np.int32(np.floor(min(max(at[axis, i], -far), far)) if first[i] < VOID else np.float32(0))
                least, most = min(least, cell), max(most, cell)
            bounds[0, axis], bounds[1, axis] = least, most
    return bounds


def bounds(samples: np.ndarray, lattice: Lattice, team: Team) -> np.ndarray:
    """Return (n, 2, 3) lowest and highest cells of parts of the samples."""
    return np.array(team.split(_bounds, 0, samples.shape[1], samples, lattice))


@helper
def _cells(first: np.ndarray, at: np.ndarray, shift: np.float32, lattice: Lattice, cells: np.ndarray) -> None:
    """Write the flat cell under each shifted coordinate; 0 for a void sample."""
    _, height, width = lattice.shape
    corner = np.int32((lattice.corner[0] * height + lattice.corner[1]) * width + lattice.corner[2])
    for i in range(len(first)):
        z, y = np.int32(np.floor(at[0, i] + shift)), np.int32(np.floor(at[1, i] + shift))
        x = np.int32(np.int32(np.floor(at[2, i] + shift)) - corner)
        cell = np.int32(np.int32(np.int32(z * np.int32(height)) + y) * np.int32(width)) + x
        cells[i] = cell if first[i] < VOID else 0


@kernel
def _count(start: int, stop: int, samples: np.ndarray, lattice: Lattice, counts: np.ndarray) -> None:
    at = np.empty((3, CHUNK), np.float32)
    cells = np.empty(CHUNK, np.uint32)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        _project(samples, low, count, lattice, at)
        _cells(run(samples[0], low, count), at, np.float32(0.5), lattice, cells)
        for i in range(count):
            counts[cells[i]] += 1
    counts[0] = 0


def count(samples: np.ndarray, lattice: Lattice, team: Team) -> np.ndarray:
    """Return how many samples are nearest to each node of the lattice."""
    size = samples.shape[1]
    parts = max(min(team.workers, size // lattice.cells), 1)  # Each thread needs a lattice of its own.

    def count_part(part: int) -> np.ndarray:
        counts = np.zeros(lattice.cells, np.int32)
        _count(size * part // parts, size * (part + 1) // parts, samples, lattice, counts)
        return counts

    return reduce(np.add, team.map(count_part, range(parts)))


def _taps() -> np.ndarray:
    """Return half of the blur. Counting and interpolating already blur by a variance of 1/12 and 1/6 of a cell."""
    variance = CELLS_PER_BANDWIDTH**2 - 1 / 4
    return np.exp(-(np.arange(REACH + 1) ** 2) / (2 * variance)) * CELLS_PER_BANDWIDTH / math.sqrt(variance)


W0, W1, W2, W3, W4, W5 = _taps().astype(np.float32)


@helper
def _blur_run(source: np.ndarray, start: int, step: int, out: np.ndarray) -> None:
    """Blur a run of `source`, which has room for `REACH` steps on both sides."""
    at, d1 = np.uint64(start), np.uint64(step)
    d2, d3, d4, d5 = np.uint64(2) * d1, np.uint64(3) * d1, np.uint64(4) * d1, np.uint64(5) * d1
    for i in range(len(out)):
        j = at + np.uint64(i)
        near = W0 * source[j] + W1 * (source[j - d1] + source[j + d1]) + W2 * (source[j - d2] + source[j + d2])
        far = W3 * (source[j - d3] + source[j + d3]) + W4 * (source[j - d4] + source[j + d4])
        out[i] = near + far + W5 * (source[j - d5] + source[j + d5])


@kernel
def _blur_planes(start: int, stop: int, counts: np.ndarray, width: int, out: np.ndarray) -> None:
    """Blur whole planes along their rows and columns. Rows end in empty cells, so a plane can be blurred as one run."""
    size, margin = counts.shape[1], REACH * width
    plain, across = np.zeros(size + 2 * REACH, np.float32), np.zeros(size + 2 * margin, np.float32)
    for z in range(start, stop):
        plane, first, last = counts[z], np.int32(size), np.int32(-1)
        for i in range(size):
            plain[i + REACH] = plane[i]
            first, last = min(first, np.int32(i if plane[i] else size)), max(last, np.int32(i if plane[i] else -1))
        if last < 0:
            continue
        low, high = max(int(first) - REACH, 0), min(int(last) + 1 + REACH, size)
        occupied = across[margin + low : margin + high]
        _blur_run(plain, REACH + low, 1, occupied)
        low, high = max(low - margin, 0), min(high + margin, size)
        _blur_run(across, margin + low, width, out[z, low:high])
        occupied[:] = 0


@kernel
def _blur_depth(start: int, stop: int, field: np.ndarray) -> None:
    """Blur some columns across the planes, in place."""
    depth, block = len(field), 128
    slab = np.zeros((depth + 2 * REACH) * block, np.float32)
    for low in range(start, stop, block):
        count = min(block, stop - low)
        for z in range(depth):
            source, target = run(field[z], low, count), run(slab, (z + REACH) * block, count)
            for i in range(count):
                target[i] = source[i]
        for z in range(depth):
            _blur_run(slab, (z + REACH) * block, block, run(field[z], low, count))


def blur(counts: np.ndarray, lattice: Lattice, team: Team) -> np.ndarray:
    """Return the density at the nodes of the lattice. It takes the place of int32 `counts`."""
    if lattice.basis.shape[1] == 1:
        steps = np.arange(-CUTOFF, CUTOFF + 1e-9, 1 / CELLS_ON_A_LINE)
        return np.convolve(counts.ravel(), np.exp(-(steps**2) / 2), "same").astype(np.float32)
    depth, height, width = lattice.shape
    counts = counts.reshape(depth, -1)
    field = counts.view(np.float32) if counts.dtype == np.int32 else np.zeros(counts.shape, np.float32)
    team.split(_blur_planes, 0, depth, counts, width, field, cost=height * width // 4)
    team.split(_blur_depth, 0, height * width, field, cost=depth // 4)
    return field.ravel()


@kernel
def _interpolate(
    start: int, stop: int, samples: np.ndarray, lattice: Lattice, field: np.ndarray, out: np.ndarray
) -> None:
    at = np.empty((3, CHUNK), np.float32)
    cells = np.empty(CHUNK, np.uint32)
    corners = np.empty((4, CHUNK), np.uint64)  # Each holds two neighbours along a row.
    pairs = corners.view(np.float32)
    bits = field.view(np.uint32)
    one, row, plane = np.uint64(1), lattice.shape[2], lattice.shape[1] * lattice.shape[2]
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        first, density = run(samples[0], low, count), run(out, low, count)
        _project(samples, low, count, lattice, at)
        _cells(first, at, np.float32(0), lattice, cells)
        for corner in range(4):
            neighbors = bits[corner // 2 * plane + corner % 2 * row :]
            for i in range(count):
                corners[corner, i] = np.uint64(neighbors[cells[i]]) | np.uint64(neighbors[cells[i] + one]) << np.uint64(
                    32
                )
        for i in range(count):
            z, y, x = at[0, i] - np.floor(at[0, i]), at[1, i] - np.floor(at[1, i]), at[2, i] - np.floor(at[2, i])
            front = _mix(
                _mix(pairs[0, 2 * i], pairs[0, 2 * i + 1], x), _mix(pairs[1, 2 * i], pairs[1, 2 * i + 1], x), y
            )
            back = _mix(_mix(pairs[2, 2 * i], pairs[2, 2 * i + 1], x), _mix(pairs[3, 2 * i], pairs[3, 2 * i + 1], x), y)
            density[i] = _mix(front, back, z) * lattice.gain if first[i] < VOID else np.float32(np.nan)


@helper
def _mix(a: float, b: float, share: float) -> float:
    return a + (b - a) * share


def interpolate(samples: np.ndarray, lattice: Lattice, field: np.ndarray, team: Team) -> np.ndarray:
    """Return the density at each sample; NaN at a void one."""
    density = np.empty(samples.shape[1], np.float32)
    team.split(_interpolate, 0, len(density), samples, lattice, field, density)
    return density


def lattice_density(samples: np.ndarray, lattice: Lattice, team: Team) -> np.ndarray:
    """Return the density at each sample, from a lattice that covers them all."""
    return interpolate(samples, lattice, blur(count(samples, lattice, team), lattice, team), team)
