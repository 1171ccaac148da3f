"""What the network sees of a plane: its contrast against the surroundings, and its hue.

Every level is a median or a mean root of nearby pixels, so gain and offset do not matter, and a scale bar, a blank tile
or a bright clump changes only what is next to it. Training uses this same code.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tomato_seg.image.filters import dilate
from tomato_seg.image.resize import resize
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32

CELL = 8  # Levels are measured on cells this wide, in pixels,
STEP = 4  # at every so many cells,
REACH = 12  # from the cells up to this many away.
MULTIPLE = CELL * STEP  # The sides of a plane are multiples of this.
CHANNELS = 4


def network_input(colors: np.ndarray, reach: int = REACH) -> np.ndarray:
    """Return (planes, 4, height, width) from float32 (1, planes, height, width), or (3, ...) for RGB with black at 0.

    The channels are the contrast over the usual deviation, compressed so that faint and bright objects both show; the
    contrast over the strongest one nearby, which shows outlines; and two of hue.
    """
    brightness = colors[0] if len(colors) == 1 else (colors[0] + colors[1] + colors[2]) * f32(1 / 3)
    shape, varies = brightness.shape, _varying_cells(brightness)
    ground = _ground(_shrunk(brightness, CELL), varies, reach)
    contrast = brightness - resize(ground, shape)
    roots = _shrunk(np.sqrt(np.abs(contrast)), CELL // 2)
    deviation = _local_mean(_shrunk(roots, 2), varies + f32(1e-3), reach) ** 2
    deviation += f32(1e-5) * np.abs(ground) + f32(1e-20)  # Rounding is no contrast.
    top = _shrunk(dilate(roots, (0, 2, 2), Team(1)), 2) ** 2 + 3 * resize(deviation, varies.shape)

    out = np.zeros((shape[0], CHANNELS, *shape[1:]), f32)
    flat = [values.reshape(len(out), -1) for values in (contrast, resize(deviation, shape), resize(top, shape))]
    _write_contrasts(*flat, out.reshape(len(out), CHANNELS, -1))
    if len(colors) == 3:
        red, green, blue = np.maximum(colors, 0) + resize(deviation + f32(0.05) * np.abs(ground), shape)
        out[:, 2], out[:, 3] = 3 * (red - green) / (red + green), 3 * (blue - green) / (blue + green)
    return out


def _varying_cells(brightness: np.ndarray) -> np.ndarray:
    """Return the cells that are not constant. The others are fill or saturation, and say nothing about the levels."""
    differs = np.zeros(brightness.shape, bool)
    np.not_equal(brightness[:, 1:], brightness[:, :-1], out=differs[:, 1:])
    differs[..., 1:] |= brightness[..., 1:] != brightness[..., :-1]
    planes, height, _ = brightness.shape
    rows = differs.view(np.uint64)  # The eight flags in a cell's row are one number.
    return rows.reshape(planes, height // CELL, CELL, -1).max(axis=2) > 0


def _windows(cells: np.ndarray, reach: int, fill: float) -> np.ndarray:
    """Return the cells around every `STEP` along a row, on a new last axis, with rows and columns swapped."""
    padded = np.full((*cells.shape[:-1], cells.shape[-1] + 2 * reach), fill, f32)
    padded[..., reach:-reach] = cells
    return sliding_window_view(padded, 2 * reach + STEP, axis=-1)[:, :, ::STEP].swapaxes(1, 2)


def _ground(means: np.ndarray, varies: np.ndarray, reach: int) -> np.ndarray:
    """Return the median of the varying cells, along rows and then columns; the plain mean where there is none."""
    medians = np.where(varies, means, f32(np.nan))
    for _ in range(2):
        ranked = np.sort(_windows(medians, reach, np.nan))
        counts = (ranked == ranked).sum(axis=-1, keepdims=True)
        medians = np.take_along_axis(ranked, (counts - [1, 0]) // 2, -1).mean(axis=-1)
    return np.where(np.isnan(medians), _shrunk(means, STEP), medians)


def _local_mean(cells: np.ndarray, weights: np.ndarray, reach: int) -> np.ndarray:
    sums = np.concatenate([cells * weights, weights])
    for _ in range(2):
        sums = _windows(sums, reach, 0).sum(axis=-1)
    return sums[: len(cells)] / sums[len(cells) :]


def _shrunk(values: np.ndarray, by: int) -> np.ndarray:
    return resize(values, (values.shape[-2] // by, values.shape[-1] // by))


@kernel
def _write_contrasts(contrast: np.ndarray, deviation: np.ndarray, top: np.ndarray, out: np.ndarray) -> None:
    for plane in range(len(out)):
        values, deviations, tops, compressed, linear = (
            contrast[plane],
            deviation[plane],
            top[plane],
            out[plane, 0],
            out[plane, 1],
        )
        for at in range(len(values)):
            ratio = min(abs(values[at]) / (f32(2) * deviations[at]), f32(400))
            # An eighth root is nearly a logarithm, and vectorises.
            compressed[at] = np.copysign(f32(5) * (np.sqrt(np.sqrt(np.sqrt(f32(1) + ratio))) - f32(1)), values[at])
        for at in range(len(values)):
            linear[at] = min(max(f32(2) * values[at] / tops[at], f32(-3)), f32(3))
