"""From atoms to a few hundred superpixels, in rounds. In each, regions join the neighbour that costs least.

The cost comes from a few cues that are quick to measure, and grows with size, so the regions stay even.
"""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.persistence import falling_order
from tomato_seg.density.samples import squared_distance
from tomato_seg.image.grid import Grid
from tomato_seg.methods.regions.atoms import Atoms
from tomato_seg.methods.regions.basins import COLOR, Sums
from tomato_seg.methods.regions.borders import Faces, find_faces, sum_by_pair
from tomato_seg.methods.regions.filters import Filtered, offsets_of
from tomato_seg.methods.regions.merging import TINY, Merges
from tomato_seg.methods.regions.rows import add_row, columns, get_row, set_row
from tomato_seg.methods.regions.scorer import log_odds
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32, u32 = np.float32, np.uint32
FEWEST = 300  # The rounds end at this many regions,
DOUBT = np.log(0.25 / 0.75)  # or when every merge that is left has these log odds of crossing a border.
SHARE = 0.3  # Of the regions, that end in one round.
GIANT = 4.0  # No region grows past this many times the mean size.
STRAYING = 12.0  # At a compactness of 1, the log odds that a merge adds if it leaves a cell of the lattice.


class BorderSums(NamedTuple):
    """Sums over the faces of a border."""

    length: Any
    jump: Any
    edges: Any
    nearby: Any


class Traits(NamedTuple):
    """The first columns of a region's profile. Its mean colour follows."""

    size: float
    log_share: float
    narrowness: float
    edges: float
    energy: float
    spread: float
    perimeter: float


class Cues(NamedTuple):
    """What the scorer sees of a border."""

    small_share: float
    large_share: float
    small_narrowness: float
    small_edges: float
    large_edges: float
    small_energy: float
    large_energy: float
    small_spread: float
    large_spread: float
    light_step: float
    hue_step: float
    length: float
    share_of_perimeter: float
    jump: float
    edges: float
    energy_nearby: float
    calm: float


N_TRAITS, N_CUES = len(Traits._fields), len(Cues._fields)


class Graph(NamedTuple):
    """Regions, and the borders between them."""

    sums: np.ndarray  # as for atoms
    borders: np.ndarray  # (m, 4) float32 `BorderSums`
    pairs: np.ndarray  # (m, 2) int32


class Superpixels(NamedTuple):
    merges: Merges  # of atoms
    of_atom: np.ndarray  # the superpixel of each atom
    names: np.ndarray  # the atom that stands for each superpixel in `merges`


def atom_graph(atoms: Atoms, image: Filtered, grid: Grid, team: Team) -> Graph:
    faces = find_faces(atoms.labels, grid.start, grid.stop, offsets_of(grid, 1))
    values = np.empty((len(faces.near), len(BorderSums._fields)), f32)
    team.split(_measure_faces, 0, len(values), faces, image, values, cost=3)
    return Graph(atoms.sums, *sum_by_pair(atoms.labels, *faces, values, atoms.most_borders))


def grow_superpixels(
    graph: Graph,
    cells: np.ndarray,
    scorer: np.ndarray,
    team: Team,
    *,
    fewest: int = FEWEST,
    compactness: float = 0,
    log: list[tuple[np.ndarray, ...]] | None = None,
) -> Superpixels:
    """Merge down to the `fewest` regions. Each round adds to `log` the cues, their pairs, and each atom's region."""
    graph = graph._replace(pairs=graph.pairs.copy())
    names = of_atom = np.arange(len(graph.sums), dtype=np.int32)
    rounds = [(names[:0], names[:0], np.empty(0, f32))]
    atoms = columns(graph.sums, Sums)
    pixels = f32(atoms.size.sum(dtype=float))
    calm = f32((np.sum(atoms.size**3 / atoms.edges**2) / pixels) ** -0.5 if pixels else 0)
    doubt, straying = f32(np.inf if compactness else DOUBT), f32(STRAYING * compactness)
    while len(names) > fewest and len(graph.pairs):
        profiles, costs = _profiles(graph, pixels), np.empty(len(graph.pairs), f32)
        seen = np.empty((0 if log is None else len(costs), N_CUES), f32)
        team.split(_score, 0, len(costs), graph, profiles, calm, scorer, costs, seen, cost=8)
        if log is not None:
            log.append((seen, graph.pairs, of_atom))
        limit = f32(GIANT * pixels / len(names))
        choices, prices = _cheapest(graph, costs, cells, straying, limit, doubt)
        joins = min(int(SHARE * len(names)) + 1, len(names) - fewest)
        absorbed, kept, paid, groups, left = _join(graph, choices, prices, falling_order(-prices), limit, joins)
        if not len(absorbed):
            break
        rounds.append((names.take(absorbed), names.take(kept), paid))
        names, cells, of_atom = names.take(left), cells.take(left), groups.take(of_atom)
        graph = _contract(graph, groups, len(names))
    absorbed, kept, paid = map(np.concatenate, zip(*rounds, strict=True))
    # The square keeps these levels under those at which objects merge.
    levels = (
        np.maximum((1 + np.exp(-np.maximum.accumulate(paid).clip(-9, DOUBT))) ** -2, TINY).astype(f32).astype(float)
    )
    return Superpixels(Merges(absorbed, kept, levels), of_atom, names)


@kernel
def _measure_faces(start: int, stop: int, faces: Faces, image: Filtered, out: np.ndarray) -> None:
    colors, edges, nearby = image.colors, image.edges[0], image.nearby[0]
    for face in range(np.uint64(start), np.uint64(stop)):
        near, far = faces.near[face], faces.far[face]
        jump = np.sqrt(np.sqrt(squared_distance(colors, near, far)))
        set_row(out, face, BorderSums(f32(1), jump, edges[near] + edges[far], nearby[near] + nearby[far]))


@kernel
def _profiles(graph: Graph, pixels: float) -> np.ndarray:
    sums, borders, pairs = graph
    perimeters = np.zeros(len(sums), f32)
    for border in range(len(pairs)):
        for side in range(2):
            perimeters[u32(pairs[border, side])] += get_row(borders, border, BorderSums).length
    profiles = np.empty((len(sums), N_TRAITS + sums.shape[1] - COLOR), f32)
    for region in range(len(sums)):
        own = get_row(sums, region, Sums)
        share = f32(1) / own.size
        variance = own.squares * share
        for channel in range(sums.shape[1] - COLOR):
            profiles[region, N_TRAITS + channel] = mean = sums[region, COLOR + channel] * share
            variance -= mean * mean
        traits = Traits(
            size=own.size,
            log_share=np.log(own.size / pixels),
            narrowness=np.sqrt(share),
            edges=own.edges * share,
            energy=own.energy * share,
            spread=np.sqrt(np.sqrt(max(variance, f32(0)) + f32(1e-4))),
            perimeter=perimeters[region],
        )
        set_row(profiles, region, traits)
    return profiles


@kernel
def _score(
    start: int,
    stop: int,
    graph: Graph,
    profiles: np.ndarray,
    calm: float,
    scorer: np.ndarray,
    costs: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Write the log odds of each border, and put its smaller region first."""
    _, borders, pairs = graph
    batch = np.empty((64, N_CUES), f32)
    for low in range(start, stop, len(batch)):
        count = min(len(batch), stop - low)
        for row in range(count):
            border = np.uint64(low + row)
            a, b = u32(pairs[border, 0]), u32(pairs[border, 1])
            a, b = (a, b) if profiles[a, 0] <= profiles[b, 0] else (b, a)
            pairs[border, 0], pairs[border, 1] = a, b
            small, large = get_row(profiles, a, Traits), get_row(profiles, b, Traits)
            along, hue = get_row(borders, border, BorderSums), f32(0)
            for column in range(N_TRAITS + 1, profiles.shape[1]):
                hue += (profiles[a, column] - profiles[b, column]) ** 2
            share = f32(1) / along.length
            cues = Cues(
                small_share=small.log_share,
                large_share=large.log_share,
                small_narrowness=small.narrowness,
                small_edges=small.edges,
                large_edges=large.edges,
                small_energy=small.energy,
                large_energy=large.energy,
                small_spread=small.spread,
                large_spread=large.spread,
                light_step=np.sqrt(abs(profiles[a, N_TRAITS] - profiles[b, N_TRAITS])),
                hue_step=np.sqrt(np.sqrt(hue)),
                length=np.sqrt(along.length * small.narrowness),
                share_of_perimeter=along.length / small.perimeter,
                jump=along.jump * share,
                edges=along.edges * share,
                energy_nearby=along.nearby * share,
                calm=calm,
            )
            set_row(batch, row, cues)
        for row in range(count):
            costs[np.uint64(low + row)] = log_odds(batch, row, N_CUES, scorer)
        for row in range(count if len(seen) else 0):
            set_row(seen, low + row, get_row(batch, row, Cues))


@kernel
def _cheapest(
    graph: Graph, costs: np.ndarray, cells: np.ndarray, straying: float, limit: float, doubt: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the borders that are the cheapest of a region, among those that may go, and their costs."""
    sums, _, pairs = graph
    least = np.full(len(sums), doubt, f32)
    for border in range(len(pairs)):
        a, b = u32(pairs[border, 0]), u32(pairs[border, 1])
        cost = costs[border] + (straying if cells[a] != cells[b] else f32(0))
        costs[border] = cost = cost if sums[a, 0] + sums[b, 0] <= limit else f32(np.nan)
        least[a], least[b] = cost if cost < least[a] else least[a], cost if cost < least[b] else least[b]
    chosen, count = np.empty(len(pairs) + 1, np.int32), np.uint64(0)
    for border in range(len(pairs)):
        chosen[count], cost = border, costs[border]
        count += np.uint64((cost == least[u32(pairs[border, 0])]) | (cost == least[u32(pairs[border, 1])]))
    return chosen[:count], costs[chosen[:count]]


@kernel
def _join(
    graph: Graph, choices: np.ndarray, prices: np.ndarray, order: np.ndarray, limit: float, joins: int
) -> tuple[np.ndarray, ...]:
    """Make up to `joins` merges, cheapest first. Return their two regions and costs, each region's new number,
    and the regions that are left.

    A region that has grown is not absorbed in the same round, since its costs are out of date.
    """
    sums, _, pairs = graph
    parent, sizes = np.arange(len(sums), dtype=np.int32), sums[:, 0].copy()
    absorbed, kept, paid, count = np.empty(joins, np.int32), np.empty(joins, np.int32), np.empty(joins, f32), 0
    for k in order:
        small, large = pairs[choices[k], 0], pairs[choices[k], 1]
        is_free = (parent[small] == small) & (parent[large] == large) & (sizes[small] == sums[small, 0])
        if is_free & (sizes[small] + sizes[large] <= limit) & (count < joins):
            parent[small], absorbed[count], kept[count], paid[count] = large, small, large, prices[k]
            sizes[large] += sizes[small]
            count += 1
    numbers, left, size = np.empty_like(parent), np.empty(len(parent), np.intp), 0
    for region in range(len(parent)):
        numbers[region], left[size] = size, region
        size += parent[region] == region
    return absorbed[:count], kept[:count], paid[:count], numbers[parent], left[:size]


@kernel
def _contract(graph: Graph, groups: np.ndarray, count: int) -> Graph:
    """Return the graph of `count` groups of regions."""
    sums = np.zeros((count, graph.sums.shape[1]), f32)
    for region in range(len(groups)):
        add_row(graph.sums, region, sums, groups[region])
    borders, pairs = sum_by_pair(groups, graph.pairs[:, 0], graph.pairs[:, 1], graph.borders, len(graph.pairs))
    return Graph(sums, borders, pairs)
