"""Writing labels as outlines."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tomato_seg.files.atomic import atomic_path
from tomato_seg.files.picture import Picture
from tomato_seg.files.write import check_label_layout, check_like
from tomato_seg.image.options import PROGRESS, WORKERS
from tomato_seg.outlines.attributes import Table, as_table, rows_of
from tomato_seg.outlines.formats import TOLERANCE, check_place, load_format
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.options import public
from tomato_seg.runtime.progress import Progress

with needs_extra("outlines"):
    from tomato_seg.outlines.blocks import batches, trace_planes
    from tomato_seg.outlines.features import Canvas, Features


@public(TOLERANCE, WORKERS, PROGRESS)
def write_outlines(
    path: str | os.PathLike[str],
    labels: ArrayLike,
    *,
    like: Picture | None = None,
    table: Mapping[str, ArrayLike] | None = None,
    image_name: str | None = None,
    overwrite: bool = False,
    tolerance: float | None = None,
    workers: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> None:
    """Write each segment as a valid polygon with its holes, atomically. Neighbours share their border exactly.

    Parameters
    ----------
    path : str or path
        Ends in `.gpkg` (GeoPackage), `.geojson` (WGS 84, or pixels for QuPath), `.json` (COCO) or `.zip` (ImageJ ROIs).
    labels : ([T,] [Z,] Y, X) array of int
        A dask or zarr array is read a part at a time. A stack gets outlines for each plane. 0 is no segment.
    like : Picture, optional
        The input, which says where the labels lie on a map, and whether their first axis is time.
    table : dict of (n,) arrays or DataFrame, optional
        Such as that of `region_table`. Its rows become attributes, by their `label` and `frame`.
    image_name : str, optional
        The image's file, as COCO names it. By default the name of `path`, ending in `.png`.
    overwrite : bool
        Whether to replace an existing file, which someone may have corrected by hand.

    Returns
    -------
    None
        The file appears whole or not at all.

    Examples
    --------
    >>> import json, pathlib
    >>> import tomato_seg as ts
    >>> ts.write_outlines("square.geojson", [[0, 0], [0, 7]])
    >>> json.loads(pathlib.Path("square.geojson").read_text())["features"][0]["geometry"]["coordinates"]
    [[[2, 1], [2, 2], [1, 2], [1, 1], [2, 1]]]
    """
    path, tolerance, done = Path(path), TOLERANCE.checked(tolerance), Progress(progress)
    array: Any = labels if hasattr(labels, "shape") and hasattr(labels, "dtype") else np.asarray(labels)
    check_label_layout(array)
    check_like(like, array.shape)
    columns = None if table is None else as_table(table)
    is_timed = like.is_series if like else "frame" in (columns or ())
    is_series = len(array.shape) == 4 or (len(array.shape) == 3 and is_timed)
    canvas = Canvas(image_name or f"{path.stem}.png", array.shape, is_series, like.georeference if like else None)
    writer = load_format(path, canvas.shape, canvas.georeference).writer
    check_place(path, overwrite=overwrite)
    count = array.shape[0] if is_series else 1
    with atomic_path(path, overwrite=overwrite) as draft, writer(draft, canvas) as add:
        for frame in range(count):
            own = columns
            if is_series and columns and "frame" in columns:
                rows = np.flatnonzero(columns["frame"] == frame)
                own = {name: values[rows] for name, values in columns.items()}
            with done.part(frame / count, (frame + 1) / count):
                volume = array[frame] if is_series else array
                for features in outline(volume, canvas, frame, own, tolerance, workers, done):
                    add(features)


def outline(
    labels: Any,
    canvas: Canvas,
    frame: int,
    table: Table | None,
    tolerance: float | None,
    workers: int | None,
    progress: Progress,
) -> Iterator[Features]:
    """Yield the features of one time point. Each plane has at least one batch, so that an empty file has columns."""
    if isinstance(labels, np.ndarray):
        planes: Any = trace_planes(np.ma.filled(labels, 0).reshape(-1, *labels.shape[-2:]), tolerance or 0.0, workers)
    else:
        with needs_extra("tiled"):
            from tomato_seg.outlines.tiled import Runner, trace_tiles
        with progress.part(0, 0.3):
            planes = trace_tiles(labels, tolerance or 0.0, Runner(workers, progress))
    depth = labels.shape[0] if canvas.is_volume else 1
    for z, blocks in enumerate(planes):
        place = ({"frame": frame} if canvas.is_series else {}) | ({"slice": z} if canvas.is_volume else {})
        for found, shapes, share in batches(blocks):
            columns = {"label": found} if table is None else rows_of(table, found)
            yield Features(
                shapes, {**{name: np.full(len(found), at) for name, at in place.items()}, **columns}, frame, z
            )
            progress(0.3 + 0.7 * (z + share) / depth)
