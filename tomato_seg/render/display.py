"""How any image is shown on a screen."""

from typing import NamedTuple

import numpy as np

from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import find_scale
from tomato_seg.runtime.threads import Team

_STRETCH_PERCENTILES = (0.5, 99.5)  # Hot pixels and clouds must not darken everything else.
_STRETCH_SAMPLES = 100_000
_SHOWN_CHANNELS = {1: [0, 0, 0], 2: [1, 0, 1]}  # Grey; green and magenta.


class Display(NamedTuple):
    """Which channels are red, green and blue, and the values of each that are black and white."""

    channels: list[int]
    black: np.ndarray
    white: np.ndarray

    def to_rgb(self, values: np.ndarray) -> np.ndarray:
        """Return channels-last `values` as uint8 RGB; NaN is black."""
        if values.dtype == np.uint8 and not self.black.any() and (self.white == 255).all():
            if self.channels == [0, 1, 2] and values.shape[-1] == 3:
                return values
            return np.stack([values[..., channel] for channel in self.channels], axis=-1)
        # A plane at a time, since NumPy is slow along a short last axis; and grey only once.
        ranges = list(zip(self.channels, self.black, self.white, strict=True))
        planes = {channel: _levels(values[..., channel], black, white) for channel, black, white in set(ranges)}
        return np.stack([planes[channel] for channel in self.channels], axis=-1)


def _levels(values: np.ndarray, black: float, white: float) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):  # Masked pixels may hold anything.
        levels = np.subtract(values, black, dtype=np.float64)
        levels *= 255 / (white - black)
    np.fmax(levels, 0, out=levels).clip(max=255, out=levels)
    return np.rint(levels, out=levels).astype(np.uint8)


def find_display(pixels: Pixels, team: Team) -> Display:
    """Show colours and 8-bit grey as they are, and stretch anything else: its first three bands, if it has more."""
    channels = [2, 1, 0] if pixels.color_space == "bgr" else _SHOWN_CHANNELS.get(pixels.channels, [0, 1, 2])
    if pixels.color_space != "raw" or pixels.value_range is not None:
        scale = find_scale(OneTile(pixels, team))
        return Display(channels, np.full(3, scale.low[0]), np.full(3, scale.low[0] + scale.span))
    if pixels.channels == 1 and pixels.data.dtype == np.uint8:
        return Display(channels, np.zeros(3), np.full(3, 255.0))
    sample = _sample(pixels)[:, :3].astype(np.float64)
    if not len(sample):
        return Display(channels, np.zeros(3), np.ones(3))
    black, white = np.percentile(sample, _STRETCH_PERCENTILES, axis=0)
    is_sparse = black == white
    black, white = np.where(is_sparse, sample.min(axis=0), black), np.where(is_sparse, sample.max(axis=0), white)
    white = np.where(white > black, white, np.nextafter(black + 1, np.inf))
    return Display(channels, black[channels], white[channels])


def _sample(pixels: Pixels) -> np.ndarray:
    count = int(np.prod(pixels.shape)) if pixels.valid is None else np.count_nonzero(pixels.valid)
    picks = np.linspace(0, count - 1, min(count, _STRETCH_SAMPLES)).astype(np.intp)
    if pixels.valid is not None:
        picks = np.flatnonzero(pixels.valid)[picks]
    return pixels.data[np.unravel_index(picks, pixels.shape)]
