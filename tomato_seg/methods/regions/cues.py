"""What is known of each region and each border, as sums over pixels, so that merging is adding."""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.image.contacts import touching_pairs
from tomato_seg.image.grid import Grid
from tomato_seg.methods.regions.codes import COLORS, SPOTS, TEXTURES, color_codes, spot_codes, texture_codes
from tomato_seg.methods.regions.filters import blur, list_faces, slope, strides
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

# Columns of a region. OUTLINE is the slope summed along its perimeter, FRAME its faces against the void.
SIZE, ENERGY, LIGHT_SQUARES, COLOR_SQUARES, PERIMETER, OUTLINE, FRAME = range(7)
HISTOGRAM = 9  # Leaves room for a region's traits, in the profile that `cost` lays out alike.
BINS = (0, COLORS, COLORS + TEXTURES, COLORS + 2 * TEXTURES, COLORS + 2 * TEXTURES + SPOTS)
COLOR = HISTOGRAM + BINS[-1]

# Columns of a border. NORMAL and STEP are vectors that point from its first region to its second.
MAPS = 7
LENGTH, SHARPNESS, FIRST_COST, GAPS, MINOR_COST, SLOPES = range(6)
NORMAL = SLOPES + MAPS
STEP = NORMAL + 3

# What is known of the whole image. A spot is texture in a busy photograph, and an object on a calm ground.
CONTEXT = ("calm", "texture energy", "rarity", "skew", "layout")


class RegionGraph(NamedTuple):
    """Regions, numbered from 0, and the borders between them."""

    regions: np.ndarray  # (n, COLOR + channels) float32
    borders: np.ndarray  # (m, STEP + channels) float32
    pairs: np.ndarray  # (m, 2) int32
    context: np.ndarray  # float32, a value for each of CONTEXT


def measure(labels: np.ndarray, colors: np.ndarray, smoothed: np.ndarray, grid: Grid, team: Team) -> RegionGraph:
    """Return the graph of `labels`, for `colors` of unit spread whose first channel is the lightness."""
    flat = grid.new(0, np.int32)
    grid.view(flat)[...] = labels
    one, two, four = (strides(grid, stride) for stride in (1, 2, 4))

    def edges() -> tuple[np.ndarray, ...]:
        fine = blur(colors, grid, 1)
        middle = blur(fine, grid, 2)
        coarse = blur(middle, grid, 4)
        scales = (middle[:1], two), (middle[1:], two), (coarse[:1], four), (coarse[1:], four)
        textures = texture_codes(colors[0], grid.start, one, 0.04), texture_codes(middle[0], grid.start, two, 0.04)
        slopes = [slope(values, grid.start, offsets) for values, offsets in scales]
        return fine, *textures, spot_codes(fine[0], middle[0]), *slopes

    def palette() -> tuple[np.ndarray, ...]:
        energy = slope(colors[:1], grid.start, one)
        around = blur(blur(blur(np.where(flat > 0, energy, VOID)[None], grid, 1), grid, 2), grid, 4)
        codes = color_codes(smoothed, np.flatnonzero(flat > 0))
        return energy, codes, slope(smoothed, grid.start, one), around[0], slope(around, grid.start, four)

    (fine, *textures, light, hue, wide_light, wide_hue), (energy, codes, sharp, around, change) = team.run(
        edges, palette
    )
    count, pairs = int(labels.max()), touching_pairs(labels, team) - 1
    maps = sharp, light, hue, wide_light, wide_hue, around, change
    regions, (borders, frames) = team.run(
        lambda: _sum_regions(flat, count, smoothed, energy, (codes, *textures)),
        lambda: _sum_borders(flat, grid.start, one, pairs, count, smoothed, fine, maps),
    )
    regions[:, FRAME] = frames
    for column, values in ((PERIMETER, borders[:, LENGTH]), (OUTLINE, borders[:, SLOPES + 1])):
        regions[:, column] = np.bincount(pairs.ravel(), values.repeat(2), count)
    return RegionGraph(regions.astype(np.float32), borders, pairs, _context(regions, labels))


def _context(regions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if not len(regions):
        return np.zeros(len(CONTEXT), np.float32)
    shares, energy = regions[:, SIZE] / regions[:, SIZE].sum(), regions[:, ENERGY] / regions[:, SIZE]
    means = regions[:, COLOR:] / regions[:, SIZE, None]
    squared = (means**2).sum(axis=1)
    calm, skew = (shares @ energy**-2) ** -0.5, np.linalg.norm(shares @ (means / np.sqrt(squared + 0.05)[:, None]))
    return np.array([calm, shares @ energy, shares @ squared**0.25, skew, _layout(labels, means)], np.float32)


def _layout(labels: np.ndarray, means: np.ndarray) -> float:
    """Return how much the colour varies between the sixteenths of the image: little, if things are strewn all over."""
    rows = labels.reshape(-1, labels.shape[-1])
    seen = rows[np.ix_(*(np.arange(1, 48, 2) * size // 48 for size in rows.shape))].reshape(4, 6, 4, 6)
    sums, counts = np.insert(means, 0, 0, axis=0)[seen].sum(axis=(1, 3)), np.count_nonzero(seen, axis=(1, 3))
    return np.sqrt(((sums**2).sum(axis=-1) / counts.clip(1)).sum() / max(counts.sum(), 1))


@kernel
def _sum_regions(
    labels: np.ndarray, count: int, colors: np.ndarray, energy: np.ndarray, codes: tuple[np.ndarray, ...]
) -> np.ndarray:
    sums = np.zeros((count, COLOR + len(colors)))
    for at in range(len(labels)):
        if labels[at] == 0:
            continue
        region, squares = np.uint32(labels[at] - 1), np.float32(0)
        for channel in range(len(colors)):
            sums[region, COLOR + channel] += colors[channel, at]
            squares += colors[channel, at] ** 2
        sums[region, SIZE] += 1
        sums[region, ENERGY] += energy[at]
        sums[region, LIGHT_SQUARES] += colors[0, at] ** 2
        sums[region, COLOR_SQUARES] += squares
        for kind in range(len(codes)):
            sums[region, np.uint32(HISTOGRAM + BINS[kind] + codes[kind][at])] += 1
    return sums


@kernel
def _sum_borders(
    labels: np.ndarray,
    margin: int,
    offsets: np.ndarray,
    pairs: np.ndarray,
    count: int,
    smoothed: np.ndarray,
    fine: np.ndarray,
    maps: tuple[np.ndarray, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums over the pixel faces of each of the sorted `pairs`, and each region's faces against the void."""
    borders = np.zeros((len(pairs), STEP + len(fine)), np.float32)
    frames = np.zeros(count)
    first = np.zeros(count, np.int64)
    for pair in range(len(pairs) - 1, -1, -1):
        first[pairs[pair, 0]] = pair
    faces = np.empty(len(labels) + 1, np.uint32)
    for axis, offset in enumerate(offsets):
        for near in faces[: list_faces(labels, offset, faces)]:
            far = np.uint32(near + offset)
            low, high = min(labels[near], labels[far]) - 1, max(labels[near], labels[far]) - 1
            if low < 0:
                frames[high] += 1
                continue
            border = np.uint64(first[np.uint32(low)])
            while pairs[border, 1] != high:
                border += np.uint64(1)
            sign = np.float32(1 if labels[near] < labels[far] else -1)
            before = np.uint32(near - offset) if labels[np.uint32(near - offset)] else near
            after = np.uint32(far + offset) if labels[np.uint32(far + offset)] else far
            jump = np.float32(0)
            for channel in range(len(fine)):
                jump += (smoothed[channel, far] - smoothed[channel, near]) ** 2
                borders[border, STEP + channel] += sign * (fine[channel, after] - fine[channel, before])
            borders[border, LENGTH] += 1
            borders[border, SHARPNESS] += np.sqrt(np.sqrt(jump))
            borders[border, NORMAL + axis] += sign
            for kind in range(MAPS):
                borders[border, SLOPES + kind] += np.float32(0.5) * (maps[kind][near] + maps[kind][far])
    return borders, frames
