"""`connected=True` on tiles: split each segment into the pieces whose pixels touch."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.tiles import HeightTile
from tomato_seg.runtime.jit import kernel
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.graph import task
from tomato_seg.tiled.parts import (
    DROPPED,
    Parts,
    PendingTile,
    Seams,
    Segments,
    SizeFilter,
    Stage,
    cut_seams,
    first_rows,
    near_seams,
    sew,
    wholes_by_tile,
)
from tomato_seg.tiled.spill import SpillStore
from tomato_seg.tiled.stitcher import HeightsAt, Stitcher


def split(stage: Stage, heights_at: HeightsAt, keep: SizeFilter, with_colors: bool, stitcher: Stitcher) -> Stage:
    """Return the connected pieces of the segments. The key of each is its first pixel."""
    tiling = stitcher.tiling
    tasks = [
        task(_split_tile, segments, heights_at(box.grown(1)), box, keep, with_colors, tiling, stitcher.store)
        for segments, box in zip(stage, tiling.boxes, strict=True)
    ]
    return stitcher.stage(tasks, partial(_join_pieces, keep=keep, tiling=tiling))


def _split_tile(
    segments: Segments,
    area: HeightTile,
    tile: Box,
    keep: SizeFilter,
    with_colors: bool,
    tiling: Tiling,
    store: SpillStore,
) -> tuple[PendingTile, tuple[Parts, Seams]]:
    outer, labels = tile.grown(1), segments.paint()
    pieces, parts, sources = measure_pieces(labels, area, tile, with_colors)
    wholes = segments.parts.take(sources)
    parts = parts._replace(prominence=np.where(parts.peak == wholes.peak, wholes.prominence, np.nan))
    shared = np.flatnonzero(near_seams(pieces, outer, tile, 1, len(sources)))
    report = parts.take(shared), cut_seams(pieces, outer, tile, 1, tiling, shared)
    return PendingTile.of(pieces, parts, shared, keep, store), report


def measure_pieces(
    labels: np.ndarray, area: HeightTile, tile: Box, with_colors: bool
) -> tuple[np.ndarray, Parts, np.ndarray]:
    """Return the connected pieces of `labels`, which reach a pixel beyond the tile; their parts; and their labels."""
    outer, pieces = tile.grown(1), connected_pieces(labels)
    count = int(pieces.max()) + 1
    heights = area.grid.view(area.heights)[outer.inside(area.box)].ravel()
    first, highest = _first_and_highest(pieces.ravel(), heights, count)
    keys, peaks = (outer.positions(np.stack(np.unravel_index(at, outer.shape), axis=1)) for at in (first, highest))
    keys[0] = DROPPED
    padded = np.zeros(area.box.shape, np.int32)
    padded[outer.inside(area.box)] = pieces
    sums = area.sums(padded, count, tile, with_colors)
    parts = Parts(keys, peaks, heights[highest].astype(np.float64), np.full(count, np.nan), sums)
    return pieces, parts, labels.ravel()[first]


@kernel
def _first_and_highest(pieces: np.ndarray, heights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    first, highest = np.zeros(count, np.int64), np.zeros(count, np.int64)
    seen = 0
    for at, piece in enumerate(pieces):
        if piece > seen:  # Pieces are numbered in the order of their first pixels.
            seen, first[piece], highest[piece] = piece, at, at
        elif heights[at] > heights[highest[piece]]:
            highest[piece] = at
    return first, highest


def _join_pieces(reports: Sequence[tuple[Parts, Seams]], keep: SizeFilter, tiling: Tiling) -> list[Parts]:
    lists, seams = zip(*reports, strict=True)
    firsts = first_rows(lists)
    groups = sew(seams, firsts, tiling)
    return wholes_by_tile(keep(Parts.joined(lists).grouped(groups)), groups, firsts)
