"""The fine start: connected ToMATo clusters of minus the colour gradient, none of them tiny."""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.grid import Grid
from tomato_seg.image.paint import paint, relabel
from tomato_seg.image.patches import Patches
from tomato_seg.image.regions.filters import slope, strides
from tomato_seg.image.sweep import sweep
from tomato_seg.runtime.threads import Team

TAU = 0.025  # In roots of the gradient of colours of unit spread.
GATE = 1.0  # Spreads. A tighter gate places faint sharp edges exactly, but makes worse superpixels.
MOST_ATOMS = 5000  # No atom is smaller than this part of the image, unless more are wanted.


class Atoms(NamedTuple):
    labels: np.ndarray
    heights: np.ndarray  # of the image's shape too
    min_size: int


def fine_start(smoothed: np.ndarray, wanted: int, grid: Grid, team: Team) -> Atoms:
    """Return the atoms: at least `wanted` of them if the pixels allow it."""
    heights = np.where(smoothed[0] < VOID, -slope(smoothed, grid.start, strides(grid, 1)), np.float32(np.nan))
    basins, _, merges = sweep(heights, smoothed, GATE, 3, grid, team)
    clusters = merges.clusters(merges.below(0 if wanted else TAU), team)
    labels = paint(clusters.of_node + 1, basins, grid, team)
    pixels = int(clusters.sizes.sum())
    min_size, cell = max(pixels // MOST_ATOMS, 4), pixels / max(wanted, 1)
    while True:
        cell /= 1.5
        min_size = max(min(min_size, int(cell / 2)), 1)
        atoms = connected_pieces(_split_on_grid(labels, clusters.sizes > 2 * cell, cell) if wanted else labels)
        groups = Patches.of(atoms, smoothed, grid, team).absorb_small(min_size, grow=True)
        if groups.max() >= wanted or cell < 0.5:
            return Atoms(relabel(atoms, groups, team), grid.view(heights), min_size)


def _split_on_grid(labels: np.ndarray, is_wide: np.ndarray, cell: float) -> np.ndarray:
    """Give the wide clusters a checkerboard of two labels each, whose squares hold about `cell` pixels."""
    side = cell ** (1 / max(sum(size > 1 for size in labels.shape), 1))
    squares = sum(np.ix_(*((np.arange(size) / max(side, 1)).astype(np.int32) for size in labels.shape)))
    return 2 * labels + (squares & np.append(False, is_wide)[labels])
