"""The padded, flat layout in which a pixel's neighbour is a fixed offset away.

Each row ends in a few void pixels, each plane in a few void rows, and the whole has a void margin at both ends. Kernels
are then plain loops over one axis that vectorise and need no border cases, in 2-D and 3-D alike; a masked pixel is
simply void. Flat order is the image's C order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper
from tomato_seg.runtime.lanes import LANES

MOST_PIXELS = 2**31 - 2  # Pixels are indexed by int32.


class Grid(NamedTuple):
    """The layout of one image, as three axes; a 2-D image has a depth of 1."""

    depth: int
    height: int
    width: int
    plane_step: int
    row_step: int
    start: int  # the first pixel, and the length of each margin
    ndim: int

    @classmethod
    def around(cls, shape: Sequence[int], reach: Sequence[int], overrun: int = LANES) -> "Grid":
        """Return the layout in which a kernel may look `reach` pixels along each axis, and `overrun` past the end."""
        depth, height, width = as_three(shape, 1)
        planes, rows, columns = as_three([min(far, size - 1) for far, size in zip(reach, shape, strict=True)], 0)
        row_step = width + columns
        plane_step = row_step * (height + (rows if depth > 1 else 0))
        start = planes * plane_step + rows * row_step + columns + overrun
        grid = cls(depth, height, width, plane_step, row_step, start, len(shape))
        if grid.size > MOST_PIXELS:
            raise ValueError(f"an image of shape {tuple(shape)} is over the limit of 2 gigapixels; use segment_tiled")
        return grid

    @classmethod
    def plain(cls, shape: Sequence[int]) -> "Grid":
        """Return the layout of an ordinary array, without padding."""
        return cls.around(shape, [0] * len(shape), 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.depth, self.height, self.width)[-self.ndim :]

    @property
    def steps(self) -> tuple[int, ...]:
        return (self.plane_step, self.row_step, 1)[-self.ndim :]

    @property
    def rows(self) -> int:
        return self.depth * self.height

    @property
    def stop(self) -> int:
        return self.start + self.depth * self.plane_step

    @property
    def size(self) -> int:
        return self.stop + self.start

    def framed(self, fill: float | np.float32, dtype: type, *channels: int) -> np.ndarray:
        """Return a flat array in which only the two margins are set. Its pages are first touched by the threads."""
        flat: np.ndarray = np.empty((*channels, self.size), dtype)
        flat[..., : self.start] = flat[..., self.stop :] = fill
        return flat

    def new(self, fill: float | np.float32, dtype: type, *channels: int) -> np.ndarray:
        """Return a flat array in which only the padding is set, to `fill`."""
        flat = self.framed(fill, dtype, *channels)
        padded = self._padded(flat)
        padded[..., self.width :] = padded[..., self.height :, :] = fill
        return flat

    def view(self, flat: np.ndarray) -> np.ndarray:
        """Return the pixels of a flat array in the image's shape, after any channel axis, without a copy."""
        return self._padded(flat)[..., : self.height, : self.width].reshape(*flat.shape[:-1], *self.shape)

    def locate(self, positions: np.ndarray) -> np.ndarray:
        """Return the (n, ndim) coordinates of flat positions."""
        plane, rest = np.divmod(positions - self.start, self.plane_step)
        return np.stack([plane, *np.divmod(rest, self.row_step)][-self.ndim :], axis=1)

    def _padded(self, flat: np.ndarray) -> np.ndarray:
        return flat[..., self.start : self.stop].reshape(*flat.shape[:-1], self.depth, -1, self.row_step)


def as_three(values: Sequence[int], fill: int) -> tuple[int, ...]:
    """Return one value per axis of three, with `fill` for the leading axes that `values` lacks."""
    return (fill,) * (3 - len(values)) + tuple(map(int, values))


@helper
def row_start(grid: Grid, row: int) -> int:
    """Return the flat position at which a row starts, counting rows through all planes."""
    return grid.start + row // grid.height * grid.plane_step + row % grid.height * grid.row_step
