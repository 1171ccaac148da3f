"""The loop over the time points of a series."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.arrays import with_axes
from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.files.position import on_grid
from tomato_seg.image.pixels import MOST_AUTO_CHANNELS
from tomato_seg.image.steady import Steady
from tomato_seg.run.scenes import are_one_scene, sketch_of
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
    shape = getattr(frames, "shape", None)
    if shape is not None and not axes and (len(shape) < 3 or (len(shape) == 3 and shape[2] <= MOST_AUTO_CHANNELS)):
        raise ValueError(f"an array of shape {shape} is one image; use segment for it, or name its axes, such as TYX")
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
    if not count:
        raise ValueError("the series has no time points")
    if isinstance(image, Picture):  # Its time points will no longer know where they lie.
        placed = {name: on_grid(f"the {name}", array, image, image.shape) for name, array in settings.arrays.items()}
        settings = settings.changed(placed)
    arrays = settings.arrays if is_series(image) else {}
    timed = {name: array for name, array in arrays.items() if np.ndim(array) >= len(image.shape)}
    for name, array in timed.items():
        if len(array) != count:
            raise ValueError(f"the image has {count} time points, and the {name} {len(array)}")
    for index, frame in enumerate(image.frames() if is_series(image) else [image]):
        with progress.part(index / count, (index + 1) / count):
            yield frame, settings.changed({name: array[index] for name, array in timed.items()})


def each_steady_frame(image: Any, settings: Settings, progress: Progress) -> Iterator[tuple[Any, Settings]]:
    """As `each_frame`, but successive time points of one scene share their estimates. Unrelated images do not."""
    if frame_count(image) == 1 and not isinstance(image, Feed):
        yield from each_frame(image, settings, progress)
        return
    steady, before = Steady(), np.zeros(0)
    for frame, own in each_frame(image, settings, progress):
        sketch = sketch_of(frame)
        steady = steady if are_one_scene(sketch, before) else Steady()
        yield frame, replace(own, steady=steady)
        steady.advance()
        before = sketch


def joined(results: Iterable[Any], image: Any) -> Any:
    """Return the arrays of the time points as one. Those of an iterator are never all held twice."""
    each = iter(results)
    if not is_series(image):
        (only,) = each
        return only
    if not isinstance(first := next(each), np.ndarray):
        return np.stack([first, *each])  # They are lazy.
    whole = np.empty((frame_count(image), *first.shape), first.dtype)
    for index, own in enumerate(chain([first], each)):
        whole[index] = own
    return whole
