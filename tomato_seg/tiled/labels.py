"""From the segments of each tile to one lazy label image."""

from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from tomato_seg.image.contacts import distinct
from tomato_seg.image.sweep import PixelGraph
from tomato_seg.image.tiles import About
from tomato_seg.tiled.absorb import absorb
from tomato_seg.tiled.boxes import Box
from tomato_seg.tiled.graph import as_array, task
from tomato_seg.tiled.parts import Segments, SizeFilter, Stage
from tomato_seg.tiled.pieces import split
from tomato_seg.tiled.stitcher import HeightsAt, Stitcher, size_of
from tomato_seg.tiled.sweep import Rules, cluster


class Result(NamedTuple):
    """The segmentation of a large image."""

    labels: da.Array
    segments: int
    valid: int  # pixels that took part
    parameters: dict[str, Any]  # the values really used
    stage: Stage | None  # where peaks and prominences can be looked up, if the method has any
    received: int  # bytes that reached the global steps
    has_scores: bool = False  # whether the heights of the peaks are scores


class TiledClusters(NamedTuple):
    """ToMATo on tiles. No hierarchy is kept, so the sweep waits for the cut."""

    heights_at: HeightsAt
    graph: PixelGraph
    about: About
    stitcher: Stitcher

    def partition(self, **cut: Any) -> Result:
        """Sweep and cut, as `PixelHierarchy.partition` does."""
        request, merge, connected = self.about.defaults.fill(cut)
        stitcher, runner = self.stitcher, self.stitcher.runner
        keep = SizeFilter(1 if merge else request.min_size)
        tall = keep if request.min_height is None else keep._replace(min_height=request.min_height)
        shares = np.cumsum([0, 6, 3 * connected, merge])
        shares = shares / shares[-1]
        with runner.part(*shares[0:2]):
            stage = cluster(self.heights_at, Rules(self.graph, request.tau, tall, merge and not connected), stitcher)
        if connected:
            with runner.part(*shares[1:3]):
                stage = split(stage, self.heights_at, keep, merge, stitcher)
        if merge:
            with runner.part(*shares[2:4]):
                stage = absorb(stage, request.min_size, stitcher)
        result = number(stage, {**self.about.parameters, "tau": request.tau, "min_size": request.min_size}, stitcher)
        if result.valid:
            request.warn_if_missed(result.segments)
        return result._replace(has_scores=self.about.defaults.min_score is not None)


def number(stage: Stage, parameters: dict[str, Any], stitcher: Stitcher) -> Result:
    """Label the segments 1..K in the order of their keys."""
    own_keys = stitcher.runner.gather([task(_keys, segments) for segments in stage])
    keys = distinct(np.concatenate(own_keys))
    dtype = np.int32 if len(keys) <= 2**31 else np.int64
    tiles = [
        task(_paint, segments, np.searchsorted(keys, own).astype(dtype), box)
        for segments, own, box in zip(stage, own_keys, stitcher.tiling.boxes, strict=True)
    ]
    labels = as_array(tiles, stitcher.tiling, dtype)
    return Result(labels, len(keys) - 1, stitcher.valid, parameters, stage, stitcher.received + size_of(own_keys))


def _keys(segments: Segments) -> np.ndarray:
    return segments.parts.key


def _paint(segments: Segments, labels: np.ndarray, tile: Box) -> np.ndarray:
    return np.ascontiguousarray(segments.paint(labels)[tile.inside(tile.grown(1))])
