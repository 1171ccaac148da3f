"""The fine start: the basins of ToMATo on minus the colour gradient, with the small ones joined to a neighbour."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import NOWHERE, follow, pointer
from tomato_seg.density.samples import VOID, squared_distances
from tomato_seg.image.grid import Grid
from tomato_seg.image.runs import RECENT
from tomato_seg.methods.regions.basins import COLOR, TIE, Sums, join_small
from tomato_seg.methods.regions.borders import find_faces
from tomato_seg.methods.regions.filters import Filtered, binomial, offsets_of
from tomato_seg.methods.regions.rows import add_to_row, columns
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import COUNTING, LANES, any_lane, filled, load, store, where
from tomato_seg.runtime.threads import Team

f32, u32 = np.float32, np.uint32
LEAP = f32(8**2)  # A pixel climbs to no neighbour that differs this much more than the one most like it,
NOISE = f32(0.3**2)  # unless by less than this,
CLIFF = f32(0.6**2)  # and never to one that differs this much. All are squared, and in spreads.
FLAT = 0.0001  # A climb that rises less than this stays in its cell of a lattice, so that flat areas are split evenly.
CELLS = 750  # Of that lattice, unless more segments are asked for.
SMALL = 1 / 8000  # A basin under this share of the image joins the neighbour most like it,
SPECK = 6  # unless it stands out and has this many pixels.
SMALLEST_SHARE, MOST_SHARES = 1 << 13, 16  # Pixels for a thread of `split_labels`; each scans all labels.


class Atoms(NamedTuple):
    """Connected groups of pixels, numbered from 0."""

    labels: np.ndarray  # on the grid; NOWHERE in the void
    sums: np.ndarray  # (n, COLOR + channels) float32
    cells: np.ndarray  # the cell of the lattice in which each lies
    slopes: np.ndarray  # on the grid: minus the heights that were climbed
    min_size: int
    most_borders: int

    @property
    def named(self) -> Sums:
        return columns(self.sums, Sums)

    @property
    def colors(self) -> np.ndarray:
        return self.sums[:, COLOR:] / self.sums[:, :1]


def find_atoms(image: Filtered, grid: Grid, team: Team, segments: int, spare: float, compactness: float) -> Atoms:
    """Return the atoms: `spare` times as many as `segments`, or more, if the pixels allow it."""
    slopes, offsets = binomial(image.edges, grid, team, 1)[0], offsets_of(grid, 1)
    pixels = int(np.count_nonzero(slopes < VOID))
    segments = min(segments, pixels)
    wanted = segments * spare
    cell = pixels / max(segments if compactness else max(1.5 * wanted, min(CELLS, pixels / 27)), 1)
    wall, small = FLAT + compactness**2, max(int(SMALL * pixels), 4)
    while True:
        small = max(min(small, int(cell / 3)), 1) if wanted else small
        cells, links = _lattice(grid, cell), grid.framed(NOWHERE, np.int32)
        climb = slopes, image.colors, cells, f32(wall), np.append(-offsets[offsets > 0], offsets[offsets > 0]), links
        peaks = np.concatenate(team.split(_climb, grid.start, grid.stop, *climb, cost=0.5))
        basins = follow(links, peaks, team)
        sums = np.zeros((len(peaks), COLOR + len(image.colors)), f32)
        split_labels(_sum_basins, basins, image, sums=sums, team=team)
        pairs = np.concatenate(team.split(_touching, grid.start, grid.stop, basins, offsets))
        groups, sums, homes = join_small(sums, cells[peaks], pairs, small, min(small, SPECK), cell, f32(wall**2))
        if len(sums) >= wanted or not pixels or cell < 0.5:
            return Atoms(regroup(basins, groups, team), sums, homes, slopes, min(small, SPECK), len(pairs))
        cell, wall = cell / 1.5, float(VOID)


def split_labels(add: Callable[..., None], labels: np.ndarray, *args: Any, sums: np.ndarray, team: Team) -> None:
    """Run `add(low, high, labels, *args, sums)` on ranges of labels.

    One thread adds all pixels of a label, in their order, so the sums have the same bits for any number of threads.
    """
    count = max(min(team.workers, len(labels) // SMALLEST_SHARE, MOST_SHARES), 1)
    ranges = pairwise(len(sums) * part // count for part in range(count + 1))
    team.map(lambda own: add(*own, labels, *args, sums), ranges)


@helper
def has_any(labels: np.ndarray, at: int, low: int, high: int) -> bool:
    """Return whether any of the lanes of labels at a position is in a range."""
    return any_lane((load(labels, at) >= low) & (load(labels, at) < high))


def regroup(labels: np.ndarray, groups: np.ndarray, team: Team) -> np.ndarray:
    """Return flat `labels` with each replaced by its group."""
    out = np.empty_like(labels)
    team.split(_regroup, 0, len(labels), labels, np.append(np.int32(NOWHERE), groups), out, cost=0.1)
    return out


@kernel
def _regroup(start: int, stop: int, labels: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        out[at] = table[u32(labels[at] + 1)]


def _lattice(grid: Grid, cell: float) -> np.ndarray:
    """Return the number of each pixel's cell, for cells of about `cell` pixels, or a little more."""
    counts, left = {}, math.prod(grid.shape) / max(cell, 1e-3)
    for done, axis in enumerate(order := np.argsort(grid.shape).tolist()):
        side = (math.prod(grid.shape[later] for later in order[done:]) / left) ** (1 / (grid.ndim - done))
        wanted = grid.shape[axis] / side
        counts[axis] = min(max(round(wanted) if done + 1 < grid.ndim else int(wanted + 1e-6), 1), grid.shape[axis])
        left /= counts[axis]
    numbers = np.zeros((), np.int32)
    for axis, size in enumerate(grid.shape):
        stripes = (2 * np.arange(size) + 1) * counts[axis] // (2 * size)
        numbers = np.add.outer(numbers * np.int32(counts[axis]), stripes.astype(np.int32))
    grid.view(cells := grid.new(0, np.int32))[...] = numbers
    return cells


@kernel
def _climb(
    start: int,
    stop: int,
    slopes: np.ndarray,
    colors: np.ndarray,
    cells: np.ndarray,
    wall: float,
    offsets: np.ndarray,
    links: np.ndarray,
) -> np.ndarray:
    """Point each pixel at the higher neighbour whose colour is most like its own, and return the peaks.

    A pixel on an edge could climb either way, and so goes to the side to which it belongs.
    """
    for at in range(start, stop, LANES):
        here, cell = load(slopes, at), load(cells, at)
        least, chosen, step = filled(f32(np.inf)), filled(f32(np.inf)), filled(np.int32(0))
        for offset in offsets:
            there, apart = load(slopes, at + offset), squared_distances(colors, at, offset)
            apart += TIE * there
            there = where(load(cells, at + offset) == cell, there, there + wall)
            is_better = (there <= here if offset < 0 else there < here) & (apart < chosen)
            step, chosen = where(is_better, offset, step), where(is_better, apart, chosen)
            least = where(apart < least, apart, least)
        step = where((chosen > LEAP * least + NOISE) | (chosen > CLIFF), 0, step)
        store(links, at, where(here < VOID, pointer(load(COUNTING, 0) + at + step), NOWHERE))
    peaks, found = np.empty(stop - start + 1, np.int32), np.uint64(0)
    for position in range(np.uint64(start), np.uint64(stop)):
        peaks[found] = position
        found += np.uint64(links[position] == pointer(np.int64(position)))
    return peaks[:found].copy()


@helper
def _add_pixels(low: int, high: int, labels: np.ndarray, image: Filtered, channels: int, sums: Any) -> None:
    colors, edges, energy = image.colors, image.edges[0], image.energy[0]
    for first in range(0, len(labels) - LANES, LANES):
        for at in range(np.uint64(first), np.uint64(first + LANES * has_any(labels, first, low, high))):
            if low <= labels[at] < high:
                basin, squares = u32(labels[at]), f32(0)
                for channel in range(channels):
                    color = colors[channel, at]
                    sums[basin, COLOR + channel] += color
                    squares += color * color
                add_to_row(sums, basin, Sums(size=f32(1), edges=edges[at], energy=energy[at], squares=squares))


@kernel
def _sum_basins(low: int, high: int, labels: np.ndarray, image: Filtered, sums: np.ndarray) -> None:
    if len(image.colors) == 3:  # A constant count unrolls the loop.
        _add_pixels(low, high, labels, image, 3, sums)
    else:
        _add_pixels(low, high, labels, image, len(image.colors), sums)


@kernel
def _touching(start: int, stop: int, labels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the pairs of labels that touch, with most of the repeats left out."""
    near, far = find_faces(labels, start, stop, offsets)
    pairs, recent, count = np.empty((len(near) + 1, 2), np.int32), np.full(RECENT, -1), np.uint64(0)
    for face in range(len(near)):
        a, b = min(labels[near[face]], labels[far[face]]), max(labels[near[face]], labels[far[face]])
        key, slot = np.int64(a) << 32 | b, np.uint64((a * 61 + b) & (RECENT - 1))
        pairs[count, 0], pairs[count, 1] = a, b
        count += np.uint64((recent[slot] != key) & (a != NOWHERE))
        recent[slot] = key
    return pairs[:count]
