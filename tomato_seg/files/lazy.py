"""Pictures whose pixels stay in their files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from tomato_seg.files.axes import ChannelAxis, stored_window, swaps_sides
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.picture import Picture
from tomato_seg.files.read import FilePath, as_picture, check_reading, decode_picture, doubt_alpha, open_image
from tomato_seg.files.windows import Slices, Windows

PATCHES, PATCH_SIDE = 5, 64  # The sample that judges a whole image: this many patches along each side.


def read_lazily(
    path: FilePath,
    *,
    channels: Sequence[int] | None = None,
    axes: str | None = None,
    channel_axis: ChannelAxis = "auto",
    scene: int | None = None,
) -> Picture:
    """Open an image for `segment_tiled`, which then decodes it a tile at a time.

    Parameters
    ----------
    path : str or path
        TIFF, Zarr, OME-Zarr or `.npy`. Other formats cannot be decoded in parts, and are read whole.
    channels, axes, channel_axis, scene
        As for `read_image`.

    Returns
    -------
    Picture
        A slice of its `data` gives that part as `read_image` would, as a masked array where pixels are missing.
    """
    with open_image(path, axes=axes, channel_axis=channel_axis, scene=scene) as stored:
        return lazy_picture(stored, channels)


def lazy_picture(stored: Stored, channels: Sequence[int] | None = None) -> Picture:
    """Return the picture of an open file, decoding no more than the format demands."""
    header, windows = stored.header, stored.windows
    if windows is None or (stored.decode_mask and stored.mask_windows is None):
        return decode_picture(stored, channels)
    decode = partial(_decode, header, windows, stored.mask_windows, check_reading(header, channels))
    first = decode(
        tuple(slice(0, length if axis in "CS" else 1) for length, axis in zip(header.shape, header.axes, strict=True))
    )
    if "?" in header.axes:
        return replace(first, data=windows)  # type: ignore[arg-type]
    if channels is None and header.encoding.alpha == 3:
        doubt_alpha(_sample(windows, header), header)
    order = [axis for axis in ("TZXY" if swaps_sides(header.orientation) else "TZYX") if axis in header.axes]
    places, bands = list(map(header.axes.index, order)), first.data.shape[len(order) :]
    shape = (*(header.shape[place] for place in places), *bands)
    chunks = windows.chunks and (*(windows.chunks[place] for place in places), *bands)
    data = Windows(shape, first.data.dtype, partial(_read, decode, header, len(order)), chunks)
    return replace(first, data=data, mask=None)  # type: ignore[arg-type]


def _sample(windows: Windows, header: Header) -> np.ndarray:
    """Return patches from all over the middle plane, side by side. Only a few chunks are decoded for them."""

    def spans(axis: str, length: int) -> list[slice]:
        if axis not in "YX":
            return [slice(0, length) if axis in "CS" else slice(length // 2, length // 2 + 1)]
        side = min(PATCH_SIDE, -(-length // PATCHES))
        starts = ((2 * place + 1) * length // (2 * PATCHES) - side // 2 for place in range(PATCHES))
        return [slice(start, start + side) for start in np.clip(list(starts), 0, length - side).tolist()]

    patches = map(windows.read, product(*map(spans, header.axes, header.shape)))
    return np.concatenate(list(patches), header.axes.index("X"))


def _decode(
    header: Header, windows: Windows, mask: Windows | None, channels: list[int] | None, slices: Slices
) -> Picture:
    """Decode a window of the stored array as an image of its own."""
    plane = mask.read(tuple(slices[header.axes.index(axis)] for axis in "YX")) if mask else None
    return as_picture(header, channels, windows.read(slices), plane)


def _read(decode: partial[Picture], header: Header, ndim: int, slices: Slices) -> np.ndarray:
    spans = dict(zip([axis for axis in "TZYX" if axis in header.axes], slices, strict=False))
    spans["Y"], spans["X"] = stored_window(spans["Y"], spans["X"], header)
    picture = decode(
        tuple(spans.get(axis, slice(0, size)) for axis, size in zip(header.axes, header.shape, strict=True))
    )
    data = picture.data[..., slices[-1]] if len(slices) > ndim else picture.data
    if picture.mask is None:
        return data
    missing = ~picture.mask.reshape(picture.mask.shape + (1,) * (data.ndim - ndim))
    return np.ma.MaskedArray(data, np.broadcast_to(missing, data.shape))
