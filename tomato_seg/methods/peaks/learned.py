"""Heights from the network, for a block of a plane or of a volume."""

from typing import NamedTuple

import numpy as np

from tomato_seg.image.filters import blur
from tomato_seg.image.resize import resize
from tomato_seg.image.tiles import Tile
from tomato_seg.methods.peaks.lattice import Lattice, working_shape
from tomato_seg.methods.peaks.volumes import from_three_sides, slice_by_slice, without_glare
from tomato_seg.runtime.threads import Team

f32 = np.float32

# By dimension: the widths of objects that are left as they are, and the width to which others are resampled.
AS_GIVEN = {2: (9, 42), 3: (16, 26)}
RESAMPLED = {2: (16, 28), 3: (18, 22)}
SIDES, MARGINS = {2: 640, 3: 256}, {2: 36, 3: 24}  # Of blocks, in working pixels.
WIDEST = 1024  # In stored pixels, so that a much reduced image still has a block for each thread;
NARROWEST = 200  # but no block is cut to fewer working pixels than this.
LONGEST_STEP = 8  # Slices are never interpolated more finely than this.
THINNEST = 12  # A volume is seen from the side only if it is this many working pixels deep.
INSIDE, INSIDE_VOLUME = 0.53, 0.48  # The chance at which an object begins.
FILL = 8  # A fill has its one value in at least this many pixels of a sample.
GLASS = 0.03  # A block of a photograph in which no colour varies by more than this share is empty.


class Hints(NamedTuple):
    """What is known of an image beside its pixels."""

    dark_objects: bool | None
    black: float | None = None  # the colour of no light, if it is a photograph
    flatness: float = 1  # of the objects in a volume

    def is_glass(self, low: float, high: float) -> bool:
        """Return whether colours in this range are only noise and compression, as on a slide's bare glass."""
        return self.black is not None and high - low <= GLASS * (high - self.black)


def lattice_for(size: float, shape: tuple[int, ...], steps: tuple[float, ...]) -> Lattice:
    """Return the scale at which the network sees objects of this size best. A single slice counts as a plane."""
    ndim = 3 if len(shape) == 3 and min(shape) > 1 else 2
    (smallest, largest), (enlarged, reduced) = AS_GIVEN[ndim], RESAMPLED[ndim]
    unit = max(size / enlarged, 0.5) if size < smallest else size / reduced if size > largest else 1.0
    steps = tuple(
        min(step, LONGEST_STEP * unit) if count > 1 else unit for step, count in zip(steps, shape, strict=True)
    )
    side = min(SIDES[ndim], max(WIDEST / unit, NARROWEST))
    return Lattice(size, steps, unit, MARGINS[ndim] * unit, round(side))


def is_seen_from_each_side(shape: tuple[int, ...], lattice: Lattice) -> bool:
    return len(shape) == 3 and min(working_shape(shape, lattice.steps, lattice.unit)) >= THINNEST


def learned_heights(tile: Tile, colors: np.ndarray, lattice: Lattice, hints: Hints, sigma: float = 0) -> np.ndarray:
    """Return heights from 0 to 1 in the objects, and NaN elsewhere. `colors` has one or three channels, first."""
    colors = np.ascontiguousarray(colors)
    shape, is_missing = colors.shape[1:], np.isnan(colors[0])
    if is_missing.all():
        return np.full(tile.box.shape, np.nan, f32)
    colors = _filled(colors, is_missing, tile.team) if is_missing.any() else colors
    varying = [channel for channel in colors if channel.min() < channel.max()]
    if not varying or _is_glass(colors, hints):
        return np.full(tile.box.shape, np.nan, f32)
    if len(varying) == 1:  # One stain that was saved in one colour.
        colors = varying[0][None]
    colors = _with_fills_near(colors)
    colors = blur(colors, [0, *(sigma / step for step in lattice.steps)], tile.team)
    working = working_shape(shape, lattice.steps, lattice.unit)
    volume = resize(colors, working).reshape(len(colors), *(1, 1, *working)[-3:])
    if is_seen_from_each_side(shape, lattice):
        sharp = without_glare(volume, lattice.size / lattice.unit, hints.flatness, tile.team)
        maps, level = from_three_sides(sharp, hints.dark_objects, tile.team), INSIDE_VOLUME
    else:
        maps, level = slice_by_slice(volume, int(np.argmin(volume.shape[1:])), hints.dark_objects, tile.team), INSIDE
    chance, heights = resize(maps.reshape(2, *working), shape)[:, *tile.own]
    return np.where((chance > level) & ~is_missing[tile.own], heights, f32(np.nan))


def _filled(colors: np.ndarray, is_missing: np.ndarray, team: Team) -> np.ndarray:
    """Return the colours with narrow gaps filled from their sides, and wide ones with the median."""
    near = blur(colors, [0, *[1.0] * is_missing.ndim], team)
    known = colors[:, ~is_missing]
    usual = np.median(known[:, :: known.shape[1] // 4096 + 1], axis=1).reshape(-1, *[1] * is_missing.ndim)
    return np.where(is_missing, np.where(np.isnan(near), usual, near), colors)


def _with_fills_near(colors: np.ndarray) -> np.ndarray:
    """Move a lone value far beyond all others closer to them. A scale bar or a fill would outshine its neighbours."""
    sample = colors[..., ::3, ::3].ravel()
    is_low, is_high = sample == sample.min(), sample == sample.max()
    if max(np.count_nonzero(is_low), np.count_nonzero(is_high)) < FILL or not len(rest := sample[~(is_low | is_high)]):
        return colors
    low, high = rest.min(), rest.max()
    return colors.clip(2 * low - high, 2 * high - low) if low < high else colors


def _is_glass(colors: np.ndarray, hints: Hints) -> bool:
    shape = [-(-size // 4) for size in colors.shape[1:]]
    means = (resize(channel, shape) for channel in colors)
    return hints.black is not None and all(hints.is_glass(one.min(), one.max()) for one in means)
