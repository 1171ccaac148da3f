"""Each segment's sum, standard deviation, minimum, maximum and median in each channel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tomato_seg.core.hierarchy import frozen
from tomato_seg.image.measure.tile import Part, Rows, Table, Tile, Totals, highest, lowest
from tomato_seg.runtime.jit import helper, kernel

_NAMES = ("sum", "std", "min", "max", "median")
_BINS = 256
HEADER = "".join(f"(,{name}_{{channel}})+" for name in _NAMES)
Histogram = tuple[np.ndarray, np.ndarray, np.ndarray]  # Labels, values, and how often each pair occurs.


def parts(tile: Tile) -> dict[str, Part]:
    if not tile.channels:
        raise ValueError('measure="intensity" needs an image')
    found, histograms = [], []
    for values in _channel_groups(tile):
        found.append(tile.each_label(_statistics, np.empty((6, values.shape[-1])), values, tile.areas))
        histograms += [_histogram(tile, values, channel) for channel in range(values.shape[-1])]
    counts, means, squares, lows, highs, medians = np.concatenate(found, axis=-1).swapaxes(0, 1)
    return {
        "squares": Part(np.stack([counts, means, squares], axis=-1), _pooled_squares),
        "min": Part(lows, lowest),
        "max": Part(highs, highest),
        "median": Part((medians, histograms), _medians),
    }


def columns(totals: Totals) -> Table:
    with np.errstate(invalid="ignore"):
        values = {**totals.values, "std": np.sqrt(totals["squares"] / totals["count"])}
    return {column: own for name in _NAMES for column, own in totals.per_channel(name, values[name]).items()}


def _channel_groups(tile: Tile) -> Iterator[np.ndarray]:
    """Yield (planes, rows, columns, channels) in one of a few types that hold the values exactly, with NaN for gaps."""
    for pixels in tile.channels:
        data, valid = pixels.data.reshape(*tile.segments.volume.shape, -1), pixels.valid
        if valid is None and data.dtype == np.uint16 and data.flags.c_contiguous:  # What cameras give needs no copy.
            yield frozen(data)
            continue
        for channel in np.split(data, pixels.channels, axis=-1):
            kind = np.uint16 if valid is None and np.can_cast(data.dtype, np.uint16) else np.float32
            values = channel.astype(kind if np.can_cast(data.dtype, kind) else np.float64, order="C")
            if valid is not None:
                values[~valid.reshape(values.shape)] = np.nan
            yield frozen(values)


def _pooled_squares(values: list[np.ndarray], rows: Rows) -> np.ndarray:
    """Add up squared deviations from each tile's mean, and those of the tiles' means from the segment's."""
    counts, means, squares = np.moveaxis(np.concatenate(values)[rows.order], -1, 0)
    mean = np.add.reduceat(counts * means, rows.starts) / np.add.reduceat(counts, rows.starts).clip(1)
    apart = means - mean.repeat(np.diff(rows.starts, append=len(means)), axis=0)
    return np.add.reduceat(squares + counts * apart**2, rows.starts)


def _histogram(tile: Tile, values: np.ndarray, channel: int) -> Histogram:
    """Count the values of the segments that reach into other tiles; a median of medians would not be exact."""
    spans, starts = tile.runs
    buffer = np.empty(tile.areas[tile.shared].max(initial=0), values.dtype)
    found = [(tile.labels[:0], np.empty(0), np.empty(0, int))]
    for label in tile.shared:
        own = buffer[: _gather(spans[starts[label] : starts[label + 1]], values, channel, buffer)]
        levels, counts = np.unique(own, return_counts=True)
        found.append((np.full(len(levels), tile.segments.ids[label]), levels, counts))
    return _joined(found)


def _joined(histograms: list[Histogram]) -> Histogram:
    labels, levels, counts = map(np.concatenate, zip(*histograms, strict=True))
    return labels, levels, counts


def _medians(values: list[tuple[np.ndarray, list[Histogram]]], rows: Rows) -> np.ndarray:
    medians = lowest([own for own, _ in values], rows)
    for channel in range(medians.shape[1]):
        labels, levels, counts = _joined([histograms[channel] for _, histograms in values])
        order = np.lexsort((levels, labels))
        shared, starts = np.unique(labels[order], return_index=True)
        ranks = np.append(0, counts[order].cumsum())
        first, last = ranks[starts], ranks[np.append(starts, len(order))[1:]] - 1
        middles = np.searchsorted(ranks, [(first + last) // 2, (first + last + 1) // 2], side="right") - 1
        medians[np.searchsorted(rows.labels, shared), channel] = levels[order[middles]].mean(axis=0)
    return medians


@kernel
def _gather(spans: np.ndarray, values: np.ndarray, channel: int, buffer: np.ndarray) -> np.int64:
    """Copy the values of these runs but NaN into `buffer`, and return how many they are."""
    count = np.uint64(0)
    for run in range(len(spans)):
        z, y = np.uint64(spans[run, 0]), np.uint64(spans[run, 1])
        for x in range(np.uint64(spans[run, 2]), np.uint64(spans[run, 3])):
            buffer[count] = value = values[z, y, x, np.uint64(channel)]
            count += np.uint64(value == value)
    return np.int64(count)


@kernel
def _statistics(
    start: int, stop: int, spans: np.ndarray, starts: np.ndarray, values: np.ndarray, areas: np.ndarray, out: np.ndarray
) -> None:
    """Give each label its count, mean, sum of squared deviations, minimum, maximum and median."""
    largest = 0
    for label in range(start, stop):
        largest = max(largest, areas[label])
    buffer, bins = np.empty(largest, values.dtype), np.empty(_BINS, np.int64)
    for label in range(start, stop):
        for channel in range(values.shape[-1]):  # In turn, while the label's pixels are in the cache.
            count = _gather(spans[starts[label] : starts[label + 1]], values, channel, buffer)
            if count:
                _describe(buffer, count, bins, out[label, :, channel])
            else:
                out[label, 3, channel] = out[label, 4, channel] = out[label, 5, channel] = np.nan


@helper
def _describe(values: np.ndarray, count: int, bins: np.ndarray, out: np.ndarray) -> None:
    total, least, most = 0, values[0], values[0]  # In the values' own type, since integers vectorise.
    for at in range(count):
        value = values[at]
        total, least, most = total + value, value if value < least else least, value if value > most else most
    low, high = np.float64(least), np.float64(most)
    mean, squares, scale = total / count, 0.0, min((_BINS - 1) / (high - low), 1e300)
    for at in range(_BINS):
        bins[at] = 0
    for at in range(count):
        squares += (values[at] - mean) ** 2
        bins[np.uint8((values[at] - low) * scale)] += 1
    out[0], out[1], out[2], out[3], out[4] = count, mean, squares, low, high
    out[5] = _median(values, count, bins, low, scale)


@helper
def _median(values: np.ndarray, count: int, bins: np.ndarray, low: float, scale: float) -> float:
    """Keep the values in the `bins` that hold the middle ranks, and select among those few."""
    first = below = 0
    while below + bins[first] <= (count - 1) // 2:
        first, below = first + 1, below + bins[first]
    last, reached = first, below + bins[first]
    while reached <= count // 2:
        last, reached = last + 1, reached + bins[last + 1]
    kept = np.uint64(0)
    for at in range(count):
        values[kept] = value = values[at]
        place = np.uint8((value - low) * scale)
        kept += np.uint64((first <= place) & (place <= last))
    middle = count // 2 - below
    _select(values, reached - below, middle)
    lower = values[middle] if count % 2 else -np.inf
    for at in range(0 if count % 2 else middle):
        lower = max(lower, values[at])
    return (np.float64(lower) + values[middle]) / 2


@helper
def _select(values: np.ndarray, count: int, rank: int) -> None:
    """Quickselect, with pseudo-random pivots so that no order of the values makes it slow."""
    low, high, seed = 0, count, 1
    while high - low > 1:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = values[low + ((seed * (high - low)) >> 31)]
        split = _partition(values, low, high, pivot, False)
        if split == low:  # Nothing is lower, so set the pivot's equals apart.
            split = _partition(values, low, high, pivot, True)
            if rank < split:
                return
        low, high = (low, split) if rank < split else (split, high)


@helper
def _partition(values: np.ndarray, low: int, high: int, pivot: float, or_equal: bool) -> Any:
    """Move the values below `pivot` to the front, without a branch, and return where they end."""
    split = np.uint64(low)
    for at in range(np.uint64(low), np.uint64(high)):
        value = values[at]
        values[at], values[split] = values[split], value
        split += np.uint64(value <= pivot if or_equal else value < pivot)
    return np.int64(split)
