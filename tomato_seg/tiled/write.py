"""Writing lazy labels, a block at a time: as OME-Zarr with a pyramid, or as tiled BigTIFF."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import dask.array as da
import imagecodecs
import numpy as np
import zarr

from tomato_seg.files.atomic import atomic_path
from tomato_seg.files.picture import Picture
from tomato_seg.files.read import FilePath
from tomato_seg.files.tiff_output import Tiles, save_tiff
from tomato_seg.files.write import SIGNATURE, TIFF_SUFFIXES, check_format
from tomato_seg.files.zarr_input import is_zarr
from tomato_seg.files.zarr_output import Target, is_zarr_target
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.graph import blocks_of, task
from tomato_seg.tiled.runner import Progress, Runner

TIFF_TILE = 512
ZARR_CHUNKS = {False: {"Y": 1024, "X": 1024}, True: {"Z": 64, "Y": 128, "X": 128}}  # By whether there is a depth.
BLOCKS_AT_ONCE = 64  # A TIFF file is written in order; this many blocks are compressed ahead of it.


def write_tiled(
    path: FilePath,
    labels: Any,
    *,
    like: Picture | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the result of `segment_tiled`, atomically, without holding it in memory.

    Parameters
    ----------
    path : str or path
        `NAME.tif` is a tiled BigTIFF, and a new `NAME.zarr` an OME-Zarr label image with a pyramid. An existing
        OME-Zarr image gains the labels `segments`; `IMAGE.zarr/labels/NAME` gives them another name.
    labels : dask array of int
        Axes (T)(Z)YX.
    like : Picture, optional
        The input, whose georeference, voxel size and axes are taken over.
    overwrite : bool
        Whether to replace existing labels, which someone may have corrected by hand.
    workers, progress
        As for `segment_tiled`.
    """
    with ExitStack() as drafts:
        draft_labels(drafts, Path(path), labels, like, Runner(workers, progress), overwrite=overwrite)


def draft_labels(
    drafts: ExitStack, path: Path, labels: Any, like: Picture | None, runner: Runner, *, overwrite: bool
) -> None:
    """Write labels under a hidden name. They take their place when `drafts` closes without an error."""
    labels = labels if isinstance(labels, da.Array) else da.from_array(labels, name=False)
    if labels.dtype.kind not in "iu" or not 2 <= labels.ndim <= 4 or not labels.size:
        raise ValueError("labels must be an array of integers with 2 to 4 axes")
    if is_zarr_target(path):
        letters = "TYX" if labels.ndim == 3 and like and like.is_series else "TZYX"[-labels.ndim :]
        target = Target.find(path, dict(zip(letters, labels.shape, strict=True)), overwrite=overwrite)
        _save_zarr(drafts.enter_context(target.draft(overwrite=overwrite)), target, labels, letters, like, runner)
    else:
        check_format(path, (*TIFF_SUFFIXES, ".zarr"))
        tile = (min(TIFF_TILE, -(-labels.shape[-2] // 16) * 16), min(TIFF_TILE, -(-labels.shape[-1] // 16) * 16))
        draft = drafts.enter_context(atomic_path(path, overwrite=overwrite))
        tiles = Tiles(tile, _deflated_tiles(labels, tile, runner))
        save_tiff(draft, path.name, labels, like, is_rgb=False, software=SIGNATURE, tiles=tiles)


def _in_blocks(labels: da.Array, unit: Sequence[int]) -> tuple[np.ndarray, Tiling]:
    """Return tasks for blocks that are whole multiples of `unit`, and as near to the array's own chunks as may be."""
    sizes = zip(labels.chunksize, unit, labels.shape, strict=True)
    tiling = Tiling(
        labels.shape, tuple(n if size == n else min(max(size // step, 1) * step, n) for size, step, n in sizes)
    )
    return blocks_of(labels.rechunk(tiling.chunks, method="tasks")), tiling


def _deflated_tiles(labels: da.Array, tile: tuple[int, int], runner: Runner) -> Iterator[bytes]:
    blocks, _ = _in_blocks(labels, (*[1] * (labels.ndim - 2), *tile))
    step = max(max(BLOCKS_AT_ONCE, 4 * runner.workers) // blocks[0].size, 1)
    for start in range(0, len(blocks), step):
        band = blocks[start : start + step]
        with runner.part(start / len(blocks), (start + len(band)) / len(blocks)):
            done = np.empty(band.size, object)
            for place, tiles in enumerate(runner.gather([task(_deflate, block, tile) for block in band.flat])):
                done[place] = tiles
        yield from np.block(done.reshape(band.shape).tolist()).flat


def _deflate(block: np.ndarray, tile: tuple[int, int]) -> np.ndarray:
    """Return the compressed tiles of a block, each in its place."""
    counts = -(-np.array(block.shape[-2:]) // tile)
    tiles = np.empty((*block.shape[:-2], *counts), object)
    for *plane, row, column in np.ndindex(tiles.shape):
        part = block[(*plane, slice(row * tile[0], None), slice(column * tile[1], None))][: tile[0], : tile[1]]
        padded = np.zeros(tile, block.dtype)
        padded[: part.shape[0], : part.shape[1]] = part
        tiles[(*plane, row, column)] = imagecodecs.deflate_encode(padded.tobytes(), level=1)
    return tiles


def _save_zarr(
    draft: Path, target: Target, labels: da.Array, letters: str, like: Picture | None, runner: Runner
) -> None:
    pyramid = target.pyramid(draft, letters, labels.shape, like)
    missing = "".join(letter for letter in pyramid.letters if letter not in letters)
    spare = tuple(slice(None) if letter in pyramid.letters else 0 for letter in letters)
    present = missing + "".join(letter for letter in letters if letter in pyramid.letters)
    labels = labels[(*[None] * len(missing), *spare)].transpose([present.index(letter) for letter in pyramid.letters])

    sides = ZARR_CHUNKS[dict(zip(pyramid.letters, labels.shape, strict=True)).get("Z", 1) > 1]
    chunk = [sides.get(letter, 1) for letter in pyramid.letters]
    layout: dict[str, Any] = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    if target.zarr_format == 3:
        layout = {"dimension_names": [axis["name"] for axis in pyramid.multiscale["axes"]]}
    paths = [draft / level["path"] for level in pyramid.multiscale["datasets"]]
    for path, shape in zip(paths, pyramid.shapes, strict=True):
        chunks = tuple(map(min, chunk, shape))
        zarr.create_array(
            path, shape=shape, chunks=chunks, dtype=labels.dtype, zarr_format=target.zarr_format, **layout
        )

    shares = np.cumsum([0, *map(math.prod, pyramid.shapes)], dtype=float)
    spans = pairwise(shares / shares[-1])
    with runner.part(*next(spans)):
        blocks, tiling = _in_blocks(labels, chunk)
        runner.gather([task(_put, paths[0], box, block) for box, block in zip(tiling.boxes, blocks.flat, strict=True)])
    for (finer, path), shape, span in zip(pairwise(paths), pyramid.shapes[1:], spans, strict=True):
        with runner.part(*span):
            runner.gather([task(_subsample, finer, path, box) for box in Tiling(shape, tuple(chunk)).boxes])
    target.describe(pyramid, SIGNATURE)


def _open(path: Path) -> zarr.Array:
    if not is_zarr(path):
        raise FileNotFoundError(
            f"a worker cannot see {path.parent.parent}; on a cluster, write Zarr to a shared folder"
        )
    return zarr.open_array(path, mode="r+")


def _put(path: Path, box: Box, block: np.ndarray) -> None:
    _open(path)[box.slices] = block


def _subsample(finer: Path, path: Path, box: Box) -> None:
    """Fill a box of one level with the nearest labels of the level before; a mean of labels would mean nothing."""
    source, picks = _open(finer), []
    for start, stop, size, before in zip(box.start, box.stop, box.whole, source.shape, strict=True):
        whole = max(round(before / size), 1)
        step = whole if abs(before / whole - size) < 1 else before / size
        picks.append((np.arange(start, stop) * step).astype(np.int64).clip(max=before - 1))
    block = source[tuple(slice(pick[0], pick[-1] + 1) for pick in picks)]
    for axis, pick in enumerate(picks):
        block = block.take(pick - pick[0], axis)
    _put(path, box, block)
