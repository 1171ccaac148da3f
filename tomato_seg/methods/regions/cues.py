"""What the scorer sees of a border: the `Traits` of its smaller and its larger region, its `Cues`, the `Context`."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.methods.regions.rows import get_row, set_row
from tomato_seg.methods.regions.sums import BINS, COLOR, HISTOGRAM, NORMAL, STEP, BorderSums, Context, RegionSums
from tomato_seg.runtime.jit import helper
from tomato_seg.runtime.lanes import COUNTING, lane_sum, load, where

f32 = np.float32
MINOR = np.log(f32(1 / 50))  # A region under this share of the image is minor.


class Traits(NamedTuple):
    """The first columns of a region's profile. The roots of its histograms and its mean colour follow."""

    log_share: float
    energy: float
    light_spread: float
    hue_spread: float
    outline: float
    frame: float
    rarity: float
    light: float
    inner_cost: float  # of the merges that made it


class Cues(NamedTuple):
    color_histograms: float
    fine_texture_histograms: float
    coarse_texture_histograms: float
    spot_histograms: float
    colors_shared: float  # how much of the smaller region's colours the larger has
    light_step: float
    hue_step: float
    step_against_spread: float
    step_against_large_spread: float
    energy_step: float
    small_narrowness: float
    share_of_small_perimeter: float
    share_of_large_perimeter: float
    length_against_size: float
    straightness: float
    raggedness_added: float
    sharpness: float
    steady_step: float
    first_cost: float
    gaps: float
    minor_cost: float
    slope: float
    light_slope: float
    hue_slope: float
    wide_light_slope: float
    wide_hue_slope: float
    energy_nearby: float
    energy_slope: float
    slope_against_small: float
    slope_against_large: float
    wide_slope_against_calm: float


NAMES = (
    *(f"{side}_{trait}" for side in ("small", "large") for trait in Traits._fields),
    *Cues._fields,
    *(f"image_{name}" for name in Context._fields),
)
N_CUES = len(NAMES)


@helper
def update_profile(regions: np.ndarray, region: int, pixels: float, inner_cost: float, profiles: np.ndarray) -> None:
    """Work out what `describe` needs of a region."""
    own = get_row(regions, region, RegionSums)
    share, squared = f32(1) / own.size, f32(0)
    for column in range(HISTOGRAM, COLOR):
        profiles[region, column] = np.sqrt(regions[region, column] * share)
    for column in range(COLOR, regions.shape[1]):
        profiles[region, column] = regions[region, column] * share
        squared += profiles[region, column] ** 2
    light_variance = own.light_squares * share - profiles[region, COLOR] ** 2
    hue_variance = own.color_squares * share - squared - light_variance
    traits = Traits(
        log_share=np.log(own.size / pixels),
        energy=own.energy * share,
        light_spread=_fourth_root(max(light_variance, f32(0)) + f32(1e-4)),
        hue_spread=_fourth_root(max(hue_variance, f32(0)) + f32(1e-4)),
        outline=own.outline / max(own.perimeter, f32(1)),
        frame=np.sqrt(own.frame / max(own.frame + own.perimeter, f32(1))),
        rarity=_fourth_root(squared),
        light=profiles[region, COLOR],
        inner_cost=inner_cost,
    )
    set_row(profiles, region, traits)


@helper
def describe(
    regions: np.ndarray,
    profiles: np.ndarray,
    a: int,
    b: int,
    borders: np.ndarray,
    border: int,
    context: Context,
    power: float,
) -> tuple[Traits, Traits, Cues, Context]:
    """Return all that is seen of the border between a region `a` and one no smaller, `b`.

    The surface of a ball grows as this `power` of its size.
    """
    small, large = get_row(profiles, a, Traits), get_row(profiles, b, Traits)
    small_sums, large_sums = get_row(regions, a, RegionSums), get_row(regions, b, RegionSums)
    along = get_row(borders, border, BorderSums)
    share = f32(1) / along.length
    light, hue = (small.light - large.light) ** 2, f32(0)
    for column in range(COLOR + 1, profiles.shape[1]):
        hue += (profiles[a, column] - profiles[b, column]) ** 2
    step, slope = light + hue, along.slope * share
    small_variance, large_variance = (
        small.light_spread**4 + small.hue_spread**4,
        large.light_spread**4 + large.hue_spread**4,
    )
    around_small, around_large = small_sums.perimeter + small_sums.frame, large_sums.perimeter + large_sums.frame
    growth = np.sqrt(large_sums.size / (small_sums.size + large_sums.size))
    ours, theirs = _bins(profiles, a, 0), 2 * _bins(profiles, b, 0)
    wide_slope = max(along.wide_light_slope, along.wide_hue_slope) * share
    cues = Cues(
        color_histograms=_hellinger(profiles, a, b, 0),
        fine_texture_histograms=_hellinger(profiles, a, b, 1),
        coarse_texture_histograms=_hellinger(profiles, a, b, 2),
        spot_histograms=_hellinger(profiles, a, b, 3),
        colors_shared=lane_sum(where(ours < theirs, ours, theirs) * ours),
        light_step=_fourth_root(light),
        hue_step=_fourth_root(hue),
        step_against_spread=np.sqrt(step / (step + f32(4) * (small_variance + large_variance))),
        step_against_large_spread=_fourth_root(step / (step + f32(64) * large_variance)),
        energy_step=abs(small.energy - large.energy) / (small.energy + large.energy + f32(0.1)),
        small_narrowness=f32(1) / _fourth_root(small_sums.size),
        share_of_small_perimeter=np.sqrt(along.length / small_sums.perimeter),
        share_of_large_perimeter=np.sqrt(along.length / large_sums.perimeter),
        length_against_size=np.log(along.length) - np.log(small_sums.size) * power,
        straightness=_length(borders, border, NORMAL, STEP) * share,
        raggedness_added=(around_small + around_large - f32(2) * along.length) / around_large * growth,
        sharpness=along.sharpness * share,
        steady_step=np.sqrt(_length(borders, border, STEP, borders.shape[1]) * share),
        first_cost=along.first_cost * share,
        gaps=np.sqrt(along.gaps * share),
        minor_cost=along.minor_cost * share,
        slope=slope,
        light_slope=along.light_slope * share,
        hue_slope=along.hue_slope * share,
        wide_light_slope=along.wide_light_slope * share,
        wide_hue_slope=along.wide_hue_slope * share,
        energy_nearby=along.energy_nearby * share,
        energy_slope=along.energy_slope * share,
        slope_against_small=slope / (slope + small.energy),
        slope_against_large=slope / (slope + large.energy),
        wide_slope_against_calm=wide_slope / (wide_slope + f32(2) * context.calm),
    )
    return small, large, cues, context


@helper
def remember(borders: np.ndarray, border: int, small: Traits, cost: float, is_first: bool) -> None:
    """Keep a border's early costs, per face. Summed along a long border they tell an edge better than its two sides."""
    along = get_row(borders, border, BorderSums)
    first_cost = cost * along.length if is_first else along.first_cost
    gaps = (f32(1) - cost) ** 6 * along.length if is_first else along.gaps
    minor_cost = cost * along.length if is_first or small.log_share < MINOR else along.minor_cost
    set_row(borders, border, (first_cost, gaps, minor_cost))


@helper
def _fourth_root(value: float) -> np.float32:
    return np.sqrt(np.sqrt(value))


@helper
def _length(values: np.ndarray, row: int, start: int, stop: int) -> np.float32:
    squared = f32(0)
    for column in range(start, stop):
        squared += values[row, column] ** 2
    return np.sqrt(squared)


@helper
def _bins(profiles: np.ndarray, region: int, kind: int) -> Any:
    """Return the root of one of a region's histograms, none of which has more bins than there are lanes."""
    bins = load(profiles, region * profiles.shape[1] + HISTOGRAM + BINS[kind])
    return where(load(COUNTING, 0) < BINS[kind + 1] - BINS[kind], bins, 0)


@helper
def _hellinger(profiles: np.ndarray, a: int, b: int, kind: int) -> np.float32:
    return np.sqrt(max(f32(1) - lane_sum(_bins(profiles, a, kind) * _bins(profiles, b, kind)), f32(0)))
