"""The fine start: the basins of ToMATo on minus the colour gradient, with the small ones joined to a neighbour."""

import math
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import NOWHERE, find, follow, pointer
from tomato_seg.density.samples import CHUNK, VOID, squared_distances
from tomato_seg.image.grid import Grid
from tomato_seg.methods.regions.borders import list_faces
from tomato_seg.methods.regions.filters import Filtered, blur, offsets_of
from tomato_seg.methods.regions.rows import add_to_row, columns, get_row
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import COUNTING, LANES, filled, load, store, where
from tomato_seg.runtime.threads import Team

f32, u32 = np.float32, np.uint32
LEAP = f32(8**2)  # A pixel climbs to no neighbour that differs this much more than the one most like it,
NOISE = f32(0.3**2)  # unless by less than this,
CLIFF = f32(0.6**2)  # and never to one that differs this much. All are squared, and in spreads.
TIE = f32(1e-3)  # Slopes decide between equally like neighbours, so that neither rounding nor a mirror does.
FLAT = 0.0001  # A climb that rises less than this stays in its cell of a lattice, so that flat areas are split evenly.
CELLS = 750
SMALL = 1 / 8000  # A basin under this share of the image joins the neighbour most like it,
STANDS_OUT = f32(1)  # unless that is this many spreads away
SPECK = 6  # and it has this many pixels.
BLEND = f32(1.2)  # So does one of up to half a cell, if the colour changes across it by this many times that distance.


class Sums(NamedTuple):
    """The first columns of an atom, as sums over its pixels. The channels of its colour follow."""

    size: Any
    edges: Any
    energy: Any
    squares: Any  # of the colour


COLOR = len(Sums._fields)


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
    slopes, offsets = blur(image.edges, grid, team, 1)[0], offsets_of(grid, 1)
    pixels, wanted = np.count_nonzero(slopes < VOID), segments * spare
    cell = pixels / max(segments if compactness else max(1.5 * wanted, min(CELLS, pixels / 27)), 1)
    wall, small = FLAT + compactness**2, max(int(SMALL * pixels), 4)
    while True:
        small = max(min(small, int(cell / 3)), 1) if wanted else small
        cells, links = _lattice(grid, cell), grid.framed(NOWHERE, np.int32)
        climb = slopes, image.colors, cells, f32(wall), np.append(-offsets[offsets > 0], offsets[offsets > 0]), links
        peaks = np.concatenate(team.split(_climb, grid.start, grid.stop, *climb, cost=0.5))
        basins = follow(links, peaks, team)
        sums, pairs = team.run(
            lambda: _sum_basins(basins, len(peaks), image),  # noqa: B023
            lambda: _touching(basins, grid.start, grid.stop, offsets),  # noqa: B023
        )
        groups, sums, homes = _join_small(sums, cells[peaks], pairs, small, min(small, SPECK), cell, f32(wall**2))
        if len(sums) >= wanted or not pixels or cell < 0.5:
            return Atoms(regroup(basins, groups, team), sums, homes, slopes, min(small, SPECK), len(pairs))
        cell, wall = cell / 1.5, float(VOID)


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
def _add_pixels(labels: np.ndarray, image: Filtered, channels: int, sums: np.ndarray) -> None:
    colors, edges, energy = image.colors, image.edges[0], image.energy[0]
    for at in range(len(labels)):
        if labels[at] != NOWHERE:
            basin, squares = u32(labels[at]), f32(0)
            for channel in range(channels):
                sums[basin, COLOR + channel] += colors[channel, at]
                squares += colors[channel, at] ** 2
            add_to_row(sums, basin, Sums(size=f32(1), edges=edges[at], energy=energy[at], squares=squares))


@kernel
def _sum_basins(labels: np.ndarray, count: int, image: Filtered) -> np.ndarray:
    sums = np.zeros((count, COLOR + len(image.colors)), f32)
    if len(image.colors) == 3:  # A constant count unrolls the loop.
        _add_pixels(labels, image, 3, sums)
    else:
        _add_pixels(labels, image, len(image.colors), sums)
    return sums


@kernel
def _touching(labels: np.ndarray, start: int, stop: int, offsets: np.ndarray) -> np.ndarray:
    """Return the pairs of labels that touch, with most of the repeats left out."""
    pairs, count = np.empty((np.count_nonzero(offsets) * (stop - start) + 1, 2), np.int32), np.uint64(0)
    recent, faces = np.full(4096, -1), np.empty(CHUNK + 1, u32)
    for low in range(start, stop, CHUNK):
        for offset in offsets:
            for near in list_faces(labels, low, min(low + CHUNK, stop), offset, faces):
                a, b = min(labels[near], labels[u32(near + offset)]), max(labels[near], labels[u32(near + offset)])
                key, slot = np.int64(a) << 32 | b, np.uint64((a * 61 + b) & 4095)
                pairs[count, 0], pairs[count, 1] = a, b
                count += np.uint64((recent[slot] != key) & (a != NOWHERE))
                recent[slot] = key
    return pairs[:count]


@kernel
def _join_small(
    sums: np.ndarray, cells: np.ndarray, pairs: np.ndarray, small: int, least: int, cell: float, wall: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the atom of each basin, and the sums and cell of each atom."""
    count = len(sums)
    parent, means = np.arange(count, dtype=np.int32), np.empty((count, sums.shape[1] - COLOR + 1), f32)
    while len(pairs):
        for basin in range(count):
            own = get_row(sums, basin, Sums)
            for channel in range(means.shape[1] - 1):
                means[basin, channel] = sums[basin, COLOR + channel] / own.size
            means[basin, -1] = np.sqrt(TIE) * own.edges / own.size
        nearest, before, blends = _nearest(means, cells, pairs, wall), sums[:, :COLOR].copy(), np.zeros(count, np.bool_)
        for basin in range(count):
            distance, other = np.sqrt(np.int32(nearest[basin] >> 32).view(f32)), np.int32(nearest[basin])
            own = get_row(before, basin, Sums)
            # The mixed pixels along a strong edge are no thing of their own, as a thin line is.
            is_blend = own.size < cell / 2 and _is_steep(own, max(distance, STANDS_OUT))
            if is_blend or own.size < (small if distance < STANDS_OUT else least):
                a, b = u32(find(parent, basin)), u32(find(parent, other))
                if a != b:
                    a, b = (a, b) if sums[a, 0] < sums[b, 0] else (b, a)
                    parent[a], blends[b] = b, blends[a] or blends[b] or is_blend
                    for column in range(sums.shape[1]):
                        sums[b, column] += sums[a, column]
        pairs, small = _unsettled(parent, sums, pairs, least, blends), least
    roots = np.flatnonzero(parent == np.arange(count))
    numbers = np.empty(count, np.int32)
    for atom, root in enumerate(roots):
        numbers[root] = atom
    for basin in range(count):
        numbers[basin] = numbers[find(parent, basin)]
    return numbers, sums[roots], cells[roots]


@helper
def _is_steep(own: Sums, distance: float) -> bool:
    return (own.edges / own.size) ** 2 > BLEND * distance


@helper
def _nearest(means: np.ndarray, cells: np.ndarray, pairs: np.ndarray, wall: float) -> np.ndarray:
    """Return for each basin the bits of the squared distance to the most similar neighbour, above its number."""
    nearest = np.arange(len(means)) | 0x7F800000 << 32
    for k in range(len(pairs)):
        a, b = u32(pairs[k, 0]), u32(pairs[k, 1])
        squared = wall if cells[a] != cells[b] else f32(0)
        for channel in range(means.shape[1]):
            squared += (means[a, channel] - means[b, channel]) ** 2
        bits = np.int64(f32(squared).view(np.int32)) << 32
        nearest[a], nearest[b] = min(nearest[a], bits | b), min(nearest[b], bits | a)
    return nearest


@helper
def _unsettled(parent: np.ndarray, sums: np.ndarray, pairs: np.ndarray, least: int, blends: np.ndarray) -> np.ndarray:
    """Return, in place, the pairs of groups of which one is under the `least` size, or has just joined a blend.

    Two blends are no such pair, or they would grow along their edge and never join a side.
    """
    for basin in range(len(parent)):
        parent[basin] = find(parent, basin)
    count = np.uint64(0)
    for k in range(len(pairs)):
        a, b = u32(parent[u32(pairs[k, 0])]), u32(parent[u32(pairs[k, 1])])
        pairs[count, 0], pairs[count, 1] = a, b
        are_steep = _is_steep(get_row(sums, a, Sums), STANDS_OUT) & _is_steep(get_row(sums, b, Sums), STANDS_OUT)
        count += np.uint64((a != b) & ((min(sums[a, 0], sums[b, 0]) < least) | (blends[a] | blends[b]) & ~are_steep))
    return pairs[:count]
