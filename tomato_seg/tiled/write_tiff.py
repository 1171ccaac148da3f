"""Lazy labels as a tiled BigTIFF: the workers compress its tiles, and the caller writes them in order."""

from collections.abc import Iterator
from pathlib import Path

import dask.array as da
import numpy as np
from isal import isal_zlib

from tomato_seg.files.marks import SIGNATURE
from tomato_seg.files.picture import Picture
from tomato_seg.files.tiff_output import Tiles, save_tiff
from tomato_seg.tiled.graph import in_blocks, task
from tomato_seg.tiled.runner import Runner

TIFF_TILE = 512
BLOCKS_AT_ONCE = 64  # This many are compressed ahead of the file.


def save_bigtiff(draft: Path, name: str, labels: da.Array, like: Picture | None, runner: Runner) -> None:
    """Write labels to `draft`, in the dialect that `name` asks for."""
    height, width = (min(TIFF_TILE, -(-side // 16) * 16) for side in labels.shape[-2:])
    tiles = Tiles((height, width), _deflated_tiles(labels, (height, width), runner))
    save_tiff(draft, name, labels, like, is_rgb=False, software=SIGNATURE, tiles=tiles)


def _deflated_tiles(labels: da.Array, tile: tuple[int, int], runner: Runner) -> Iterator[bytes]:
    blocks, _ = in_blocks(labels, (*[1] * (labels.ndim - 2), *tile))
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
        tiles[(*plane, row, column)] = isal_zlib.compress(padded.data, 1)
    return tiles
