"""Telling whether two images show one scene."""

from typing import Any

import numpy as np

from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.image.pixels import MOST_AUTO_CHANNELS

SEEN, SAMPLES, BLOCKS = 2048, 128, 16  # Along each side of a sketch: pixels, those that are read, and their blocks.
ALIKE = 0.35  # Sketches of one scene correlate at least so well. Those of two are at 0, give or take 0.09.


def are_one_scene(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare two sketches."""
    return first.shape == second.shape and bool(first @ second >= ALIKE)


def sketch_of(image: Any) -> np.ndarray:
    """Return a unit vector of the coarse edges in the middle of an image, whatever its brightness."""
    image = without_pillow(image)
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
