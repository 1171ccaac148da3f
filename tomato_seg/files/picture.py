"""An image together with what its file says about it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from tomato_seg.files.georeference import Georeference
from tomato_seg.files.position import ScannerGrid, on_grid

GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"}  # Of Pillow.
_LEFT_OPEN = {"color_space": "auto", "channel_axis": "auto", "spacing": None, "value_range": None}


@dataclass(frozen=True, eq=False)
class Picture:
    """An image as a viewer shows it, with the facts that its segmentation and its outputs need.

    Attributes
    ----------
    data : ndarray
        Axes (T)(Z)YX(C). Alpha is not among the channels; it is in `mask`.
    mask : ndarray of bool or None
        True for the pixels to use. It has the shape of `data` without the channels.
    spacing : tuple of float or None
        Size of a voxel along each spatial axis, in `unit`.
    channel_axis : -1, None or "auto"
        None if there are no channels, and "auto" if the file does not say.
    color_space : {"rgb", "bgr", "raw", "auto"}
        "auto" if the file does not say.
    value_range : (float, float) or None
        The values that mean black and white, if the file gives them.
    is_series : bool
        Whether the first axis counts time points or pages, which are segmented one by one.
    unit : str or None
        Unit of `spacing`, such as "µm", "mm" or "m".
    frame_interval : float or None
        Seconds from one time point to the next.
    georeference : Georeference or None
        Where `data` lies on a map.
    origin : tuple of float or None
        Where an OME-Zarr file puts the first voxel, in `unit`.
    channel_names : tuple of str or None
        A name for each channel, if the file names them all.
    scanner_grid : ScannerGrid or None
        Where the voxels of a NIfTI or DICOM image lie; labels that are written as NIfTI take it over.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> import numpy as np
    >>> series = ts.Picture(np.zeros((2, 30, 40, 3), np.uint8), channel_axis=-1, is_series=True)
    >>> series.shape, [frame.shape for frame in series.frames()]
    ((2, 30, 40), [(30, 40), (30, 40)])
    """

    data: np.ndarray
    mask: np.ndarray | None = None
    spacing: tuple[float, ...] | None = None
    channel_axis: int | Literal["auto"] | None = "auto"
    color_space: str = "auto"
    value_range: tuple[float, float] | None = None
    is_series: bool = False
    unit: str | None = None
    frame_interval: float | None = None
    georeference: Georeference | None = None
    origin: tuple[float, ...] | None = None
    channel_names: tuple[str, ...] | None = None
    scanner_grid: ScannerGrid | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the labels, if the channel axis is known."""
        return self.data.shape[:-1] if self.channel_axis == -1 else self.data.shape

    def layout(self, **given: Any) -> dict[str, Any]:
        """Return the options that are `given`, with this picture's own for those that are left open."""
        for name, unset in _LEFT_OPEN.items():
            value = given.get(name, unset)
            if isinstance(value, str | None) and value == unset:
                given[name] = getattr(self, name)
        if (mask := given.get("mask")) is not None:
            given["mask"] = mask = on_grid("the mask", mask, self, self.shape)
        is_volume = len(self.shape) == 3 and given["channel_axis"] == self.channel_axis != "auto"
        if is_volume and isinstance(mask, np.ndarray) and mask.shape == self.shape[1:]:
            given["mask"] = np.broadcast_to(np.ma.filled(mask, 0), self.shape)  # A plane serves every slice.
        return given

    def frames(self) -> Iterator[Self]:
        """Yield each time point as a picture of its own, or this picture if it is no series."""
        if not self.is_series:
            yield self
            return
        for index, data in enumerate(self.data):
            yield replace(self, data=data, mask=None if self.mask is None else self.mask[index], is_series=False)


def result_axes(ndim: int, like: Picture) -> tuple[str, dict[str, float]]:
    """Return the letters of a result's axes in time and space, and the input's voxel size by letter."""
    axes = "TYX" if ndim == 3 and like.is_series else "TZYX"[-ndim:]
    space = axes.removeprefix("T")
    if like.spacing is not None and len(like.spacing) != len(space):
        raise ValueError(f"a result with axes {axes} does not fit the input's spacing {like.spacing}")
    return axes, dict(zip(space, like.spacing or (), strict=False))


def without_pillow(image: Any) -> Any:
    """Return a Pillow image as a `Picture`, since its array may hold palette indices or inks; else `image` itself.

    The pixels stay on the image's own grid: no EXIF turn or profile is applied.
    """
    if not hasattr(image, "getbands"):
        return image
    mode = plain_mode(image)
    data = np.asarray(image if image.mode == mode else image.convert(mode))
    mask = data[..., -1] > 0 if mode.endswith("A") else None
    if mode.startswith("RGB"):
        return Picture(data[..., :3], mask, channel_axis=-1, color_space="rgb")
    return Picture(data[..., 0] if mode == "LA" else data, mask, channel_axis=None, color_space="raw")


def plain_mode(image: Any) -> str:
    """Return the mode that holds a Pillow image as grey or RGB, with any transparency as a last sample."""
    if image.mode in GREY_MODES and image.mode[0] in "IF":
        return image.mode
    return ("L" if image.mode in GREY_MODES else "RGB") + "A" * image.has_transparency_data
