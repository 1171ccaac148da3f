"""The loop over the time points of a series."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.arrays import with_axes
from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.files.position import check_same_grid
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.progress import Progress


class Feed(NamedTuple):
    """Time points that come one by one, and may never end."""

    images: Iterable[Any]


def as_series(frames: Any, axes: str | None) -> Picture | Feed:
    """Return a series as it is, and other frames as a feed of copies: a camera may write each over the last."""
    if isinstance(frames, Picture) or "T" in (axes or ""):
        if not is_series(frames := with_axes(frames, axes)):
            raise ValueError("this picture is no series; use segment for it")
        return frames
    if isinstance(frames, str | os.PathLike) or not isinstance(frames, Iterable):
        raise ValueError("frames must be an iterable of images; for a file, pass read_image(path)")
    return Feed(with_axes(frame.copy() if isinstance(frame, np.ndarray) else frame, axes) for frame in frames)


def is_series(image: Any) -> bool:
    """Return whether results for this image have a first axis for time."""
    return isinstance(image, Picture) and image.is_series


def check_trackable(image: Any) -> None:
    if not (is_series(image) or isinstance(image, Feed)):
        raise ValueError("track needs a time lapse or a video; if this is one, name its axes, such as TYX")


def frame_count(image: Any) -> int:
    return len(image.data) if is_series(image) else 1


def each_frame(image: Any, settings: Settings, progress: Progress) -> Iterator[tuple[Any, Settings]]:
    """Yield each time point of a series, or else the image, with its own part of the arrays that have a time axis.

    Each counts for an equal part of `progress` until the next is asked for.
    """
    if isinstance(image, Feed):
        yield from ((frame, settings) for frame in image.images)
        return
    image, count = without_pillow(image), frame_count(image)
    arrays = settings.arrays if is_series(image) else {}
    timed = {name: array for name, array in arrays.items() if np.ndim(array) >= len(image.shape)}
    for name, array in timed.items():
        check_same_grid(f"the {name}", array, image, image.shape)  # Its time points no longer know where they lie.
        if len(array) != count:
            raise ValueError(f"the image has {count} time points, and the {name} {len(array)}")
    for index, frame in enumerate(image.frames() if is_series(image) else [image]):
        with progress.part(index / count, (index + 1) / count):
            yield frame, settings.changed({name: array[index] for name, array in timed.items()})


def joined(results: list[Any], image: Any) -> Any:
    """Return the arrays of the time points as one."""
    return np.stack(results) if is_series(image) else results[0]
