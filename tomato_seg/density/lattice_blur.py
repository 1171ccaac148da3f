"""The Gaussian blur of a lattice, only where it will be read.

The colours of a photograph fill about 2% of the box around them. So the lattice is taken in blocks of `LANES` cells
along a row, and each pass visits only the blocks that both hold something and matter to a node next to a sample.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import COUNTING, LANES, any_lane, as_float, load, scratch, store
from tomato_seg.runtime.threads import Team

CELLS_PER_BANDWIDTH = 2
REACH = 5  # Cells. A cube of this half-width, once interpolated, is nearest to the ball of the cutoff.
VARIANCE = CELLS_PER_BANDWIDTH**2 - 1 / 4  # Counting and interpolating already blur by 1/12 and 1/6 of a cell.
TAPS = (np.exp(-(np.arange(REACH + 1) ** 2) / (2 * VARIANCE)) * CELLS_PER_BANDWIDTH / math.sqrt(VARIANCE)).astype("f4")


class Blocks(NamedTuple):
    """Some blocks of a lattice, packed. The others share the first one, which is empty."""

    cells: np.ndarray
    places: np.ndarray  # int32: where in `cells` each block of the lattice starts

    @classmethod
    def of(cls, nodes: np.ndarray, counts: np.ndarray, size: int) -> "Blocks":
        """Return float32 counts at some distinct nodes of a lattice of `size` cells."""
        is_used = np.bincount(nodes // LANES, minlength=size // LANES) > 0
        places = np.cumsum(is_used, dtype=np.int32) * is_used * LANES
        cells = np.zeros(places.max() + LANES, np.float32)
        cells[places[nodes // LANES] + nodes % LANES] = counts
        return cls(cells, places)

    def nonzero(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes with a count, ascending, and those counts."""
        blocks = np.flatnonzero(self.places)
        counts = self.cells.reshape(-1, LANES)[self.places[blocks] // LANES]
        rows, lanes = np.nonzero(counts)
        return blocks[rows] * LANES + lanes, counts[rows, lanes]


def padded(depth: int, height: int, width: int) -> tuple[int, int, int]:
    """Return a shape whose rows are whole blocks, and whose rows and planes end in enough empty cells to stay apart."""
    return depth, height + REACH, -(-(width + REACH) // LANES) * LANES


def add_up(parts: Sequence[Blocks], team: Team) -> Blocks:
    """Return the sum of int32 or float32 counts, in the lattice's order and with room for their blur along rows."""
    occupied = np.zeros(len(parts[0].places), bool)

    def mark(start: int, stop: int) -> None:
        for part in parts:
            _mark_within_reach(start, stop, part, occupied)

    team.split(mark, 1, len(occupied) - 1, cost=len(parts) / 8)
    blocks, total = _packed(occupied)
    total = total._replace(cells=total.cells.view(parts[0].cells.dtype))

    def add(start: int, stop: int) -> None:
        for turn, part in enumerate(parts):
            _add(blocks[start:stop], part, total, turn == 0)

    team.split(add, 0, len(blocks), cost=len(parts))
    return total


def blur_near_counts(counts: Blocks, shape: tuple[int, int, int], team: Team) -> np.ndarray:
    """Return the flat float32 blur of what `add_up` gave. It is set only at the nodes next to a count.

    The shape is `padded`, and its first and last planes are empty.
    """
    row, plane = shape[2] // LANES, shape[1] * shape[2] // LANES
    occupied, size = counts.places > 0, math.prod(shape)
    across, needed = _blocks_to_blur(occupied, row, plane)
    field = Blocks(np.empty(size, np.float32), np.arange(0, size, LANES, dtype=np.int32))

    source = counts
    for marks, block_step, cell_step in ((occupied, 0, 1), (across, row, 0), (needed, plane, 0)):
        blocks, target = (np.flatnonzero(marks).astype(np.int32), field) if marks is needed else _packed(marks)
        team.split(_blur, 0, len(blocks), blocks, source, block_step, cell_step, target, cost=LANES / 8)
        source = target
    return field.cells


@kernel
def _mark_within_reach(start: int, stop: int, counts: Blocks, occupied: np.ndarray) -> None:
    """Mark the blocks that have a count within reach along their row. Threads may share `occupied`: none clears it."""
    lane = load(COUNTING, 0)
    for block in _nonzero(counts.places[start:stop], start):
        has_count = load(counts.cells, counts.places[block]) > 0
        occupied[block] = occupied[block - any_lane(has_count & (lane < REACH))] = True
        occupied[block + any_lane(has_count & (lane >= LANES - REACH))] = True


@kernel
def _add(blocks: np.ndarray, part: Blocks, total: Blocks, is_first: bool) -> None:
    for block in blocks:
        before = load(total.cells, 0 if is_first else total.places[block])
        store(total.cells, total.places[block], before + load(part.cells, part.places[block]))


@kernel
def _blocks_to_blur(occupied: np.ndarray, row: int, plane: int) -> tuple[np.ndarray, np.ndarray]:
    """Mark the blocks for the pass across the rows, and those for the pass across the planes."""
    needed = _widened(_widened(occupied, row, 1), plane, 1)
    return _widened(occupied, row, REACH) & _widened(needed, plane, REACH), needed


@kernel
def _packed(marks: np.ndarray) -> tuple[np.ndarray, Blocks]:
    """Return the marked blocks, and room for them between two empty ones."""
    blocks = _nonzero(marks, 0)
    cells, places = scratch(len(blocks) + 2)[: (len(blocks) + 2) * LANES], np.zeros(len(marks), np.int32)
    cells[:LANES] = cells[-LANES:] = 0
    for slot, block in enumerate(blocks):
        places[block] = (slot + 1) * LANES
    return blocks, Blocks(cells, places)


@kernel
def _blur(
    start: int, stop: int, blocks: np.ndarray, source: Blocks, block_step: int, cell_step: int, target: Blocks
) -> None:
    for block in blocks[start:stop]:
        total = TAPS[0] * _block(source, block, 0)
        for k in range(1, REACH + 1):
            far, shift = k * block_step, k * cell_step
            total += TAPS[k] * (_block(source, block - far, -shift) + _block(source, block + far, shift))
        store(target.cells, target.places[block], total)


@helper
def _block(source: Blocks, block: int, shift: int) -> Any:
    """Return a block, shifted by some cells; beyond the lattice, the empty one at its end."""
    place = source.places[min(np.uint64(block), np.uint64(len(source.places) - 1))]
    return as_float(load(source.cells, place + shift))


@helper
def _nonzero(values: np.ndarray, first: int) -> np.ndarray:
    """Return the places of the values that are not 0, counting from `first`. numba's own function branches on each."""
    found, count = np.empty(len(values) + 1, np.int32), np.uint64(0)
    for at in range(len(values)):
        found[count] = first + at
        count += np.uint64(values[at] != 0)
    return found[:count]


@helper
def _widened(marks: np.ndarray, step: int, reach: int) -> np.ndarray:
    wide = np.zeros(len(marks), np.bool_)
    for shift in range(-reach * step, reach * step + 1, step):
        source, target = marks[max(shift, 0) :], wide[max(-shift, 0) :]
        for i in range(len(marks) - abs(shift)):
            target[i] |= source[i]
    return wide
