"""Heights from the network, for a block of a plane or of a volume."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.image.filters import blur
from tomato_seg.image.resize import resize
from tomato_seg.image.tiles import Tile
from tomato_seg.methods.peaks.lattice import Lattice, working_shape
from tomato_seg.methods.peaks.network import predict
from tomato_seg.runtime.threads import Team

f32 = np.float32

# By dimension: the widths of objects that are left as they are, and the width to which others are resampled.
AS_GIVEN = {2: (9, 42), 3: (16, 26)}
RESAMPLED = {2: (16, 28), 3: (18, 22)}
SIDES, MARGINS = {2: 640, 3: 256}, {2: 36, 3: 24}  # Of blocks, in working pixels.
LONGEST_STEP = 8  # Slices are never interpolated more finely than this.
THINNEST = 12  # A volume is seen from the side only if it is this many working pixels deep.
BATCH = 1 << 17  # Pixels that the network takes at once.
GLASS = 0.03  # A block of a photograph in which no colour varies by more than this share is empty.


class Hints(NamedTuple):
    """What is known of an image beside its pixels."""

    dark_objects: bool | None
    black: float | None = None  # the colour of no light, if it is a photograph

    def is_glass(self, low: float, high: float) -> bool:
        """Return whether colours in this range are only noise and compression, as on a slide's bare glass."""
        return self.black is not None and high - low <= GLASS * (high - self.black)


def lattice_for(size: float, steps: tuple[float, ...]) -> Lattice:
    """Return the scale at which the network sees objects of this size best."""
    ndim = max(len(steps), 2)
    (smallest, largest), (enlarged, reduced) = AS_GIVEN[ndim], RESAMPLED[ndim]
    unit = max(size / enlarged, 0.5) if size < smallest else size / reduced if size > largest else 1.0
    return Lattice(tuple(min(step, LONGEST_STEP * unit) for step in steps), unit, MARGINS[ndim] * unit, SIDES[ndim])


def is_seen_from_each_side(shape: tuple[int, ...], lattice: Lattice) -> bool:
    return len(shape) == 3 and min(working_shape(shape, lattice.steps, lattice.unit)) >= THINNEST


def learned_heights(tile: Tile, colors: np.ndarray, lattice: Lattice, hints: Hints, sigma: float = 0) -> np.ndarray:
    """Return heights from 0 to 1 in the objects, and NaN elsewhere. `colors` has one or three channels, first."""
    shape, is_missing = colors.shape[1:], np.isnan(colors[0])
    if is_missing.all():
        return np.full(tile.box.shape, np.nan, f32)
    colors = _filled(colors, is_missing, tile.team) if is_missing.any() else colors
    varying = [channel for channel in colors if channel.min() < channel.max()]
    if not varying or _is_glass(colors, hints):
        return np.full(tile.box.shape, np.nan, f32)
    if len(varying) == 1:  # One stain that was saved in one colour.
        colors = varying[0][None]
    colors = blur(colors, [0, *(sigma / step for step in lattice.steps)], tile.team)
    working = working_shape(shape, lattice.steps, lattice.unit)
    volume = resize(colors, working).reshape(len(colors), *(1, 1, *working)[-3:])
    maps = _from_each_side(volume, hints.dark_objects, tile.team).reshape(2, *working)
    inside, heights = resize(maps, shape)[:, *tile.own]
    return np.where((inside > 0.5) & ~is_missing[tile.own], heights, f32(np.nan))


def _filled(colors: np.ndarray, is_missing: np.ndarray, team: Team) -> np.ndarray:
    """Return the colours with narrow gaps filled from their sides, and wide ones with the median."""
    near = blur(colors, [0, *[1.0] * is_missing.ndim], team)
    known = colors[:, ~is_missing]
    usual = np.median(known[:, :: known.shape[1] // 4096 + 1], axis=1).reshape(-1, *[1] * is_missing.ndim)
    return np.where(is_missing, np.where(np.isnan(near), usual, near), colors)


def _is_glass(colors: np.ndarray, hints: Hints) -> bool:
    shape = [-(-size // 4) for size in colors.shape[1:]]
    means = (resize(channel, shape) for channel in colors)
    return hints.black is not None and all(hints.is_glass(one.min(), one.max()) for one in means)


def _from_each_side(volume: np.ndarray, dark_objects: bool | None, team: Team) -> np.ndarray:
    """Return the network's maps for the slices across all three axes, or across the thinnest alone.

    They are multiplied, since one view takes the glare above a nucleus for an object, and the top of one for a peak.
    """
    shape = volume.shape[1:]
    axes = (1, 2, 3) if min(shape) >= THINNEST else (1 + int(np.argmin(shape)),)
    product = np.ones((2, *shape), f32)
    for axis in axes:
        planes, maps = np.moveaxis(volume, axis, 1), np.moveaxis(product, axis, 1)
        count = max(BATCH // math.prod(planes.shape[2:]), 1)

        def multiply(start: int, planes: np.ndarray = planes, maps: np.ndarray = maps, count: int = count) -> None:
            maps[:, start : start + count] *= predict(planes[:, start : start + count], dark_objects)

        team.map(multiply, range(0, planes.shape[1], count))
    if len(axes) == 3:
        product[0], product[1] = np.sqrt(product[0]), blur(np.cbrt(product[1]), [1.0] * 3, team)
    return product
