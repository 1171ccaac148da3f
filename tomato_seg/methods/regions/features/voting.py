"""Merging with features: each plain scorer votes again, with a second one that corrects its log odds."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tomato_seg.methods.regions.features.cues import FeatureSums
from tomato_seg.methods.regions.features.maps import Maps
from tomato_seg.methods.regions.merging import Merges, meeting_steps, merge_regions
from tomato_seg.methods.regions.rows import columns
from tomato_seg.methods.regions.scorer import fitted
from tomato_seg.methods.regions.sums import BorderSums, RegionGraph, RegionSums
from tomato_seg.runtime.lanes import LANES
from tomato_seg.runtime.threads import Team

WEIGHTS = Path(__file__).with_name("weights.npz")  # Written by scripts/fit_features.py.
AGREEMENT = 0.25  # Maps without jumps are ignored unless their steps correlate this well with the plain levels.


def with_features(graph: RegionGraph, labels: np.ndarray, maps: Maps, votes: Sequence[Merges]) -> RegionGraph:
    """Return the graph of `labels` with the sums of the maps, if they are of use. `votes` are those without them."""
    if not len(graph.pairs):
        return graph
    sizes, lengths = columns(graph.regions, RegionSums).size[:, None], columns(graph.borders, BorderSums).length
    vectors = maps.means(labels)
    steps = np.linalg.norm(np.subtract(*vectors[graph.pairs.T]), axis=1)
    levels = np.mean([own.levels[meeting_steps(own, len(sizes), graph.pairs)] for own in votes], axis=0)
    agreement = _correlation(steps, levels, lengths)
    if not maps.trust and agreement < AGREEMENT:
        return graph
    means = np.stack(np.broadcast_arrays(steps, levels, agreement, *maps.context), axis=1)
    sums = (
        np.pad(vectors * sizes, [(0, 0), (0, -vectors.shape[1] % LANES)]),
        (vectors**2).sum(axis=1, keepdims=True) * sizes,
        np.hstack([maps.along(labels, graph.pairs), means * lengths[:, None]]),
    )
    return graph._replace(features=FeatureSums(*(np.ascontiguousarray(part, np.float32) for part in sums)))


def corrected(plain: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    """Return the tables for `merge_regions`: each plain scorer above a correction."""
    return np.concatenate([plain, np.resize(corrections, (len(plain), *corrections.shape[1:]))], axis=1)


def vote_again(graph: RegionGraph, kind: str, plain: np.ndarray, team: Team) -> list[Merges]:
    return team.map(partial(merge_regions, graph), corrected(plain, fitted(kind, WEIGHTS)))


def usual_tau(kind: str) -> float:
    return float(fitted(f"{kind}_tau", WEIGHTS))


def atom_vectors(maps: Maps, atoms: np.ndarray) -> np.ndarray:
    """Return a short vector for each atom, and one of zeros for the fill values."""
    return np.pad(maps.means(atoms, power=1)[:, :LANES].astype(np.float32), [(0, 1), (0, 0)])


def _correlation(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    first, second = (values - np.average(values, weights=weights) for values in (first, second))
    return float(weights @ (first * second) / (np.sqrt((weights @ first**2) * (weights @ second**2)) + 1e-9))
