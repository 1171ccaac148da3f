"""How stored values map to colours: which values mean black and white."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from tomato_seg.density.spread import Fence
from tomato_seg.image.bulk import MANY, RunSample, ordinary_range, sample_runs, whole_runs
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.tiles import Tile, Tiles

RAW_SPAN = 100.0  # Data that is not RGB is scaled so that its widest channel spans this, as lightness does.
# The usual values of white, each with how far the ringing of a resize may pass it.
WHITES = {1: 1.5, 255: 1.35, 1023: 1.1, 4095: 1.1, 16383: 1.1, 65535: 1.35}
STRAYS = 2e-4  # This share of RGB values may lie above white: hot pixels and glints.
MOST_LEVELS = 256
HUGE = 1e9  # Magnitudes from here on, with none in the three decades below, are fill values such as -2**31 or 1e20.


class Extent(NamedTuple):
    """The range of the valid pixels. Extents of tiles add up through `union`."""

    low: np.ndarray  # (2, channels): of all values, and of those that are not huge; inf if there are none
    high: np.ndarray
    counts: np.ndarray  # RGB only: values, fractions, non-multiples of 257, and those too high for each of `WHITES`
    levels: np.ndarray | None  # raw floats only: the distinct values, if there are few

    def union(self, other: "Extent") -> "Extent":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        levels = None if self.levels is None or other.levels is None else _few(np.append(self.levels, other.levels))
        return Extent(low, high, self.counts + other.counts, levels)


class Stretch(NamedTuple):
    """The colour of a band that is not RGB is `(share - start) * gain`. Ordinary values lie in 0..`RAW_SPAN`."""

    starts: np.ndarray
    gains: np.ndarray
    has_outliers: bool = False


class Scale(NamedTuple):
    """`low` means black in each channel, and `low + span` white."""

    low: np.ndarray
    span: float
    is_rgb: bool
    step: float = 0.0  # between the levels of floats that were once 8-bit integers
    stretch: Stretch | None = None  # by default, black is 0 and white is `RAW_SPAN` in every band

    @property
    def bands(self) -> Stretch:
        return self.stretch or Stretch(np.zeros(len(self.low)), np.full(len(self.low), RAW_SPAN))

    @property
    def units(self) -> np.ndarray:
        """The size of one unit of colour in each channel, in the units of a user's bandwidth or threshold."""
        return np.ones(3) if self.is_rgb else self.span / self.bands.gains

    @property
    def fence(self) -> Fence:
        """A box that holds every ordinary colour."""
        if self.is_rgb:
            return Fence(np.array([50.0, 0, 0]), 180.0)
        return Fence(np.full(len(self.low), RAW_SPAN / 2), RAW_SPAN / 2, -0.01, RAW_SPAN + 0.01)

    def shares(self, values: np.ndarray) -> np.ndarray:
        """Return channels-first `values` as float64 shares of white, in 0..1."""
        low = self.low.reshape(-1, *[1] * (values.ndim - 1))
        shares = values.astype(np.float64, order="C")
        span = np.float64(self.span)
        if values.dtype.kind == "f" and not (self.is_rgb or self.step) and low.min() >= 0 and low.max() + span <= 2:
            shares, span, low = _as_codes(shares), _as_codes(low.max() + span) - _as_codes(low.max()), _as_codes(low)
        with np.errstate(invalid="ignore", over="ignore"):  # Masked pixels may hold anything.
            shares -= low
            if self.step:  # Ties decide much, so undo the rounding that a change of unit has left.
                shares, span = np.rint(shares / self.step, out=shares), np.rint(span / self.step)
            shares /= span
        return np.clip(shares, 0, 1, out=shares)


def _as_codes(values: np.ndarray) -> np.ndarray:
    """Scale 0..1 floats to 16-bit codes, undoing float32's rounding, so that they equal the integers they came from."""
    with np.errstate(invalid="ignore", over="ignore"):
        codes = values * 65535
        whole = np.rint(codes)
        return np.where(np.abs(codes - whole) <= codes * 2.0**-23, whole, codes)


def measure_extent(tile: Tile, pixels: Pixels) -> Extent:
    """Return the range of the valid pixels."""

    def measure(start: int, stop: int) -> Extent:
        data, valid = pixels.rows(start, stop)
        values = data.reshape(-1, pixels.channels) if valid is None else data[valid]
        return _extent_of(values, pixels.color_space != "raw")

    rows = int(np.prod(pixels.shape[:-1]))
    return reduce(Extent.union, tile.team.split(measure, 0, rows, cost=pixels.shape[-1] * pixels.channels))


def measure_values(tile: Tile, pixels: Pixels) -> tuple[Extent, RunSample]:
    """Return the range of the valid pixels, and a sample of them."""
    return measure_extent(tile, pixels), sample_runs(tile, pixels)


def _extent_of(values: np.ndarray, is_rgb: bool) -> Extent:
    channels = values.reshape(1, -1) if is_rgb else np.ascontiguousarray(values.T)
    low, high = np.full((2, len(channels)), np.inf), np.full((2, len(channels)), -np.inf)
    if len(values):
        low[:], high[:] = channels.min(axis=1), channels.max(axis=1)
        if max(-low.min(), high.max()) >= HUGE:
            exact = channels.astype(np.float64)
            low[1] = exact.min(axis=1, initial=np.inf, where=np.abs(exact) < HUGE)
            high[1] = exact.max(axis=1, initial=-np.inf, where=np.abs(exact) < HUGE)
    if is_rgb:
        return Extent(low, high, _count_kinds(values, high.max()), None)
    is_coarse = (
        values.dtype.kind == "f" and values.itemsize < 8 and _few(values[:: len(values) // 1000 + 1]) is not None
    )
    return Extent(low, high, np.zeros(0, int), _few(values) if is_coarse else None)


def _few(values: np.ndarray) -> np.ndarray | None:
    levels = np.unique(values)
    return levels if len(levels) <= MOST_LEVELS else None


def _step(levels: np.ndarray | None) -> float:
    """Return the step of which the levels are multiples but for their rounding, or 0 if there is none."""
    if levels is None or len(levels) < 2:
        return 0.0
    rises = levels.astype(np.float64) - np.float64(levels[0])
    codes = np.append(0, np.rint(np.diff(rises) / np.diff(rises).min()).cumsum())
    step = rises[-1] / codes[-1]
    is_even = np.abs(rises - codes * step).max() <= 4 * np.finfo(levels.dtype).eps * np.abs(rises + levels[0]).max()
    return float(step) if is_even and codes[-1] < MOST_LEVELS else 0.0


def _count_kinds(values: np.ndarray, high: float) -> np.ndarray:
    is_float = values.dtype.kind == "f"
    fractions = np.count_nonzero(values != np.rint(values)) if is_float else 0
    odd = values.size if fractions or values.itemsize == 1 else np.count_nonzero(values % 257)
    limits = (white * (1 if values.dtype.kind == "u" else overshoot) for white, overshoot in WHITES.items())
    above = (np.count_nonzero(values > limit) if high > limit else 0 for limit in limits)
    return np.array([values.size, fractions, odd, *above])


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


def scale_for(extent: Extent, layout: Pixels) -> Scale:
    """Return the scale of data with this extent."""
    if known := known_scale(layout):
        return known
    is_rgb = layout.color_space != "raw"
    if np.isinf(extent.low[0]).any():
        return Scale(np.zeros(3 if is_rgb else extent.low.shape[1]), 1.0, is_rgb)
    if not is_rgb:
        spans, largest = extent.high - extent.low, np.abs([extent.low[1], extent.high[1]]).max()
        is_far = largest < max(HUGE / 1e3, spans[0].max() / 1e9)
        has_fill = spans[1].min() >= 0 and spans[1].max() > 0 and is_far
        return Scale(extent.low[int(has_fill)], float(spans[int(has_fill)].max()) or 1.0, False, _step(extent.levels))
    low, high = extent.low[0, 0], extent.high[0, 0]
    total, fractions, odd, *above = extent.counts
    for white, strays in zip(WHITES, above, strict=True):
        is_unit = fractions > 0 or strays == 0
        if strays > STRAYS * total or (white == 1 and not is_unit) or (odd == 0 and white != 65535):
            continue
        # Fractions that pass 1 but stay under 8 are a bright 0..1 image rather than a black 0..255 one.
        if low >= -0.35 * min(white, 4 * max(high, 0) + 0.01) and not (white == 255 and fractions and high < 8):
            return Scale(np.zeros(3), float(white), True)
        break
    raise ValueError(
        f"RGB values from {low:g} to {high:g} fit no usual range: give value_range=(black, white), "
        'or color_space="raw" if they are not colours'
    )


def find_scale(tiles: Tiles) -> Scale:
    """Return the values that mean black and white in an image."""
    if known := known_scale(tiles.layout):
        return known
    if tiles.layout.color_space == "raw":
        return scale_for(reduce(Extent.union, tiles.gather(measure_extent, tiles.pixels)), tiles.layout)
    extents, samples = zip(*tiles.gather(measure_values, tiles.pixels), strict=True)
    extent, runs = reduce(Extent.union, extents), whole_runs(samples, tiles.shape)
    if runs is not None:  # A fill value or a few hot pixels must not set white.
        low, high = ordinary_range(np.hstack(list(runs), dtype=np.float64), MANY)
        if extent.low[0, 0] < low or extent.high[0, 0] > high:
            extent = _extent_of(runs[(runs >= np.float64(low)) & (runs <= np.float64(high))], is_rgb=True)
    scale = scale_for(extent, tiles.layout)
    return scale._replace(span=tiles.steady.highest("white", scale.span))  # A scene that fades keeps its white.
