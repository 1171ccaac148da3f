"""A small graph network that turns cues into the odds that a superpixel is a part of the object.

In each layer a superpixel hears from its neighbours, from the segments that hold it at several levels of the hierarchy,
and from the superpixels that look like it wherever they are. The last is a colour model that the network learns to use.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tomato_seg.methods.regions.hierarchy import RegionHierarchy
from tomato_seg.runtime.threads import Team
from tomato_seg.selection.cues import Cues
from tomato_seg.selection.graph import coarse_segments
from tomato_seg.selection.spreading import Links, add_product

Weights = Mapping[str, np.ndarray]
SEGMENTS = (160, 50, 16, 5)  # The cuts whose segments are pooled.
LOOKS = (12, 48)  # The counts of clusters of superpixels that look alike.


@cache
def fitted(name: str) -> Weights:
    """Return the weights "plain" or "features", which scripts/fit_selection.py writes."""
    with np.load(Path(__file__).with_name(f"{name}.npz")) as arrays:
        return {key: array.astype(np.float32) for key, array in arrays.items()}


class Wiring(NamedTuple):
    """Who hears from whom."""

    neighbors: tuple[Links, ...]  # means over all neighbours, and over those behind weak borders
    gather: Links  # the mean of each pool
    scatter: Links  # the pools of each superpixel
    kinds: list[slice]  # The pools of one kind share their weights.

    @classmethod
    def of(cls, cues: Cues, tree: RegionHierarchy, team: Team) -> "Wiring":
        graph, count = cues.graph, len(cues.graph.sizes)
        pools = [np.zeros(count, int), *(coarse_segments(tree, segments, team)[graph.atoms] for segments in SEGMENTS)]
        for space in cues.spaces[1:]:
            nearby = np.vstack([4 * cues.spaces[0], space])
            pools += [*(_clusters(space.T, clusters) for clusters in LOOKS), _clusters(nearby.T, LOOKS[-1])]
        starts = np.cumsum([0, *(pool.max() + 1 for pool in pools)])
        names, members = (pools + starts[:-1, None]).ravel(), np.tile(np.arange(count), len(pools))
        return cls(
            neighbors=tuple(
                Links.between(graph.pairs, weights, count).averaging()
                for weights in (graph.faces, cues.walks[0].weights * cues.walks[1].weights / graph.faces)
            ),
            gather=Links.of(names, members, graph.sizes[members], starts[-1]).averaging(),
            scatter=Links.of(members, names, np.ones(len(names)), count),
            kinds=[slice(*span) for span in pairwise(starts.tolist())],
        )


def _clusters(points: np.ndarray, count: int) -> np.ndarray:
    """Return the labels of a few rounds of k-means."""
    centers = points[np.linspace(0, len(points) - 1, count).astype(int)]
    for _ in range(5):
        labels = ((centers**2).sum(axis=1) - 2 * points @ centers.T).argmin(axis=1)
        members = (labels == np.arange(count)[:, None]).astype(np.float32)
        centers = (members @ points + 1e-3 * centers) / (members.sum(axis=1, keepdims=True) + 1e-3)
    return labels


def product(links: Links, table: np.ndarray) -> np.ndarray:
    out = np.zeros((len(links.first) - 1, table.shape[1]), np.float32)
    add_product(links, table, out)
    return out


def log_odds(cues: np.ndarray, wiring: Wiring, weights: Weights, trace: list[Sequence] | None = None) -> np.ndarray:
    """Return the log odds of each superpixel. `trace` receives what fitting needs of each layer."""
    state = np.maximum(cues @ weights["first"] + weights["first_bias"], 0)
    for near, far, bias, after in zip(*(weights[name] for name in ("near", "far", "bias", "after")), strict=True):
        heard, pooled = state @ near[0], product(wiring.gather, state)
        for links, own in zip(wiring.neighbors, near[1:], strict=True):
            add_product(links, state @ own, heard)
        told = np.concatenate([pooled[kind] @ own for kind, own in zip(wiring.kinds, far, strict=True)])
        told[0] += bias  # The first pool is the whole image.
        add_product(wiring.scatter, told, heard)
        np.maximum(heard, 0, out=heard)
        if trace is not None:
            trace.append((state, pooled, heard))
        state = state + heard @ after
    if trace is not None:
        trace.append((state,))
    return state @ weights["last"]
