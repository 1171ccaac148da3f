"""Lazy labels as the levels of an OME-Zarr pyramid, which the workers write side by side."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from tomato_seg.files.marks import SIGNATURE
from tomato_seg.files.picture import Picture
from tomato_seg.files.zarr_input import is_zarr
from tomato_seg.files.zarr_output import Target
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.graph import in_blocks, task
from tomato_seg.tiled.runner import Runner

ZARR_CHUNKS = {False: {"Y": 1024, "X": 1024}, True: {"Z": 64, "Y": 128, "X": 128}}  # By whether there is a depth.
_BLOSC = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 0}  # Fiji and QuPath cannot read bare Zstandard.


def save_pyramid(
    draft: Path, target: Target, labels: da.Array, letters: str, like: Picture | None, runner: Runner
) -> None:
    """Write labels with these axis `letters` into the folder `draft`, with the levels that `target` needs."""
    pyramid = target.pyramid(draft, letters, labels.shape, like)
    missing = "".join(letter for letter in pyramid.letters if letter not in letters)
    spare = tuple(slice(None) if letter in pyramid.letters else 0 for letter in letters)
    present = missing + "".join(letter for letter in letters if letter in pyramid.letters)
    labels = labels[(*[None] * len(missing), *spare)].transpose([present.index(letter) for letter in pyramid.letters])

    sides = ZARR_CHUNKS[dict(zip(pyramid.letters, labels.shape, strict=True)).get("Z", 1) > 1]
    chunk = [sides.get(letter, 1) for letter in pyramid.letters]
    layout: dict[str, Any] = {"chunk_key_encoding": {"name": "v2", "separator": "/"}, "compressors": _BLOSC}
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
        blocks, tiling = in_blocks(labels, chunk)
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
