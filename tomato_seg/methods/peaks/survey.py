"""The global stage: a recipe for the whole image, from an overview and a few samples of bounded size."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tomato_seg.image.filters import blur
from tomato_seg.image.method import Options
from tomato_seg.methods.peaks.cells import cell_means, cell_shape, coarser
from tomato_seg.methods.peaks.levels import with_levels
from tomato_seg.methods.peaks.padding import find_padding, without_padding
from tomato_seg.methods.peaks.recipe import FAINTEST, FAINTEST_STAIN, Recipe, rounded
from tomato_seg.methods.peaks.size import size_of_blobs, size_of_shapes
from tomato_seg.methods.peaks.summaries import known
from tomato_seg.runtime.threads import Team

SAMPLE = 1 << 20  # Values in a sample, at most.
OVERVIEW = 1 << 16
ZOOM = 3  # Each sample's cells are this much wider than the last one's.
ACROSS = 5  # A sample can speak for objects that fit this many times across it.
LARGEST = 100_000  # Object size.
FULL = 0.9  # A mask that covers more than this outlines no objects.

Box = tuple[slice, ...]
# Returns `cell_means` of the brightness in a box, with cells of the given shape that start at its corner.
Reader = Callable[[Box, tuple[int, ...]], np.ndarray]


class Sample(NamedTuple):
    values: np.ndarray
    steps: tuple[float, ...]
    widest: float  # the largest object size that it can speak for


def survey(
    read: Reader,
    shape: tuple[int, ...],
    spacing: Sequence[float],
    options: Options,
    team: Team,
    *,
    is_selected: bool,
    is_rgb: bool,
) -> Recipe:
    """Return the recipe for an image that need not be in memory. `is_selected` says that it has a user's mask."""
    if options.object_size is not None and not 1 <= options.object_size <= LARGEST:
        raise ValueError(f"object_size must be from 1 to {LARGEST} pixels, not {options.object_size!r}")
    steps = tuple(size / min(spacing) for size in spacing)
    sample_at = _sampler(read, shape, steps, team)

    def samples() -> Iterator[Sample]:
        return map(sample_at, range(64))

    recipe = Recipe(0, steps, faintest=FAINTEST_STAIN if is_rgb and options.dark_objects else FAINTEST)
    recipe = _choose_foreground(recipe, sample_at(0).values, is_selected, options.height)
    if recipe.foreground == "threshold" and not math.isnan(padding := find_padding(sample_at(0).values)):
        recipe = recipe._replace(padding=padding)
        sample_at = _sampler(lambda box, cell: without_padding(read(box, cell), padding), shape, steps, team)
    if options.object_size is None:
        sizes = ((rounded(min(_measure_size(recipe, sample, team), LARGEST)), sample) for sample in samples())
        size = next(size for size, sample in sizes if size <= sample.widest)
    else:
        size = float(options.object_size)
    recipe = recipe._replace(size=size)
    if recipe.foreground != "binary":
        # This sample depends on the size alone, so that giving the size that was found repeats the result.
        sample = next(sample for sample in samples() if size <= sample.widest)
        # Blocks stay small beside the sample, or the outline of one large object would pass for noise.
        small = recipe._replace(steps=sample.steps, sigma=max(coarser(sample.steps, sample.values.shape)) / 60)
        recipe = with_levels(small.reduced, cell_means(sample.values, small.block, team), team)._replace(steps=steps)
    return recipe.with_sigma(options.sigma)


def _choose_foreground(recipe: Recipe, values: np.ndarray, is_selected: bool, height: str) -> Recipe:
    """Return the recipe with its kind of foreground, and the height that suits it if none is given."""
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if is_selected:
        recipe = recipe._replace(foreground="mask")
        suited = "distance" if not low < high else "intensity" if _is_full(values) else "both"
    elif low < high and not ((values > low) & (values < high)).any():
        recipe = recipe._replace(foreground="binary", ground=float(low + high) / 2, contrast=float(high - low) / 2)
        suited = "distance"
    else:
        suited = "both"
    return recipe._replace(height=suited if height == "auto" else height)


def _is_full(values: np.ndarray) -> bool:
    return len(known(values)) > FULL * values.size


def _measure_size(recipe: Recipe, sample: Sample, team: Team) -> float:
    values = sample.values
    if recipe.foreground == "binary":
        return size_of_shapes(values > recipe.ground, sample.steps, team)
    if recipe.foreground == "mask" and (recipe.height == "distance" or not _is_full(values)):
        return size_of_shapes(values == values, sample.steps, team)
    return size_of_blobs(values, recipe._replace(steps=sample.steps), team)


def _sampler(read: Reader, shape: tuple[int, ...], steps: tuple[float, ...], team: Team) -> Callable[[int], Sample]:
    """Return a function from a zoom to a sample. Higher zooms are wider and coarser, up to the whole image."""
    whole = tuple(slice(0, size) for size in shape)

    @cache
    def detail() -> tuple[np.ndarray, tuple[int, ...]]:
        width = 1.0
        while math.prod(-(-size // n) for size, n in zip(shape, cell_shape(width, steps), strict=True)) > OVERVIEW:
            width *= 1.25
        cell = cell_shape(width, steps)
        overview = read(whole, cell)
        # The root lets many objects outweigh one bright speck.
        return np.sqrt(np.nan_to_num(np.abs(overview - blur(overview, [1.5] * len(shape), team)))), cell

    @cache
    def sample_at(zoom: int) -> Sample:
        cell = cell_shape(ZOOM**zoom, steps)
        lengths = coarser(steps, cell)
        counts = _cube([-(-size // width) for size, width in zip(shape, cell, strict=True)], lengths)
        extent = tuple(min(count * width, size) for count, width, size in zip(counts, cell, shape, strict=True))
        if extent == shape:
            return Sample(read(whole, cell), lengths, math.inf)
        return Sample(read(_busiest(*detail(), extent, shape), cell), lengths, max(coarser(steps, extent)) / ACROSS)

    return sample_at


def _cube(counts: list[int], lengths: Sequence[float]) -> list[int]:
    """Shorten the longest side of a box until it holds no more than a sample."""
    while math.prod(counts) > SAMPLE:
        axis = max(range(len(counts)), key=lambda axis: (counts[axis] - 1) * lengths[axis])
        counts[axis] = counts[axis] * 7 // 8
    return counts


def _busiest(detail: np.ndarray, cell: Sequence[int], extent: Sequence[int], shape: Sequence[int]) -> Box:
    """Return the box of this extent that holds most of the `detail`, which has one value for each cell."""
    for axis, (width, size) in enumerate(zip(cell, extent, strict=True)):
        detail = np.lib.stride_tricks.sliding_window_view(detail, max(size // width, 1), axis).sum(axis=-1)
    corner = np.minimum(np.multiply(np.unravel_index(detail.argmax(), detail.shape), cell), np.subtract(shape, extent))
    return tuple(map(slice, corner.tolist(), (corner + extent).tolist()))
