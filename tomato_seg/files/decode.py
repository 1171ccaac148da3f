"""From an open image to its `Picture`: decoded at once, or a window at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from tomato_seg.files.axes import arrange, stored_window, swaps_sides, turn_upright
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.memory import bytes_to_read, check_memory
from tomato_seg.files.picture import Picture
from tomato_seg.files.samples import show_samples
from tomato_seg.files.windows import Slices, Windows
from tomato_seg.image.pixels import extremes, is_alpha
from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.warn import warn

_PATCHES, _PATCH_SIDE = 5, 128  # The sample that judges a whole image: this many patches along each side.


def decode_picture(stored: Stored, channels: Sequence[int] | None = None) -> Picture:
    """Decode an open image. A video or a streamed series stays in its file."""
    header = stored.header
    if header.is_video:
        return lazy_picture(stored, channels)
    if header.is_streamed:
        picture: Any = lazy_picture(stored, channels)
        frames = partial(map, picture.data.__getitem__, range(len(picture.data)))
        return replace(picture, data=replace(picture.data, stream=frames))
    channels = _checked_channels(header, channels)
    check_memory(bytes_to_read(header), header)
    array = stored.decode().reshape(header.shape)
    if channels is None:
        header = _without_false_alpha(header, array.__getitem__)
    return as_picture(header, channels, array, None if stored.mask is None else stored.mask[()])


def lazy_picture(stored: Stored, channels: Sequence[int] | None = None) -> Picture:
    """Return the picture of an open image, decoding no more than the format demands."""
    header, windows = stored.header, stored.windows
    if windows is None:
        return decode_picture(stored, channels)
    channels = _checked_channels(header, channels)
    if channels is None:
        header = _without_false_alpha(header, windows.read)
    pixel = _blank_pixel(header, channels)
    if "?" in header.axes:
        return replace(pixel, data=windows)  # type: ignore[arg-type]
    places = [header.axes.index(axis) for axis in _upright_axes(header)]
    bands = pixel.data.shape[len(places) :]
    data = Windows(
        shape=(*(header.shape[place] for place in places), *bands),
        dtype=pixel.data.dtype,
        read=partial(_read, header, channels, windows, stored.mask),
        chunks=windows.chunks and (*(windows.chunks[place] for place in places), *bands),
        stream=partial(_stream, header, channels, windows) if header.is_video else None,
    )
    return replace(pixel, data=data, mask=None)  # type: ignore[arg-type]


def picture_without_values(stored: Stored) -> Picture:
    """Return the picture of an open image, of whose `data` only the shape, the type and the chunks may be used."""
    if stored.windows is None:
        shape = stored.header.shape
        whole = cache(lambda: stored.decode().reshape(shape))  # Called only to look at a doubtful alpha.
        stored = stored._replace(windows=Windows(shape, stored.header.dtype, lambda slices: whole()[slices], shape))
    return lazy_picture(stored)


def _upright_axes(header: Header) -> str:
    """Return the stored axes that become the picture's time and space axes, in the picture's order."""
    return "".join(axis for axis in ("TZXY" if swaps_sides(header.orientation) else "TZYX") if axis in header.axes)


def _blank_pixel(header: Header, channels: list[int] | None = None) -> Picture:
    """Return the picture of one pixel of zeros, which tells all about the real picture but its size and values."""
    shape = [length if axis in "CS" else 1 for axis, length in zip(header.axes, header.shape, strict=True)]
    return as_picture(header, channels, np.zeros(shape, header.dtype.newbyteorder("=")), None)


def as_picture(header: Header, channels: list[int] | None, array: np.ndarray, plane: Any) -> Picture:
    """Return the picture of a stored array, which may be masked or any window of it, and of its mask `plane`."""
    if "?" in header.axes:
        return Picture(array)
    array = arrange(array, header.axes)
    data, mask, color_space, value_range, bands = show_samples(np.ma.getdata(array), header.encoding, channels)
    if np.ma.is_masked(array):
        plane = np.all(~np.ma.getmaskarray(array)[..., bands], axis=-1)
    if plane is not None:
        mask = np.broadcast_to(plane, data.shape[:-1]) if mask is None else mask & plane
    data = turn_upright(data, header.orientation)
    has_channels, space = data.shape[-1] > 1, _upright_axes(header).removeprefix("T")
    sizes, names = header.voxel_size, header.channel_names
    has_names = len(names) == array.shape[-1] > max(bands) and all(names[band] for band in bands)
    return Picture(
        data=data if has_channels else data[..., 0],
        mask=None if mask is None or mask.all() else turn_upright(mask[..., None], header.orientation)[..., 0],
        spacing=tuple(sizes.get(axis, sizes.get("X", 1.0)) for axis in space) if sizes.keys() & set(space) else None,
        channel_axis=-1 if has_channels else None,
        color_space=color_space,
        value_range=value_range,
        is_series="T" in header.axes,
        unit=header.unit,
        frame_interval=header.frame_interval,
        georeference=header.georeference,
        origin=tuple(header.origin.get(axis, 0.0) for axis in space) if header.origin else None,
        channel_names=tuple(str(names[band]) for band in bands) if has_names else None,
        scanner_grid=header.scanner_grid,
    )


def _checked_channels(header: Header, channels: Sequence[int] | None) -> list[int] | None:
    """Return `channels` as a list, or raise ValueError if they or the header leave open what the image is."""
    if channels is not None:
        channels = [check_count("channels", channel, least=0) for channel in np.ravel(channels).tolist()]
        if not channels:
            raise ValueError("channels must name at least one band")
    if "?" in header.axes and (header.encoding.model != "unknown" or channels):
        raise ValueError(
            f"the file does not say what the axes of its shape {header.shape} are; "
            "give channel_axis, or axes such as ZCYX"
        )
    return channels


def _without_false_alpha(header: Header, read: Callable[[Slices], np.ndarray]) -> Header:
    """Make the fourth band data if it does not look like alpha, in patches from all over the middle plane.

    GDAL and tifffile tag the last of four bands as alpha unless they are told otherwise.
    """
    encoding = header.encoding
    if encoding.alpha != 3 or encoding.premultiplied or not (encoding.from_array or header.georeference):
        return header

    def spans(axis: str, length: int) -> list[slice]:
        if axis not in "YX":
            return [slice(3, 4) if axis == "S" else slice(length // 2, length // 2 + 1)]
        side = min(_PATCH_SIDE, -(-length // _PATCHES))
        starts = ((2 * place + 1) * length // (2 * _PATCHES) - side // 2 for place in range(_PATCHES))
        return [slice(start, start + side) for start in np.clip(list(starts), 0, length - side).tolist()]

    patches = [read(window).ravel() for window in product(*map(spans, header.axes, header.shape))]
    if is_alpha([extremes(np.concatenate(patches), None)]):
        return header
    warn("band 3 is tagged as alpha, but it looks like data and is kept; channels=(0, 1, 2) takes it as alpha")
    return replace(header, encoding=replace(encoding, alpha=None))


def _read(
    header: Header, channels: list[int] | None, windows: Windows, mask: Windows | None, slices: Slices
) -> np.ndarray:
    """Decode a window of the picture as an image of its own."""
    letters = [axis for axis in "TZYX" if axis in header.axes]
    spans = dict(zip(letters, slices, strict=False))
    spans["Y"], spans["X"] = stored_window(spans["Y"], spans["X"], header)
    window = tuple(spans.get(axis, slice(0, size)) for axis, size in zip(header.axes, header.shape, strict=True))
    picture = as_picture(header, channels, windows.read(window), mask.read((spans["Y"], spans["X"])) if mask else None)
    return masked_data(picture)[..., slices[-1]] if len(slices) > len(letters) else masked_data(picture)


def _stream(header: Header, channels: list[int] | None, windows: Windows) -> Iterator[np.ndarray]:
    return (masked_data(as_picture(header, channels, frame[None], None))[0] for frame in windows)


def masked_data(picture: Picture) -> np.ndarray:
    """Return the data of a decoded picture, as a masked array if some of it is missing."""
    if picture.mask is None:
        return picture.data
    missing = ~picture.mask if picture.channel_axis is None else ~picture.mask[..., None]
    return np.ma.MaskedArray(picture.data, np.broadcast_to(missing, picture.data.shape))
