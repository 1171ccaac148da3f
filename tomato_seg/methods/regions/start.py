"""The first stages of `method="regions"`: the plan of the working copy, the copy itself, and its atoms."""

import math
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.files.memory import TRIFLE, available_bytes
from tomato_seg.image.balance import balanced_scale
from tomato_seg.image.blocks import block_means, reduced_shape
from tomato_seg.image.colors import load_colors
from tomato_seg.image.fills import set_fills_aside
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Options
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.image.smoothing import axis_sigmas, smoothing_reach
from tomato_seg.image.tiles import Local, Tile, Tiles
from tomato_seg.methods.regions.atoms import Atoms, find_atoms, regroup
from tomato_seg.methods.regions.features.maps import Maps
from tomato_seg.methods.regions.filters import REACH, Filtered
from tomato_seg.methods.regions.sums import RegionGraph, measure
from tomato_seg.methods.regions.superpixels import FEWEST, Graph, Superpixels, atom_graph, grow_superpixels
from tomato_seg.methods.regions.working import ColorAxes, block_for
from tomato_seg.runtime.threads import Team

if TYPE_CHECKING:
    from tomato_seg.methods.regions.features.source import Source

WORKING_BYTES = 130  # Per pixel of the working copy.
SIGMA = 1.0
SPARE = 1.3  # Atoms for each segment that is asked for, since enlarging loses some.
MANY = 1500  # For more segments than this, the usual atoms are too large.
COMPACT_SEGMENTS = 300  # The cells that `compactness` lays out if no count is given.


class Plan(NamedTuple):
    """The working copy of one image."""

    block: tuple[int, ...]
    grid: Grid
    sigmas: list[float]
    segments: int  # that cuts must reach; 0 for the usual
    compactness: float
    parameters: dict[str, Any]

    @classmethod
    def of(cls, options: Options, shape: tuple[int, ...], spacing: tuple[float, ...], valid_share: float) -> "Plan":
        segments, asked, compactness = options.max_segments or 0, options.n_segments or 0, options.compactness or 0.0
        if compactness:
            segments = segments or asked or COMPACT_SEGMENTS
        elif asked > MANY:
            segments = max(segments, asked)
        block = block_for(shape, spacing, valid_share, segments)
        sigma = SIGMA if options.sigma is None else float(options.sigma)
        grid = Grid.around(reduced_shape(shape, block), [max(REACH, smoothing_reach(sigma))] * len(shape))
        if grid.size * WORKING_BYTES > TRIFLE and grid.size * WORKING_BYTES > available_bytes():
            raise MemoryError(
                f'method="regions" needs a working copy of shape {grid.shape} here, which does not fit in memory; '
                "crop the image to its valid pixels, or ask for fewer segments"
            )
        widths = np.multiply(spacing, block)  # That of a single slice must not count as the finest.
        sigmas = axis_sigmas(sigma, np.where(np.equal(shape, 1), widths.max(), widths).tolist())
        given = {name: value for name, value in {"max_segments": segments, "compactness": compactness}.items() if value}
        if isinstance(options.features, str | PathLike):
            given["features"] = fspath(options.features)
        return cls(block, grid, sigmas, segments, compactness, {"sigma": sigma, **given})


class Start(NamedTuple):
    """The atoms of a working copy."""

    plan: Plan
    means: np.ndarray  # of the blocks
    axes: ColorAxes
    image: Filtered
    atoms: Atoms
    graph: Graph
    maps: Maps | None  # of the `features`

    @classmethod
    def of(cls, means: np.ndarray, scale: Scale, plan: Plan, team: Team, features: "Source | None") -> "Start":
        axes = ColorAxes.of(means, scale, team)
        maps = None if features is None else features.maps(plan.grid.view(means), plan.block, team)
        colors = axes.normalize(means, team)
        image = Filtered.of(maps.guiding(colors, plan.grid) if maps else colors, plan.sigmas, plan.grid, team)
        spare = SPARE if max(plan.block) > 1 else 1
        atoms = find_atoms(image, plan.grid, team, plan.segments, spare, plan.compactness)
        return cls(plan, means, axes, image, atoms, atom_graph(atoms, image, plan.grid, team), maps)

    @property
    def min_size(self) -> int:
        """The smallest segment at full size."""
        pixels = math.prod(self.plan.block)
        return self.atoms.min_size if pixels == 1 else max(self.atoms.min_size * pixels // 2, 1)

    def superpixels(self, scorer: np.ndarray, team: Team, enough: int = 0) -> Superpixels:
        compactness = self.plan.compactness
        fewest = max(min(FEWEST, self.plan.segments // 2) if compactness else FEWEST, enough)
        return grow_superpixels(self.graph, self.atoms.cells, scorer, team, fewest=fewest, compactness=compactness)

    def measure(self, superpixels: Superpixels, team: Team) -> RegionGraph:
        return measure(self.labels(superpixels, team), self.atoms, self.image, self.plan.grid, team)

    def labels(self, superpixels: Superpixels, team: Team) -> np.ndarray:
        return regroup(self.atoms.labels, superpixels.of_atom, team)


def working_copy(tiles: Tiles, options: Options) -> tuple[Start, Local, Any]:
    """Return the atoms of the working copy, the colours at full size, and the fill values that were set aside."""
    features = None
    if options.features is not None:
        from tomato_seg.methods.regions.features.source import open_features

        features = open_features(options.features, tiles.layout, tiles.shape)
    with tiles.progress.part(0, 0.15):
        scale = balanced_scale(tiles)
        fills, pixels, valid = set_fills_aside(tiles)  # In the working copy they would change every cue.
    plan = Plan.of(options, tiles.shape, tiles.layout.spacing, valid / math.prod(tiles.shape))
    with tiles.progress.part(0.15, 0.4):
        colors = tiles.map(_load, pixels, scale)
        means = plan.grid.new(VOID, np.float32, tiles.layout.channels)
        plan.grid.view(means)[...] = tiles.reduce(_block_means, colors, plan.block, block=plan.block)
    with tiles.progress.part(0.4, 0.5):
        return Start.of(means, scale, plan, tiles.team, features), colors, fills


def _load(tile: Tile, pixels: Pixels, scale: Scale) -> np.ndarray:
    return load_colors(pixels, scale, Grid.plain(pixels.shape), tile.team)


def _block_means(tile: Tile, colors: np.ndarray, block: tuple[int, ...]) -> np.ndarray:
    return block_means(colors, Grid.plain(tile.outer.shape), block, tile.team)
