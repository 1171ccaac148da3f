"""The loop over the time points of a series."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.arrays import with_axes
from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.files.position import check_same_grid
from tomato_seg.image.pixels import MOST_AUTO_CHANNELS
from tomato_seg.image.steady import Steady
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.progress import Progress

SEEN, SAMPLES, BLOCKS = 2048, 128, 16  # Along each side of a sketch: pixels, those that are read, and their blocks.
ALIKE = 0.35  # Sketches of one scene correlate at least so well. Those of two are at 0, give or take 0.09.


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
    if not count:
        raise ValueError("the series has no time points")
    arrays = settings.arrays if is_series(image) else {}
    timed = {name: array for name, array in arrays.items() if np.ndim(array) >= len(image.shape)}
    for name, array in timed.items():
        check_same_grid(f"the {name}", array, image, image.shape)  # Its time points no longer know where they lie.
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
        sketch = _sketch(without_pillow(frame))
        steady = steady if sketch.shape == before.shape and sketch @ before >= ALIKE else Steady()
        yield frame, replace(own, steady=steady)
        steady.advance()
        before = sketch


def _sketch(image: Any) -> np.ndarray:
    """Return a unit vector of the coarse edges in the middle of an image, whatever its brightness."""
    data: Any = image.data if isinstance(image, Picture) else image
    axis = image.channel_axis if isinstance(image, Picture) else "auto"
    shape: tuple[int, ...] = getattr(data, "shape", ())
    if len(shape) < 2 or not all(shape) or data.dtype.kind not in "biuf":
        return np.zeros(0)
    has_channels = len(shape) > 2 and axis is not None and (axis == -1 or shape[-1] <= MOST_AUTO_CHANNELS)
    *planes, height, width = shape[: len(shape) - has_channels]
    starts = [max(length - SEEN, 0) // 2 for length in (height, width)]
    steps = [-(-min(length, SEEN) // SAMPLES) for length in (height, width)]
    window = (slice(start, start + SEEN, step) for start, step in zip(starts, steps, strict=True))
    values = np.ma.filled(np.asanyarray(data[*(length // 2 for length in planes), *window]), 0).astype(np.float64)
    values = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e30, 1e30).reshape(*values.shape[:2], -1)
    for axis in range(2):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], -(-values.shape[axis] // BLOCKS)), axis)
    values = values[:-1, :-1].sum(axis=-1)  # The last blocks may be smaller.
    edges = np.append(np.diff(values, axis=0), np.diff(values, axis=1))
    edges = np.sign(edges) * np.sqrt(np.abs(edges))  # One bright speck must not decide.
    return edges / (np.linalg.norm(edges) or 1)


def joined(results: list[Any], image: Any) -> Any:
    """Return the arrays of the time points as one."""
    return np.stack(results) if is_series(image) else results[0]
