"""Masks and labels that come as files of their own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tomato_seg.files.axes import turn_upright
from tomato_seg.files.decode import decode_picture, lazy_picture, masked_data
from tomato_seg.files.georeference import Georeference
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.memory import TRIFLE, bytes_to_read, check_memory
from tomato_seg.files.picture import Picture
from tomato_seg.files.position import ScannerGrid, on_grid, placed
from tomato_seg.files.read import Files, open_image
from tomato_seg.files.windows import Slices, Windows
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.warn import warn

VECTOR_SUFFIXES = (".gpkg", ".geojson", ".json", ".shp", ".fgb", ".kml", ".kmz", ".roi", ".zip")
_NEARLY_WHOLE = 0.05


@dataclass(frozen=True, eq=False)
class _PlacedWindows(Windows):
    georeference: Georeference | None = None
    scanner_grid: ScannerGrid | None = None


def read_mask(path: Files, *, like: Picture | None = None) -> np.ndarray:
    """Read an image file, or a file of polygons, as a `mask` for `segment`.

    Parameters
    ----------
    path : str, path or list of them
        In any format that `read_image` takes; or polygons in `.gpkg`, `.geojson`, `.shp`, `.fgb` or `.kml`, or
        ImageJ's `.roi` or `.zip`.
    like : Picture, optional
        The image to segment. Polygons need it, and mark the pixels whose centres they hold.

    Returns
    -------
    ndarray of bool
        Axes (T)(Z)YX. True where the image is neither 0, black, transparent nor nodata; in a palette file, where the
        index is not 0. If the file has a position, `segment` refuses it for a picture on another grid.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> import numpy as np
    >>> from PIL import Image
    >>> Image.fromarray(np.array([[0, 255, 1]], np.uint8)).save("mask.png")
    >>> ts.read_mask("mask.png").tolist()
    [[False, True, True]]
    """
    if polygons := _read_polygons(path):
        like = _as_grid(path, like)
        return placed(np.asarray(polygons.on(like)), like)
    with open_image(path) as stored:
        return placed(_decode_mask(stored), stored.header)


def read_labels(path: Files, *, like: Picture | None = None) -> np.ndarray:
    """Read a label image, such as one that was corrected in another program.

    Parameters
    ----------
    path : str, path or list of them
        In any format that `read_image` takes, and without lossy compression; or polygons, as for `read_mask`.
    like : Picture, optional
        The image that the labels belong to. They are refused if they lie on another grid. Polygons need it.

    Returns
    -------
    ndarray of int
        Axes (T)(Z)YX. A palette file gives its indices. Transparent and nodata pixels are 0.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> import numpy as np
    >>> from PIL import Image
    >>> image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    >>> image.putpalette([255, 255, 255, 200, 0, 0, 0, 0, 200])
    >>> image.save("labels.png")
    >>> ts.read_labels("labels.png").tolist()
    [[0, 1, 2]]
    """
    if polygons := _read_polygons(path):
        like = _as_grid(path, like)
        return placed(np.asarray(polygons.on(like, as_labels=True)), like)
    with open_image(path) as stored:
        if stored.header.encoding.lossy:
            raise ValueError("lossy compression changes labels; save them as PNG or as TIFF without JPEG")
        labels = placed(_as_labels(*_values(stored, decode_picture)), stored.header)
    return labels if like is None else on_grid("the label image", labels, like, like.shape)


def read_mask_lazily(path: Files) -> Any:
    """Return a mask for `fit_mask`. A large one stays in its file if each pixel can be judged alone."""
    return _read_polygons(path) or _lazily(path, _as_mask) or read_mask(path)


def read_labels_lazily(path: Files, like: Picture) -> Any:
    """Return what `read_labels` does, but leave large labels in their file."""
    if polygons := _read_polygons(path):
        return polygons.on(like, as_labels=True)
    return _lazily(path, _as_labels) or read_labels(path)


def fit_mask(mask: Any, picture: Picture) -> Any:
    """Return `mask` in the shape of the picture without its channels: a plane serves every slice and time point."""
    shape, mask = picture.shape, mask if isinstance(mask, np.ndarray | Windows) else mask.on(picture)
    mask = on_grid("the mask", mask, picture, shape)
    if mask.shape != shape[-mask.ndim :]:
        raise ValueError(f"the mask has shape {mask.shape}, and the image {shape}")
    return _repeated(mask, shape)


def fit_labels(labels: Any, picture: Picture) -> Any:
    """Return labels on the picture's grid. Those of one time point serve all, as for a time course."""
    labels = on_grid("the label image", labels, picture, picture.shape)
    is_still = picture.is_series and isinstance(labels, np.ndarray | Windows) and labels.shape == picture.shape[1:]
    return _repeated(labels, picture.shape) if is_still else labels


def _repeated(array: np.ndarray | Windows, shape: tuple[int, ...]) -> Any:
    return array.repeated(shape) if isinstance(array, Windows) else np.broadcast_to(np.ma.filled(array, 0), shape)


def _as_grid(path: Files, like: Picture | None) -> Picture:
    if not isinstance(like, Picture):
        raise ValueError(f"{path} holds polygons, which need a grid; give like=read_image(...)")
    return like


def _read_polygons(path: Files) -> Any:
    """Return a `VectorMask`, or None if `path` is not named like a file of polygons."""
    if not isinstance(path, str | PathLike) or Path(path).suffix.lower() not in VECTOR_SUFFIXES:
        return None
    with needs_extra("outlines"):
        from tomato_seg.files.vector_mask import VectorMask
    return VectorMask(Path(path))


def _decode_mask(stored: Stored) -> np.ndarray:
    encoding = stored.header.encoding
    values, has_channels = _values(stored, decode_picture)
    if encoding.lossy:  # JPEG leaves ripples in the black.
        values = np.asanyarray(values)
        values = values > values.max() / 2
    mask = _as_mask(values, has_channels)
    if encoding.alpha is not None and np.ma.is_masked(values) and not mask.any():  # Black paint on a clear layer.
        return _as_mask(~np.ma.getmaskarray(values), has_channels)
    return mask


def _values(stored: Stored, read: Callable[[Stored], Picture]) -> tuple[Any, bool]:
    """Return the numbers that a file stores, masked where it has no data, and whether they end in a channel axis."""
    header, encoding = stored.header, stored.header.encoding
    if _is_bare(header):
        if read is lazy_picture:
            values: Any = stored.windows
        else:
            check_memory(bytes_to_read(header), header)
            values = stored.decode().reshape(header.shape)
        return values, values.ndim > 2 and values.shape[-1] == 1
    # tifffile tags bool arrays as min-is-white. A fourth band is opacity here, whatever it looks like.
    is_number = encoding.model == "palette" or (encoding.model == "negative" and encoding.from_array)
    plain = replace(encoding, profile=None, palette=None, from_array=False)
    plain = replace(plain, model="bands", bits=None) if is_number else plain
    stored = stored._replace(header=replace(header, encoding=plain, georeference=None))
    if stored.decode_indices is None:
        picture = read(stored)
        return masked_data(picture), picture.channel_axis is not None
    indices = turn_upright(stored.decode_indices()[..., None], header.orientation)[..., 0]
    picture = read(stored)
    if indices.max() == 1 and np.array_equal(picture.data[..., 0], 255 * (indices == 0)):
        warn("the palette's white has index 0 and its black index 1, so black counts; save it as grey if white should")
    return masked_data(replace(picture, data=indices, channel_axis=None)), False


def _is_bare(header: Header) -> bool:
    """Return whether a file is just an array. Unless told otherwise, tifffile tags slices as channels or colours."""
    is_stack = len(header.axes) > 2 and header.axes.endswith("YX") and header.encoding.from_array
    return is_stack or header.encoding.model == "unknown" or "?" in header.axes


def _as_mask(values: np.ndarray, has_channels: bool) -> np.ndarray:
    values = np.ma.filled(values, 0)
    marked = np.abs(values) > 0 if values.dtype.kind == "f" else values != 0  # NaN is not.
    return reduce(np.logical_or, np.moveaxis(marked, -1, 0)) if has_channels else marked


def _as_labels(values: np.ndarray, has_channels: bool) -> np.ndarray:
    values = np.ma.filled(values, 0)
    if has_channels:
        if (values != values[..., :1]).any():
            raise ValueError("it holds colours or several channels, not labels; save one number for each pixel")
        values = values[..., 0]
    if values.dtype.kind == "f":  # ImageJ saves 32-bit labels as floats, and nibabel may scale them to fill 16 bits.
        values = np.nan_to_num(values)
        whole, largest = np.rint(values), float(np.abs(values).max())
        if largest >= 2**31 or np.abs(values - whole).max() > min(largest / 2**16, _NEARLY_WHOLE):
            raise ValueError("it holds values that are no whole numbers of 32 bits, so it is no label image")
        values = whole
    if values.dtype.kind in "fb":
        values = values.astype(np.int32)
    if values.min() < 0:
        raise ValueError("it holds negative values, so it is no label image")
    return values


def _lazily(path: Files, convert: Callable[[np.ndarray, bool], np.ndarray]) -> Windows | None:
    with open_image(path) as stored:
        header, encoding = stored.header, stored.header.encoding
        if stored.windows is None or bytes_to_read(header) <= TRIFLE or encoding.lossy or encoding.alpha is not None:
            return None
        values, has_channels = _values(stored, lazy_picture)
    return _PlacedWindows(
        shape=values.shape[: values.ndim - has_channels],
        dtype=convert(np.zeros(1, values.dtype), False).dtype,
        read=partial(_read_converted, values, has_channels, convert),
        georeference=header.georeference,
        scanner_grid=header.scanner_grid,
    )


def _read_converted(values: Windows, has_channels: bool, convert: Callable[..., Any], slices: Slices) -> np.ndarray:
    return convert(values[slices], has_channels)
