"""How stored values map to colours: which values mean black and white."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from tomato_seg.density.spread import Fence
from tomato_seg.image.pixels import Pixels
from tomato_seg.runtime.threads import Team

RAW_SPAN = 100.0  # Data that is not RGB is scaled so that its widest channel spans this, as lightness does.
# The usual values of white, each with how far the ringing of a resize may pass it.
WHITES = {1: 1.5, 255: 1.35, 1023: 1.1, 4095: 1.1, 16383: 1.1, 65535: 1.35}


class Extent(NamedTuple):
    """The range of the valid pixels. Extents of tiles add up through `union`."""

    low: np.ndarray  # per channel; inf if no pixel is valid
    high: np.ndarray
    widened: bool  # whether this is 8-bit data times 257

    def union(self, other: "Extent") -> "Extent":
        return Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.widened & other.widened)


class Scale(NamedTuple):
    """`low` means black in each channel, and `low + span` white."""

    low: np.ndarray
    span: float
    is_rgb: bool

    @property
    def unit(self) -> float:
        """The size of one unit of colour, in the units in which users give a bandwidth or a threshold."""
        return 1.0 if self.is_rgb else self.span / RAW_SPAN

    @property
    def fence(self) -> Fence:
        """A box that holds every colour."""
        return Fence(np.array([50.0, 0, 0]), 180.0) if self.is_rgb else Fence(np.full(len(self.low), 50.0), 50.0)

    def shares(self, values: np.ndarray) -> np.ndarray:
        """Return channels-first `values` as float64 shares of white, in 0..1."""
        low = self.low.reshape(-1, *[1] * (values.ndim - 1))
        shares = values.astype(np.float64, order="C")
        span = np.float64(self.span)
        if values.dtype.kind == "f" and not self.is_rgb and low.min() >= 0 and low.max() + span <= 2:
            shares, span, low = _as_codes(shares), _as_codes(low.max() + span) - _as_codes(low.max()), _as_codes(low)
        with np.errstate(invalid="ignore", over="ignore"):  # Masked pixels may hold anything.
            shares -= low
            shares /= span
        return np.clip(shares, 0, 1, out=shares)


def _as_codes(values: np.ndarray) -> np.ndarray:
    """Scale 0..1 floats to 16-bit codes, undoing float32's rounding, so that they equal the integers they came from."""
    with np.errstate(invalid="ignore", over="ignore"):
        codes = values * 65535
        whole = np.rint(codes)
        return np.where(np.abs(codes - whole) <= codes * 2.0**-23, whole, codes)


def measure_extent(pixels: Pixels, team: Team) -> Extent:
    """Return the range of the valid pixels."""

    def measure(start: int, stop: int) -> Extent:
        data, valid = pixels.rows(start, stop)
        values = data.reshape(-1, pixels.channels) if valid is None else data[valid]
        if not len(values):
            return Extent(np.full(pixels.channels, np.inf), np.full(pixels.channels, -np.inf), True)
        is_rgb = pixels.color_space != "raw"
        channels = values.reshape(1, -1) if is_rgb else np.ascontiguousarray(values.T)
        widened = is_rgb and values.dtype.kind in "iu" and values.itemsize > 1 and not (values % 257).any()
        return Extent(channels.min(axis=1).astype(float), channels.max(axis=1).astype(float), widened)

    rows = int(np.prod(pixels.shape[:-1]))
    return reduce(Extent.union, team.split(measure, 0, rows, cost=pixels.shape[-1] * pixels.channels))


def known_scale(pixels: Pixels) -> Scale | None:
    """Return the scale if no look at the values is needed."""
    is_rgb = pixels.color_space != "raw"
    if pixels.value_range is not None:
        black, white = pixels.value_range
    elif is_rgb and pixels.data.dtype in (np.uint8, np.bool_):
        black, white = 0, 255 if pixels.data.dtype == np.uint8 else 1
    else:
        return None
    return Scale(np.full(pixels.channels, float(black)), float(white - black), is_rgb)


def scale_for(extent: Extent, dtype: np.dtype, is_rgb: bool) -> Scale:
    """Return the scale of data with this extent."""
    if np.isinf(extent.low).any():
        return Scale(np.zeros(3 if is_rgb else len(extent.low)), 1.0, is_rgb)
    if not is_rgb:
        return Scale(extent.low, float((extent.high - extent.low).max()) or 1.0, False)
    low, high = extent.low.min(), extent.high.max()
    for white, overshoot in WHITES.items():
        if (white == 1 and dtype.kind != "f") or (extent.widened and white != 65535):
            continue
        slack = 1 if dtype.kind == "u" else overshoot
        if high <= white * slack:
            if low >= -0.35 * min(white, 4 * max(high, 0) + 0.01):
                return Scale(np.zeros(3), float(white), True)
            break
    raise ValueError(
        f"RGB values from {low:g} to {high:g} fit no usual range: give value_range=(black, white), "
        'or color_space="raw" if they are not colours'
    )


def find_scale(pixels: Pixels, team: Team) -> Scale:
    """Return the scale of an image in memory."""
    is_rgb = pixels.color_space != "raw"
    return known_scale(pixels) or scale_for(measure_extent(pixels, team), pixels.data.dtype, is_rgb)
