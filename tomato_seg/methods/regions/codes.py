"""A small code per pixel for its colour and for its texture; regions are compared by their histograms of codes."""

import numpy as np

from tomato_seg.density.samples import CHUNK, VOID, run, squared_distances_to
from tomato_seg.methods.regions.filters import GRAIN, beside
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.lanes import LANES, filled, store, where

COLORS = 32
TEXTURES = 16
SPOTS = 8
f32 = np.float32


def color_codes(colors: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return the nearest of a palette that k-means fits to the image; `inside` lists the positions of valid pixels."""
    if not len(inside):
        return np.zeros(colors.shape[1], np.uint8)
    scattered = (np.arange(2 * CHUNK) * 0.6180339887 % 1 * len(inside)).astype(np.intp)
    sample = colors.take(inside[scattered], axis=1)
    ranks = np.argsort(sample[0], kind="stable")[2 * CHUNK // COLORS // 2 :: 2 * CHUNK // COLORS]
    palette = np.ascontiguousarray(sample.T[ranks])
    for _ in range(5):
        _recenter(sample, _nearest(sample, palette), palette)
    return _nearest(colors, palette)


@kernel
def _nearest(colors: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """`colors` has at least as many samples as there are lanes."""
    count = colors.shape[1]
    codes = np.empty(count, np.int32)
    for low in range(0, count, LANES):
        at, least, best = min(low, count - LANES), filled(f32(np.inf)), filled(np.int32(0))
        for code in range(COLORS):
            squared = squared_distances_to(colors, at, palette, code)
            least, best = where(squared < least, squared, least), where(squared < least, code, best)
        store(codes, at, best)
    return codes.astype(np.uint8)


@kernel
def _recenter(sample: np.ndarray, codes: np.ndarray, palette: np.ndarray) -> None:
    counts = np.zeros(COLORS, f32)
    for i, code in enumerate(codes):
        counts[code] += 1
        for channel in range(len(sample)):
            palette[code, channel] += (sample[channel, i] - palette[code, channel]) / counts[code]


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
