"""How wide a typical object is, by the network's own account."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.pixels import as_pixels
from tomato_seg.image.resize import resize
from tomato_seg.image.runs import Runs
from tomato_seg.methods.peaks.lattice import working_shape
from tomato_seg.methods.peaks.learned import Hints, lattice_for, learned_heights
from tomato_seg.methods.peaks.samples import Sample, Samples, rounded
from tomato_seg.runtime.threads import Team

UNKNOWN = 20.0  # The size where there is nothing to measure.
CORE, SURE = 0.5, 0.78  # The heights above which lie the inner half of an object, and the peak of a sure one.
SPECK = 5  # Smaller cores than this do not count against a level.
LEVELS = 3
PLANES = 5  # Of a volume.
SIDE = 320  # Blocks that serve only the survey are small, so that many threads share them.
SPREAD = 3  # The size is at most this many times that of the small objects, so that these stay visible.
CLEAR = 0.5  # A level is trusted if it is sure of this share of its objects.
SHARP = 0.08  # With ten pixels to an object, an outline bends by this share of the range at least.


class Survey(NamedTuple):
    size: float
    heights: np.ndarray | None  # of the whole image as it is, if the survey had to find them


def survey(samples: Samples, hints: Hints, team: Team) -> Survey:
    """Look at the image as it is, and from further away only if that shows no clear objects. Many outweigh a few."""
    size, best, kept = UNKNOWN, 0.0, None
    for level in range(LEVELS):
        sample = samples[level]
        if level and max(sample.values.shape[1:]) < 12:
            break
        planes = _planes(sample)
        is_kept = level == 0 and sample.is_whole and len(planes) == 1 and min(planes[0].steps) == 1
        heights = [_heights(plane, hints, is_kept, team) for plane in planes]
        kept = heights[0].reshape(sample.values.shape[1:]) if is_kept else kept
        widths, clarity = _sure_widths(heights)
        if (evidence := clarity * len(widths)) > best:
            small, typical = _quantiles(widths, 0.2, 0.5) * math.sqrt(math.prod(planes[0].steps))
            if level == 0 or _has_outlines(sample, typical):
                size, best = rounded(min(typical, SPREAD * small)), evidence
                if clarity >= CLEAR:
                    break
    return Survey(size, kept)


def _quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """Equal to `np.quantile`, whose overhead shows on a small image."""
    return np.interp(np.multiply(shares, len(values) - 1), np.arange(len(values)), np.sort(values))


def _has_outlines(sample: Sample, size: float) -> bool:
    """Return whether there is more than smooth lighting. From afar, the hump of a vignette looks like an object."""
    shape = tuple(map(min, working_shape(sample.values.shape[1:], sample.steps, size / 10), sample.values.shape[1:]))
    values = resize(sample.values.mean(axis=0), shape)
    sharpest = max(np.fmax.reduce(np.abs(np.diff(values, 2, axis)), axis=None, initial=0) for axis in range(len(shape)))
    return bool(sharpest > SHARP * (np.fmax.reduce(values, axis=None) - np.fmin.reduce(values, axis=None)))


def _planes(sample: Sample) -> list[Sample]:
    """Return a few slices of a volume, or else the sample."""
    if len(sample.steps) < 3:
        return [sample]
    shape = sample.values.shape[1:]
    axis = int(np.argmin(shape)) if min(shape) < PLANES else 0
    steps, slabs = sample.steps[:axis] + sample.steps[axis + 1 :], min(PLANES, shape[axis])
    middles = [slab[len(slab) // 2] for slab in np.array_split(np.arange(shape[axis]), slabs)]
    return [Sample(sample.values.take(middle, 1 + axis), steps, sample.is_whole) for middle in middles]


def _heights(sample: Sample, hints: Hints, is_kept: bool, team: Team) -> np.ndarray:
    tiles = OneTile(as_pixels(np.broadcast_to(False, sample.values.shape[1:]), channel_axis=None), team)
    lattice = lattice_for(UNKNOWN, tiles.shape, tuple(step / min(sample.steps) for step in sample.steps))
    return (lattice if is_kept else lattice._replace(side=SIDE)).map(tiles, learned_heights, sample.values, hints)


def _sure_widths(planes: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """Return the width of each sure object in pixels, and their share of all. A single one leaves some doubt."""
    areas, is_sure = map(np.concatenate, zip(*map(_cores, planes), strict=True))
    sure = areas[is_sure]
    return 2 * np.sqrt(4 / np.pi * sure), len(sure) / (np.count_nonzero(areas >= SPECK) + 0.5)


def _cores(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the area of each connected piece above `CORE`, and whether its peak is sure."""
    runs = Runs.of(heights > CORE).pieces()
    is_sure = np.logical_or.reduceat((heights > SURE).ravel(), runs.starts[:-1])
    return np.bincount(runs.labels, np.diff(runs.starts))[1:], np.bincount(runs.labels, is_sure)[1:] > 0
