"""Soft assignment for pixels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tomato_seg.core.confidence import N_RUNS, soft_assignment
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.sweep import sweep
from tomato_seg.runtime.threads import Team


def hierarchy_confidence(
    tree: ImageHierarchy,
    *,
    n_runs: int = N_RUNS,
    noise: float | None = None,
    seed: int = 0,
    progress: Callable[[float], object] | None = None,
    **cut_options: Any,
) -> np.ndarray:
    """Return how often each pixel keeps its segment when the density is perturbed at random.

    Parameters
    ----------
    tree : ImageHierarchy
        Of method "modes" or "peaks".
    n_runs : int
        How many perturbed densities to cluster.
    noise : float, optional
        The largest change to a height, in the units of `tau`; an eighth of the cut's level by default. Larger gives
        lower confidence.
    seed : int
        The same seed gives the same result.
    progress : callable, optional
        Called often, from any thread, with the share done. An exception that it raises abandons the work.
    **cut_options
        The options of `tree.cut`.

    Returns
    -------
    ndarray of float32
        From 0 to 1, of the image's spatial shape; 0 where the label is 0.
    """
    if tree.merges.peak is None:
        raise ValueError(f'confidence needs method="modes" or "peaks"; method="{tree.method}" has no diagram')
    grid = tree.grid
    with Team(tree.workers, progress) as team:

        def rebuild(perturbed: np.ndarray) -> ImageHierarchy:
            heights = grid.new(np.nan, perturbed.dtype.type)
            grid.view(heights)[...] = perturbed
            basins, peaks, merges = sweep(heights, tree._colors, tree._gate, tree.window, grid, team)
            team.done += 1 / n_runs
            return replace(tree, merges=merges, _basins=basins, _heights=heights, _peaks=peaks)

        return soft_assignment(tree, rebuild, n_runs=n_runs, noise=noise, seed=seed, **cut_options)
