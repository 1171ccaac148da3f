"""Soft assignment: how often each vertex keeps its cluster when the density is perturbed at random."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tomato_seg.core.hierarchy import Hierarchy
from tomato_seg.core.request import missed_cuts_ignored
from tomato_seg.runtime.checks import check_count, check_number
from tomato_seg.runtime.jit import kernel

N_RUNS = 20
NOISE_SHARE = 1 / 8  # Of the cut's level. Noise lifts peaks more than saddles, so much more would split every run.


def soft_assignment(
    tree: Hierarchy,
    rebuild: Callable[[np.ndarray], Hierarchy],
    *,
    n_runs: int,
    noise: float | None,
    seed: int,
    **cut_options: Any,
) -> np.ndarray:
    """Return the share of `n_runs` in which each vertex stayed with its cluster's peak; 0 where it has no cluster.

    Each run adds uniform noise within `noise` of zero to the heights, has `rebuild` cluster them on the same graph, and
    cuts with the same options. Where a run merges clusters, the one with the highest peak lives on.
    """
    cut = tree.partition(**cut_options)
    n_runs, noise, random = checked_runs(tree, cut.tau, n_runs, noise, seed)
    heights, labels = tree.density, cut.labels.ravel()
    peaks = _peaks_by_height(labels, heights.ravel())
    kept = np.zeros(len(labels), np.int32)
    for _ in range(n_runs):
        shifts = (2 * random.random(heights.shape, np.float32) - 1).astype(heights.dtype, copy=False)
        rebuilt = rebuild(heights + noise * shifts)
        with missed_cuts_ignored():  # A run that misses the cut lowers the result, which says so well enough.
            _count_kept(labels, peaks, rebuilt.cut(**cut_options).ravel(), kept)
    return (kept.astype(np.float32) / np.float32(n_runs)).reshape(heights.shape)


def checked_runs(
    tree: Hierarchy, level: float | None, n_runs: int, noise: float | None, seed: int
) -> tuple[int, float, np.random.Generator]:
    """Return the number of runs, their noise, and its source, for a cut at this `level`."""
    noise = _default_noise(tree, level) if noise is None else check_number("noise", noise)
    return check_count("n_runs", n_runs), noise, np.random.default_rng(check_count("seed", seed, least=0))


def _default_noise(tree: Hierarchy, level: float | None) -> float:
    """Return a share of the cut's level or, if that gives no scale, of the mean merge level."""
    if level is None or not 0 < level < math.inf:
        level = float(tree.levels.mean()) if len(tree.levels) else 0.0
    return NOISE_SHARE * level


def _peaks_by_height(labels: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return the highest vertex of each cluster, in sweep order."""
    peaks = _highest(labels, heights, int(labels.max(initial=0)))[1:]
    return peaks[np.lexsort((peaks, -heights[peaks]))]


@kernel
def _highest(labels: np.ndarray, heights: np.ndarray, count: int) -> np.ndarray:
    peaks = np.full(count + 1, -1, np.int64)
    for vertex, label in enumerate(labels):
        if peaks[label] < 0 or heights[vertex] > heights[peaks[label]]:
            peaks[label] = vertex
    return peaks


@kernel
def _count_kept(labels: np.ndarray, peaks: np.ndarray, rerun: np.ndarray, kept: np.ndarray) -> None:
    """Name each cluster of `rerun` after the first of `peaks` that it holds, and count where that name is `labels`."""
    names = np.full(len(rerun) + 1, -1, np.int32)
    for peak in peaks[::-1]:
        names[rerun[peak]] = labels[peak]
    names[0] = -1
    for vertex in range(len(labels)):
        kept[vertex] += names[np.uint32(rerun[vertex])] == labels[vertex]
