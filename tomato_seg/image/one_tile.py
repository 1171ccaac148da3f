"""Running a method's steps on an image in memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.image.hierarchy import ImageHierarchy, PixelHierarchy
from tomato_seg.image.paint import relabel
from tomato_seg.image.pixels import Pixels, check_aligned
from tomato_seg.image.strips import Strips
from tomato_seg.image.sweep import PixelGraph, sweep
from tomato_seg.image.tiles import About, BlockGrouping, Grouping, Halo, HeightTile, Step, Tile, Tiles
from tomato_seg.runtime.progress import Progress
from tomato_seg.runtime.threads import Team


class OneTile(Tiles):
    """An image in memory. The result of a step is simply its value."""

    def __init__(self, pixels: Pixels, team: Team, progress: Progress | None = None) -> None:
        self.shape, self.team, self.progress = pixels.shape, team, progress or Progress()
        self.pixels = self.layout = pixels
        whole = Box((0,) * len(self.shape), self.shape, self.shape)
        self._tile = Tile(whole, whole, team)

    def aligned(self, name: str, array: Any) -> np.ndarray:
        return check_aligned(name, np.asanyarray(array), self.shape)

    def map(self, step: Step, *inputs: Any, halo: Halo = 0) -> Any:
        return step(self._tile, *inputs)

    def map_blocks(self, step: Step, values: Any, *constants: Any, block: Sequence[int], halo: Halo) -> np.ndarray:
        results = np.empty(self.shape, np.float32)

        def run(box: Box) -> None:
            outer = box.grown(halo)
            results[box.slices] = step(Tile(box, outer, self.team), values[..., *outer.slices], *constants)

        self.team.map(run, self._tile.box.split(block))
        return results

    def gather(self, step: Step, *inputs: Any, halo: Halo = 0) -> list[Any]:
        return [step(self._tile, *inputs)]

    def fold(self, step: Step, *inputs: Any, finish: Callable[[Any, Team], tuple[Any, Any]]) -> tuple[Any, Any]:
        return finish(step(self._tile, *inputs), self.team)

    def reduce(self, step: Step, *inputs: Any, block: Sequence[int], box: Box | None = None) -> np.ndarray:
        return step(self._tile._replace(box=box or self._tile.box), *inputs)

    def cluster(self, heights: HeightTile, graph: PixelGraph, about: About) -> PixelHierarchy:
        basins, peaks, merges = sweep(heights.heights, heights.colors, graph, heights.grid, self.team)
        return PixelHierarchy(
            merges=merges,
            grid=heights.grid,
            _basins=basins,
            _heights=heights.heights,
            _peaks=peaks,
            _colors=heights.colors,
            _graph=graph,
            _method=about.method,
            _parameters=about.parameters,
            default_tau=about.defaults.tau,
            default_min_size=about.defaults.min_size,
            default_small=about.defaults.small,
            default_connected=about.defaults.connected,
            default_min_score=about.defaults.min_score,
            is_log=about.is_log,
            workers=self.team.requested,
        )

    def group_pieces(self, labels: np.ndarray, grouping: Grouping) -> ImageHierarchy:
        strips = Strips.of(labels, self.team)
        groups, hierarchy_of = grouping(strips.patches, strips.labels)
        strips.paint(groups - 1, self.team)
        return hierarchy_of(labels)

    def group_blocks(self, step: Step, grouping: BlockGrouping, *, block: Sequence[int], halo: Halo) -> ImageHierarchy:
        labels, boxes = np.empty(self.shape, np.int32), self._tile.box.split(block)

        def draw(place: int) -> Any:
            self.progress(place / len(boxes))
            box, outer = boxes[place], boxes[place].grown(halo)
            labels[box.slices], report = step(Tile(box, outer, Team(1)), self.pixels.crop(outer.slices))
            return report

        with self.progress.part(0, 0.8):
            reports = self.team.map(draw, range(len(boxes)))
        with self.progress.part(0.8, 1):
            groups, hierarchy_of = grouping(reports)
        for box, own in zip(boxes, groups, strict=True):
            labels[box.slices] = relabel(labels[box.slices].copy(), np.append(0, own), self.team)
        return hierarchy_of(labels)
