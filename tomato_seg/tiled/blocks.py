"""A hierarchy of labels that are drawn on a fixed lattice of blocks. Each task draws the blocks of about one tile."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.image.paint import relabel
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.tiles import BlockGrouping, Halo, Step, Tile
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.boxes import Tiling
from tomato_seg.tiled.graph import Task, as_array, task
from tomato_seg.tiled.labels import Result
from tomato_seg.tiled.spill import Packed, SpillStore
from tomato_seg.tiled.stitcher import Stitcher


class TiledBlocks:
    """Holds the blocks' labels, and a hierarchy that has one pixel for each group."""

    def __init__(
        self,
        read: Callable[[Box], Task],
        step: Step,
        grouping: BlockGrouping,
        block: Sequence[int],
        halo: Halo,
        stitcher: Stitcher,
    ) -> None:
        whole, sides = stitcher.tiling.whole, zip(stitcher.tiling.size, block, strict=True)
        self._tiling = Tiling(whole, tuple(max(round(side / width), 1) * width for side, width in sides))
        self._block, self._stitcher = block, stitcher
        with stitcher.runner.part(0, 0.8):
            self._drawn, reports = stitcher.hold(
                [
                    task(_draw, step, read(box.grown(halo)), box, block, halo, stitcher.store)
                    for box in self._tiling.boxes
                ]
            )
        starts = [own.start for box in self._tiling.boxes for own in box.split(block)]
        by_start = dict(zip(starts, (report for own in reports for report in own), strict=True))
        del reports
        with stitcher.runner.part(0.8, 1):
            groups, hierarchy_of = grouping([by_start.pop(start) for start in sorted(starts)])
        self._groups = dict(zip(sorted(starts), groups, strict=True))
        count = max(own.max(initial=0) for own in groups)
        self._tree = hierarchy_of(np.arange(min(count, 1), count + 1, dtype=np.int32))
        self.most_segments: int = self._tree.most_segments

    def partition(self, **cut: Any) -> Result:
        """Cut the hierarchy, and hand each tile the labels of its blocks."""
        labels, tau, min_size = self._tree.partition(**cut)
        tiles = []
        for drawn, box in zip(self._drawn, self._tiling.boxes, strict=True):
            blocks = box.split(self._block)
            tables = [np.append(np.int32(0), labels[self._groups[block.start] - 1]) for block in blocks]
            tiles.append(task(_paint, drawn, tables, blocks, box))
        array = as_array(tiles, self._tiling, np.int32).rechunk(self._stitcher.tiling.chunks, method="tasks")
        used = self._tree.parameters | {"tau": tau, "min_size": min_size}
        return Result(array, int(labels.max()), int(self._tree.merges.size.sum()), used, None, self._stitcher.received)


def _draw(
    step: Step, pixels: Pixels, box: Box, block: Sequence[int], halo: Halo, store: SpillStore
) -> tuple[Packed, tuple[Any, ...]]:
    tiles = (Tile(own, own.grown(halo), Team(1)) for own in box.split(block))
    labels, reports = zip(*(step(tile, pixels.crop(tile.outer.inside(box.grown(halo)))) for tile in tiles), strict=True)
    return store.put(labels), reports


def _paint(drawn: Packed, tables: list[np.ndarray], blocks: list[Box], box: Box) -> np.ndarray:
    out = np.empty(box.shape, np.int32)
    for labels, table, block in zip(drawn.get(), tables, blocks, strict=True):
        out[block.inside(box)] = relabel(labels, table, Team(1))
    return out
