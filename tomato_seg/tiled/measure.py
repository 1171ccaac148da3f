"""Passes over lazy labels: a reduced copy, and the measures of the table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from tomato_seg.files.memory import available_bytes
from tomato_seg.image.contacts import distinct
from tomato_seg.image.measure import Segments
from tomato_seg.image.measure.groups import Measuring
from tomato_seg.image.measure.tile import MARGIN, Table, Totals
from tomato_seg.image.pixels import Pixels
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled import parts
from tomato_seg.tiled.boxes import Box, assemble
from tomato_seg.tiled.graph import as_array, blocks_of, task
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.source import Lazy, Source

PREVIEW_PIXELS = 1 << 24
BYTES_PER_COUNTED_VALUE = 64  # While the medians are taken of the segments that lie in several tiles.


def preview_step(shape: Sequence[int], frames: int = 1) -> int:
    """Return the least step at which a sample of an image is small enough to be a preview."""
    step = 1
    while math.prod(-(-size // step) for size in shape) > max(PREVIEW_PIXELS // frames, 1):
        step += 1
    return step


class Sample(NamedTuple):
    """Of one tile, or of the whole image."""

    labelled: int  # pixels
    labels: np.ndarray  # every `step`th along each axis
    pixels: Pixels | None  # the same of the image


def sample(labels: da.Array, source: Source, step: int, runner: Runner, with_pixels: bool) -> Sample:
    """Return the reduced labels, and if it is wanted, the reduced image."""
    counts, blocks = source.tiling.counts, zip(blocks_of(labels).flat, source.tiling.boxes, strict=True)
    tiles = runner.gather(
        [task(_sample, block, source.read(box) if with_pixels else None, box, step) for block, box in blocks]
    )
    pixels = None
    if with_pixels:
        small = [tile.pixels for tile in tiles]
        masks = [np.ones(each.shape, bool) if each.valid is None else each.valid for each in small]
        pixels = replace(small[0], data=assemble([each.data for each in small], counts), valid=assemble(masks, counts))
    return Sample(sum(tile.labelled for tile in tiles), assemble([tile.labels for tile in tiles], counts), pixels)


def _sample(labels: np.ndarray, pixels: Pixels | None, tile: Box, step: int) -> Sample:
    picks = tuple(slice(-start % step, None, step) for start in tile.start)
    small = pixels and replace(
        pixels, data=pixels.data[picks].copy(), valid=None if pixels.valid is None else pixels.valid[picks].copy()
    )
    return Sample(int(np.count_nonzero(labels)), labels[picks].copy(), small)


def as_tiles(labels: Any, source: Source) -> da.Array:
    """Return existing labels, which may be in a file, with a chunk for each tile."""
    if labels.shape != source.shape:
        raise ValueError(f"the labels have shape {labels.shape}, and the image {source.shape}")
    lazy = Lazy(labels)
    return as_array(
        [task(np.asarray, lazy.read(box.slices)) for box in source.tiling.boxes], source.tiling, labels.dtype
    )


def count_segments(labels: da.Array, runner: Runner) -> int:
    """Return how many labels occur."""
    return len(distinct(np.concatenate([ids for ids, _ in _areas_by_tile(labels, runner)])))


def _areas_by_tile(labels: da.Array, runner: Runner) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the labels in each tile, and how many of its pixels each has."""
    return runner.gather([task(_areas, block) for block in blocks_of(labels).flat])


def _areas(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ids, indices, lengths = _runs(labels)
    return ids[1:], np.bincount(indices, lengths, len(ids))[1:]


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tile's labels are few but huge. Return them, and each run's index among them and its length."""
    flat = labels.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    ids = distinct(np.append(0, flat[starts].astype(np.int64)))
    return ids, np.searchsorted(ids, flat[starts]).astype(np.int32), np.diff(starts, append=flat.size)


def totals(labels: da.Array, source: Source, measuring: Measuring, runner: Runner) -> Totals:
    """Return the measures as they would be in memory."""
    boxes, lazy, groups = source.tiling.boxes, Lazy(labels), measuring.groups
    shared = _shared_labels(labels, source, groups, runner) if groups else [()] * len(boxes)
    tasks = []
    for box, own in zip(boxes, shared, strict=True):
        around = box.grown(MARGIN if groups else 0)
        inputs = lazy.read(around.slices), source.read(box)
        tasks.append(task(_measure, *inputs, box, around, own, measuring))
    return Totals.of(runner.gather(tasks), source.shape)


def _shared_labels(labels: da.Array, source: Source, groups: Sequence[str], runner: Runner) -> list[Any]:
    """Return the labels of each tile that are in another too. Refuse medians that would take too much memory."""
    tiles = _areas_by_tile(labels, runner)
    ids, counts = np.unique(np.concatenate([own for own, _ in tiles]), return_counts=True)
    is_shared = [counts[np.searchsorted(ids, own)] > 1 for own, _ in tiles]
    if "intensity" in groups:
        pixel = source.blank()
        levels = 256.0**pixel.data.itemsize
        values = sum(areas[shared].clip(max=levels).sum() for (_, areas), shared in zip(tiles, is_shared, strict=True))
        if values * pixel.channels * BYTES_PER_COUNTED_VALUE > available_bytes():
            raise MemoryError(
                'the segments are too large for exact medians on tiles; leave out measure="intensity", which the '
                "means do not need"
            )
    return [own[shared] for (own, _), shared in zip(tiles, is_shared, strict=True)]


def _measure(labels: np.ndarray, pixels: Pixels, box: Box, around: Box, shared: Any, measuring: Measuring) -> Any:
    ids, indices, lengths = _runs(labels)
    segments = Segments(np.repeat(indices, lengths).reshape((1, 1, *labels.shape)[-3:]), ids, labels.shape)
    place = {"inner": box.inside(around), "start": box.start, "whole": box.whole, "shared": shared}
    return measuring.parts(segments, pixels, Team(1), **place)


def peaks(stage: parts.Stage, shape: tuple[int, ...], has_scores: bool, runner: Runner) -> Table:
    """Return each segment's peak, prominence and score."""
    every = parts.Parts.joined(runner.gather([task(_parts, segments) for segments in stage]))
    wholes = every.take(np.unique(every.key, return_index=True)[1][1:])
    places = zip("zyx"[-len(shape) :], np.unravel_index(wholes.peak, shape), strict=True)
    scores = {"score": wholes.height.astype(np.float64)} if has_scores else {}
    return {f"peak_{axis}": place for axis, place in places} | {"prominence": wholes.prominence} | scores


def _parts(segments: parts.Segments) -> parts.Parts:
    return segments.parts
