"""What is known of each region and each border, as sums over pixels, so that merging is adding."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import NOWHERE
from tomato_seg.density.samples import VOID, squared_distance
from tomato_seg.image.grid import Grid
from tomato_seg.methods.regions.atoms import Atoms, has_any, split_labels
from tomato_seg.methods.regions.borders import Faces, find_faces, sum_by_pair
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
from tomato_seg.methods.regions.filters import Filtered, binomial, offsets_of, slope
from tomato_seg.methods.regions.rows import add_to_row, columns, set_row
from tomato_seg.methods.regions.working import extended_axes
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.lanes import LANES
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
    layout: float  # how much the mean colour varies over a 4 x 4 grid: little, if things are strewn all over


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
    middle = binomial(image.fine, grid, team, 2)
    coarse = binomial(middle, grid, team, 4)
    sloped = (middle[:1], 2), (middle[1:], 2), (coarse[:1], 4), (coarse[1:], 4), (image.nearby, 4)
    palette, context, fine_texture, coarse_texture, spots, *slopes = team.run(
        lambda: fit_palette(atoms.colors, atoms.sums[:, 0]),
        lambda: _context(atoms, _layout(grid.view(coarse))),
        lambda: texture_codes(image.colors[0], grid.start, one, 0.04),
        lambda: texture_codes(middle[0], grid.start, two, 0.04),
        lambda: spot_codes(image.fine[0], middle[0]),
        *(lambda job=job: slope(job[0], grid, Team(1), job[1])[0] for job in sloped),
    )
    codes = color_codes(image.fine, palette, team), fine_texture, coarse_texture, spots
    count = int(labels.max()) + 1
    regions = np.zeros((count, COLOR + len(image.fine)))
    split_labels(_sum_regions, labels, image, codes, sums=regions, team=team)
    faces = find_faces(labels, 0, grid.stop, one)
    values = np.empty((len(faces.near), STEP + len(image.fine)), f32)
    team.split(_measure_faces, 0, len(values), faces, labels, one, image, Slopes(*slopes), values, cost=16)
    borders, pairs = sum_by_pair(labels, *faces, values, min(atoms.most_borders, count * count // 2))
    own, along = columns(regions, RegionSums), columns(borders, BorderSums)
    own.frame[:] = _count_frames(labels, faces, count)
    for total, parts in ((own.perimeter, along.length), (own.outline, along.light_slope)):
        total[:] = np.bincount(pairs.ravel(), parts.repeat(2), count)
    return RegionGraph(regions.astype(f32), borders, pairs, np.array(context, f32), extended_axes(grid.shape))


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
def _sum_regions(
    low: int, high: int, labels: np.ndarray, image: Filtered, codes: tuple[Any, ...], sums: np.ndarray
) -> None:
    colors, energy, (color, fine, coarse, spots) = image.fine, image.energy[0], codes
    for first in range(0, len(labels) - LANES, LANES):
        for at in range(np.uint64(first), np.uint64(first + LANES * has_any(labels, first, low, high))):
            if low <= labels[at] < high:
                region, squares = u32(labels[at]), f32(0)
                for channel in range(len(colors)):
                    sums[region, COLOR + channel] += colors[channel, at]
                    squares += colors[channel, at] ** 2
                add_to_row(sums, region, (1, energy[at], colors[0, at] ** 2, squares))
                sums[region, u32(HISTOGRAM + BINS[0] + color[at])] += 1
                sums[region, u32(HISTOGRAM + BINS[1] + fine[at])] += 1
                sums[region, u32(HISTOGRAM + BINS[2] + coarse[at])] += 1
                sums[region, u32(HISTOGRAM + BINS[3] + spots[at])] += 1


@kernel
def _count_frames(labels: np.ndarray, faces: Faces, count: int) -> np.ndarray:
    """Return each region's faces against the void."""
    frames = np.zeros(count)
    for face in range(len(faces.near)):
        a, b = labels[faces.near[face]], labels[faces.far[face]]
        if min(a, b) == NOWHERE:
            frames[max(a, b)] += 1
    return frames


@kernel
def _measure_faces(
    start: int,
    stop: int,
    faces: Faces,
    labels: np.ndarray,
    offsets: np.ndarray,
    image: Filtered,
    slopes: Slopes,
    out: np.ndarray,
) -> None:
    """Write what each face between two regions adds to their border."""
    fine, edges, nearby, half = image.fine, image.edges[0], image.nearby[0], f32(0.5)
    for face in range(np.uint64(start), np.uint64(stop)):
        near, far = faces.near[face], faces.far[face]
        if min(labels[near], labels[far]) == NOWHERE:
            continue
        offset, sign = np.int64(far) - np.int64(near), f32(1 if labels[near] < labels[far] else -1)
        before = near if labels[u32(near - offset)] == NOWHERE else u32(near - offset)
        after = far if labels[u32(far + offset)] == NOWHERE else u32(far + offset)
        for channel in range(len(fine)):
            out[face, STEP + channel] = sign * (fine[channel, after] - fine[channel, before])
        for axis in range(3):
            out[face, NORMAL + axis] = sign * (offsets[axis] == offset)
        own = BorderSums(
            first_cost=f32(0),
            gaps=f32(0),
            minor_cost=f32(0),
            length=f32(1),
            sharpness=np.sqrt(np.sqrt(squared_distance(image.colors, near, far))),
            slope=half * (edges[near] + edges[far]),
            light_slope=half * (slopes.light[near] + slopes.light[far]),
            hue_slope=half * (slopes.hue[near] + slopes.hue[far]),
            wide_light_slope=half * (slopes.wide_light[near] + slopes.wide_light[far]),
            wide_hue_slope=half * (slopes.wide_hue[near] + slopes.wide_hue[far]),
            energy_nearby=half * (nearby[near] + nearby[far]),
            energy_slope=half * (slopes.energy[near] + slopes.energy[far]),
        )
        set_row(out, face, own)
