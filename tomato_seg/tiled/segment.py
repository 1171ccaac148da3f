"""`segment_tiled`: checks the options, and picks the method."""

import math
import os
import warnings
from dataclasses import fields
from importlib import import_module
from typing import Any

import dask.array as da
import zarr

from tomato_seg.files.memory import available_bytes
from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.image.options import Options
from tomato_seg.image.pixels import LAYOUT
from tomato_seg.tiled.labels import Cut, Result
from tomato_seg.tiled.runner import Progress, Runner
from tomato_seg.tiled.shelf import Shelf
from tomato_seg.tiled.source import Source
from tomato_seg.tiled.stitcher import Stitcher

SHELVED_IN_MEMORY = 1 << 26  # Pixels. The work on a larger image waits on disk.
TILE_BYTES, TILE_BYTES_PER_CHANNEL = 60, 12  # Per pixel of a tile that is being worked on.


def segment_tiled(
    image: Any, *, tile_size: Any = None, workers: int | None = None, progress: Progress | None = None, **options: Any
) -> da.Array:
    """Segment an image that is too large for memory, with no seams between its tiles.

    The call reads the image a few times to find the segments, on the active `distributed.Client` or else on threads.
    The array that it returns paints the labels of a tile when they are asked for.

    Parameters
    ----------
    image : dask or zarr array, or a Picture from `read_lazily`
        Or anything else that has a shape, a dtype and slices. `mask` and `density` may be such arrays too.
    tile_size : int or sequence of int, optional
        The side of a tile, or one side per spatial axis; about 4 megapixels by default. Larger tiles take more memory
        per thread, and leave less to the one global step.
    workers : int, optional
        Threads, if there is no client; by default all usable cores, as far as the memory allows.
    progress : callable, optional
        Called often with the share done. An exception that it raises abandons the run.
    **options
        Those of `segment`, but for `tau="gap"` and `density="exact"`; `n_segments` only with `method="regions"`.

    Returns
    -------
    dask array of int32
        Labels 1..K without gaps, a chunk per tile; 0 is not segmented. They are int64 if K needs it.
    """
    runner, image = Runner(workers, progress), _as_image(image)
    labels = [result.labels for _, result in segment_frames(image, runner, tile_size, options)]
    return da.stack(labels) if isinstance(image, Picture) and image.is_series else labels[0]


def _as_image(image: Any) -> Any:
    if isinstance(image, str | os.PathLike | zarr.Group):
        raise ValueError("the image must be an array or a Picture; read_lazily(path) opens a TIFF file or an OME-Zarr")
    return without_pillow(image)


def segment_frames(image: Any, runner: Runner, tile_size: Any, options: dict[str, Any]) -> list[tuple[Source, Result]]:
    """Return the tiles and the result for each time point of a picture, or the one for an array."""
    frames = list(image.frames_with(options)) if isinstance(image, Picture) else [(image, options)]
    results = []
    for index, (frame, own) in enumerate(frames):
        with runner.part(index / len(frames), (index + 1) / len(frames)):
            results.append(_segment(frame, runner, tile_size, len(frames), **own))
    return results


def _segment(
    image: Any, runner: Runner, tile_size: Any, frames: int, /, method: str = "modes", **options: Any
) -> tuple[Source, Result]:
    def pick(names: Any) -> dict[str, Any]:
        return {name: options.pop(name) for name in names if name in options}

    layout, cut = pick(LAYOUT), pick(Cut._fields)
    build = Options(method=method, **pick(field.name for field in fields(Options)))
    if options:
        raise TypeError(f"segment_tiled() got an unexpected keyword argument {next(iter(options))!r}")
    checked, source = Cut(**cut).checked(method), Source.open(image, tile_size, **layout)

    tile_bytes = math.prod(source.tiling.size) * (TILE_BYTES + TILE_BYTES_PER_CHANNEL * source.blank().channels)
    runner.limit(available_bytes() // tile_bytes)
    shelf = Shelf(on_disk=runner.client is None and frames * math.prod(source.shape) > SHELVED_IN_MEMORY)
    with runner.part(0, 0.01):
        source = source.with_color_space(runner)
    with runner.part(0.01, 1):
        run = getattr(import_module(f"tomato_seg.tiled.{method}"), f"segment_{method}")
        result = run(source, build, checked, Stitcher(source.tiling, runner, shelf))
    if result.segments == 0 and result.valid:
        warnings.warn("every cluster was discarded; lower min_size or min_height", stacklevel=4)
    return source, result
