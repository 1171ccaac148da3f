"""What is known of each region and each border, as sums over pixels, so that merging is adding."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import NOWHERE
from tomato_seg.density.samples import CHUNK, VOID
from tomato_seg.image.grid import Grid
from tomato_seg.methods.regions.atoms import Atoms
from tomato_seg.methods.regions.borders import find_border, list_faces, new_index
from tomato_seg.methods.regions.codes import (
    COLORS,
    SPOTS,
    TEXTURES,
    color_codes,
    fit_palette,
    spot_codes,
    texture_codes,
)
from tomato_seg.methods.regions.features.cues import FeatureSums
from tomato_seg.methods.regions.filters import Filtered, blur, offsets_of, slope
from tomato_seg.methods.regions.rows import add_to_row, columns
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32, u32 = np.float32, np.uint32


class RegionSums(NamedTuple):
    """The first columns of a region. Its histograms follow from `HISTOGRAM` on, and its colour from `COLOR`."""

    size: float
    energy: float
    light_squares: float
    color_squares: float
    perimeter: float  # faces against other regions
    outline: float  # the light slope along those
    frame: float  # faces against the void


HISTOGRAM = 9  # Leaves room for a region's traits, in the profile that `cues` lays out alike.
BINS = (0, COLORS, COLORS + TEXTURES, COLORS + 2 * TEXTURES, COLORS + 2 * TEXTURES + SPOTS)
COLOR = HISTOGRAM + BINS[-1]


class BorderSums(NamedTuple):
    """The first columns of a border.

    Two vectors follow, which point from its first region to its second: its `NORMAL`, and the `STEP` in colour.
    """

    first_cost: Any  # These three are for `cues.remember`.
    gaps: Any
    minor_cost: Any
    length: Any
    sharpness: Any
    slope: Any
    light_slope: Any
    hue_slope: Any
    wide_light_slope: Any
    wide_hue_slope: Any
    energy_nearby: Any
    energy_slope: Any


NORMAL = len(BorderSums._fields)
STEP = NORMAL + 3


class Context(NamedTuple):
    """What is known of the whole image. A spot is texture in a busy photograph, and an object on a calm ground."""

    calm: float  # the texture energy of its calmer parts
    energy: float
    rarity: float
    skew: float
    layout: float  # how much the colour varies between its sixteenths: little, if things are strewn all over


class Slopes(NamedTuple):
    """Maps on the grid that are read along borders."""

    light: np.ndarray
    hue: np.ndarray
    wide_light: np.ndarray
    wide_hue: np.ndarray
    energy: np.ndarray


class RegionGraph(NamedTuple):
    """Regions, numbered from 0, and the borders between them."""

    regions: np.ndarray  # (n, COLOR + channels) float32
    borders: np.ndarray  # (m, STEP + channels) float32
    pairs: np.ndarray  # (m, 2) int32
    context: np.ndarray  # float32 `Context`
    ndim: int
    features: FeatureSums | None = None


def measure(labels: np.ndarray, atoms: Atoms, image: Filtered, grid: Grid, team: Team) -> RegionGraph:
    """Return the graph of `labels`, which are groups of the `atoms` and lie on the grid as theirs do."""
    one, two = offsets_of(grid, 1), offsets_of(grid, 2)
    middle = blur(image.fine, grid, team, 2)
    coarse = blur(middle, grid, team, 4)
    sloped = (middle[:1], 2), (middle[1:], 2), (coarse[:1], 4), (coarse[1:], 4), (image.nearby, 4)
    palette, fine_texture, coarse_texture, spots, *slopes = team.run(
        lambda: fit_palette(atoms.colors, atoms.sums[:, 0]),
        lambda: texture_codes(image.colors[0], grid.start, one, 0.04),
        lambda: texture_codes(middle[0], grid.start, two, 0.04),
        lambda: spot_codes(image.fine[0], middle[0]),
        *(lambda job=job: slope(job[0], grid, Team(1), job[1])[0] for job in sloped),
    )
    codes = color_codes(image.fine, palette, team), fine_texture, coarse_texture, spots
    count = int(labels.max()) + 1
    regions, (borders, pairs, frames), layout = team.run(
        lambda: _sum_regions(labels, count, image, codes),
        lambda: _sum_borders(labels, count, atoms.most_borders, one, image, Slopes(*slopes)),
        lambda: _layout(grid.view(coarse)),
    )
    own, along = columns(regions, RegionSums), columns(borders, BorderSums)
    own.frame[:] = frames
    for total, values in ((own.perimeter, along.length), (own.outline, along.light_slope)):
        total[:] = np.bincount(pairs.ravel(), values.repeat(2), count)
    return RegionGraph(regions.astype(f32), borders, pairs, np.array(_context(atoms, layout), f32), grid.ndim)


def _context(atoms: Atoms, layout: float) -> Context:
    own, means = atoms.named, atoms.colors
    shares, energy, squared = own.size / max(own.size.sum(), 1), own.energy / own.size, (means**2).sum(axis=1)
    return Context(
        calm=max(shares @ energy**-2, 1e-3) ** -0.5,
        energy=shares @ energy,
        rarity=shares @ squared**0.25,
        skew=float(np.linalg.norm(shares / np.sqrt(squared + 0.05) @ means)),
        layout=layout,
    )


def _layout(colors: np.ndarray) -> float:
    rows = colors.reshape(len(colors), -1, colors.shape[-1]) if colors.ndim < 4 else colors[:, colors.shape[1] // 2]
    down, across = (np.arange(1, 96, 2) * size // 96 for size in rows.shape[1:])
    seen = rows[:, down[:, None], across].reshape(-1, 4, 12, 4, 12)
    sums, counts = np.where(seen < VOID, seen, 0).sum(axis=(2, 4)), (seen[0] < VOID).sum(axis=(1, 3))
    return np.sqrt((sums**2 / counts.clip(1)).sum() / max(counts.sum(), 1))


@kernel
def _sum_regions(labels: np.ndarray, count: int, image: Filtered, codes: tuple[np.ndarray, ...]) -> np.ndarray:
    colors, energy = image.fine, image.energy[0]
    sums = np.zeros((count, COLOR + len(colors)))
    for at in range(len(labels)):
        if labels[at] == NOWHERE:
            continue
        region, squares = u32(labels[at]), f32(0)
        for channel in range(len(colors)):
            sums[region, COLOR + channel] += colors[channel, at]
            squares += colors[channel, at] ** 2
        add_to_row(sums, region, (1, energy[at], colors[0, at] ** 2, squares))
        for kind in range(len(codes)):
            sums[region, u32(HISTOGRAM + BINS[kind] + codes[kind][at])] += 1
    return sums


@kernel
def _sum_borders(
    labels: np.ndarray, count: int, most: int, offsets: np.ndarray, image: Filtered, slopes: Slopes
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sums over the faces of each border, its regions, and each region's faces against the void."""
    colors, fine, edges, nearby = image.colors, image.fine, image.edges[0], image.nearby[0]
    most = min(most, count * count // 2)
    borders, pairs = np.zeros((most, STEP + len(fine)), f32), np.empty((most, 2), np.int32)
    frames, faces, index, found = np.zeros(count), np.empty(CHUNK + 1, u32), new_index(most), 0
    for low in range(0, len(labels), CHUNK):
        for axis, offset in enumerate(offsets):
            for near in list_faces(labels, low, min(low + CHUNK, len(labels) - offset), offset, faces):
                far = u32(near + offset)
                if min(labels[near], labels[far]) == NOWHERE:
                    frames[max(labels[near], labels[far])] += 1
                    continue
                border = np.uint64(find_border(index, pairs, found, labels[near], labels[far]))
                found = max(found, int(np.int64(border)) + 1)
                sign, jump = f32(1 if labels[near] < labels[far] else -1), f32(0)
                before = near if labels[u32(near - offset)] == NOWHERE else u32(near - offset)
                after = far if labels[u32(far + offset)] == NOWHERE else u32(far + offset)
                for channel in range(len(fine)):
                    jump += (colors[channel, far] - colors[channel, near]) ** 2
                    borders[border, STEP + channel] += sign * (fine[channel, after] - fine[channel, before])
                borders[border, NORMAL + axis] += sign
                half = f32(0.5)
                face = BorderSums(
                    first_cost=f32(0),
                    gaps=f32(0),
                    minor_cost=f32(0),
                    length=f32(1),
                    sharpness=np.sqrt(np.sqrt(jump)),
                    slope=half * (edges[near] + edges[far]),
                    light_slope=half * (slopes.light[near] + slopes.light[far]),
                    hue_slope=half * (slopes.hue[near] + slopes.hue[far]),
                    wide_light_slope=half * (slopes.wide_light[near] + slopes.wide_light[far]),
                    wide_hue_slope=half * (slopes.wide_hue[near] + slopes.wide_hue[far]),
                    energy_nearby=half * (nearby[near] + nearby[far]),
                    energy_slope=half * (slopes.energy[near] + slopes.energy[far]),
                )
                add_to_row(borders, border, face)
    return borders[:found].copy(), pairs[:found].copy(), frames
