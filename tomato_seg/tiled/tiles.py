"""Running a method's steps on dask."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.image.sweep import PixelGraph
from tomato_seg.image.tiles import About, BlockGrouping, Grouping, Halo, Step, Tile, Tiles
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled import graph
from tomato_seg.tiled.blocks import TiledBlocks
from tomato_seg.tiled.boxes import Tiling, assemble
from tomato_seg.tiled.graph import Task
from tomato_seg.tiled.grouping import TiledGroups
from tomato_seg.tiled.labels import TiledClusters
from tomato_seg.tiled.source import Lazy, Source
from tomato_seg.tiled.stitcher import Stitcher


class Read(NamedTuple):
    """The start of a chain of steps: an array that is read where the chain needs it."""

    read: Callable[[Box], Task]


class Chain(NamedTuple):
    """A step with its inputs, among which are earlier steps. It has not run yet."""

    step: Step
    inputs: Sequence[Any]
    halo: Halo

    @property
    def reach(self) -> np.ndarray:
        """The halo of the whole chain."""
        earlier = [each.reach for each in self.inputs if isinstance(each, Chain)]
        return np.add(self.halo, np.max(np.broadcast_arrays(0, *earlier), axis=0))

    def at(self, box: Box, outer: Box | None = None) -> Task:
        """Return the whole chain for `box` as one piece of work, so that its large results never wait or travel."""
        outer, wider = outer or box.grown(self.reach), box.grown(self.halo)
        inputs = (
            each.at(wider, outer) if isinstance(each, Chain) else each.read(outer) if isinstance(each, Read) else each
            for each in self.inputs
        )
        return graph.step(_run, self.step, box, outer, *inputs)

    def task(self, box: Box, then: Callable[[Any], Any] = graph.same) -> Task:
        """Return a task of its own for `box`, which dask's dashboard names after the step."""
        return graph.task(then, self.at(box), name=self.step.__name__)


def _run(step: Step, box: Box, outer: Box, *inputs: Any) -> Any:
    return step(Tile(box, outer, Team(1)), *inputs)


class DaskTiles(Tiles):
    """An image that is read a tile at a time."""

    def __init__(self, source: Source, stitcher: Stitcher) -> None:
        self.shape, self.layout, self.team = source.shape, source.blank(), Team(1)
        self.pixels, self.progress = Read(source.read), stitcher.runner.progress
        self._source, self._stitcher, self._runner = source, stitcher, stitcher.runner

    def aligned(self, name: str, array: Any) -> Read:
        lazy = Lazy.of_pixels(name, array, self.shape)
        return Read(lambda box: lazy.read(box.slices))

    def map(self, step: Step, *inputs: Any, halo: Halo = 0) -> Chain:
        return Chain(step, inputs, halo)

    def map_blocks(self, step: Step, values: Any, *constants: Any, block: Sequence[int], halo: Halo) -> Read:
        # Each block is one task, which the tiles that overlap it share.
        blocks, task_of = Tiling(self.shape, tuple(block)), cache(Chain(step, (values, *constants), halo).task)

        def read(box: Box) -> Task:
            under = blocks.under(box)
            return graph.step(_pasted, box, under, *map(task_of, under))

        return Read(read)

    def gather(self, step: Step, *inputs: Any, halo: Halo = 0) -> list[Any]:
        return self._runner.gather([Chain(step, inputs, halo).task(box) for box in self._source.tiling.boxes])

    def fold(self, step: Step, *inputs: Any, finish: Callable[[Any, Team], tuple[Any, Any]]) -> tuple[Any, Any]:
        # The sum of one part is that part in its compact form.
        parts = [Chain(step, inputs, 0).task(box, methodcaller("add")) for box in self._source.tiling.boxes]
        return self._runner.fold(_add, parts, partial(_finish, finish))

    def reduce(self, step: Step, *inputs: Any, block: Sequence[int], box: Box | None = None) -> np.ndarray:
        box, sides = box or self._source.tiling.image, zip(self._source.tiling.size, block, strict=True)
        tiling = Tiling(box.shape, tuple(max(side // width, 1) * width for side, width in sides))
        parts = self._runner.gather([Chain(step, inputs, 0).task(part.moved_into(box)) for part in tiling.boxes])
        return assemble(parts, tiling.counts, -len(block))

    def cluster(self, heights: Chain, graph: PixelGraph, about: About) -> TiledClusters:
        return TiledClusters(heights.at, graph, about, self._stitcher)

    def group_pieces(self, labels: Chain, grouping: Grouping) -> TiledGroups:
        return TiledGroups(labels.at, grouping, self._stitcher)

    def group_blocks(self, step: Step, grouping: BlockGrouping, *, block: Sequence[int], halo: Halo) -> TiledBlocks:
        return TiledBlocks(self.pixels.read, step, grouping, block, halo, self._stitcher)

    def share(self, value: Any) -> Task:
        return graph.constant(value)

    def keep_margins(self, halo: Halo) -> None:
        if self._runner.client is None:  # The workers of a cluster could not share them.
            reach = np.broadcast_to(halo, len(self.shape)).tolist()
            self.pixels = Read(self._source.with_halo_cache(reach, self._stitcher.store).read)


def _pasted(box: Box, blocks: Sequence[Box], *values: np.ndarray) -> np.ndarray:
    pasted = np.empty(box.shape, np.float32)
    for block, own in zip(blocks, values, strict=True):
        pasted[(block & box).inside(box)] = own[(block & box).inside(block)]
    return pasted


def _add(first: Any, *others: Any) -> Any:
    return first.add(*others)


def _finish(finish: Callable[[Any, Team], Any], total: Any) -> Any:
    return finish(total, Team(1))
