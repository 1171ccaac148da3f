"""Heights from the network, for a block of a plane or of a volume."""

import math

import numpy as np

from tomato_seg.image.filters import blur
from tomato_seg.image.resize import resize
from tomato_seg.image.scale import RAW_SPAN
from tomato_seg.image.tiles import Tile
from tomato_seg.methods.peaks.lattice import Lattice, working_shape
from tomato_seg.methods.peaks.network import predict
from tomato_seg.runtime.threads import Team

f32 = np.float32

# By dimension: the widths of objects that are left as they are, and the width to which others are resampled.
AS_GIVEN = {2: (9, 42), 3: (11, 24)}
RESAMPLED = {2: (16, 28), 3: (14, 20)}
SIDES, MARGINS = {2: 640, 3: 256}, {2: 36, 3: 24}  # Of blocks, in working pixels.
LONGEST_STEP = 8  # Slices are never interpolated more finely than this.
THINNEST = 12  # A volume is seen from the side only if it is this many working pixels deep.
BATCH = 1 << 17  # Pixels that the network takes at once.
GLASS = 0.03  # A block of a photograph in which no colour varies by more than this share is empty.


def lattice_for(size: float, steps: tuple[float, ...]) -> Lattice:
    """Return the scale at which the network sees objects of this size best."""
    ndim = max(len(steps), 2)
    (smallest, largest), (enlarged, reduced) = AS_GIVEN[ndim], RESAMPLED[ndim]
    unit = max(size / enlarged, 0.5) if size < smallest else size / reduced if size > largest else 1.0
    return Lattice(tuple(min(step, LONGEST_STEP * unit) for step in steps), unit, MARGINS[ndim] * unit, SIDES[ndim])


def learned_heights(
    tile: Tile, colors: np.ndarray, lattice: Lattice, dark_objects: bool | None, sigma: float = 0
) -> np.ndarray:
    """Return heights from 0 to 1 in the objects, and NaN elsewhere. `colors` has one or three channels, first."""
    shape, is_missing = colors.shape[1:], np.isnan(colors[0])
    if is_missing.all():
        return np.full(tile.box.shape, np.nan, f32)
    colors = _filled(colors, is_missing, tile.team) if is_missing.any() else colors
    if _is_empty(colors):
        return np.full(tile.box.shape, np.nan, f32)
    colors = blur(colors, [0, *(sigma / step for step in lattice.steps)], tile.team)
    working = working_shape(shape, lattice.steps, lattice.unit)
    volume = resize(colors, working).reshape(len(colors), *(1, 1, *working)[-3:])
    maps = _from_each_side(volume, dark_objects, tile.team).reshape(2, *working)
    inside, heights = resize(maps, shape)[:, *tile.own]
    return np.where((inside > 0.5) & ~is_missing[tile.own], heights, f32(np.nan))


def _filled(colors: np.ndarray, is_missing: np.ndarray, team: Team) -> np.ndarray:
    """Return the colours with narrow gaps filled from their sides, and wide ones with the median."""
    near = blur(colors, [0, *[1.0] * is_missing.ndim], team)
    known = colors[:, ~is_missing]
    usual = np.median(known[:, :: known.shape[1] // 4096 + 1], axis=1).reshape(-1, *[1] * is_missing.ndim)
    return np.where(is_missing, np.where(np.isnan(near), usual, near), colors)


def _is_empty(colors: np.ndarray) -> bool:
    """Return whether a block is constant, or the bare glass of a slide."""
    if len(colors) == 3 and colors[0].flat[0] > RAW_SPAN / 2:
        colors, tolerance = resize(colors, [-(-size // 4) for size in colors.shape[1:]]), GLASS
    else:
        tolerance = 0
    return all(channel.min() >= (1 - tolerance) * channel.max() for channel in colors)


def _from_each_side(volume: np.ndarray, dark_objects: bool | None, team: Team) -> np.ndarray:
    """Return the mean of the network's maps over the slices across each axis, or the thinnest alone."""
    shape = volume.shape[1:]
    axes = (1, 2, 3) if min(shape) >= THINNEST else (1 + int(np.argmin(shape)),)
    total = np.zeros((2, *shape), f32)
    for axis in axes:
        planes, sums = np.moveaxis(volume, axis, 1), np.moveaxis(total, axis, 1)
        count = max(BATCH // math.prod(planes.shape[2:]), 1)

        def add(start: int, planes: np.ndarray = planes, sums: np.ndarray = sums, count: int = count) -> None:
            sums[:, start : start + count] += predict(planes[:, start : start + count], dark_objects)

        team.map(add, range(0, planes.shape[1], count))
    return total if len(axes) == 1 else np.divide(total, 3, out=total)
