"""What an array means: its channel axis, its colour space, and the pixels that take part."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.options import COLOR_SPACE, SPACING, VALUE_RANGE
from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.warn import warn

MOST_AUTO_CHANNELS = 16
ALPHA_SHARE = 0.8  # A fourth channel is alpha if this share of it is fully transparent or fully opaque.
OPAQUE = (1, 255, 1023, 4095, 16383, 65535)
OVERSHOOT = 8  # Colours from 0 to 1 stay under this.


@dataclass(frozen=True)
class Pixels:
    """An image with every question about its layout answered."""

    data: np.ndarray  # channels last, always with that axis; without alpha
    valid: np.ndarray | None  # the pixels that take part; None for all
    color_space: str  # "rgb", "bgr" or "raw"
    spacing: tuple[float, ...]
    value_range: tuple[float, float] | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[:-1]

    @property
    def channels(self) -> int:
        return self.data.shape[-1]

    def within(self, mask: Any) -> "Pixels":
        """Return these pixels less those outside `mask`, if there is one."""
        return self if mask is None else replace(self, valid=_both(self.valid, _check_mask(mask, self.shape)))

    def warn_if_emptied(self) -> None:
        """Warn if no pixel is valid because some channels, but not all, have no values."""
        if self.valid is None or self.valid.any():
            return
        empty = [channel for channel in range(self.channels) if not np.isfinite(self.data[..., channel]).any()]
        if 0 < len(empty) < self.channels:
            warn(f"no pixel is segmented, since each is NaN in channel {', '.join(map(str, empty))}; leave that out")

    def crop(self, slices: tuple[slice, ...]) -> "Pixels":
        """Return a part of the image, without a copy."""
        return replace(self, data=self.data[slices], valid=None if self.valid is None else self.valid[slices])

    def rows(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return (rows, width, channels) data and (rows, width) validity, counting rows through all planes."""
        return _rows(self.data, start, stop, 2), None if self.valid is None else _rows(self.valid, start, stop, 1)


def _rows(array: np.ndarray, start: int, stop: int, trailing: int) -> np.ndarray:
    if array.ndim == trailing + 2 and not array.flags.c_contiguous:  # A reshape would copy the whole volume.
        return array[np.divmod(np.arange(start, stop), array.shape[1])]
    return array.reshape(-1, *array.shape[-trailing:])[start:stop]


def as_pixels(
    image: Any,
    *,
    channel_axis: int | str | None = "auto",
    color_space: str = "auto",
    mask: Any = None,
    spacing: Any = None,
    value_range: Any = None,
) -> Pixels:
    """Interpret an array, without copying or changing it."""
    COLOR_SPACE.checked(color_space)
    if isinstance(image, str | os.PathLike):
        raise ValueError("the image is a path; pass read_image(path)")
    # A lazy array may turn out to be a masked one, and dask's own conversion would drop the mask.
    image = np.asanyarray(image.compute() if hasattr(image, "compute") else image)
    array = np.asarray(image)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the image must hold real numbers, not {array.dtype}")
    if array.size == 0:
        raise ValueError(f"the image is empty: its shape is {array.shape}")
    axis = find_channel_axis(array.shape, channel_axis)
    data = _channels_last(array, axis)

    valid = None if mask is None else _check_mask(mask, data.shape[:-1])
    if isinstance(image, np.ma.MaskedArray):
        valid = _both(valid, _in_all_channels(~_channels_last(np.ma.getmaskarray(image), axis)))
    if data.dtype.kind == "f":
        valid = _both(valid, _measured(data))

    channels = data.shape[-1]
    if color_space == "auto":
        has_alpha = channels == 4 and is_alpha([extremes(data[..., 3], valid, data[..., 1])])
        color_space = "rgb" if channels == 3 or has_alpha else "raw"
    if color_space != "raw":
        if channels not in (3, 4):
            raise ValueError(f'color_space="{color_space}" needs 3 or 4 channels, not {channels}; use "raw"')
        if channels == 4:
            data, valid = data[..., :3], _both(valid, data[..., 3] > 0)
    if valid is not None and valid.all():
        valid = None
    sizes, limits = check_spacing(spacing, data.ndim - 1), VALUE_RANGE.checked(value_range)
    return Pixels(data, valid, color_space, sizes, limits)


def find_channel_axis(shape: tuple[int, ...], channel_axis: int | str | None) -> int | None:
    """Return the axis of `shape` that holds the channels, or None."""
    if isinstance(channel_axis, str) and channel_axis == "auto":
        if len(shape) != 2 and not (len(shape) in (3, 4) and shape[-1] <= MOST_AUTO_CHANNELS):
            raise ValueError(
                f"an array of shape {shape} is ambiguous: set channel_axis to the axis of its channels, "
                "or to None if it has none"
            )
        return None if len(shape) == 2 else len(shape) - 1
    axis = None if channel_axis is None else check_count("channel_axis", channel_axis, least=-len(shape))
    if (axis is not None and axis >= len(shape)) or not 1 <= len(shape) - (axis is not None) <= 3:
        raise ValueError(f"channel_axis={axis} must leave one to three spatial axes of the shape {shape}")
    return None if axis is None else axis % len(shape)


def _channels_last(array: np.ndarray, axis: int | None) -> np.ndarray:
    return array[..., None] if axis is None else np.moveaxis(array, axis, -1)


def _in_all_channels(flags: np.ndarray) -> np.ndarray:
    return reduce(np.logical_and, np.moveaxis(flags, -1, 0))  # `all` is slow along a short last axis.


def _both(valid: np.ndarray | None, more: np.ndarray | None) -> np.ndarray | None:
    return more if valid is None else valid if more is None else valid & more


def _measured(data: np.ndarray) -> np.ndarray | None:
    """Return the pixels without NaN, infinity, or the near-largest floats that mark nodata; None for all."""
    largest = np.float64(9e36)
    if -largest < data.min() and data.max() < largest:
        return None
    return _in_all_channels((data > -largest) & (data < largest))


class Extremes(NamedTuple):
    """What tells alpha from data, in the valid pixels of a part of an image."""

    top: float
    at_top: int
    zeros: int
    size: int
    brightest: float  # the top of another channel, if that was looked at


def extremes(channel: np.ndarray, valid: np.ndarray | None, other: np.ndarray | None = None) -> Extremes:
    """Return the extremes of a channel that may be alpha."""
    values = channel if valid is None else channel[valid]
    top = float(values.max(initial=0))
    brightest = 0 if other is None or top > 1 else other.max(initial=0, where=True if valid is None else valid)
    at_top, zeros = (int(np.count_nonzero(values == value)) for value in (top, 0))
    return Extremes(top, at_top, zeros, values.size, float(brightest))


def is_alpha(parts: Sequence[Extremes]) -> bool:
    """Return whether a channel is alpha, from the extremes of its parts.

    A sparse stain is mostly 0 too, but the rest of it is not opaque. Nor is 1 opaque beside colours that reach 255.
    """
    tops, at_top, zeros, sizes, brightest = np.array(parts).T
    if tops.max() not in OPAQUE or (tops.max() == 1 and brightest.max() > OVERSHOOT):
        return False
    opaque, visible = at_top[tops == tops.max()].sum(), sizes.sum() - zeros.sum()
    return bool(visible - opaque <= min((1 - ALPHA_SHARE) * sizes.sum(), visible / 2))


def check_aligned(name: str, array: Any, shape: tuple[int, ...]) -> Any:
    """Return `array`, which may be lazy, if it has a number for each pixel."""
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be an array of numbers of the image's spatial shape {shape}, not {array.shape}")
    return array


def _check_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = check_aligned("mask", np.ma.filled(mask, 0), shape)
    return array if array.dtype == bool else np.abs(array) > 0


def check_spacing(spacing: Any, ndim: int) -> tuple[float, ...]:
    if spacing is None:
        return (1.0,) * ndim
    if np.shape(spacing) != (ndim,):
        raise ValueError(f"spacing must have one value for each of the {ndim} spatial axes, not {spacing!r}")
    return SPACING.checked(spacing)
