"""The cost of a merge: a tiny scorer's belief, from 0 to 1, that people would draw the border."""

from typing import Any

import numpy as np

from tomato_seg.methods.regions import cues
from tomato_seg.methods.regions.cues import BINS, COLOR, HISTOGRAM, LENGTH, MAPS, NORMAL, SIZE, SLOPES, STEP
from tomato_seg.runtime.jit import helper
from tomato_seg.runtime.lanes import COUNTING, LANES, filled, lane_sum, load, where

f32 = np.float32
TINY = f32(1e-6)
MINOR = np.log(f32(1 / 300))  # A region under this share of the image is minor.

# What the scorer sees. The traits of a region come twice: for the smaller of the two, then for the larger.
TRAITS = (
    "share of the image",
    "texture energy",
    "light spread",
    "hue spread",
    "outline",
    "frame",
    "rarity",
    "light",
    "inner cost",
)
CUES = (
    *(f"{side} {trait}" for side in ("smaller:", "larger:") for trait in TRAITS),
    *(f"{kind} histograms" for kind in ("colour", "fine texture", "coarse texture", "spot")),
    *("mean light", "mean hue", "mean colour against spread", "mean texture energy"),
    *("border share of the smaller", "border share of the larger", "border against size", "straightness"),
    *("sharpness", "steady step", "cost between atoms", "gaps between atoms", "cost while minor"),
    *("raggedness added", "colours of the smaller in the larger"),
    *("slope", "light slope", "hue slope", "wide light slope", "wide hue slope", "energy nearby", "energy slope"),
    *("mean colour against the spread of the larger", "pixels of the smaller"),
    *("slope against the larger", "slope against the smaller", "wide slope against the calm"),
    *(f"image: {trait}" for trait in cues.CONTEXT),
)
N_TRAITS, N_CUES = len(TRAITS), len(CUES)
INNER_COST = N_TRAITS - 1


@helper
def update_profile(regions: np.ndarray, region: int, pixels: float, profiles: np.ndarray) -> None:
    """Work out what `describe` needs of a region: its traits, the root of its histograms, and its mean colour."""
    share = f32(1) / regions[region, SIZE]
    for column in range(HISTOGRAM, COLOR):
        profiles[region, column] = np.sqrt(regions[region, column] * share)
    squared = f32(0)
    for column in range(COLOR, regions.shape[1]):
        profiles[region, column] = regions[region, column] * share
        squared += profiles[region, column] ** 2
    light = regions[region, cues.LIGHT_SQUARES] * share - profiles[region, COLOR] ** 2
    hue = regions[region, cues.COLOR_SQUARES] * share - squared - light
    perimeter, frame = regions[region, cues.PERIMETER], regions[region, cues.FRAME]
    profiles[region, 0] = np.log(regions[region, SIZE] / pixels)
    profiles[region, 1] = regions[region, cues.ENERGY] * share
    profiles[region, 2] = np.sqrt(np.sqrt(max(light, f32(0)) + f32(1e-4)))
    profiles[region, 3] = np.sqrt(np.sqrt(max(hue, f32(0)) + f32(1e-4)))
    profiles[region, 4] = regions[region, cues.OUTLINE] / max(perimeter, f32(1))
    profiles[region, 5] = np.sqrt(frame / max(frame + perimeter, f32(1)))
    profiles[region, 6], profiles[region, 7] = np.sqrt(np.sqrt(squared)), profiles[region, COLOR]


@helper
def _length(values: np.ndarray, row: int, start: int, stop: int) -> np.float32:
    squared = f32(0)
    for column in range(start, stop):
        squared += values[row, column] ** 2
    return np.sqrt(squared)


@helper
def _bins(profiles: np.ndarray, region: int, kind: int) -> Any:
    """Return one of a region's histograms, none of which has more bins than there are lanes."""
    bins = load(profiles, region * profiles.shape[1] + HISTOGRAM + BINS[kind])
    return where(load(COUNTING, 0) < BINS[kind + 1] - BINS[kind], bins, 0)


@helper
def _outline(regions: np.ndarray, region: int) -> np.float32:
    return regions[region, cues.PERIMETER] + regions[region, cues.FRAME]


@helper
def remember(borders: np.ndarray, border: int, values: np.ndarray, cost: float, is_first: bool) -> None:
    """Keep a border's early costs, per face. Summed along a long border they tell an edge better than its two sides."""
    length = borders[border, LENGTH]
    if is_first:
        borders[border, cues.FIRST_COST], borders[border, cues.GAPS] = cost * length, (1 - cost) ** 12 * length
    if is_first or values[0] < MINOR:
        borders[border, cues.MINOR_COST] = cost * length


@helper
def describe(
    regions: np.ndarray,
    profiles: np.ndarray,
    a: int,
    b: int,
    borders: np.ndarray,
    border: int,
    flat: bool,
    out: np.ndarray,
) -> None:
    """Write the `CUES` of the border between regions `a` and `b`; `flat` is true in 2-D.

    `out` already ends with the context, which all borders share.
    """
    if regions[a, SIZE] > regions[b, SIZE]:
        a, b = b, a
    for trait in range(N_TRAITS):
        out[trait], out[N_TRAITS + trait] = profiles[a, trait], profiles[b, trait]
    at = 2 * N_TRAITS
    for kind in range(len(BINS) - 1):  # Hellinger distances.
        out[at + kind] = np.sqrt(max(f32(1) - lane_sum(_bins(profiles, a, kind) * _bins(profiles, b, kind)), f32(0)))
    light, hue = (profiles[a, COLOR] - profiles[b, COLOR]) ** 2, f32(0)
    for column in range(COLOR + 1, profiles.shape[1]):
        hue += (profiles[a, column] - profiles[b, column]) ** 2
    spread = profiles[a, 2] ** 4 + profiles[a, 3] ** 4 + profiles[b, 2] ** 4 + profiles[b, 3] ** 4
    out[at + 4], out[at + 5] = np.sqrt(np.sqrt(light)), np.sqrt(np.sqrt(hue))
    out[at + 6] = np.sqrt((light + hue) / (light + hue + f32(4) * spread))
    out[at + 7] = abs(profiles[a, 1] - profiles[b, 1]) / (profiles[a, 1] + profiles[b, 1] + f32(0.1))
    length = borders[border, LENGTH]
    share = f32(1) / length
    out[at + 8] = np.sqrt(length / regions[a, cues.PERIMETER])
    out[at + 9] = np.sqrt(length / regions[b, cues.PERIMETER])
    out[at + 10] = np.log(length) - np.log(regions[a, SIZE]) * f32(1 / 2 if flat else 2 / 3)
    out[at + 11] = _length(borders, border, NORMAL, STEP) * share
    out[at + 12] = borders[border, cues.SHARPNESS] * share
    out[at + 13] = np.sqrt(_length(borders, border, STEP, borders.shape[1]) * share)
    out[at + 14] = borders[border, cues.FIRST_COST] * share
    out[at + 15] = np.sqrt(borders[border, cues.GAPS] * share)
    out[at + 16] = borders[border, cues.MINOR_COST] * share
    around_a, around_b = _outline(regions, a), _outline(regions, b)
    growth = np.sqrt(regions[b, SIZE] / (regions[a, SIZE] + regions[b, SIZE]))
    out[at + 17] = (around_a + around_b - f32(2) * length) / around_b * growth
    ours, theirs = _bins(profiles, a, 0), 2 * _bins(profiles, b, 0)
    out[at + 18] = lane_sum(where(ours < theirs, ours, theirs) * ours)
    for kind in range(MAPS):
        out[at + 19 + kind] = borders[border, SLOPES + kind] * share
    ground = profiles[b, 2] ** 4 + profiles[b, 3] ** 4
    out[at + 26] = np.sqrt(np.sqrt((light + hue) / (light + hue + f32(64) * ground)))
    out[at + 27] = f32(1) / np.sqrt(np.sqrt(regions[a, SIZE]))
    slope, wide = out[at + 19], max(out[at + 22], out[at + 23])
    out[at + 28], out[at + 29] = slope / (slope + profiles[b, 1]), slope / (slope + profiles[a, 1])
    out[at + 30] = wide / (wide + f32(2) * out[at + 31])


def by_cue(scorer: np.ndarray) -> np.ndarray:
    """Return a scorer with a lane for each unit.

    A row of `scorer` is a hidden unit: its weight for each cue, its bias, its vote. The last row holds only the bias of
    the output, which moves behind the votes.
    """
    table = np.zeros((N_CUES + 3, LANES), f32)
    table[:-1, : len(scorer) - 1], table[-1, 0] = scorer[:-1].T, scorer[-1, N_CUES]
    return table


@helper
def score(values: np.ndarray, scorer: np.ndarray) -> np.float32:
    """Return the cost of these cues, for a scorer laid out `by_cue`."""
    even, odd = load(scorer, N_CUES * LANES), filled(f32(0))
    for cue in range(0, N_CUES, 2):
        even += load(scorer, cue * LANES) * values[cue]
        odd += load(scorer, (cue + 1) * LANES) * values[cue + 1]
    units = even + odd
    total = scorer[N_CUES + 2, 0] + lane_sum(load(scorer, (N_CUES + 1) * LANES) * where(units > 0, units, 0))
    return max(f32(1) / (f32(1) + np.exp(-total)), TINY)
