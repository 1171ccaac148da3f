"""From the labels of the working copy to labels of the image, with borders that follow its own pixels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.samples import CHUNK, VOID, run
from tomato_seg.image.grid import Grid, as_three, row_start
from tomato_seg.methods.regions.atoms import Atoms
from tomato_seg.methods.regions.borders import list_faces
from tomato_seg.methods.regions.filters import offsets_of
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import LANES, filled, load, scratch, store, where
from tomato_seg.runtime.threads import Team

LOYALTY = np.float32(1e-4)  # A block keeps its atom unless another is nearer by this much, in squared spreads.


class Cells(NamedTuple):
    """The blocks of an image."""

    labels: np.ndarray  # (depth, height, width) int32
    means: np.ndarray  # (depth, height, width, channels) float32
    block: tuple[int, ...]  # three sides
    softness: np.float32  # squared colour distances below this hardly count against a block

    @classmethod
    def of(cls, labels: np.ndarray, means: np.ndarray, small: Grid, block: Sequence[int], spread: float) -> "Cells":
        shape = as_three(labels.shape, 1)
        colors = np.ascontiguousarray(np.moveaxis(small.view(means), 0, -1)).reshape(*shape, -1)
        return cls(labels.reshape(shape), colors, as_three(block, 1), np.float32((0.15 * spread) ** 2))


def enlarge(cells: Cells, colors: np.ndarray, grid: Grid, team: Team, origin: Sequence[int] = ()) -> np.ndarray:
    """Return the label of each pixel: the one that the blocks around it vote for, by nearness in space and colour.

    `origin` places `grid` in the image, if it holds only a tile. A label may end up in several pieces, or in none.
    """
    out = np.empty((grid.rows, grid.width), np.int32)
    team.split(_vote, 0, grid.rows, cells, colors, grid, as_three(origin, 0), out, cost=grid.width)
    return out.reshape(grid.shape)


def settle(atoms: Atoms, colors: np.ndarray, grid: Grid, team: Team) -> np.ndarray:
    """Return the flat labels with each block given to the atom, its own or one that it touches, that is most like it.

    A mixed block may have climbed along its edge to the side of which it holds less.
    """
    out, offsets = atoms.labels.copy(), offsets_of(grid, 1)
    team.split(_settle, grid.start, grid.stop, atoms.labels, colors, atoms.colors, np.append(offsets, -offsets), out)
    return out


@helper
def _move(
    faces: np.ndarray, offset: int, labels: np.ndarray, colors: np.ndarray, channels: int, means: np.ndarray, out: Any
) -> None:
    for at in faces:
        own, other = out[at], labels[np.uint32(at + offset)]
        if min(own, other) >= 0:
            gain = np.float32(0)
            for channel in range(channels):
                here, there = means[np.uint32(own), channel], means[np.uint32(other), channel]
                gain += (colors[channel, at] - here) ** 2 - (colors[channel, at] - there) ** 2
            out[at] = other if gain > LOYALTY else own


@kernel
def _settle(
    start: int, stop: int, labels: np.ndarray, colors: np.ndarray, means: np.ndarray, offsets: Any, out: np.ndarray
) -> None:
    room = np.empty(CHUNK + 1, np.uint32)
    for low in range(start, stop, CHUNK):
        for offset in offsets:
            faces = list_faces(labels, low, min(low + CHUNK, stop), offset, room)
            if len(colors) == 3:  # A constant count unrolls the loop.
                _move(faces, offset, labels, colors, 3, means, out)
            else:
                _move(faces, offset, labels, colors, len(colors), means, out)


@helper
def _between(pixel: int, side: int, count: int) -> tuple[int, int, np.float32]:
    """Return the two blocks whose centres are around a pixel along one axis, and the second one's share."""
    position = min(max((pixel + 0.5) / side - 0.5, 0.0), count - 1.0)
    return int(position), int(np.ceil(position)), np.float32(position - int(position))


@helper
def _stretch(cells: Cells, z: int, y: int, columns: np.ndarray, names: np.ndarray, means: np.ndarray) -> None:
    """Write the label and the mean colour of one block of a row for each pixel along it."""
    labels, colors = cells.labels[z, y], cells.means[z, y]
    for x in range(len(columns)):
        names[x] = labels[columns[x]]
    for channel in range(len(means)):
        for x in range(len(columns)):
            means[channel, x] = colors[columns[x], channel]


@helper
def _winners(names: np.ndarray, votes: np.ndarray, corners: int, x: int) -> Any:
    """Return for each lane the label whose corners have the most votes together."""
    winner, most = filled(np.int32(0)), filled(np.float32(0))
    for corner in range(corners):
        name, total = load(names, corner * names.shape[1] + x), filled(np.float32(0))
        for other in range(corners):
            total += where(load(names, other * names.shape[1] + x) == name, load(votes, other * LANES), 0)
        wins = (total > most) & (name != 0)
        winner, most = where(wins, name, winner), where(wins, total, most)
    return winner


@kernel
def _vote(
    start: int, stop: int, cells: Cells, colors: np.ndarray, grid: Grid, origin: tuple[int, ...], out: np.ndarray
) -> None:
    """The corners of a pixel are the four or eight blocks around it; a bit of their number stands for each axis."""
    block, (depth, height, width) = cells.block, cells.labels.shape
    channels, padded = len(colors), -(-grid.width // LANES) * LANES
    columns, shares = np.empty((2, padded), np.uint32), np.empty((2, padded), np.float32)
    for x in range(padded):
        columns[0, x], columns[1, x], shares[1, x] = _between(origin[2] + x, block[2], width)
        shares[0, x] = np.float32(1) - shares[1, x]
    names, means = np.empty((8, padded), np.int32), np.empty((8, channels, padded), np.float32)
    pixels, winners, votes = np.zeros((channels, padded), np.float32), np.empty(padded, np.int32), scratch(8)
    held = np.full(8, -1)  # the row of blocks that each corner has stretched
    for row in range(start, stop):
        front, back, deep = _between(origin[0] + row // grid.height, block[0], depth)
        top, _, down = _between(origin[1] + row % grid.height, block[1], height)
        corners = 8 if back > front else 4
        lower = 0 if top & 1 else 2  # Even and odd rows have their own corners, so each is stretched only once.
        for corner in range(corners):
            z, y = back if corner & 4 else front, min(top + (corner & 2 == lower), height - 1)
            if held[corner] != z * height + y:
                _stretch(cells, z, y, columns[corner & 1], names[corner], means[corner])
                held[corner] = z * height + y
        for channel in range(channels):
            values = run(colors[channel], row_start(grid, row), grid.width)
            for x in range(grid.width):
                pixels[channel, x] = values[x]
        for x in range(0, padded, LANES):
            for corner in range(corners):
                squared = filled(cells.softness)
                for channel in range(channels):
                    step = load(pixels, channel * padded + x) - load(means, (corner * channels + channel) * padded + x)
                    squared += step * step
                near = (deep if corner & 4 else 1 - deep) * (down if corner & 2 == lower else 1 - down)
                store(votes, corner * LANES, load(shares, (corner & 1) * padded + x) * near / squared)
            # A constant count unrolls the loops.
            winner = _winners(names, votes, 4, x) if corners == 4 else _winners(names, votes, 8, x)
            store(winners, x, where(load(pixels, x) < VOID, winner, 0))
        for x in range(grid.width):
            out[row, x] = winners[x]
