"""Borders that were found on a reduced copy of a large image, moved onto the image's own edges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.image.blocks import block_means
from tomato_seg.image.grid import Grid
from tomato_seg.runtime.threads import Team

REACH = 2  # The blocks up to this far from a border give the colours of its two sides.
CLEAR = 6  # An edge is clear if its squared contrast is this many times the variance of its sides.
NOISY = 0.08  # Pixels that miss both colours by this share of the squared contrast would make a ragged border.
FAINT = 4.0  # The variance that any side is taken to have.


class Blocks(NamedTuple):
    """The mean colours of an image's blocks."""

    sides: tuple[int, ...]
    means: np.ndarray  # (channels, *blocks)

    @classmethod
    def of(cls, colors: np.ndarray, sides: tuple[int, ...], team: Team) -> "Blocks":
        return cls(sides, block_means(colors.reshape(len(colors), -1), Grid.plain(colors.shape[1:]), sides, team))

    def sharpen(self, labels: np.ndarray, colors_at: Callable[[np.ndarray], np.ndarray]) -> None:
        """Where a border runs along a clear edge, give each pixel near it the side whose colour it has, in place."""
        sides, shape = np.array(self.sides), self.means.shape[1:]
        middles = (np.arange(side // 2, count * side, side) for side, count in zip(sides, shape, strict=True))
        own = labels
        for axis, middle in enumerate(middles):
            own = own.take(middle, axis, mode="clip")
        other = _across(own)
        border = np.array(np.unravel_index(np.flatnonzero(own != other), shape))
        names = np.stack([own[tuple(border)], other[tuple(border)]])

        around = _positions(border - REACH, (2 * REACH + 1,) * len(shape), shape)
        means, near = self.means.reshape(len(self.means), -1).take(around, axis=1), own.take(around)
        is_pure = (near == other.take(around)) & (means[0] < VOID)
        (first, first_doubt), (second, second_doubt) = (_usual(means, is_pure & (near == name)) for name in names)
        contrast = ((first - second) ** 2).sum(axis=0)
        is_clear = contrast > CLEAR * (first_doubt + second_doubt)
        if not is_clear.any():
            return

        names, positions = (
            names[:, is_clear],
            _positions(border[:, is_clear] * sides[:, None], self.sides, labels.shape),
        )
        colors, now = colors_at(positions), labels.take(positions)
        to_first, to_second = (((colors - side[:, None, is_clear]) ** 2).sum(axis=0) for side in (first, second))
        misses = np.minimum(to_first, to_second) / contrast[is_clear]
        is_either = ((now == names[0]) | (now == names[1])) & (misses < 1 / 3) & (misses.mean(axis=0) < NOISY)
        labels.put(positions[is_either], np.where(to_first < to_second, *names)[is_either])


def _across(labels: np.ndarray) -> np.ndarray:
    """Return the label of a neighbour that differs, where there is one."""
    other = labels.copy()
    for axis in range(labels.ndim):
        turned, out = np.moveaxis(labels, axis, 0), np.moveaxis(other, axis, 0)
        differs = turned[1:] != turned[:-1]
        np.copyto(out[1:], turned[:-1], where=differs)
        np.copyto(out[:-1], turned[1:], where=differs)
    return other


def _positions(corners: np.ndarray, sides: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    """Return the (pixels, n) flat positions in boxes with these (ndim, n) `corners`, moved inside the `shape`."""
    positions = np.zeros((1, corners.shape[1]), np.intp)
    for corner, side, size in zip(corners, sides, shape, strict=True):
        along = (corner + np.arange(side)[:, None]).clip(0, size - 1)
        positions = (positions[:, None] * size + along).reshape(len(positions) * side, len(corner))
    return positions


def _usual(means: np.ndarray, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of the counted ones among (channels, blocks, n) colours; inf for none."""
    counts = is_counted.sum(axis=0, dtype=np.float32)
    counted = np.where(is_counted, means, 0)
    mean = counted.sum(axis=1) / counts.clip(1)
    variance = (counted**2).sum(axis=(0, 1)) / counts.clip(1) - (mean**2).sum(axis=0)
    return mean, np.where(counts > 1, variance + FAINT, np.inf)
