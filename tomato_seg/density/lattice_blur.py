"""The Gaussian blur of a lattice, only where it will be read.

The colours of a photograph fill about 2% of the box around them. So the lattice is taken in blocks of `LANES` cells
along a row, and each pass visits only the blocks that both hold something and matter to a node next to a sample.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.lanes import COUNTING, LANES, any_lane, as_float, filled, load, scratch, store
from tomato_seg.runtime.threads import Team

CELLS_PER_BANDWIDTH = 2
REACH = 5  # Cells. A cube of this half-width, once interpolated, is nearest to the ball of the cutoff.
VARIANCE = CELLS_PER_BANDWIDTH**2 - 1 / 4  # Counting and interpolating already blur by 1/12 and 1/6 of a cell.
TAPS = (np.exp(-(np.arange(REACH + 1) ** 2) / (2 * VARIANCE)) * CELLS_PER_BANDWIDTH / math.sqrt(VARIANCE)).astype("f4")


class Blocks(NamedTuple):
    cells: np.ndarray
    places: np.ndarray  # where in `cells` each block of the lattice starts


def padded(depth: int, height: int, width: int) -> tuple[int, int, int]:
    """Return a shape whose rows are whole blocks, and whose rows and planes end in enough empty cells to stay apart."""
    return depth, height + REACH, -(-(width + REACH) // LANES) * LANES


def blur_near_counts(counts: np.ndarray, touched: np.ndarray, shape: tuple[int, int, int], team: Team) -> np.ndarray:
    """Replace flat int32 or float32 `counts` by their float32 blur, which is right at the nodes next to a count.

    `touched` marks the blocks with a count; the others may hold anything. The shape is `padded`, and its first and last
    planes are empty.
    """
    row, plane = shape[2] // LANES, shape[1] * shape[2] // LANES
    occupied = _within_reach(counts, touched)
    across, needed = _blocks_to_blur(occupied, row, plane)
    field, whole = counts.view(np.float32), np.arange(0, len(counts), LANES, dtype=np.int32)

    source = Blocks(counts, whole)
    for marks, block_step, cell_step in ((occupied, 0, 1), (across, row, 0), (needed, plane, 0)):
        blocks = np.flatnonzero(marks)
        target = Blocks(field, whole) if marks is needed else _packed(blocks, len(marks))
        team.split(_blur, 0, len(blocks), blocks, source, block_step, cell_step, target, cost=LANES / 10)
        source = target
    return field


@kernel
def _within_reach(counts: np.ndarray, touched: np.ndarray) -> np.ndarray:
    """Mark the blocks with a count within reach along their row, and clear the empty ones that their blur reads."""
    occupied, lane = np.zeros(len(touched), np.bool_), load(COUNTING, 0)
    for block in np.flatnonzero(touched[1:-1]) + 1:
        has_count = load(counts, block * LANES) > 0
        before, after = any_lane(has_count & (lane < REACH)), any_lane(has_count & (lane >= LANES - REACH))
        occupied[block - 1] |= before
        occupied[block], occupied[block + 1] = True, after
        for other in range(max(block - 1 - before, 0), min(block + 2 + after, len(touched))):
            if not touched[other]:
                store(counts, other * LANES, filled(counts.dtype.type(0)))
    return occupied


@kernel
def _blocks_to_blur(occupied: np.ndarray, row: int, plane: int) -> tuple[np.ndarray, np.ndarray]:
    """Mark the blocks for the pass across the rows, and those for the pass across the planes."""
    needed = _widened(_widened(occupied, row, 1), plane, 1)
    return _widened(occupied, row, REACH) & _widened(needed, plane, REACH), needed


@kernel
def _packed(blocks: np.ndarray, count: int) -> Blocks:
    """Return room for some of `count` blocks; the others share one empty block."""
    cells, places = scratch(len(blocks) + 1), np.zeros(count, np.int32)
    cells[:LANES] = 0
    for slot, block in enumerate(blocks):
        places[block] = (slot + 1) * LANES
    return Blocks(cells, places)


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
def _widened(marks: np.ndarray, step: int, reach: int) -> np.ndarray:
    wide = np.zeros(len(marks), np.bool_)
    for shift in range(-reach * step, reach * step + 1, step):
        source, target = marks[max(shift, 0) :], wide[max(-shift, 0) :]
        for i in range(len(marks) - abs(shift)):
            target[i] |= source[i]
    return wide
