"""Tracking labels that were made elsewhere."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tomato_seg.files.picture import Picture
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.options import PROGRESS, SPACING
from tomato_seg.runtime.options import public
from tomato_seg.runtime.progress import Progress
from tomato_seg.tracking.object_tracker import ObjectTracker


class Tracks(NamedTuple):
    """What `track` returns."""

    labels: NDArray[np.int32]
    lineage: dict[str, NDArray[np.int32]]


@public(SPACING, PROGRESS)
def track(
    labels: ArrayLike | Iterable[ArrayLike] | Picture,
    *,
    spacing: Sequence[float] | None = None,
    progress: Callable[[float], object] | None = None,
) -> Tracks:
    """Link the objects of a time lapse, so that each keeps one id. Speeds and rates are estimated from the labels.

    Parameters
    ----------
    labels : (T, [Z,] Y, X) array of int, Picture, or any iterable of time points
        From any segmenter; 0 is the background. They are read one time point after another, and never changed. The
        objects of a boolean mask are its connected pieces.

    Returns
    -------
    labels : (T, [Z,] Y, X) ndarray of int32
        The same segments, each with the id of its track. A track may be missed in two time points in a row.
    lineage : dict of (n,) ndarray
        A row for each track: its `id`, the `first` and `last` time point in which it is seen, and its `parent`, or 0.
        A division ends the mother's track and starts two.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> labels = np.zeros((3, 40, 60), int)
    >>> for time, label in enumerate([7, 2, 5]):
    ...     labels[time, 10:18, 5 + 12 * time : 13 + 12 * time] = label
    >>> tracks = ts.track(labels)
    >>> tracks.labels.max(axis=(1, 2)).tolist(), tracks.lineage["last"].tolist()
    ([1, 1, 1], [2])
    """
    spacing, done = SPACING.checked(spacing), Progress(progress)
    if isinstance(labels, Picture):
        spacing, labels = spacing or (labels.spacing if labels.is_series else None), labels.data
    shape = getattr(labels, "shape", None)
    if isinstance(labels, str) or not (isinstance(labels, Iterable) if shape is None else shape):
        raise ValueError("labels must be an array or a sequence of time points; for files, pass read_labels(paths)")
    count = shape[0] if shape else len(labels) if isinstance(labels, Sized) else 0
    tracker = ObjectTracker(spacing)
    results: Any = []
    for time, frame in enumerate(tracked(labels, tracker)):
        if not count:
            results.append(frame)
            continue
        with done.part(time / count, (time + 1) / count):
            results = results if time else np.empty((count, *frame.shape), np.int32)
            results[time] = frame
    if not len(results):
        raise ValueError("labels must have at least one time point")
    return Tracks(np.asarray(results), tracker.lineage.table())


def tracked(frames: Any, tracker: ObjectTracker) -> Iterator[np.ndarray]:
    """Yield the tracked labels of each time point."""
    count = 0
    for count, given in enumerate(frames, 1):
        if isinstance(given, str | PathLike):
            raise ValueError("a time point must be an array; for files, pass read_labels(paths)")
        frame = np.asanyarray(given.data if isinstance(given, Picture) else given)
        if frame.ndim not in (2, 3):
            raise ValueError(f"labels must have the axes TYX or TZYX, and a time point has shape {frame.shape}")
        tracker.add(connected_pieces(np.ma.filled(frame, 0).astype(np.int32)) if frame.dtype == bool else frame)
        if count > tracker.delay:
            yield tracker.take()
    for _ in range(min(count, tracker.delay)):
        yield tracker.take()
