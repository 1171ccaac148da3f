"""From the labels of the working copy to labels of the image, with borders that follow its own pixels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import NOWHERE
from tomato_seg.density.samples import CHUNK, VOID, run
from tomato_seg.image.grid import Grid, as_three, row_start
from tomato_seg.methods.regions.atoms import Atoms
from tomato_seg.methods.regions.borders import faces_in
from tomato_seg.methods.regions.filters import offsets_of
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import LANES, any_lane, filled, load, store, where
from tomato_seg.runtime.threads import Team

LOYALTY = np.float32(1e-4)  # A block keeps its atom unless another is nearer by this much, in squared spreads.


class Cells(NamedTuple):
    """The blocks of an image."""

    grid: Grid
    labels: np.ndarray  # on that grid, from 0; NOWHERE in the void
    means: np.ndarray  # (channels, size) float32
    block: tuple[int, ...]  # three sides
    softness: np.float32  # squared colour distances below this hardly count against a block

    @classmethod
    def of(cls, labels: np.ndarray, means: np.ndarray, grid: Grid, block: Sequence[int], spread: float) -> "Cells":
        return cls(grid, labels, means, as_three(block, 1), np.float32((0.15 * spread) ** 2))


def enlarge(cells: Cells, colors: np.ndarray, grid: Grid, team: Team, origin: Sequence[int] = ()) -> np.ndarray:
    """Return for each pixel 1 more than the label that the blocks around it vote for, by nearness in space and colour.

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
            faces = room[: faces_in(labels, low, min(low + CHUNK, stop), offset, room, 0)]
            if len(colors) == 3:  # A constant count unrolls the loop.
                _move(faces, offset, labels, colors, 3, means, out)
            else:
                _move(faces, offset, labels, colors, len(colors), means, out)


@helper
def _between(pixel: int, side: int, count: int) -> tuple[int, np.float32]:
    """Return the last block whose centre is not past a pixel along one axis, and the share of the next one."""
    position = min(max((pixel + 0.5) / side - 0.5, 0.0), count - 1.0)
    return int(position), np.float32(position - int(position))


class Lines(NamedTuple):
    """Up to four rows of blocks around a row of pixels, each with a value for every pixel along it.

    The corners of a pixel are two blocks of each line: that at its own place, and that a `side` further on.
    """

    names: np.ndarray  # (4, length) labels
    means: np.ndarray  # (4, channels, length)
    weights: np.ndarray  # (4,) how near each line is
    shares: np.ndarray  # (2, length): how near the two blocks of a line are
    side: int
    softness: np.float32


@helper
def _stretch(values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Write each value from its start on, in whole lanes. The next one overwrites what is too much."""
    for cell in range(len(starts) - 1):
        value, at = filled(values[cell]), starts[cell]
        store(out, at, value)
        while (at := at + LANES) < starts[cell + 1]:
            store(out, at, value)


@helper
def _names(lines: Lines, line: int, x: int) -> Any:
    """Return the labels of the corners in two lines."""
    names, side, length = lines.names, lines.side, lines.names.shape[1]
    at = line * length + x
    return load(names, at), load(names, at + side), load(names, at + length), load(names, at + length + side)


@helper
def _votes(lines: Lines, line: int, x: int, pixels: np.ndarray, channels: int) -> Any:
    """Return the votes of the corners in one line."""
    length, left = lines.names.shape[1], filled(lines.softness)
    right = left
    for channel in range(channels):
        pixel, at = load(pixels, channel * pixels.shape[1] + x), (line * channels + channel) * length + x
        before, after = pixel - load(lines.means, at), pixel - load(lines.means, at + lines.side)
        left, right = left + before * before, right + after * after
    weight = lines.weights[line]
    return load(lines.shares, x) * weight / left, load(lines.shares, length + x) * weight / right


@helper
def _winner(names: Any, votes: Any) -> Any:
    """Return the label whose corners have the most votes together."""
    winner, most = names[0], filled(np.float32(0))
    for name in names:
        total = filled(np.float32(0))
        for other in range(len(names)):
            total = where(names[other] == name, total + votes[other], total)
        wins = (total > most) & (name != NOWHERE)
        winner, most = where(wins, name, winner), where(wins, total, most)
    return winner


@helper
def _vote_row(lines: Lines, is_deep: bool, pixels: np.ndarray, channels: int, out: np.ndarray) -> None:
    for x in range(0, len(out), LANES):
        names = _names(lines, 0, x)
        winner = names[0]
        if is_deep or any_lane((names[1] != winner) | (names[2] != winner) | (names[3] != winner)):
            votes = _votes(lines, 0, x, pixels, channels) + _votes(lines, 1, x, pixels, channels)
            if is_deep:
                behind = _votes(lines, 2, x, pixels, channels) + _votes(lines, 3, x, pixels, channels)
                winner = _winner(names + _names(lines, 2, x), votes + behind)
            else:
                winner = _winner(names, votes)
        store(out, x, where(load(pixels, x) < VOID, winner + 1, 0))


@kernel
def _vote(
    start: int, stop: int, cells: Cells, colors: np.ndarray, grid: Grid, origin: tuple[int, ...], out: np.ndarray
) -> None:
    block, small, channels = cells.block, cells.grid, len(colors)
    padded = -(-grid.width // LANES) * LANES
    length = padded + block[2] + LANES
    shares, starts = np.empty((2, length), np.float32), np.zeros(length + 1, np.int64)
    first = last = _between(origin[2], block[2], small.width)[0]
    for x in range(length - LANES):
        last, shares[1, x] = _between(origin[2] + x, block[2], small.width)
        shares[0, x], starts[last - first + 1] = np.float32(1) - shares[1, x], x + 1
    starts = starts[: last - first + 2]
    names, means = np.empty((4, length), np.int32), np.empty((4, channels, length), np.float32)
    lines = Lines(names, means, np.empty(4, np.float32), shares, block[2], cells.softness)
    pixels, winners = np.zeros((channels, padded), np.float32), np.empty(padded, np.int32)
    held = np.full(4, -1)  # the row of blocks in each line
    for row in range(start, stop):
        front, deep = _between(origin[0] + row // grid.height, block[0], small.depth)
        top, down = _between(origin[1] + row % grid.height, block[1], small.height)
        for line in range(4 if deep else 2):
            is_back, is_lower = line >> 1, (line ^ top) & 1  # Odd rows have their own line, so each is stretched once.
            wanted = (front + is_back) * small.height + min(top + is_lower, small.height - 1)
            lines.weights[line] = (deep if is_back else 1 - deep) * (down if is_lower else 1 - down)
            if held[line] != wanted:
                held[line], at = wanted, row_start(small, wanted) + first
                _stretch(cells.labels[at:], starts, names[line])
                for channel in range(channels):
                    _stretch(cells.means[channel, at:], starts, means[line, channel])
        for channel in range(channels):
            values, target = run(colors[channel], row_start(grid, row), grid.width), pixels[channel]
            for x in range(grid.width):
                target[x] = values[x]
        if channels == 3 and not deep:  # Constants unroll the loops.
            _vote_row(lines, False, pixels, 3, winners)
        else:
            _vote_row(lines, deep > 0, pixels, channels, winners)
        labels = out[row]
        for x in range(grid.width):
            labels[x] = winners[x]
