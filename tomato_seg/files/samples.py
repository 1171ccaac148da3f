"""From the samples that a file stores to the colours and the mask that a viewer shows.

Every step looks at one pixel at a time, so a tile gives the same values as the whole image.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files import color_models


@dataclass(frozen=True, eq=False)
class Encoding:
    """What the samples of a pixel mean.

    Attributes
    ----------
    model : str
        "bands" (grey included), "negative" (0 is white), "rgb", "bgr", "palette", "cmyk", "ycbcr", "lab" (signed a and
        b), "icclab" (offset a and b), or "unknown" for a bare array.
    bits : int or None
        Bits per sample, if they do not fill the dtype.
    alpha : int or None
        Which sample is opacity.
    premultiplied : bool
        Whether the colours were multiplied by the opacity.
    palette : ndarray or None
        A row of red, green and blue per index.
    profile : bytes or None
        An ICC profile.
    nodata : float, tuple or None
        The value of missing pixels, or one for each sample.
    lossy : bool
        Whether compression may have changed the values.
    from_array : bool
        Whether tifffile, ImageJ or an OME writer saved an array. Their colour tags are often only defaults.
    """

    model: str = "bands"
    bits: int | None = None
    alpha: int | None = None
    premultiplied: bool = False
    palette: np.ndarray | None = None
    profile: bytes | None = None
    nodata: float | tuple[float | None, ...] | None = None
    lossy: bool = False
    from_array: bool = False


class Shown(NamedTuple):
    """Pixels as a viewer shows them; the fields are those of `Picture`, but `data` always has a channel axis."""

    data: np.ndarray
    mask: np.ndarray | None
    color_space: str
    value_range: tuple[float, float] | None
    bands: Sequence[int]  # The file's number of each channel.


def show_samples(samples: np.ndarray, encoding: Encoding, channels: Sequence[int] | None = None) -> Shown:
    """Interpret `samples`, whose last axis runs over one pixel, and keep only `channels` if they are given."""
    as_stored = encoding.model in ("bands", "negative", "rgb", "bgr", "unknown")  # Else `channels` counts R, G, B.
    numbers = list(range(samples.shape[-1]))
    if (last := numbers[-1] if as_stored else 2) < max(channels or [0]):
        raise ValueError(f"channels are numbered from 0 to {last} here; there is no {max(channels or [0])}")
    mask = _has_data(samples, encoding.nodata, channels if as_stored else None)
    white = _white(samples.dtype, encoding.bits)

    if encoding.alpha is not None and not (as_stored and channels and encoding.alpha in channels):
        opacity = samples[..., numbers.pop(encoding.alpha)]
        samples = _pick(samples, numbers)
        mask = opacity > 0 if mask is None else mask & (opacity > 0)
        if encoding.premultiplied:
            samples = _unmultiply(samples, opacity, white)

    data, white = _colors(samples, encoding, white)
    is_rgb = encoding.model not in ("bands", "negative", "unknown")
    numbers = numbers if as_stored else [0, 1, 2]
    if channels is not None:
        data = _pick(data, [numbers.index(channel) for channel in channels])
        is_rgb = is_rgb and list(channels) == [0, 1, 2]

    if is_rgb and data.shape[-1] == 3:
        value_range = None if white == _white(data.dtype) else (0, white)
        return Shown(data, mask, "bgr" if encoding.model == "bgr" else "rgb", value_range, channels or numbers)
    color_space = "auto" if encoding.model == "unknown" and channels is None else "raw"
    return Shown(data, mask, color_space, None, channels or numbers)


def rescaled_type(dtype: np.dtype, rescales: Collection[tuple[float, float]], bits: int | None = None) -> np.dtype:
    """Return a type that holds samples after each of these slopes and intercepts: integers if they stay whole."""
    if all(each == (1, 0) for each in rescales):
        return dtype
    if dtype.kind == "f" or any(slope != 1 or intercept % 1 for slope, intercept in rescales):
        return np.dtype(np.float64 if dtype == np.float64 else np.float32)
    largest = (1 << (bits or 8 * dtype.itemsize)) + max(abs(intercept) for _, intercept in rescales)
    return np.dtype(np.int16 if largest < 2**15 else np.int32 if largest < 2**31 else np.float64)


def rescaled(samples: np.ndarray, slope: float, intercept: float, dtype: np.dtype) -> np.ndarray:
    """Return `slope * samples + intercept`, in the `rescaled_type`."""
    values = samples.astype(dtype)
    if (slope, intercept) != (1, 0):
        values *= dtype.type(slope)
        values += dtype.type(intercept)
    return values


def _pick(samples: np.ndarray, numbers: Sequence[int]) -> np.ndarray:
    """Return a copy with these samples. NumPy is slow along a short last axis, so a few go a plane at a time."""
    if len(numbers) > 4:
        return samples.take(numbers, axis=-1)
    return np.stack([samples[..., number] for number in numbers], axis=-1)


def _white(dtype: np.dtype, bits: int | None = None) -> int:
    if dtype.kind not in "iu":
        return 1
    return (1 << bits) - 1 if bits else int(np.iinfo(dtype).max)


def _has_data(samples: np.ndarray, nodata: Any, channels: Sequence[int] | None) -> np.ndarray | None:
    if nodata is None:
        return None
    values = nodata if isinstance(nodata, tuple) else [nodata]
    bands = [_equals(band, value) for band, value in zip(np.moveaxis(samples, -1, 0), cycle(values))]
    if nodata == 0 or samples.dtype == np.uint8:  # That may be a true value in one band: pure red has no green.
        return ~reduce(np.logical_and, bands)
    return ~reduce(np.logical_or, [bands[channel] for channel in channels] if channels else bands)


def _equals(band: np.ndarray, value: float | None) -> np.ndarray:
    if value is None:
        return np.zeros(band.shape, bool)
    with np.errstate(over="ignore"):
        return np.isnan(band) if np.isnan(value) else band == value


def _unmultiply(samples: np.ndarray, opacity: np.ndarray, white: int) -> np.ndarray:
    partial = (opacity > 0) & (opacity < white)
    straight = samples[partial] * (white / opacity[partial].astype(np.float64))[:, None]
    samples[partial] = straight if samples.dtype.kind == "f" else np.rint(straight).clip(max=white)
    return samples


def _colors(samples: np.ndarray, encoding: Encoding, white: int) -> tuple[np.ndarray, int]:
    """Return sRGB, grey or plain bands, and their value of white."""
    model, profile = encoding.model, encoding.profile
    if model in ("unknown", "bgr"):
        return samples, white
    if encoding.palette is not None:
        palette = color_models.apply_profile(encoding.palette, profile)
        return np.take(palette, samples[..., 0], axis=0, mode="clip"), _white(palette.dtype)
    if model == "negative":
        samples = ~samples if samples.dtype.kind in "bi" else white - samples

    is_color = model != "bands" and model != "negative"
    profiled = (is_color or samples.shape[-1] == 1) and color_models.changes_colors(profile, 3 if is_color else 1)
    if samples.dtype.kind == "b" or (encoding.bits and (encoding.bits < 8 or profiled or model == "cmyk")):
        dtype = np.dtype(np.uint8 if white < 256 else np.uint16)
        full_scale = np.rint(np.linspace(0, _white(dtype), white + 1)).astype(dtype)
        samples, white = np.take(full_scale, samples, mode="clip"), _white(dtype)

    if model == "cmyk":
        return color_models.from_cmyk(samples[..., :4], white, profile), white
    if model in ("lab", "icclab"):
        rgb = color_models.from_lab(samples[..., :3], signed=model == "lab")
        return rgb, _white(rgb.dtype)
    if model == "ycbcr":
        samples = color_models.from_ycbcr(samples[..., :3], white)
    return color_models.apply_profile(samples, profile) if profiled else samples, white
