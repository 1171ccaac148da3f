"""Tracing a plane block by block, and handing out each segment once its last block is in.

The blocks are the same in memory and on tiles, and so are the outlines.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.image.contacts import distinct
from tomato_seg.outlines.arcs import Arcs, trace
from tomato_seg.outlines.rings import polygons
from tomato_seg.runtime.threads import Team

BLOCK = 1024
BATCH = 1 << 20  # Points that become polygons together.


class Traced(NamedTuple):
    """The labels that have a border in one block, and a way to get those borders."""

    labels: np.ndarray
    arcs: Callable[[], Arcs]


def trace_block(labels: np.ndarray, held: Box, block: Box, tolerance: float) -> Traced:
    """Trace a block of `labels`, which cover `held`. A border between two blocks belongs to the later one."""
    outer = Box(block.grown(1).start, block.stop, block.whole)
    padded = np.pad(labels[outer.inside(held)], [(int(start == 0), 1) for start in block.start])
    if padded.min() < 0 or (padded.dtype == np.uint64 and padded.max() >= 2**63):
        raise ValueError("labels must be integers from 0 up, and below 2**63")
    if block.stop[0] < block.whole[0]:
        padded[-1] = padded[-2]
    if block.stop[1] < block.whole[1]:
        padded[:, -1] = padded[:, -2]
    arcs = trace(padded, (block.start[1], block.start[0]), tolerance)
    return Traced(distinct(arcs.sides.flatten()), lambda: arcs)


def trace_planes(volume: np.ndarray, tolerance: float, workers: int | None) -> Iterator[list[Traced]]:
    """Yield the blocks of each plane of a ZYX array."""
    whole = Box((0, 0), volume.shape[1:], volume.shape[1:])
    with Team(workers) as team:
        for plane in volume:
            yield team.map(partial(trace_block, plane, whole, tolerance=tolerance), whole.split((BLOCK, BLOCK)))


def batches(blocks: Sequence[Traced]) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Yield the segments of a plane, some at a time: their labels, a MultiPolygon for each, and the share done."""
    latest_first = np.concatenate([block.labels for block in blocks])[::-1]
    labels, places = np.unique(latest_first, return_index=True)
    last_block = np.arange(len(blocks)).repeat([len(block.labels) for block in blocks])[::-1][places]
    last_block[labels == 0] = -1
    waiting: list[Arcs] = []
    fresh, done = 0, -1
    for index, block in enumerate(blocks):
        waiting.append(block.arcs())
        fresh += len(waiting[-1].points)
        # Arcs that wait long, such as the coast of a sea, must not be gone through for every small batch.
        if fresh >= max(BATCH, len(waiting[0].points)) or index == len(blocks) - 1:
            arcs = Arcs.joined(waiting)
            last = last_block[np.searchsorted(labels, arcs.sides)]
            yield *polygons(arcs, (done < last) & (last <= index)), (index + 1) / len(blocks)
            waiting, fresh, done = [arcs.where(last.max(axis=1) > index)], 0, index
