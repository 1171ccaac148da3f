"""Measurements of a label image: each segment's size, place, mean and peak, and which segments touch."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.contacts import touching_pairs
from tomato_seg.image.pixels import Pixels
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

_VALUES_AT_ONCE = 1 << 16  # Converted a few rows at a time: few types for the kernels, and no big copy.


class Segments(NamedTuple):
    """A label image in the one form that kernels take."""

    volume: np.ndarray  # (planes, rows, columns) int32, C-contiguous; indices into `ids`
    ids: np.ndarray  # the label that each index stands for; the first is 0
    shape: tuple[int, ...]

    @property
    def rows(self) -> np.ndarray:
        """The rows of all planes."""
        return self.volume.reshape(-1, self.volume.shape[-1])


def as_segments(labels: Any) -> Segments:
    """Check a label image of whole numbers. Huge ids are renumbered, so that no table is as long as they are."""
    array = np.ma.filled(labels, 0)
    if array.dtype.kind == "f" and ((np.abs(array) < 2.0**63) & (array == np.rint(array))).all():
        array = array.astype(np.int64)  # ImageJ saves corrected labels as floats.
    if array.dtype.kind not in "biu" or not 1 <= array.ndim <= 3 or not array.size:
        raise ValueError(f"labels must be integers with 1 to 3 axes, not {array.dtype} of shape {array.shape}")
    if array.dtype == np.int32:  # One pass for both bounds: seen as unsigned, a negative label is huge.
        largest = int(array.view(np.uint32).max())
    else:
        largest = int(array.max()) if array.min() >= 0 else 1 << 63
    if largest <= array.size:
        ids = np.arange(largest + 1)
    else:
        ids = np.union1d(array, np.zeros(1, array.dtype))
        if ids[0] < 0:
            raise ValueError(f"labels must not be negative, and {ids[0]} is; 0 means not segmented")
        array = np.searchsorted(ids, array)
    volume = np.require(array, np.int32, ["C", "W"]).reshape((1, 1, *array.shape)[-3:])
    return Segments(volume, ids, array.shape)


def touching_segments(labels: Any) -> np.ndarray:
    """Return the pairs of segments that share a pixel face.

    Parameters
    ----------
    labels : ndarray of int
        2-D or 3-D. Label 0 touches nothing.

    Returns
    -------
    ndarray of shape (m, 2)
        Each pair once, the lower label first, in sorted order.
    """
    segments = as_segments(labels)
    with Team() as team:
        return segments.ids[touching_pairs(segments.volume, team)]


def measure_segments(segments: Segments, pixels: Pixels | None, tree: Any) -> dict[str, np.ndarray]:
    """Return the columns that `region_table` describes, in pixels, for the labels that occur."""
    areas, sums, lows, highs = _extents(segments.volume, len(segments.ids))
    present = np.flatnonzero(areas[1:]) + 1
    axes = "zyx"[-len(segments.shape) :]

    def per_axis(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{name}_{axis}": column for axis, column in zip(axes, values.T[-len(axes) :], strict=True)}

    table = {"label": segments.ids[present], "area": areas[present]}
    table |= per_axis("centroid", sums[present] / areas[present, None])
    table |= per_axis("bbox_start", lows[present]) | per_axis("bbox_stop", highs[present])
    if pixels is not None:
        table |= {f"mean_{channel}": mean[present] for channel, mean in enumerate(segment_means(segments, pixels).T)}
    if tree is not None:
        if tree.density.shape != segments.shape:
            raise ValueError(f"the tree has shape {tree.density.shape}, and the labels {segments.shape}")
        peaks = _highest_pixels(segments, tree.density)[present]
        places = np.stack(np.unravel_index(peaks, segments.shape), axis=1)
        table |= per_axis("peak", places) | {"prominence": _prominences(places, tree)}
    return table


def segment_means(segments: Segments, pixels: Pixels) -> np.ndarray:
    """Return the mean of each channel over each segment's valid pixels; NaN where there are none."""
    sums, counts = np.zeros((len(segments.ids), pixels.channels)), np.zeros(len(segments.ids), np.int64)
    rows, dtype = segments.rows, np.uint16 if np.can_cast(pixels.data.dtype, np.uint16) else np.float64
    step = max(_VALUES_AT_ONCE // (rows.shape[1] * pixels.channels), 1)
    for start in range(0, len(rows), step):
        stop = min(start + step, len(rows))
        values, valid = pixels.rows(start, stop)
        owners = rows[start:stop] if valid is None else rows[start:stop] * valid
        _add_values(owners.ravel(), values.astype(dtype, order="C").reshape(-1, pixels.channels), sums, counts)
    with np.errstate(invalid="ignore"):
        return sums / counts[:, None]


def _highest_pixels(segments: Segments, density: np.ndarray) -> np.ndarray:
    heights, peaks = np.full(len(segments.ids), -np.inf), np.full(len(segments.ids), -1)
    size = segments.volume.size // len(segments.volume)
    for index, plane in enumerate(density.reshape(segments.volume.shape)):
        step = max(_VALUES_AT_ONCE // plane.shape[1], 1)
        for row in range(0, len(plane), step):
            owners, values = segments.volume[index, row : row + step], plane[row : row + step].astype(np.float64)
            _raise_peaks(owners.ravel(), values.ravel(), index * size + row * plane.shape[1], heights, peaks)
    return peaks


def _prominences(places: np.ndarray, tree: Any) -> np.ndarray:
    """Return the prominence of each of these pixels that is a peak of the diagram, and NaN for the others."""
    merges = tree.merges
    if merges.peak is None or not len(merges.peak):
        return np.full(len(places), np.nan)
    nodes = tree.basins[tuple(places.T)]  # Not through `tree.peaks`, which sorts every peak of the image.
    is_peak = (tree.peaks_of(nodes) == places).all(axis=1) & (merges.level[nodes] > 0)
    return np.where(is_peak, merges.level[nodes], np.nan)


@helper
def _end_of_run(labels: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(labels) and labels[np.uint64(stop)] == labels[np.uint64(start)]:
        stop += 1
    return stop


@kernel
def _extents(volume: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each label's area, sum of coordinates, and half-open bounds, a run of equal labels at a time."""
    areas, sums = np.zeros(count, np.int64), np.zeros((count, 3), np.int64)
    lows, highs = np.zeros((count, 3), np.int64), np.zeros((count, 3), np.int64)
    planes, height, width = volume.shape
    for z in range(planes):
        for y in range(height):
            row, start = volume[z, y], 0
            while start < width:
                stop = _end_of_run(row, start)
                label, length = row[start], stop - start
                for axis, (first, last) in enumerate(((z, z), (y, y), (start, stop - 1))):
                    sums[label, axis] += (first + last) * length // 2
                    lows[label, axis] = min(lows[label, axis], first) if areas[label] else first
                    highs[label, axis] = max(highs[label, axis], last + 1)
                areas[label] += length
                start = stop
    return areas, sums, lows, highs


@kernel
def _add_values(owners: np.ndarray, values: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
    start = 0
    while start < len(owners):
        label, stop = owners[start], _end_of_run(owners, start)
        counts[label] += stop - start
        for channel in range(values.shape[1]):
            total = 0
            for value in values[start:stop, channel]:
                total += value
            sums[label, channel] += total
        start = stop


@kernel
def _raise_peaks(owners: np.ndarray, values: np.ndarray, first: int, heights: np.ndarray, peaks: np.ndarray) -> None:
    """Move each label's peak to a strictly higher pixel, so that ties go to the lower index as in the sweep."""
    for pixel, label in enumerate(owners):
        if values[pixel] > heights[label]:
            heights[label], peaks[label] = values[pixel], first + pixel
        elif peaks[label] < 0:
            peaks[label] = first + pixel
