"""One time point that is too large for memory, as outputs see it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tomato_seg.image.measure.groups import Measuring
from tomato_seg.image.measure.tile import Table, Totals
from tomato_seg.outputs.frame import Frame, reduced
from tomato_seg.tiled import measure
from tomato_seg.tiled.labels import Result
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.source import Source


@dataclass(eq=False, kw_only=True)
class TiledFrame(Frame):
    """`labels` is a dask array with a chunk for each tile of `source`. Each question takes a pass over the tiles."""

    source: Source
    runner: Runner
    result: Result | None = None  # None for existing labels
    with_pixels: bool = False  # whether the preview has the image too
    _sample: measure.Sample | None = field(default=None, init=False)

    def _sampled(self) -> measure.Sample:
        self._sample = self._sample or measure.sample(
            self.labels, self.source, self.step, self.runner, self.with_pixels
        )
        return self._sample

    def preview(self) -> Frame:
        _, labels, pixels = self._sampled()
        image = pixels and replace(
            reduced(self.image, self.step),
            data=pixels.data,
            mask=pixels.valid,
            channel_axis=-1,
            color_space=pixels.color_space,
        )
        return Frame(labels, image, self.settings.changed({"mask": None}))

    def totals(self, measuring: Measuring) -> Totals:
        source = self.source
        if self.all_channels:
            source = Source.open(self.all_channels, source.tiling.size, mask=self.settings.layout["mask"])
        return measure.totals(self.labels, source, measuring, self.runner)

    def peaks(self, labels: np.ndarray) -> Table:
        if self.result is None or self.result.stage is None:
            return {}
        return measure.peaks(self.result.stage, self.source.shape, self.result.has_scores, self.runner)

    def labelled(self) -> int:
        return self._sampled().labelled

    def facts(self) -> dict[str, Any]:
        received = self.result.received if self.result else 0
        return {"tile_size": self.source.tiling.size, "picture_step": self.step, "stitched_bytes": received}
