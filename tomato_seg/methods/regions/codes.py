"""A small code per pixel for its colour and for its texture; regions are compared by their histograms of codes."""

import numpy as np

from tomato_seg.density.samples import VOID, run, squared_distances_to
from tomato_seg.methods.regions.filters import GRAIN, beside
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.lanes import LANES, filled, store, where
from tomato_seg.runtime.threads import Team

COLORS = 32
TEXTURES = 16
SPOTS = 8
ITERATIONS = 4
f32 = np.float32


def fit_palette(colors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the centres that k-means finds for the (n, channels) colours of atoms.

    All pixels count, not a sample, and it starts from even slices of lightness, so like images get like palettes.
    """
    order = np.argsort(colors[:, 0])
    samples, sizes = np.zeros((colors.shape[1], len(order) + LANES), f32), sizes[order]
    samples[:, : len(order)] = colors[order].T
    codes = ((sizes.cumsum(dtype=float) - sizes / 2) * (COLORS / max(sizes.sum(dtype=float), 1))).astype(np.uint8)
    for _ in range(ITERATIONS):
        palette = _centers(samples, sizes, codes)
        _nearest(0, samples.shape[1], samples, palette, codes := np.empty(samples.shape[1], np.uint8))
    return palette


def color_codes(colors: np.ndarray, palette: np.ndarray, team: Team) -> np.ndarray:
    """Return the row of `palette` that is nearest to each pixel."""
    codes = np.empty(colors.shape[1], np.uint8)
    team.split(_nearest, 0, len(codes), colors, palette, codes)
    return codes


@kernel
def _nearest(start: int, stop: int, colors: np.ndarray, palette: np.ndarray, codes: np.ndarray) -> None:
    """`colors` has at least as many samples as there are lanes."""
    found = np.empty(LANES, np.int32)
    for low in range(start, stop, LANES):
        at, least, best = min(low, len(codes) - LANES), filled(f32(np.inf)), filled(np.int32(0))
        for code in range(COLORS):
            squared = squared_distances_to(colors, at, palette, code)
            least, best = where(squared < least, squared, least), where(squared < least, code, best)
        store(found, 0, best)
        for lane in range(LANES):
            codes[np.uint64(at + lane)] = found[lane]


@kernel
def _centers(samples: np.ndarray, sizes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A code without samples gets a centre that is nearest to none."""
    sums, totals = np.zeros((COLORS, len(samples))), np.zeros(COLORS)
    for i in range(len(sizes)):
        totals[codes[i]] += sizes[i]
        for channel in range(len(samples)):
            sums[codes[i], channel] += sizes[i] * samples[channel, i]
    palette = np.empty(sums.shape, f32)
    for code in range(COLORS):
        for channel in range(len(samples)):
            palette[code, channel] = sums[code, channel] / totals[code] if totals[code] else -VOID
    return palette


@kernel
def texture_codes(lightness: np.ndarray, margin: int, offsets: np.ndarray, weak: float) -> np.ndarray:
    """Return one of four directions and four strengths of the gradient in a plane; strengths triple from `weak`."""
    codes = np.zeros(len(lightness), np.uint8)
    down, right, first = offsets[1], offsets[2], f32(weak * weak)
    out, here = run(codes, margin, len(codes) - 2 * margin), lightness[margin:]
    above, below = lightness[margin - down :], lightness[margin + down :]
    before, after = lightness[margin - right :], lightness[margin + right :]
    for i in range(len(out)):
        y = beside(below[i], here[i]) - beside(above[i], here[i])
        x = beside(after[i], here[i]) - beside(before[i], here[i])
        squared, upright, slanted = x * x + y * y, x * x - y * y, f32(2) * x * y
        direction = np.int32(upright > 0) if abs(upright) >= abs(slanted) else np.int32(2 + (slanted > 0))
        strength = (squared > first) + (squared > f32(9) * first) + (squared > f32(81) * first)
        out[i] = 4 * strength + direction if strength else np.int32(squared > GRAIN**2)
    return codes


@kernel
def spot_codes(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Return the sign and one of four strengths of how much lighter a pixel is than those around."""
    codes = np.empty(len(fine), np.uint8)
    for i in range(len(fine)):
        step = fine[i] - coarse[i] if fine[i] < VOID else f32(0)
        codes[i] = (
            4 * (step > f32(0.015)) + (abs(step) > f32(0.015)) + (abs(step) > f32(0.05)) + (abs(step) > f32(0.17))
        )
    return codes
