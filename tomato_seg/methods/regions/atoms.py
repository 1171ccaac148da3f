"""The fine start: connected ToMATo clusters of minus the colour gradient, none of them tiny."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.core.persistence import falling_order
from tomato_seg.density.samples import VOID
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.grid import Grid, as_three
from tomato_seg.image.paint import paint, relabel
from tomato_seg.image.patches import COLOR_STEPS, NEVER, Patches, color_sums, pair_similarities, unite
from tomato_seg.image.sweep import PixelGraph, sweep
from tomato_seg.methods.regions.filters import list_faces, slope, strides
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

TAU = 0.04  # In roots of the gradient of colours of unit spread.
GATE = 1.0  # Spreads.
SNAP = np.float32(0.3)  # A border pixel changes sides if that leaves this share of its squared distance in colour.
FEWEST_ATOMS = 500  # Clusters wider than this part of the image are split, so that superpixels can be small everywhere.
MOST_ATOMS = 5000  # No atom is smaller than this part of the image, unless more are wanted,
STANDS_OUT = 1.0  # or it is this many spreads from all that it touches
SPECK = 6  # and has this many pixels.


class Atoms(NamedTuple):
    labels: np.ndarray
    heights: np.ndarray  # of the image's shape too
    min_size: int


def fine_start(smoothed: np.ndarray, wanted: int, grid: Grid, team: Team) -> Atoms:
    """Return the atoms: at least `wanted` of them if the pixels allow it."""
    heights = np.where(smoothed[0] < VOID, -slope(smoothed, grid.start, strides(grid, 1)), np.float32(np.nan))
    basins, _, merges = sweep(heights, smoothed, PixelGraph(3, GATE), grid, team)
    clusters = merges.clusters(merges.below(0 if wanted else TAU), team)
    labels = paint(clusters.of_node + 1, basins, grid, team)
    sums = color_sums(labels, len(clusters.roots) + 1, smoothed, grid)
    means = sums[:, 1:].astype(np.float32) / (sums[:, :1].clip(1).astype(np.float32) * COLOR_STEPS)
    grid.view(flat := grid.new(0, np.int32))[...] = labels
    labels[...] = grid.view(_snap(flat, smoothed, means, strides(grid, 1)))
    pixels = int(clusters.sizes.sum())
    usual, cell = max(pixels // MOST_ATOMS, 4), pixels / max(wanted, min(FEWEST_ATOMS, pixels / 40), 1)
    while True:
        cell /= 1.5
        usual = max(min(usual, int(cell / 2)), 1) if wanted else usual
        atoms = connected_pieces(_split_on_grid(labels, clusters.sizes > 2 * cell, cell))
        groups = _absorb_small(Patches.of(atoms, smoothed, grid, team), usual, min(usual, SPECK))
        if groups.max() >= wanted or cell < 0.5:
            return Atoms(relabel(atoms, groups, team), grid.view(heights), min(usual, SPECK))


@kernel
def _snap(labels: np.ndarray, colors: np.ndarray, means: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Move border pixels to the cluster whose colour they have: on a crest, they could have climbed either way."""
    out, faces = labels.copy(), np.empty(len(labels) + 1, np.uint32)
    for offset in offsets:
        for near in faces[: list_faces(labels, offset, faces)]:
            far = np.uint32(near + offset)
            ours, theirs = labels[near], labels[far]
            if min(ours, theirs) == 0:
                continue
            if len(colors) == 3:  # A constant count unrolls the loop.
                near_gain, far_gain = _gains(colors, 3, near, far, means, np.uint32(ours), np.uint32(theirs))
            else:
                near_gain, far_gain = _gains(colors, len(colors), near, far, means, np.uint32(ours), np.uint32(theirs))
            out[near], out[far] = theirs if near_gain > 0 else out[near], ours if far_gain > 0 else out[far]
    return out


@helper
def _gains(
    colors: np.ndarray, channels: int, near: int, far: int, means: np.ndarray, ours: int, theirs: int
) -> tuple[np.float32, np.float32]:
    near_gain = far_gain = np.float32(0)
    for channel in range(channels):
        our, their = means[ours, channel], means[theirs, channel]
        near_gain += SNAP * (colors[channel, near] - our) ** 2 - (colors[channel, near] - their) ** 2
        far_gain += SNAP * (colors[channel, far] - their) ** 2 - (colors[channel, far] - our) ** 2
    return near_gain, far_gain


def _absorb_small(patches: Patches, usual: int, least: int) -> np.ndarray:
    """Return the group of each patch. A group has the `usual` size, or the `least` if it stands out from all around.

    It must also have the rarest colour there, which tells a speck from a piece of an object's rim.
    """
    sizes, distances = patches.sizes.copy(), -pair_similarities(patches.sums, patches.pairs) / COLOR_STEPS**2
    # Among equals the smallest go first, or one group would take in a whole row of slivers.
    order = falling_order(
        -distances - np.float32(1e-8) * np.add(*np.minimum(sizes, usual, dtype="f").take(patches.pairs).T)
    )
    pairs, alike = patches.pairs.take(order, axis=0), np.count_nonzero(distances < STANDS_OUT**2)
    groups = unite(pairs[:alike], sizes >= usual, sizes, usual, NEVER)
    pairs, sizes = groups[pairs[alike:]], np.bincount(groups, patches.sizes).astype(np.int64)
    rarity = np.bincount(groups, np.linalg.norm(patches.sums[:, 1:], axis=1)) / sizes.clip(1)
    is_speck, (a, b) = sizes >= least, pairs.T
    is_speck[a[rarity[a] < rarity[b]]] = is_speck[b[rarity[b] < rarity[a]]] = False
    return unite(pairs, is_speck | (sizes >= usual), sizes, usual, NEVER)[groups]


def _split_on_grid(labels: np.ndarray, is_wide: np.ndarray, cell: float) -> np.ndarray:
    """Give the wide clusters a checkerboard of two labels each, whose squares hold about `cell` pixels."""
    side, shape = max(cell ** (1 / max(sum(size > 1 for size in labels.shape), 1)), 1), as_three(labels.shape, 1)
    stripes = (np.arange(size) * math.ceil(size / side) // size % 2 == 1 for size in shape)
    return _checker(labels.reshape(shape), np.append(False, is_wide), *stripes).reshape(labels.shape)


@kernel
def _checker(
    labels: np.ndarray, is_wide: np.ndarray, deep: np.ndarray, down: np.ndarray, across: np.ndarray
) -> np.ndarray:
    out = np.empty_like(labels)
    for z in range(len(deep)):
        for y in range(len(down)):
            for x in range(len(across)):
                label = labels[z, y, x]
                out[z, y, x] = 2 * label + (is_wide[np.uint32(label)] & (deep[z] ^ down[y] ^ across[x]))
    return out
