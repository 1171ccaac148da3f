"""The columns that every table has: each segment's size, place and mean."""

from collections.abc import Callable

import numpy as np

from tomato_seg.image.measure import VALUES_AT_ONCE, Segments
from tomato_seg.image.measure.tile import Part, Table, Tile, Totals, added, axes_pattern, highest, lowest, per_axis
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.runs import list_changes
from tomato_seg.runtime.jit import kernel

HEADER = ",area" + "".join(map(axes_pattern, ("centroid", "bbox_start", "bbox_stop"))) + "(,mean_{channel})*"


def parts(tile: Tile) -> dict[str, Part]:
    present, ndim = tile.present, len(tile.start)
    areas = tile.areas[present]
    sums, lows, highs = (values[present, -ndim:] for values in tile.extents)
    found = {
        "area": Part(areas, added),
        "positions": Part(sums + areas[:, None] * tile.start, added),
        "low": Part(lows + tile.start, lowest),
        "high": Part(highs + tile.start, highest),
    }
    if tile.channels:
        totals, counts = zip(*(_channel_sums(tile.segments, pixels) for pixels in tile.channels), strict=True)
        found |= {"sum": Part(np.hstack(totals)[present], added), "count": Part(np.hstack(counts)[present], added)}
    return found


def ground_area(tile: Tile, pixel_areas: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> dict[str, Part]:
    """Add up the areas of pixels that differ in size, as those of a map in degrees do from row to row."""
    spans, starts = tile.runs
    (top, left), (_, y, first, stop) = tile.start[-2:], spans.T
    areas = (stop - first) * pixel_areas(top + y, left + (first + stop - 1) / 2)
    return {"ground_area": Part(np.add.reduceat(areas, starts[tile.present]), added)}


def columns(totals: Totals) -> Table:
    table = {"area": totals["area"]} | per_axis("centroid", totals.centroids)
    table |= per_axis("bbox_start", totals["low"]) | per_axis("bbox_stop", totals["high"])
    with np.errstate(invalid="ignore"):
        return table | totals.per_channel("mean", totals["sum"] / totals["count"]) if totals.channels else table


def segment_means(segments: Segments, pixels: Pixels) -> np.ndarray:
    """Return the mean of each channel over each segment's valid pixels; NaN where there are none.

    The row of the background means nothing.
    """
    with np.errstate(invalid="ignore"):
        return np.divide(*_channel_sums(segments, pixels))


def _channel_sums(segments: Segments, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
    sums, counts = np.zeros((len(segments.ids), pixels.channels)), np.zeros(len(segments.ids), np.int64)
    rows, dtype = segments.rows, np.uint16 if np.can_cast(pixels.data.dtype, np.uint16) else np.float64
    step = max(VALUES_AT_ONCE // (rows.shape[1] * pixels.channels), 1)
    for start in range(0, len(rows), step):
        stop = min(start + step, len(rows))
        values, valid = pixels.rows(start, stop)
        owners = rows[start:stop] if valid is None else rows[start:stop] * valid
        _add_values(owners.ravel(), np.require(values, dtype, ["C", "W"]).reshape(-1, pixels.channels), sums, counts)
    return sums, np.broadcast_to(counts[:, None], sums.shape)


@kernel
def _add_values(owners: np.ndarray, values: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
    stops, start = np.empty(len(owners) + 1, np.uint32), np.uint64(0)
    count = list_changes(owners[1:], owners, 1, stops, 0)
    stops[count] = len(owners)
    for stop in stops[: count + 1]:
        label = np.uint32(owners[start])
        counts[label] += np.int64(stop - start)
        for channel in range(values.shape[1] if label else 0):
            total = 0
            for at in range(start, np.uint64(stop)):
                total += values[at, channel]
            sums[label, channel] += total
        start = np.uint64(stop)
