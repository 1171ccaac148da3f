"""Running a method on an image that is too large for memory."""

import math
import os
from typing import Any

from tomato_seg.files.memory import available_bytes
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.run.series import each_steady_frame, frame_count
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.extras import needs_extra

with needs_extra("tiled"):
    import dask.array as da
    import zarr

    from tomato_seg.tiled.labels import Result
    from tomato_seg.tiled.runner import Runner
    from tomato_seg.tiled.source import Source
    from tomato_seg.tiled.spill import SpillStore
    from tomato_seg.tiled.stitcher import Stitcher
    from tomato_seg.tiled.tiles import DaskTiles

SPILLED_FROM = 1 << 26  # Pixels. The work on a larger image waits on disk.
TILE_BYTES, TILE_BYTES_PER_CHANNEL = 60, 12  # Per pixel of a tile that is being worked on.


def segment_frames(image: Any, settings: Settings, tile_size: Any, runner: Runner) -> list[tuple[Source, Result]]:
    """Return the tiles and the result for each time point of a series, or else for the image."""
    if isinstance(image, str | os.PathLike | zarr.Group):
        raise ValueError("the image must be an array or a Picture; read_lazily(path) opens a TIFF file or an OME-Zarr")
    frames = each_steady_frame(image, settings, runner.progress)
    return [_segment(frame, own, tile_size, frame_count(image), runner) for frame, own in frames]


def _segment(image: Any, settings: Settings, tile_size: Any, frames: int, runner: Runner) -> tuple[Source, Result]:
    settings = settings.in_pixels(image)
    source = Source.open(image, tile_size, **settings.layout)
    tile_bytes = math.prod(source.tiling.size) * (TILE_BYTES + TILE_BYTES_PER_CHANNEL * source.blank().channels)
    runner.limit(available_bytes() // tile_bytes)
    store = SpillStore(on_disk=runner.client is None and frames * math.prod(source.shape) > SPILLED_FROM)
    with runner.part(0, 0.01):
        source = source.with_color_space(runner)
    with runner.part(0.01, 0.4):
        tree = settings.hierarchy(DaskTiles(source, Stitcher(source.tiling, runner, store)))
    with runner.part(0.4, 1):
        result = tree.partition(**settings.cut)
    if isinstance(tree, ImageHierarchy):  # The method could work on the whole image after all.
        labels, used = result.labels, tree.parameters | {"tau": result.tau, "min_size": result.min_size}
        valid = int(tree.merges.size.sum())
        result = Result(da.from_array(labels, source.tiling.chunks), int(labels.max()), valid, used, None, 0)
    used = settings.parameters(result.parameters, source.layout, source.blank().color_space)
    return source, result._replace(parameters=used)
