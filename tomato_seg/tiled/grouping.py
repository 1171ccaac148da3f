"""A hierarchy of the connected pieces of labels that are drawn tile by tile.

The pieces are few enough to go to the global step, all of them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.image.contacts import as_pairs, pair_keys, touching_pairs
from tomato_seg.image.grid import Grid
from tomato_seg.image.patches import Patches
from tomato_seg.image.tiles import Grouping, HeightTile
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Tiling
from tomato_seg.tiled.graph import Task, task
from tomato_seg.tiled.labels import Result, number
from tomato_seg.tiled.parts import (
    DROPPED,
    Parts,
    PendingTile,
    Seams,
    SizeFilter,
    cut_seams,
    first_rows,
    sew,
    wholes_by_tile,
)
from tomato_seg.tiled.pieces import measure_pieces
from tomato_seg.tiled.spill import SpillStore
from tomato_seg.tiled.stitcher import Stitcher, settled


class TilePieces(NamedTuple):
    """The connected pieces in one tile."""

    parts: Parts
    seams: Seams
    labels: np.ndarray
    pairs: np.ndarray  # (m, 2) rows of `parts` that touch


class TiledGroups:
    """Holds the tiles, and a hierarchy that has one pixel for each whole piece."""

    def __init__(self, draw: Callable[[Box], Task], grouping: Grouping, stitcher: Stitcher) -> None:
        tiling, self._stitcher = stitcher.tiling, stitcher
        self._pending, reports = stitcher.hold(
            [task(_find_pieces, draw(box.grown(1)), box, tiling, stitcher.store) for box in tiling.boxes]
        )
        lists, seams, labels, pairs = zip(*reports, strict=True)
        self._firsts = firsts = first_rows(lists)
        self._wholes, self._piece = wholes, piece = Parts.joined(lists).in_order(sew(seams, firsts, tiling))
        label_of = np.zeros(len(wholes.key) + 1, np.int32)
        label_of[piece + 1] = np.concatenate(labels)
        ends = np.concatenate([piece[own + first] + 1 for own, first in zip(pairs, firsts, strict=False)])
        patches = Patches(np.pad(wholes.sums, [(1, 0), (0, 0)]), as_pairs(pair_keys(*ends.T)))
        groups, hierarchy_of = grouping(patches, label_of)
        self._tree = hierarchy_of((groups[1:] if len(piece) else groups) - 1)
        self.most_segments: int = self._tree.most_segments

    def partition(self, **cut: Any) -> Result:
        """Cut the hierarchy, and hand each tile the labels of its pieces."""
        labels, tau, min_size = self._tree.partition(**cut)
        keys = np.where(labels > 0, labels, DROPPED).astype(np.int64)
        wholes = wholes_by_tile(self._wholes._replace(key=keys), self._piece, self._firsts)
        self._stitcher.valid = int(self._tree.merges.size.sum())
        used = self._tree.parameters | {"tau": tau, "min_size": min_size}
        return number(settled(self._pending, wholes), used, self._stitcher)._replace(stage=None)


def _find_pieces(drawn: np.ndarray, tile: Box, tiling: Tiling, store: SpillStore) -> tuple[PendingTile, TilePieces]:
    outer = tile.grown(1)
    grid = Grid.plain(drawn.shape)
    flat = HeightTile(np.zeros(grid.size, np.float32), np.empty((0, grid.size), np.float32), grid, outer)
    pieces, parts, labels = measure_pieces(drawn, flat, tile, with_colors=True)
    shared = np.arange(1, len(labels))
    seams = cut_seams(pieces, outer, tile, 1, tiling, shared)
    report = TilePieces(parts.take(shared), seams, labels[1:], touching_pairs(pieces, Team(1)) - 1)
    return PendingTile.of(pieces, parts, shared, SizeFilter(1), store), report
