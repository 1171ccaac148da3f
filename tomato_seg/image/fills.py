"""Untagged fill values: flat areas that hold no measurement, such as a strip of -9999 or the black collar of a map."""

import math

import numpy as np

from tomato_seg.image.bulk import MANY, RARE, RunSample, ordinary_range, sample_runs, whole_runs
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.tiles import Local, Tile, Tiles

# Values within a share of the range lead up to a clipped shadow or sky, but seldom to a fill. The share is less in
# data of over 256 levels.
NEAR, NEAR_IF_FINE = 0.02, 0.001
SELDOM, SELDOM_AT_BORDER = 0.01, 0.15
WIDE = 0.9  # At the highest value, where a sensor saturates, this share of the runs must be flat.


def set_fills_aside(tiles: Tiles) -> tuple[list[np.ndarray], Local, int]:
    """Return the stored values of up to two fills, the pixels with those masked, and how many valid ones are left."""
    counts, samples = zip(*tiles.gather(_count_and_sample, tiles.pixels), strict=True)
    runs = whole_runs(samples, tiles.shape)
    if runs is None or not (fills := _find_fills(runs)):
        return [], tiles.pixels, sum(counts)
    pixels = tiles.map(_without_fills, tiles.pixels, fills)
    return fills, pixels, sum(tiles.gather(_count_valid, pixels))


def label_fills(_: Tile, drawn: np.ndarray, pixels: Pixels, fills: list[np.ndarray], label: int) -> np.ndarray:
    """Give the fills a label, in place."""
    drawn[_is_filled(pixels, fills)] = label
    return drawn


def _find_fills(runs: np.ndarray) -> list[np.ndarray]:
    is_flat, fills = (runs == runs[:, :1]).all(axis=(0, 1)), []
    for _ in range(2):
        if np.count_nonzero(is_flat) < RARE * len(is_flat):
            break
        values = runs[:, 0, is_flat]
        _, firsts, counts = np.unique(
            np.sqrt(np.arange(2, len(runs) + 2)) @ values, return_index=True, return_counts=True
        )
        value = values[:, firsts[counts.argmax()]]
        is_it = (runs == value[:, None, None]).all(axis=0)
        if counts.max() >= RARE * len(is_flat) and _is_fill(value, is_it, runs):
            fills.append(value)
        is_flat &= ~is_it[0]
    return fills


def _is_fill(value: np.ndarray, is_it: np.ndarray, runs: np.ndarray) -> bool:
    """Judge a value by the (taps, runs) places that hold it. A drawing is flat everywhere, and has no fill."""
    is_flat = is_it.all(axis=0)
    flat_share = np.count_nonzero(is_flat) / np.count_nonzero(is_it[0])
    if flat_share < 0.5:
        return False
    changing = runs[:, 0].compress((runs[:, 0] != runs[:, 1]).any(axis=0), axis=1)
    levels = max(len(np.unique(band)) for band in changing)
    if levels < MANY:
        return False
    runs, value = runs.astype(np.float64), value.astype(np.float64)
    others = runs.compress(~is_it.any(axis=0), axis=2)
    is_panel = 2 * np.count_nonzero((others == others[:, :1]).all(axis=(0, 1))) > others.shape[2]  # among flat ones
    if is_flat.mean() < 0.5 and not is_panel and (flat_share >= WIDE or (value < runs.max(axis=(1, 2))).any()):
        borders = runs.compress(is_it.any(axis=0) & ~is_flat, axis=2)
        near = (NEAR_IF_FINE if levels > 256 else NEAR) * (runs.max() - runs.min())
        gentle = np.count_nonzero(np.abs(borders.T - value).max(axis=(1, 2), initial=0) <= near)
        if gentle <= min(SELDOM * np.count_nonzero(is_flat), SELDOM_AT_BORDER * borders.shape[2]):
            return True
    return any(not low <= own <= high for own, (low, high) in zip(value, map(ordinary_range, runs), strict=True))


def _count_and_sample(tile: Tile, pixels: Pixels) -> tuple[int, RunSample]:
    return _count_valid(tile, pixels), sample_runs(tile, pixels)


def _count_valid(_: Tile, pixels: Pixels) -> int:
    return math.prod(pixels.shape) if pixels.valid is None else int(np.count_nonzero(pixels.valid))


def _without_fills(_: Tile, pixels: Pixels, fills: list[np.ndarray]) -> Pixels:
    return pixels.within(~_is_filled(pixels, fills))


def _is_filled(pixels: Pixels, fills: list[np.ndarray]) -> np.ndarray:
    filled = np.any([(pixels.data == value).all(axis=-1) for value in fills], axis=0)
    return filled if pixels.valid is None else filled & pixels.valid
