"""The pipeline: colours, the objects' size, heights from the network or within a given foreground, core."""

import math
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.image.colors import load_colors
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Defaults, Options
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import RAW_SPAN, Scale, find_scale
from tomato_seg.image.sweep import PixelGraph
from tomato_seg.image.tiles import About, HeightTile, Local, Tile, Tiles
from tomato_seg.methods.peaks import PEAKS
from tomato_seg.methods.peaks.learned import Hints, is_seen_from_each_side, lattice_for, learned_heights
from tomato_seg.methods.peaks.samples import Samples
from tomato_seg.methods.peaks.shapes import Recipe, shape_heights, size_of_shapes, with_levels
from tomato_seg.methods.peaks.size import survey
from tomato_seg.methods.peaks.two_levels import find_threshold
from tomato_seg.methods.peaks.volumes import flatness

WINDOW = 3
LARGEST = 100_000  # Object size.
FULL = 0.9  # A foreground that covers more than this outlines no objects.
CUT, VOLUME_CUT = (0.3, 0.54), (0.08, 0.5)  # `tau` and `min_score` for the network's heights,
LOG_TAU = 0.03  # and `tau` for the logarithmic ones.
SMALLEST_SHARE, LOG_SMALLEST_SHARE = 0.02, 0.1  # The smallest object, as a share of the box around a typical one.


class Heights(NamedTuple):
    values: Local
    used: dict[str, Any]  # the options that would give them
    defaults: Defaults


def build(tiles: Tiles, options: Options) -> Any:
    """Return the hierarchy of the objects in an image."""
    if options.object_size is not None and not 1 <= options.object_size <= LARGEST:
        raise ValueError(f"object_size must be from 1 to {LARGEST} pixels, not {options.object_size!r}")
    with tiles.progress.part(0, 0.1):
        scale = find_scale(tiles)
        colors, hints = (
            tiles.map(_colors, tiles.pixels, scale),
            Hints(options.dark_objects, _black(scale, tiles.layout)),
        )
        samples = Samples(tiles, colors)
        foreground = _given_foreground(tiles, colors, samples, options.foreground, hints)
    with tiles.progress.part(0.1, 0.8):
        if foreground is not None:
            # A given foreground is kept whole, whereas the network lets specks through.
            heights = _within(tiles, colors, foreground, options.object_size, options, "merge")
        elif options.height == "auto":
            heights = _learned(tiles, colors, samples, options.object_size, hints, options.sigma or 0.0)
        else:
            found = _learned(tiles, colors, samples, options.object_size, hints, 0.0)
            foreground = tiles.map(_is_known, found.values)
            heights = _within(tiles, colors, foreground, found.used["object_size"], options, "discard")
    window = options.window or WINDOW
    used = heights.used | {"dark_objects": options.dark_objects, "window": window}
    about = About(PEAKS, used, heights.defaults, is_log=heights.defaults.min_score is None)
    with tiles.progress.part(0.8, 1):
        return tiles.cluster(tiles.map(_on_grid, heights.values, colors, window), PixelGraph(window), about)


def _given_foreground(tiles: Tiles, colors: Local, samples: Samples, given: Any, hints: Hints) -> Local:
    """Return the option, or the objects of an image that has only two levels, or else None."""
    if given is not None:
        return tiles.map(_is_set, tiles.aligned("foreground", given))
    threshold = find_threshold(samples[0].values, tiles.layout.data.dtype == bool, hints)
    return None if threshold is None else tiles.map(_is_beyond, colors, *threshold)


def _learned(tiles: Tiles, colors: Local, samples: Samples, size: float | None, hints: Hints, sigma: float) -> Heights:
    ready = None
    if size is None:
        size, ready = survey(samples, hints, tiles.team)
        size = tiles.steady.median("size", size)
    steps = samples.steps
    if len(steps) == 3:
        hints = hints._replace(flatness=flatness(samples.wide_enough(size), size, tiles.team))
        steps = (hints.flatness * steps[0], *steps[1:])
    lattice = lattice_for(size, tiles.shape, steps)
    if ready is None or sigma or lattice.unit != 1:
        values = lattice.map(tiles, learned_heights, colors, hints, sigma)
    else:
        values = tiles.aligned("heights", ready)
    tau, score = VOLUME_CUT if is_seen_from_each_side(tiles.shape, lattice) else CUT
    defaults = Defaults(tau, _min_size(SMALLEST_SHARE, size, tiles.shape, steps), min_score=score)
    return Heights(values, {"object_size": float(size), "sigma": sigma, "height": "auto"}, defaults)


def _within(
    tiles: Tiles, colors: Local, foreground: Local, size: float | None, options: Options, small: str
) -> Heights:
    brightness, height, team = tiles.map(_brightness, colors, foreground), options.height, tiles.team
    samples = Samples(tiles, brightness)
    first = samples[0].values
    is_flat = not np.fmin.reduce(first, axis=None) < np.fmax.reduce(first, axis=None)
    is_full = np.count_nonzero(first == first) > FULL * first.size
    if height == "auto":
        height = "distance" if is_flat else "intensity" if is_full else "both"
    if size is None:
        has_outlines = height == "distance" or not is_full
        size = (
            size_of_shapes(samples, team) if has_outlines else survey(samples, Hints(options.dark_objects), team).size
        )
        size = tiles.steady.median("size", size)
    recipe = Recipe(float(size), height, options.sigma or 0.0)
    if height != "distance":
        recipe = with_levels(recipe, samples.wide_enough(size), options.dark_objects, options.sigma, team)
    values = recipe.lattice(samples.steps).map(tiles, shape_heights, brightness, recipe)
    defaults = Defaults(LOG_TAU, _min_size(LOG_SMALLEST_SHARE, size, tiles.shape, samples.steps), small)
    return Heights(values, {"object_size": recipe.size, "sigma": recipe.sigma, "height": height}, defaults)


def _min_size(share: float, size: float, shape: tuple[int, ...], steps: tuple[float, ...]) -> int:
    box = math.prod(min(max(size / step, 1), length) for step, length in zip(steps, shape, strict=True))
    return max(round(share * box), min(3, math.prod(shape)))


def _colors(tile: Tile, pixels: Pixels, scale: Scale) -> np.ndarray:
    """Return red, green and blue, or else the mean of the channels, on a first axis: 0 to 100, and NaN for gaps."""
    # Luv's lightness would all but hide a blue stain, so colours are taken as they are stored.
    colors = load_colors(pixels, scale._replace(is_rgb=False), Grid.plain(pixels.shape), tile.team)
    colors = colors.reshape(-1, *pixels.shape)
    if pixels.valid is not None:
        colors[:, ~pixels.valid] = np.nan
    return _mean(colors)[None] if not scale.is_rgb else colors[::-1] if pixels.color_space == "bgr" else colors


def _black(scale: Scale, layout: Pixels) -> float | None:
    """Return the colour of no light in a photograph. Deeper grey data may have a faint signal on a high offset."""
    is_photograph = scale.is_rgb or (layout.data.dtype == np.uint8 and layout.channels == 1)
    return -RAW_SPAN * float(scale.low[0]) / scale.span if is_photograph else None


def _mean(colors: np.ndarray) -> np.ndarray:
    return colors[0] if len(colors) == 1 else sum(colors[1:], colors[0]) / np.float32(len(colors))


def _is_set(tile: Tile, foreground: np.ndarray) -> np.ndarray:
    return np.abs(np.ma.filled(foreground, 0)) > 0


def _is_known(tile: Tile, heights: np.ndarray) -> np.ndarray:
    return heights == heights


def _is_beyond(tile: Tile, colors: np.ndarray, level: float, is_dark: bool) -> np.ndarray:
    return _mean(colors) < level if is_dark else _mean(colors) > level


def _brightness(tile: Tile, colors: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    return np.where(foreground, _mean(colors), np.float32(np.nan))[None]


def _on_grid(tile: Tile, heights: np.ndarray, colors: np.ndarray, window: int) -> HeightTile:
    """Return the heights as the sweep takes them, with the brightness by which small objects may merge."""
    grid = Grid.around(tile.box.shape, [window // 2] * heights.ndim)
    flat, brightness = grid.framed(np.nan, np.float32), grid.framed(VOID, np.float32, 1)
    own_heights, own_colors = heights[tile.own], colors[:, *tile.own]

    def copy(start: int, stop: int) -> None:
        end = grid.stop if stop == len(own_heights) else grid.start + stop * grid.steps[0]
        padded = slice(grid.start + start * grid.steps[0], end)  # The threads share the first touch of the pages.
        flat[padded], brightness[:, padded] = np.nan, VOID
        grid.view(flat)[start:stop] = own_heights[start:stop]
        np.fmin(_mean(own_colors[:, start:stop]), VOID, out=grid.view(brightness)[0, start:stop])

    tile.team.split(copy, 0, len(own_heights), cost=own_heights[0].size / 8)
    return HeightTile(flat, brightness, grid, tile.box)
