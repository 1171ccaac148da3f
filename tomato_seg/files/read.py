"""Reading an image as a viewer shows it."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tomato_seg.files.axes import ChannelAxis, arrange, name_axes, swaps_sides, turn_upright, without_single_axes
from tomato_seg.files.formats import open_stored
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.memory import bytes_to_read, check_memory
from tomato_seg.files.picture import Picture
from tomato_seg.files.samples import show_samples
from tomato_seg.image.pixels import extremes, is_alpha
from tomato_seg.runtime.checks import check_count

FilePath = str | os.PathLike[str]

_SAMPLE_STEP = 5


def read_image(
    path: FilePath,
    *,
    channels: Sequence[int] | None = None,
    axes: str | None = None,
    channel_axis: ChannelAxis = "auto",
    scene: int | None = None,
) -> Picture:
    """Read an image file as a viewer shows it: upright, in sRGB if it is in colour, and at full depth.

    Parameters
    ----------
    path : str or path
        JPEG, PNG, TIFF (GeoTIFF, ImageJ, OME), WebP, GIF, BMP, AVIF, JPEG 2000, PNM, `.npy`, Zarr or OME-Zarr. The
        content decides the format, not the extension.
    channels : sequence of int, optional
        The bands to keep, counted from 0.
    axes : str, optional
        A letter from T, Z, Y, X and C for each axis of the stored array, if the file names them wrongly or not at all.
    channel_axis : int or None, optional
        Instead of `axes`: which stored axis holds the channels, or None if none does.
    scene : int, optional
        Which image to read from a TIFF file that holds several unrelated ones, counted from 0.

    Returns
    -------
    Picture
        The pixels with their mask, voxel size and georeference. `segment` takes it as it is.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is empty, damaged or no image, or an option does not fit it.
    MemoryError
        Before decoding, if the image is larger than the available memory.
    """
    with open_image(path, axes=axes, channel_axis=channel_axis, scene=scene) as stored:
        return decode_picture(stored, channels)


@contextmanager
def open_image(
    path: FilePath, *, axes: str | None = None, channel_axis: ChannelAxis = "auto", scene: int | None = None
) -> Iterator[Stored]:
    """Open a file and read only its header; `decode_picture` does the rest."""
    with open_stored(Path(path), scene) as stored:
        if axes is None and channel_axis == "auto":
            yield without_single_axes(stored)
        else:
            yield stored._replace(header=name_axes(stored.header, axes, channel_axis))


def decode_picture(stored: Stored, channels: Sequence[int] | None = None) -> Picture:
    """Decode an open file."""
    header = stored.header
    channels = check_reading(header, channels)
    check_memory(bytes_to_read(header), header)
    array = stored.decode().reshape(header.shape)
    if channels is None:
        doubt_alpha(array, header)
    return as_picture(header, channels, array, stored.decode_mask() if stored.decode_mask else None)


def check_reading(header: Header, channels: Sequence[int] | None) -> list[int] | None:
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


def doubt_alpha(array: np.ndarray, header: Header) -> None:
    """GDAL and tifffile tag the last of four bands as alpha unless they are told otherwise."""
    if header.encoding.alpha == 3 and (header.encoding.from_array or header.georeference):
        band = arrange(array, header.axes)[..., ::_SAMPLE_STEP, ::_SAMPLE_STEP, 3]
        if not is_alpha([extremes(band, None)]):
            warnings.warn(
                "band 3 is tagged as alpha and left out, but it looks like data; channels=(0, 1, 2, 3) keeps it",
                stacklevel=4,
            )


def as_picture(header: Header, channels: list[int] | None, array: np.ndarray, plane: np.ndarray | None) -> Picture:
    """Return the picture of a stored array, or of any window of it, given the mask `plane` that is kept apart."""
    if "?" in header.axes:
        return Picture(array)

    data, mask, color_space, value_range = show_samples(arrange(array, header.axes), header.encoding, channels)
    if plane is not None:
        plane = np.broadcast_to(plane != 0, data.shape[:-1])
        mask = plane if mask is None else mask & plane
    data = turn_upright(data, header.orientation)
    has_channels = data.shape[-1] > 1
    return Picture(
        data=data if has_channels else data[..., 0],
        mask=None if mask is None or mask.all() else turn_upright(mask[..., None], header.orientation)[..., 0],
        spacing=_spacing(header),
        channel_axis=-1 if has_channels else None,
        color_space=color_space,
        value_range=value_range,
        is_series="T" in header.axes,
        unit=header.unit,
        frame_interval=header.frame_interval,
        georeference=header.georeference,
        origin=tuple(header.origin.get(axis, 0.0) for axis in "ZYX" if axis in header.axes) if header.origin else None,
    )


def _spacing(header: Header) -> tuple[float, ...] | None:
    order = [axis for axis in ("ZXY" if swaps_sides(header.orientation) else "ZYX") if axis in header.axes]
    if not header.voxel_size.keys() & order:
        return None
    return tuple(header.voxel_size.get(axis, header.voxel_size.get("X", 1.0)) for axis in order)
