"""Masks that come as files of their own."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from tomato_seg.files.header import Header, Stored
from tomato_seg.files.lazy import lazy_picture
from tomato_seg.files.memory import TRIFLE, bytes_to_read, check_memory
from tomato_seg.files.picture import Picture
from tomato_seg.files.read import FilePath, decode_picture, open_image
from tomato_seg.files.windows import Slices, Windows


def read_mask(path: FilePath) -> np.ndarray:
    """Read an image file as a `mask` for `segment`.

    Parameters
    ----------
    path : str or path
        In any format that `read_image` takes.

    Returns
    -------
    ndarray of bool
        True where the image is neither 0, black, transparent nor nodata.
    """
    with open_image(path) as stored:
        encoding = stored.header.encoding
        if _is_bare(stored.header):
            check_memory(bytes_to_read(stored.header), stored.header)
            array = _is_marked(stored.decode().reshape(stored.header.shape))
            return array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
        picture = decode_picture(_as_values(stored))
    # JPEG leaves ripples in the black.
    marked = picture.data > picture.data.max() / 2 if encoding.lossy else _is_marked(picture.data)
    if picture.channel_axis is not None:
        marked = _in_any_channel(marked)
    if picture.mask is None:
        return marked
    marked &= picture.mask
    return marked if marked.any() or encoding.alpha is None else picture.mask  # Black paint on a transparent layer.


def read_mask_lazily(path: FilePath) -> np.ndarray | Windows:
    """Return what `read_mask` does, but leave a large mask in its file if each pixel can be judged alone."""
    with open_image(path) as stored:
        header, encoding = stored.header, stored.header.encoding
        if stored.windows is None or bytes_to_read(header) <= TRIFLE or encoding.lossy or encoding.alpha is not None:
            return read_mask(path)
        if _is_bare(header):
            data, has_channels = stored.windows, len(header.shape) > 2 and header.shape[-1] == 1
        else:
            picture = lazy_picture(_as_values(stored))
            data, has_channels = picture.data, picture.channel_axis is not None  # type: ignore[assignment]
    return Windows(data.shape[: data.ndim - has_channels], np.dtype(bool), partial(_read_marked, data))


def _read_marked(data: Windows, slices: Slices) -> np.ndarray:
    marked = _is_marked(np.ma.filled(data[slices], 0))
    return _in_any_channel(marked) if marked.ndim > len(slices) else marked


def _is_marked(values: np.ndarray) -> np.ndarray:
    return np.abs(values) > 0 if values.dtype.kind == "f" else values != 0  # NaN is not.


def _in_any_channel(marked: np.ndarray) -> np.ndarray:
    return reduce(np.logical_or, np.moveaxis(marked, -1, 0))


def _is_bare(header: Header) -> bool:
    """Return whether a mask is just an array. Unless told otherwise, tifffile tags slices as channels or colours."""
    is_stack = len(header.axes) > 2 and header.axes.endswith("YX") and header.encoding.from_array
    return is_stack or header.encoding.model == "unknown" or "?" in header.axes


def _as_values(stored: Stored) -> Stored:
    encoding = stored.header.encoding
    if encoding.model == "negative" and encoding.from_array:  # So tifffile tags bool arrays, and ImageJ its masks.
        encoding = replace(encoding, model="bands")
    return stored._replace(header=replace(stored.header, encoding=replace(encoding, profile=None)))


def fit_mask(mask: np.ndarray | Windows, picture: Picture) -> Any:
    """Return `mask` in the shape of the picture without its channels: a plane serves every slice and time point."""
    shape = picture.shape
    if mask.shape != shape[-mask.ndim :]:
        raise ValueError(f"the mask has shape {mask.shape}, and the image {shape}")
    return mask.repeated(shape) if isinstance(mask, Windows) else np.broadcast_to(mask, shape)
