"""From the segments of each tile to one lazy label image."""

from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from tomato_seg.core.request import check_request
from tomato_seg.image.contacts import distinct
from tomato_seg.image.hierarchy import check_small
from tomato_seg.runtime.checks import check_flag
from tomato_seg.tiled.absorb import absorb
from tomato_seg.tiled.boxes import Box
from tomato_seg.tiled.graph import as_array, task
from tomato_seg.tiled.parts import Segments, Sieve, Stage
from tomato_seg.tiled.pieces import split
from tomato_seg.tiled.stitcher import Stitcher, size_of
from tomato_seg.tiled.sweep import Rules, cluster
from tomato_seg.tiled.terrain import Surveyor


class Result(NamedTuple):
    """The segmentation of a large image."""

    labels: da.Array
    segments: int
    valid: int  # pixels that took part
    parameters: dict[str, Any]  # the values really used
    stage: Stage | None  # where peaks and prominences can be looked up, if the method has any
    received: int  # bytes that reached the global steps


class Cut(NamedTuple):
    """The cut options that work on tiles; None stands for the method's default."""

    tau: Any = None
    n_segments: int | None = None
    min_size: Any = None
    min_height: float | None = None
    small: str | None = None
    connected: bool | None = None

    def checked(self, method: str) -> "Cut":
        """Return these options, or raise an error that names the wrong one."""
        if isinstance(self.tau, str) and self.tau == "gap":
            raise ValueError('tau="gap" needs the whole diagram, which is not kept on tiles; give a number')
        if self.n_segments is not None and method != "regions":
            raise ValueError('n_segments needs the whole hierarchy, which on tiles only method="regions" has; give tau')
        if self.small is not None and check_small(self.small) == "discard" and method == "regions":
            raise ValueError('small="discard" does not apply to method="regions", which labels every pixel')
        if self.min_height is not None and method == "regions":
            raise ValueError('min_height does not apply to method="regions"')
        if self.connected is not None:
            check_flag("connected", self.connected)
        self.with_defaults(0, 1, "discard", False)
        return self

    def with_defaults(self, tau: float, min_size: int, small: str, connected: bool) -> "Cut":
        """Return these options with a method's defaults filled in."""
        request = check_request(
            self.tau, self.n_segments, self.min_size, self.min_height, default_tau=tau, default_min_size=min_size
        )
        connected = connected if self.connected is None else bool(self.connected)
        return Cut(*request, self.small or small, connected)


def stitch(survey: Surveyor, window: int, threshold: float, cut: Cut, stitcher: Stitcher) -> Stage:
    """Sweep and cut a terrain, as `ImageHierarchy.partition` does."""
    merge, runner = cut.small == "merge", stitcher.runner
    sieve = Sieve(1 if merge else cut.min_size)
    tall = sieve if cut.min_height is None else sieve._replace(min_height=cut.min_height)
    shares = np.cumsum([0, 6, 3 * bool(cut.connected), merge])
    shares = shares / shares[-1]
    with runner.part(*shares[0:2]):
        rules = Rules(window, threshold, cut.tau, tall, with_colors=merge and not cut.connected)
        stage = cluster(survey, rules, stitcher)
    if cut.connected:
        with runner.part(*shares[1:3]):
            stage = split(stage, survey, sieve, merge, stitcher)
    if merge:
        with runner.part(*shares[2:4]):
            stage = absorb(stage, cut.min_size, stitcher)
    return stage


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
