"""Masks that come as files of their own."""

from dataclasses import replace

import numpy as np

from tomato_seg.files.picture import Picture
from tomato_seg.files.read import FilePath, decode_picture, open_image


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
        header, encoding = stored.header, stored.header.encoding
        if encoding.model == "unknown":
            array = np.nan_to_num(stored.decode()) != 0
            return array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
        if encoding.model == "negative" and encoding.from_array:  # So tifffile tags bool arrays, and ImageJ its masks.
            encoding = replace(encoding, model="bands")
        picture = decode_picture(stored._replace(header=replace(header, encoding=replace(encoding, profile=None))))
    values = np.nan_to_num(picture.data)
    marked = values > values.max() / 2 if encoding.lossy else values != 0  # JPEG leaves ripples in the black.
    if picture.channel_axis is not None:
        marked = np.asarray(marked.any(axis=-1))
    if picture.mask is None:
        return marked
    marked &= picture.mask
    return marked if marked.any() or encoding.alpha is None else picture.mask  # Black paint on a transparent layer.


def fit_mask(mask: np.ndarray, picture: Picture) -> np.ndarray:
    """Return `mask` in the shape of the picture without its channels: a plane serves every slice and time point."""
    shape = picture.data.shape[:-1] if picture.channel_axis == -1 else picture.data.shape
    if mask.shape != shape[-mask.ndim :]:
        raise ValueError(f"the mask has shape {mask.shape}, and the image {shape}")
    return np.broadcast_to(mask, shape)
