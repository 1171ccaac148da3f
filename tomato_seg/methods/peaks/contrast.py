"""What the network sees of a plane: its contrast against the surroundings, and its hue.

Every level is a median or a mean root of nearby pixels, so gain and offset do not matter, and a scale bar, a blank tile
or a bright clump changes only what is next to it. Training uses this same code.
"""

import numpy as np

from tomato_seg.image.filters import dilate
from tomato_seg.image.resize import resize
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

f32, u64 = np.float32, np.uint64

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


def _ground(means: np.ndarray, varies: np.ndarray, reach: int) -> np.ndarray:
    """Return the median of the varying cells, along rows and then columns; the plain mean where there is none."""
    medians = _row_medians(_row_medians(np.where(varies, means, f32(np.nan)), reach), reach)
    return np.where(np.isnan(medians), _shrunk(means, STEP), medians)


def _local_mean(cells: np.ndarray, weights: np.ndarray, reach: int) -> np.ndarray:
    sums = _row_sums(_row_sums(np.concatenate([cells * weights, weights]), reach), reach)
    return sums[: len(cells)] / sums[len(cells) :]


def _shrunk(values: np.ndarray, by: int) -> np.ndarray:
    return resize(values, (values.shape[-2] // by, values.shape[-1] // by))


@kernel
def _varying_cells(brightness: np.ndarray) -> np.ndarray:
    """Return the cells that are not constant. The others are fill or saturation, and say nothing about the levels."""
    planes, height, width = brightness.shape
    varies, differs = np.empty((planes, height // CELL, width // CELL), np.bool_), np.empty(width, np.bool_)
    for plane in range(planes):
        for row in range(height // CELL):
            differs[:] = False
            for y in range(row * CELL, (row + 1) * CELL):
                here, above = brightness[plane, y], brightness[plane, max(y - 1, 0)]
                differs[0] |= here[0] != above[0]
                for x in range(u64(1), u64(width)):
                    differs[x] |= (here[x] != above[x]) | (here[x] != here[x - u64(1)])
            for cell, flags in enumerate(differs.view(u64)):  # The eight flags of a cell are one number.
                varies[plane, row, cell] = flags != 0
    return varies


@helper
def _window(row: np.ndarray, step: int, reach: int) -> np.ndarray:
    return row[max(step * STEP - reach, 0) : (step + 1) * STEP + reach]


@kernel
def _row_sums(cells: np.ndarray, reach: int) -> np.ndarray:
    """Return the sum around every `STEP` along a row, with rows and columns swapped."""
    sums = np.empty((len(cells), cells.shape[2] // STEP, cells.shape[1]), f32)
    for plane, step, row in np.ndindex(sums.shape):
        sums[plane, step, row] = _window(cells[plane, row], step, reach).sum()
    return sums


@kernel
def _row_medians(cells: np.ndarray, reach: int) -> np.ndarray:
    """Like `_row_sums`, for the median of the cells that are not NaN. Counting ranks beats a sort of so few."""
    medians = np.empty((len(cells), cells.shape[2] // STEP, cells.shape[1]), f32)
    for plane, step, row in np.ndindex(medians.shape):
        values, known = _window(cells[plane, row], step, reach), 0
        for at in range(len(values)):
            known += values[at] == values[at]
        lower = upper = f32(-np.inf)
        for value in values:
            rank = 0
            for at in range(len(values)):
                rank += values[at] < value
            lower = value if (rank <= (known - 1) // 2) & (value > lower) else lower
            upper = value if (rank <= known // 2) & (value > upper) else upper
        medians[plane, step, row] = (lower + upper) / f32(2) if known else np.nan
    return medians


@kernel
def _write_contrasts(contrast: np.ndarray, deviation: np.ndarray, top: np.ndarray, out: np.ndarray) -> None:
    for plane in range(len(out)):
        values, deviations, tops = contrast[plane], deviation[plane], top[plane]
        compressed, linear = out[plane, 0], out[plane, 1]
        for at in range(len(values)):
            ratio = min(abs(values[at]) / (f32(2) * deviations[at]), f32(400))
            # An eighth root is nearly a logarithm, and vectorises.
            compressed[at] = np.copysign(f32(5) * (np.sqrt(np.sqrt(np.sqrt(f32(1) + ratio))) - f32(1)), values[at])
        for at in range(len(values)):
            linear[at] = min(max(f32(2) * values[at] / tops[at], f32(-3)), f32(3))
