"""Arrays whose axes the caller names, as pictures."""

from functools import partial
from typing import Any

import numpy as np

from tomato_seg.files.axes import checked_axes
from tomato_seg.files.picture import Picture
from tomato_seg.files.windows import Slices, Windows


def with_axes(image: Any, axes: str | None) -> Any:
    """Return an array as a `Picture` in the order (T)(Z)YX(C), without copying or reading it; or `image` as it is."""
    if axes is None:
        return image
    if isinstance(image, Picture) or hasattr(image, "getbands"):
        raise ValueError("axes is for arrays, and a picture knows its own; give axes to read_image instead")
    array = image if isinstance(getattr(image, "dtype", None), np.dtype) else np.asanyarray(image)
    axes = checked_axes(axes, array.shape)
    order = tuple(axes.index(axis) for axis in "TZYXC" if axis in axes)
    if isinstance(array, np.ndarray) or hasattr(array, "chunksize"):  # The second is dask.
        data = array.transpose(order)
    else:
        chunks = getattr(array, "chunks", None)
        chunks = tuple(chunks[axis] for axis in order) if chunks and np.isscalar(chunks[0]) else None
        data = Windows(tuple(array.shape[axis] for axis in order), array.dtype, partial(_read, array, order), chunks)
    return Picture(data, channel_axis=-1 if "C" in axes else None, is_series="T" in axes)


def _read(array: Any, order: tuple[int, ...], slices: Slices) -> np.ndarray:
    return np.asanyarray(array[tuple(slices[place] for place in np.argsort(order))]).transpose(order)
