"""A small graph network that turns marks into the odds that each piece of an image is a part of the object.

Its coarse stage judges superpixels. In each layer one hears from its neighbours, from the segments that hold it at
several levels of the hierarchy, and from the superpixels that look like it wherever they are, which is a learned colour
model. The fine stage corrects that piece by piece, along the outline and around the marks.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.methods.regions.hierarchy import RegionHierarchy
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.lanes import LANES, filled, load, store, where
from tomato_seg.runtime.threads import Team
from tomato_seg.selection.cues import Cues, Marks
from tomato_seg.selection.detail import Detail
from tomato_seg.selection.graph import Graph, find_superpixels, segments_of_atoms
from tomato_seg.selection.spreading import Links, add_product, clusters

Weights = Mapping[str, np.ndarray]
SEGMENTS = (160, 50, 16, 5)  # The cuts whose segments are pooled.
LOOKS = (12, 48)  # The counts of clusters of superpixels that look alike.


@cache
def fitted(name: str) -> Weights:
    """Return the weights "plain" or "features", which scripts/fit_selection.py writes."""
    with np.load(Path(__file__).with_name(f"{name}.npz")) as arrays:
        return {key: array.astype(np.float32) for key, array in arrays.items()}


class Pools(NamedTuple):
    """Groups of superpixels, whose members hear their mean."""

    gather: Links  # the mean of each pool
    scatter: Links  # the pools of each superpixel
    starts: np.ndarray  # of each kind of pool, and the end. The pools of one kind share their weights.

    @classmethod
    def of(cls, cues: Cues, tree: RegionHierarchy, team: Team) -> "Pools":
        graph, count = cues.graph, len(cues.graph.sizes)
        pools = [np.zeros(count, int), *(segments_of_atoms(tree, cut, team)[graph.atoms] for cut in SEGMENTS)]
        for space in cues.spaces[1:]:
            nearby = np.vstack([4 * cues.spaces[0], space])
            pools += [*(clusters(space.T, looks) for looks in LOOKS), clusters(nearby.T, LOOKS[-1])]
        starts = np.cumsum([0, *(pool.max() + 1 for pool in pools)])
        names, members = (pools + starts[:-1, None]).ravel(), np.tile(np.arange(count), len(pools))
        return cls(
            gather=Links.of(names, members, graph.sizes[members], starts[-1]).averaging(),
            scatter=Links.of(members, names, np.ones(len(names)), count),
            starts=starts,
        )


class Network(NamedTuple):
    """The network as it is laid out on one image."""

    cues: Cues
    neighbors: list[Links]  # means over all neighbours of a superpixel, and over those behind weak borders
    pools: Pools
    detail: Detail

    @classmethod
    def of(cls, tree: RegionHierarchy, pieces: Graph, team: Team) -> "Network":
        parents = find_superpixels(tree, pieces, team)
        cues = Cues.of(graph := pieces.grouped(parents))
        weak = cues.walks[0].weights * cues.walks[1].weights / graph.faces
        neighbors = [Links.between(graph.pairs, values, len(graph.sizes)).averaging() for values in (graph.faces, weak)]
        return cls(cues, neighbors, Pools.of(cues, tree, team), Detail.of(pieces, parents, graph))

    def log_odds(self, marks: Marks, weights: Weights, trace: list[Any] | None = None) -> np.ndarray:
        """Return the log odds of each piece. `trace` receives what fitting needs of each step."""
        trace, parents = [] if trace is None else trace, self.detail.parents
        cues = self.cues.given(marks.grouped(parents, len(self.cues.graph.sizes)))
        coarse = _layers(cues @ weights["first"], self.neighbors, self.pools, weights, "", trace)
        odds = coarse @ weights["last"]

        band = self.detail.band(marks, odds)
        trace.append((cues, coarse, odds, band))
        fine = band.cues @ weights["fine_first"]
        for links, own in zip(band.sources, weights["fine_sources"], strict=True):
            add_product(links, coarse @ own, fine)
        fine = _layers(fine, band.neighbors, None, weights, "fine_", trace)
        trace.append(fine)
        odds = odds.take(parents)
        odds[band.pieces] += fine @ weights["fine_last"]
        return odds


def product(links: Links, table: np.ndarray) -> np.ndarray:
    out = np.zeros((len(links.first) - 1, table.shape[1]), np.float32)
    add_product(links, table, out)
    return out


def _layers(
    inputs: np.ndarray, neighbors: Sequence[Links], pools: Pools | None, weights: Weights, stage: str, trace: list[Any]
) -> np.ndarray:
    """Return the last state of the stage whose weights have the prefix `stage`."""
    state, pooled = inputs, None
    _rectify(state, weights[stage + "first_bias"])
    for layer, near in enumerate(weights[stage + "near"]):
        heard = state @ near[0]
        for links, own in zip(neighbors, near[1:], strict=True):
            add_product(links, state @ own, heard)
        if pools:
            pooled = product(pools.gather, state)
            add_product(pools.scatter, _product_by_kind(pooled, pools.starts, weights["far"][layer]), heard)
        _rectify(heard, weights[stage + "bias"][layer])
        trace.append((state, pooled, heard))
        state = state + heard @ weights[stage + "after"][layer]
    return state


@kernel
def _rectify(table: np.ndarray, bias: np.ndarray) -> None:
    """Add `bias` to each row, and raise what is negative to 0. Like all states, `table` has `LANES` columns."""
    for row in range(len(table)):
        values = load(table, row * LANES) + load(bias, 0)
        store(table, row * LANES, where(values > 0, values, 0))


@kernel
def _product_by_kind(table: np.ndarray, starts: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return each run of rows times its own matrix. The runs are too short for BLAS."""
    out = np.empty_like(table)
    for kind in range(len(matrices)):
        for row in range(starts[kind], starts[kind + 1]):
            even = odd = filled(np.float32(0))
            for at in range(0, LANES, 2):
                even += load(matrices, (kind * LANES + at) * LANES) * table[row, at]
                odd += load(matrices, (kind * LANES + at + 1) * LANES) * table[row, at + 1]
            store(out, row * LANES, even + odd)
    return out
