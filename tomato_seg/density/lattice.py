"""The density from a lattice: count the samples in cells, blur the counts, and interpolate.

The lattice lies along the samples' first principal axes, which makes it several times smaller than one along the
channels. Its three stages are separate because bounds and counts add up, exactly, over tiles.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tomato_seg.density.lattice_blur import CELLS_PER_BANDWIDTH, TAPS, Blocks, add_up, blur_near_counts, padded
from tomato_seg.density.samples import CHUNK, CUTOFF, VOID, run
from tomato_seg.density.spread import Spread
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import LANES
from tomato_seg.runtime.threads import Team

CELLS_ON_A_LINE = 16  # One channel can afford a lattice fine enough for 8-bit values, which come in spikes.
MOST_CELLS = 1 << 24
FENCES = (16, 8, 6, 5, 4)  # Deviations from the mean at which to cut off a lattice that would be too large.
FAR = 1 << 30
SMALLEST_PART = 1 << 16  # Samples that are worth a thread's counting.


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
        return cls(basis.astype(np.float32), origin, np.float32(TAPS[0] ** -flat_axes), deviations, limits)

    def within(self, fence: float) -> "Lattice":
        """Return this lattice with limits at a little over `fence` deviations."""
        return self._replace(limits=(np.ceil(fence * self.deviations).clip(max=FAR) + 16).astype(np.float32))

    def fenced(self, bounds: np.ndarray) -> "Lattice | None":
        """Return this lattice with the widest limits under which it fits, or None if they would cut into the bulk.

        A vivid speck in a dull image lies hundreds of bandwidths out. Its own density then matters little.
        """
        for fence in FENCES:
            limits = self.within(fence).limits.astype(np.int64)
            if self.covering(bounds.clip(-limits, limits)).cells <= MOST_CELLS:
                return self.within(fence)
        return None

    def covering(self, bounds: np.ndarray) -> "Lattice":
        """Return this lattice with the extent that (n, 2, 3) `bounds` call for."""
        lows, highs = bounds.transpose(1, 2, 0).tolist()
        z, y, x = (min(low) - 1 for low in lows)
        sides = (max(high) + 3 - first for high, first in zip(highs, (z, y, x), strict=True))
        return self._replace(corner=(z, y, x), shape=padded(*sides))

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


@helper
def _project(samples: np.ndarray, low: int, count: int, lattice: Lattice, out: np.ndarray) -> None:
    """Write the cell coordinates of a run of samples; those of a void sample mean nothing."""
    for axis in range(3):  # Up to three channels at once; one that is missing has no weight.
        origin, last = lattice.origin[axis], len(samples) - 1
        first, second = run(samples[0], low, count), run(samples[min(1, last)], low, count)
        third, a = run(samples[min(2, last)], low, count), lattice.basis[axis, 0]
        b = lattice.basis[axis, 1] if last > 0 else np.float32(0)
        c = lattice.basis[axis, 2] if last > 1 else np.float32(0)
        for i in range(count):
            out[axis, i] = origin + a * first[i] + b * second[i] + c * third[i]
    for channel in range(3, len(samples)):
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
    return np.array(team.split(_bounds, 0, samples.shape[1], samples, lattice, cost=0.2))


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
def _count(start: int, stop: int, samples: np.ndarray, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts of the blocks that have any, packed so that they stay in the cache, and where each starts."""
    places = np.zeros(lattice.shape[0] * lattice.shape[1] * lattice.shape[2] // LANES, np.uint32)
    counts = np.empty((min(len(places), stop - start) + CHUNK + 1) * LANES, np.int32)
    used, cleared, lanes = np.uint32(LANES), 0, np.uint32(LANES)
    at = np.empty((3, CHUNK), np.float32)
    cells = np.empty(CHUNK, np.uint32)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        _project(samples, low, count, lattice, at)
        _cells(run(samples[0], low, count), at, np.float32(0.5), lattice, cells)
        counts[cleared : used + CHUNK * LANES], cleared = 0, int(used + CHUNK * LANES)
        for i in range(count):
            place = places[cells[i] // lanes]
            place, used = place if place else used, np.uint32(used + (np.uint32(0) if place else lanes))
            places[cells[i] // lanes] = place
            counts[np.uint32(place + cells[i] % lanes)] += 1
    places[0] = 0  # Only void samples land there.
    return counts[:used], places.view(np.int32)


def count(samples: np.ndarray, lattice: Lattice, team: Team) -> Blocks:
    """Return how many samples are nearest to each node of the lattice."""
    size = samples.shape[1]
    threads = max(min(team.workers, size // SMALLEST_PART), 1)
    spans = pairwise(size * part // threads for part in range(threads + 1))
    return add_up(team.map(lambda span: Blocks(*_count(*span, samples, lattice)), spans), team)


def blur(counts: Blocks, lattice: Lattice, team: Team) -> np.ndarray:
    """Return the density at the nodes next to a count."""
    if lattice.basis.shape[1] > 1:
        return blur_near_counts(counts, lattice.shape, team)
    steps, (nodes, numbers) = np.arange(-CUTOFF, CUTOFF + 1e-9, 1 / CELLS_ON_A_LINE), counts.nonzero()
    field = np.zeros(lattice.cells + len(steps), np.float32)
    if len(nodes):  # They lie in one row.
        row = np.bincount(nodes - nodes[0], numbers)
        field[nodes[0] : nodes[-1] + len(steps)] = np.convolve(row, np.exp(-(steps**2) / 2))
    return field[len(steps) // 2 :][: lattice.cells]


@kernel
def _interpolate(
    start: int, stop: int, samples: np.ndarray, lattice: Lattice, pairs: np.ndarray, out: np.ndarray
) -> None:
    at = np.empty((3, CHUNK), np.float32)
    cells = np.empty(CHUNK, np.uint32)
    corners = np.empty((4, CHUNK), np.uint64)
    row, plane = lattice.shape[2], lattice.shape[1] * lattice.shape[2]
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        first, density = run(samples[0], low, count), run(out, low, count)
        _project(samples, low, count, lattice, at)
        _cells(first, at, np.float32(0), lattice, cells)
        for i in range(count):
            for corner in range(4):
                corners[corner, i] = pairs[np.uint64(cells[i] + corner // 2 * plane + corner % 2 * row)]
        for i in range(count):
            z, y, x = at[0, i] - np.floor(at[0, i]), at[1, i] - np.floor(at[1, i]), at[2, i] - np.floor(at[2, i])
            front = _mix(_mix_pair(corners[0, i], x), _mix_pair(corners[1, i], x), y)
            back = _mix(_mix_pair(corners[2, i], x), _mix_pair(corners[3, i], x), y)
            density[i] = _mix(front, back, z) * lattice.gain if first[i] < VOID else np.float32(np.nan)


@helper
def _mix(a: float, b: float, share: float) -> float:
    return a + (b - a) * share


@helper
def _mix_pair(pair: np.uint64, share: float) -> float:
    return _mix(np.uint32(pair).view(np.float32), np.uint32(pair >> np.uint64(32)).view(np.float32), share)


def interpolate(samples: np.ndarray, lattice: Lattice, field: np.ndarray, team: Team) -> np.ndarray:
    """Return the density at each sample; NaN at a void one."""
    density = np.empty(samples.shape[1], np.float32)
    pairs = np.ndarray(len(field) - 1, np.uint64, field, strides=4)  # Each node with the next, for one load.
    team.split(_interpolate, 0, len(density), samples, lattice, pairs, density)
    return density
