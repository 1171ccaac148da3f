"""From stored pixels to colours on the grid: Luv for RGB, and scaled values for anything else."""

import numpy as np

from tomato_seg.core.hierarchy import frozen
from tomato_seg.density.samples import VOID
from tomato_seg.image.grid import Grid, row_start
from tomato_seg.image.luv import linear_light, write_luv
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale, Stretch
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

# Beyond this, colours grow only with the logarithm of a value: they stay apart, and within the range of fixed point.
FAR_OUT, PER_LOG = 1e4, 200


def load_colors(pixels: Pixels, scale: Scale, grid: Grid, team: Team) -> np.ndarray:
    """Return (channels, grid.size) float32 colours, void wherever there is no valid pixel."""
    colors = grid.framed(VOID, np.float32, pixels.channels)

    def load(start: int, stop: int) -> None:
        data, valid = pixels.rows(start, stop)
        if scale.is_rgb:
            codes = _as_input(_codes(data, scale))
            write_luv(start, codes, linear_light(256**codes.itemsize), pixels.color_space == "bgr", grid, colors)
        else:
            _write_raw(start, scale.shares(np.moveaxis(data, -1, 0)), scale.bands, grid, colors)
        _pad_rows(start, stop, grid, colors)
        if valid is not None:
            _write_void(start, _as_input(valid), grid, colors)

    is_light = scale.is_rgb and pixels.data.dtype == np.uint8
    team.split(load, 0, grid.rows, cost=grid.width * (1 if is_light else 4 * pixels.channels))
    return colors


def _codes(data: np.ndarray, scale: Scale) -> np.ndarray:
    """Return RGB as full-range uint8 or uint16, so that one picture has the same colours in any type."""
    if data.dtype in (np.uint8, np.uint16) and scale.low[0] == 0 and scale.span == np.iinfo(data.dtype).max:
        return data
    shares = scale._replace(low=scale.low[:1]).shares(data[None])[0]
    shares *= 65535
    with np.errstate(invalid="ignore"):
        return np.rint(shares, out=shares).astype(np.uint16)


def _as_input(array: np.ndarray) -> np.ndarray:
    """Return a contiguous, read-only view: numba would compile again for each other kind of array."""
    return frozen(np.ascontiguousarray(array))


@kernel
def _write_raw(first_row: int, shares: np.ndarray, stretch: Stretch, grid: Grid, out: np.ndarray) -> None:
    for channel in range(len(shares)):
        start, gain = stretch.starts[channel], stretch.gains[channel]
        for row in range(shares.shape[1]):
            target = out[channel, row_start(grid, first_row + row) :]
            for x in range(grid.width):
                target[x] = (shares[channel, row, x] - start) * gain
            for x in range(grid.width if gain > FAR_OUT else 0):
                color = (shares[channel, row, x] - start) * gain
                if abs(color) > FAR_OUT:
                    target[x] = np.copysign(FAR_OUT + PER_LOG * min(np.log(abs(color) / FAR_OUT), 100), color)


@kernel
def _pad_rows(start: int, stop: int, grid: Grid, out: np.ndarray) -> None:
    for channel in range(len(out)):
        for row in range(start, stop):
            for at in range(row_start(grid, row) + grid.width, row_start(grid, row + 1)):
                out[channel, at] = VOID


@kernel
def _write_void(first_row: int, valid: np.ndarray, grid: Grid, out: np.ndarray) -> None:
    for channel in range(len(out)):
        for row in range(len(valid)):
            target = out[channel, row_start(grid, first_row + row) :]
            for x in range(grid.width):
                target[x] = target[x] if valid[row, x] else VOID
