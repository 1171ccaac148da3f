"""The bulk of an image's values: all but a few bright pixels and fill values. It is told from a small sample."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tomato_seg.density.spread import LAG
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.tiles import Tile

RUNS, FEWEST_RUNS = 4096, 64
TAPS = np.array([0, 1, 2, LAG])  # The pixels of a run that are read.
RARE = 0.0025  # The share of the values, at each end, that is not bulk.
MARGIN = 2  # Values within this many widths of the bulk are ordinary.
# The lowest or highest value is not ordinary if it is `FAR` widths from all others. `APART` widths will do if it is
# flat, has under half of the image, and the others are `MANY`.
FAR, APART, MANY = 5, 0.25, 32


class RunSample(NamedTuple):
    """One tile's part of some short runs of pixels, which are chosen by their position in the whole image."""

    places: np.ndarray | None  # in the flat (taps, runs) table; None for all of it
    values: np.ndarray  # (n, channels)


def sample_runs(tile: Tile, pixels: Pixels) -> RunSample:
    """Return the valid pixels of the sample that lie in a tile."""
    positions, data, valid = _positions(math.prod(tile.box.whole)), pixels.data, pixels.valid
    if tile.box.shape == tile.box.whole and data.flags.c_contiguous and valid is None:
        return RunSample(None, data.reshape(-1, pixels.channels).take(positions, axis=0))
    at = np.transpose(np.unravel_index(positions, tile.box.whole))
    places = np.flatnonzero(((at >= tile.box.start) & (at < tile.box.stop)).all(axis=1))
    if valid is not None:
        places = places[valid[tuple((at[places] - tile.outer.start).T)]]
    return RunSample(places, data[tuple((at[places] - tile.outer.start).T)])


@lru_cache(maxsize=8)
def _positions(size: int) -> np.ndarray:
    """Return the flat (taps, runs) positions of the sample. Multiples of the golden ratio follow no pattern."""
    room = max(size - LAG, 0)
    starts = np.arange(room) if room <= RUNS else np.sort(np.arange(RUNS) * 0.6180339887498949 % 1) * room
    return np.add.outer(TAPS, starts.astype(np.int64)).ravel()


def whole_runs(parts: Sequence[RunSample], shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the (channels, taps, runs) values of the runs that are valid throughout; None if they are too few."""
    values, size = parts[0].values, len(_positions(math.prod(shape)))
    if parts[0].places is not None:
        places, values = map(np.concatenate, zip(*parts, strict=True))
        row_at = np.full(size, -1)
        row_at[places] = np.arange(len(places))
        rows = row_at.reshape(len(TAPS), -1)
        values = values[rows.compress(rows.min(axis=0) >= 0, axis=1).ravel()]
    if len(values) < len(TAPS) * FEWEST_RUNS:
        return None
    return np.ascontiguousarray(values.T).reshape(values.shape[1], len(TAPS), -1)


def ordinary_range(runs: np.ndarray, fewest_levels: int = 2) -> tuple[float, float]:
    """Return the limits of ordinary values, from (taps, runs) of one channel; infinite if the bulk has too few levels.

    A median of three pixels of each run ignores specks, however many there are.
    """
    first, _, middle, last = runs
    values = np.sort(np.maximum(np.minimum(first, middle), np.minimum(np.maximum(first, middle), last)))
    levels = values[np.append(True, values[1:] != values[:-1])]
    low, high = -np.inf, np.inf
    for _ in range(2):  # A fill at one end may hide that at the other.
        if len(levels) > fewest_levels and _stands_apart(levels[0], levels[1:], runs):
            low, levels = levels[0] / 2 + levels[1] / 2, levels[1:]
        if len(levels) > fewest_levels and _stands_apart(levels[-1], levels[:-1], runs):
            high, levels = levels[-1] / 2 + levels[-2] / 2, levels[:-1]
    values = values[(values > low) & (values < high)]
    least, most = values[int(RARE * len(values))], values[-1 - int(RARE * len(values))]
    if least == most or len(levels) < fewest_levels:
        return -np.inf, np.inf
    return max(low, least - MARGIN * (most - least)), min(high, most + MARGIN * (most - least))


def _stands_apart(value: float, others: np.ndarray, runs: np.ndarray) -> bool:
    rare = int(0.05 * len(others))  # Among them may be a fill at the other end.
    gap, width = min(abs(value - others[0]), abs(value - others[-1])), others[-1 - rare] - others[rare]
    if gap > FAR * width:
        return True
    if len(others) < MANY or gap <= APART * width:
        return False
    is_it = runs == value
    return bool(np.count_nonzero(is_it[0]) < min(2 * np.count_nonzero(is_it.all(axis=0)), runs.shape[1] / 2))
