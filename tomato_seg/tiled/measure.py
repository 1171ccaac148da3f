"""What one more pass over the labels gives: a reduced copy, and the region table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tomato_seg.image.contacts import distinct
from tomato_seg.image.measure import Segments, measure_segments
from tomato_seg.image.pixels import Pixels
from tomato_seg.tiled import parts
from tomato_seg.tiled.boxes import Box, assemble
from tomato_seg.tiled.graph import blocks_of, task
from tomato_seg.tiled.labels import Result
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.source import Source

Table = dict[str, np.ndarray]
PREVIEW_PIXELS = 1 << 24


def preview_step(shape: Sequence[int], frames: int = 1) -> int:
    """Return the least step at which a sample of an image is small enough to be a preview."""
    step = 1
    while math.prod(-(-size // step) for size in shape) > max(PREVIEW_PIXELS // frames, 1):
        step += 1
    return step


class Digest(NamedTuple):
    """Of one tile, or of the whole image."""

    labelled: int  # pixels
    labels: np.ndarray  # every `step`th along each axis
    pixels: Pixels | None  # the same of the image
    table: Table | None


def digest(result: Result, source: Source, step: int, runner: Runner, *, with_pixels: bool, with_table: bool) -> Digest:
    """Return the reduced labels, and if they are wanted, the reduced image and the table."""
    tiling, blocks = source.tiling, blocks_of(result.labels).flat
    tiles = runner.gather(
        [
            task(_digest, block, source.read(box) if with_pixels or with_table else None, box, step, with_table)
            for block, box in zip(blocks, tiling.boxes, strict=True)
        ]
    )
    pixels = table = None
    if with_pixels:
        small = [tile.pixels for tile in tiles]
        data = assemble([each.data for each in small], tiling.counts)
        masks = [np.ones(each.shape, bool) if each.valid is None else each.valid for each in small]
        pixels = replace(small[0], data=data, valid=assemble(masks, tiling.counts))
    if with_table:
        table = _add_up([tile.table for tile in tiles])
        if result.stage is not None:
            table |= _peaks(result.stage, source.shape, runner)
    labels = assemble([tile.labels for tile in tiles], tiling.counts)
    return Digest(sum(tile.labelled for tile in tiles), labels, pixels, table)


def _digest(labels: np.ndarray, pixels: Pixels | None, tile: Box, step: int, with_table: bool) -> Digest:
    picks = tuple(slice(-start % step, None, step) for start in tile.start)
    small = pixels and replace(
        pixels, data=pixels.data[picks].copy(), valid=None if pixels.valid is None else pixels.valid[picks].copy()
    )
    table = _measure(labels, pixels, tile) if with_table else None
    return Digest(int(np.count_nonzero(labels)), labels[picks].copy(), small, table)


def _measure(labels: np.ndarray, pixels: Pixels | None, tile: Box) -> Table:
    """Return one tile's table, with positions in the whole image. Its labels are few but huge, so renumber them."""
    flat = labels.ravel()
    runs = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    ids = distinct(np.append(0, flat[runs]))
    volume = np.repeat(np.searchsorted(ids, flat[runs]).astype(np.int32), np.diff(runs, append=flat.size))
    table = measure_segments(Segments(volume.reshape((1, 1, *labels.shape)[-3:]), ids, labels.shape), pixels, None)
    for axis, start in zip("zyx"[-labels.ndim :], tile.start, strict=True):
        for name in ("centroid", "bbox_start", "bbox_stop"):
            table[f"{name}_{axis}"] = table[f"{name}_{axis}"] + start
    return table


def _add_up(tables: Sequence[Table]) -> Table:
    order = np.argsort(np.concatenate([table["label"] for table in tables]), kind="stable")

    def column(name: str) -> np.ndarray:
        return np.concatenate([table[name] for table in tables])[order]

    labels, areas = column("label"), column("area")
    starts = np.flatnonzero(np.diff(labels, prepend=0))
    whole = {"label": labels[starts], "area": np.add.reduceat(areas, starts)}
    for name in list(tables[0])[2:]:
        if name.startswith("bbox"):
            whole[name] = (np.minimum if name.startswith("bbox_start") else np.maximum).reduceat(column(name), starts)
        else:
            whole[name] = np.add.reduceat(column(name) * areas, starts) / whole["area"]
    return whole


def _peaks(stage: parts.Stage, shape: tuple[int, ...], runner: Runner) -> Table:
    every = parts.Parts.joined(runner.gather([task(_parts, segments) for segments in stage]))
    wholes = every.take(np.unique(every.key, return_index=True)[1][1:])
    places = zip("zyx"[-len(shape) :], np.unravel_index(wholes.peak, shape), strict=True)
    return {f"peak_{axis}": place for axis, place in places} | {"prominence": wholes.prominence}


def _parts(segments: parts.Segments) -> parts.Parts:
    return segments.parts
