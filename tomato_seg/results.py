"""Pictures and tables of a segmentation, from an array or from a `Picture` with all that its file says."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.image.measure import Segments, as_segments, measure_segments
from tomato_seg.image.options import LAYOUT
from tomato_seg.image.pixels import Pixels, check_spacing
from tomato_seg.render.on_image import draw_boundaries, paint_means
from tomato_seg.run.memory import interpret
from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.threads import Team

Table = dict[str, np.ndarray]


def overlay(
    labels: Any,
    image: Any,
    *,
    color: Sequence[int] = (255, 255, 0),
    width: int | None = None,
    workers: int | None = None,
    **layout: Any,
) -> np.ndarray:
    """Draw the boundaries of the segments on the image; in a volume, plane by plane.

    Parameters
    ----------
    labels : ndarray of int
    image : array-like or Picture
        Colours and 8-bit grey are shown as they are. Other data is stretched: one band as grey, two as green and
        magenta, and the first three of more as red, green and blue.
    color : three ints
        Red, green and blue of the lines, from 0 to 255.
    width : int, optional
        Of the lines, in pixels. By default 1, and one more for each 1,500 pixels of the longer side.
    workers : int, optional
        Threads; by default all usable cores.
    **layout
        `channel_axis`, `color_space`, `mask` and `value_range`, as for `segment`.

    Returns
    -------
    ndarray of uint8
        The shape of `labels` with a last axis for red, green and blue.
    """
    rgb = np.asarray(color)
    if rgb.shape != (3,) or rgb.dtype.kind not in "iu" or rgb.min() < 0 or rgb.max() > 255:
        raise ValueError(f"color must be three whole numbers from 0 to 255, not {color!r}")
    ink, width = rgb.astype(np.uint8), None if width is None else check_count("width", width)
    with Team(workers) as team:
        return _draw(partial(draw_boundaries, color=ink, width=width, team=team), labels, image, layout)


def mean_color(labels: Any, image: Any, *, workers: int | None = None, **layout: Any) -> np.ndarray:
    """Paint each segment in its mean colour.

    Parameters
    ----------
    labels, image, workers, **layout
        As for `overlay`.

    Returns
    -------
    ndarray of uint8
        The shape of `labels` with a last axis for red, green and blue. Label 0 is black.
    """
    with Team(workers) as team:
        return _draw(partial(paint_means, team=team), labels, image, layout)


def region_table(labels: Any, image: Any = None, tree: Any = None, **layout: Any) -> Table:
    """Measure each segment.

    Parameters
    ----------
    labels : ndarray of int
    image : array-like or Picture, optional
        Adds the mean of each channel, in the image's own values.
    tree : Hierarchy, optional
        The hierarchy that `labels` was cut from, or a list with one per time point. Adds peaks and prominences.
    **layout
        `channel_axis`, `color_space`, `mask` and `spacing`, as for `segment`.

    Returns
    -------
    dict of ndarray
        Columns with a row per segment, ready for `pandas.DataFrame` or `write_table`. Positions are in pixels, with a
        column per axis (`_z`, `_y`, `_x`).

        - `frame`: for a time series.
        - `label`, `area`, `centroid`.
        - `bbox_start`, `bbox_stop`: the bounding box as a slice, so `stop` is past the last pixel.
        - `mean_0`, `mean_1`, ...: with `image`.
        - `peak`, `prominence`: with `tree`. The segment's densest pixel, and its prominence; NaN if it is no peak.
        - `physical_area`: with a spacing; the area or volume in its unit.
        - `map_x`, `map_y`: with a georeference; the centroid in its coordinates.
    """
    if unknown := sorted(layout.keys() - {option.name for option in LAYOUT}):
        raise TypeError(f"region_table() got an unexpected keyword argument {unknown[0]!r}")
    spacing = layout.get("spacing", image.spacing if isinstance(image, Picture) else None)
    if not _is_series(image):
        segments = as_segments(labels)
        table = measure_segments(segments, None if image is None else _pixels(segments, image, layout), tree)
        return with_units(table, None if spacing is None else check_spacing(spacing, len(segments.shape)), image)
    trees = [None] * len(labels) if tree is None else tree
    if not isinstance(trees, Sequence) or len(trees) != len(labels):
        raise ValueError(f"tree must be a list with a hierarchy for each of the {len(labels)} time points")
    frames = zip(_frames(labels, image, layout), trees, strict=True)
    return join_frames([region_table(own, frame, tree, **layout) for (own, frame, layout), tree in frames])


def with_units(table: Table, spacing: Any, image: Any) -> Table:
    """Add the columns in physical units and in map coordinates, as far as these are known."""
    if spacing is not None:
        table["physical_area"] = table["area"] * np.prod(spacing, dtype=np.float64)
    if isinstance(image, Picture) and image.georeference and image.georeference.transform:
        table["map_x"], table["map_y"] = image.georeference.to_map(table["centroid_y"], table["centroid_x"])
    return table


def join_frames(tables: Sequence[Table]) -> Table:
    """Return the tables of successive time points as one, with a `frame` column."""
    frame = np.repeat(np.arange(len(tables)), [len(table["label"]) for table in tables])
    return {"frame": frame} | {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _is_series(image: Any) -> bool:
    return isinstance(image, Picture) and image.is_series


def _frames(labels: Any, series: Picture, layout: dict) -> Iterator[tuple[Any, Picture, dict]]:
    if len(labels) != len(series.data):
        raise ValueError(f"the image has {len(series.data)} time points, and the labels {len(labels)}")
    return ((own, *frame) for own, frame in zip(labels, series.frames_with(layout), strict=True))


def _draw(draw: Callable[[Segments, Pixels], np.ndarray], labels: Any, image: Any, layout: dict) -> np.ndarray:
    if _is_series(image):
        return np.stack([_draw(draw, *frame) for frame in _frames(labels, image, layout)])
    segments = as_segments(labels)
    return draw(segments, _pixels(segments, image, layout))


def _pixels(segments: Segments, image: Any, layout: dict) -> Pixels:
    """Interpret the image as `segment` does, except that the labels tell whether it has channels."""
    image = without_pillow(image)
    shape = np.shape(image.data if isinstance(image, Picture) else image)
    if layout.get("channel_axis", "auto") == "auto":
        layout = layout | {"channel_axis": None if len(shape) == len(segments.shape) else -1}
    pixels = interpret(image, **layout)
    if pixels.shape != segments.shape:
        raise ValueError(
            f"the labels have shape {segments.shape}, and the image {shape}; labels come first, or check channel_axis"
        )
    return pixels
