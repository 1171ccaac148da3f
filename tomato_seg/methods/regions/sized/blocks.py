"""The atoms of the whole image, from those of its blocks.

A block finds its atoms together with a margin, and reports their pieces inside itself. Both sides of a seam then
nearly always find the same atoms there. Where an atom goes on across the seam the step is 0, which joins its pieces.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.image.blocks import reduced_shape
from tomato_seg.image.box import Box
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.grid import Grid
from tomato_seg.methods.regions.sized.atoms import find_atoms, measure_steps
from tomato_seg.methods.regions.sized.graph import Borders, Regions, join_borders
from tomato_seg.methods.regions.sized.plan import Plan
from tomato_seg.runtime.jit import kernel


class Pieces(NamedTuple):
    """Connected pieces of atoms."""

    means: np.ndarray  # (n, channels) float32, of the whole atom
    variances: np.ndarray  # likewise
    sizes: np.ndarray  # int32
    places: np.ndarray  # (n, ndim) float32: the centroid, in the plan's cells
    inner: np.ndarray  # (n, 2) float32: the area of the faces between its own pixels, and the step summed over them


class Block(NamedTuple):
    """What a block reports. Its pieces count from 0, and -1 is no piece."""

    box: Box
    coverage: np.ndarray  # the valid pixels in each of the plan's cells that it meets
    pieces: Pieces
    borders: Borders  # with only their area and step
    first_faces: list[np.ndarray]  # by axis, the pieces in the first plane,
    last_faces: list[tuple[np.ndarray, np.ndarray]]  # and those in the last, with their steps into the next block


def survey(colors: np.ndarray, valid: np.ndarray, box: Box, outer: Box, plan: Plan) -> tuple[np.ndarray, Block]:
    """Return the pieces in `box`, from 1, and its report. `colors` cover `outer`, and have the channels last."""
    own, flat, strides = box.inside(outer), colors.reshape(valid.size, -1), _strides(outer.shape)
    steps = measure_steps(flat, valid.ravel(), np.array(outer.shape), strides)
    atoms, regions = find_atoms(flat, steps, strides, plan.atom_size, plan.rounds)
    atoms, around = (atoms.reshape(outer.shape)[own] + 1) * valid[own], atoms.reshape(outer.shape)
    labels = connected_pieces(atoms)
    steps = steps.reshape(-1, *outer.shape)[:, *own].copy()
    last_faces = []
    for axis, along in enumerate(steps):
        beyond = around[*own[:axis], min(own[axis].stop, outer.shape[axis] - 1), *own[axis + 1 :]]
        goes_on = beyond + 1 == atoms.take(-1, axis)
        last_faces.append((labels.take(-1, axis) - 1, np.where(goes_on, np.float32(0), along.take(-1, axis))))
        np.moveaxis(along, axis, 0)[-1] = np.inf
    count = int(labels.max())
    atom_of, sizes, moments = _locate(labels.reshape(-1, *(1, *box.shape)[-2:]), atoms.ravel(), count)
    faces, inner = _faces(labels.ravel(), steps.reshape(labels.ndim, -1), _strides(box.shape), plan.faces, count)
    places = (moments[:, -labels.ndim :] / sizes[:, None] + box.start + 0.5) / plan.cell
    variances = regions.scatters[atom_of] / regions.sizes[atom_of]
    pieces = Pieces(regions.means[atom_of], variances, sizes, places.astype(np.float32), inner)
    borders = Borders(*map(np.copy, join_borders(faces, np.arange(count, dtype=np.int32), count)[0]))
    first_faces = [labels.take(0, axis) - 1 for axis in range(labels.ndim)]
    return labels, Block(box, _coverage(valid[own], box, plan), pieces, borders, first_faces, last_faces)


def _coverage(valid: np.ndarray, box: Box, plan: Plan) -> np.ndarray:
    for axis in reversed(range(valid.ndim)):
        starts = np.arange(-(box.start[axis] % plan.cell[axis]), box.shape[axis], plan.cell[axis])
        valid = np.add.reduceat(valid, starts.clip(0), axis, np.int32)
    return valid


def total_coverage(blocks: Sequence[Block], plan: Plan) -> np.ndarray:
    """Return the valid pixels in each cell of the image."""
    total = np.zeros(reduced_shape(blocks[0].box.whole, plan.cell))
    for block in blocks:
        first = np.floor_divide(block.box.start, plan.cell)
        total[*map(slice, first, first + block.coverage.shape)] += block.coverage
    return total


def _strides(shape: Sequence[int]) -> np.ndarray:
    return np.array(Grid.plain(shape).steps)


@kernel
def _locate(labels: np.ndarray, atoms: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Return each piece's atom, size and summed coordinates."""
    atom_of, sizes, moments = np.zeros(count + 1, np.int32), np.zeros(count + 1, np.int32), np.zeros((count + 1, 3))
    depth, height, width = labels.shape
    for z in range(depth):
        for y in range(height):
            row, start = labels[z, y], 0
            for x in range(1, width + 1):
                if x == width or row[x] != row[start]:
                    piece, run = np.uint32(row[start]), x - start
                    atom_of[piece] = atoms[(z * height + y) * width + start] - 1
                    sizes[piece] += run
                    moments[piece, 0] += run * z
                    moments[piece, 1] += run * y
                    moments[piece, 2] += run * (start + x - 1) / 2
                    start = x
    return atom_of[1:], sizes[1:], moments[1:]


@kernel
def _faces(
    labels: np.ndarray, steps: np.ndarray, strides: np.ndarray, areas: np.ndarray, count: int
) -> tuple[Borders, np.ndarray]:
    """Return each face between two pieces as a border, and the sums over the faces within each piece."""
    pairs, sums = np.empty((steps.size + 1, 2), np.int32), np.empty((steps.size + 1, 2), np.float32)
    inner, size = np.zeros((count + 1, 2), np.float32), np.uint64(0)
    for axis, stride in enumerate(strides):
        own, after, area = steps[axis], labels[stride:], areas[axis]
        for at in range(len(after)):
            if own[at] < np.inf:
                a, b = labels[at], after[at]
                pairs[size, 0], pairs[size, 1], sums[size, 0], sums[size, 1] = a - 1, b - 1, area, area * own[at]
                size += np.uint64(a != b)
                within = area * np.float32(a == b)
                inner[np.uint32(a), 0] += within
                inner[np.uint32(a), 1] += within * own[at]
    return Borders(pairs[:size], sums[:size]), inner[1:]


def stitch(blocks: list[Block], plan: Plan) -> tuple[Pieces, Borders, np.ndarray]:
    """Return the pieces and borders of all blocks, and where each block's pieces start. `blocks` is emptied."""
    firsts = np.cumsum([0, *(len(block.pieces.sizes) for block in blocks)]).astype(np.int32)
    places = {block.box.start: place for place, block in enumerate(blocks)}
    parts = []
    for block, first in zip(blocks, firsts, strict=False):
        parts.append(block.borders._replace(pairs=block.borders.pairs + first))
        for axis, (ours, steps) in enumerate(block.last_faces):
            start = (*block.box.start[:axis], block.box.stop[axis], *block.box.start[axis + 1 :])
            if start in places:
                theirs, is_face = blocks[places[start]].first_faces[axis], steps < np.inf
                keys = ours[is_face].astype(np.int64) << 32 | theirs[is_face]
                keys, border = np.unique(keys, return_inverse=True)
                pairs = np.stack(np.divmod(keys, 1 << 32), axis=1) + np.array([first, firsts[places[start]]])
                sums = np.stack([np.bincount(border), np.bincount(border, steps[is_face])], axis=1) * plan.faces[axis]
                parts.append(Borders(pairs.astype(np.int32), sums.astype(np.float32)))
    pieces = Pieces(*map(np.concatenate, zip(*(block.pieces for block in blocks), strict=True)))
    blocks.clear()
    return pieces, Borders(*map(np.concatenate, zip(*parts, strict=True))), firsts


def regions_of(pieces: Pieces) -> Regions:
    sizes = pieces.sizes.astype(np.float32)
    return Regions(pieces.means, sizes, pieces.variances * sizes)
