"""The default cut of `ToMATo`: a peak is a cluster if it stands out from the sampling noise of the density.

Each peak is judged against its own saddle, so a very dense cluster does not decide what happens to the others.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import find, tally
from tomato_seg.core.hierarchy import GraphHierarchy
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

LEVEL = 1.0  # Of a peak that is just significant.
# A peak needs a prominence of this many standard errors, and more if its cluster is large and so has room for chance.
BASE_ERRORS, ERRORS_PER_LOG_SIZE = 2.0, 1.3
CLEAR, MOST_RAISED = 2.5, 1.5  # Where some peak is over `CLEAR` times that, the bar rises by up to `MOST_RAISED`.
ON_A_LINE = 1.3  # There no path leads around a chance dip, so the bar is this much higher.
LARGEST_TIP = 0.75  # Of a neighbourhood: the points at the top of a peak that do not count towards its height.
NEAR_COPY = 2.0  # An inverse dimension that no curve or surface has.
SPARSE = 0.5  # Of the median density.


class Significance(NamedTuple):
    """What the sampling noise of an estimated density depends on."""

    density: str
    neighbors: int
    points: np.ndarray  # the row of each distinct point
    inverse_dimensions: np.ndarray  # at each: how fast a ball around it widens as it takes in more points
    island_size: int  # a part of the graph with fewer points may have come apart by chance

    def rescale(self, tree: GraphHierarchy, drop_islands: bool, team: Team) -> GraphHierarchy:
        """Return `tree` with levels under `LEVEL` for the peaks that are not significant, and size 0 for noise."""
        merges = tree.merges._replace(level=self._levels(tree))
        if drop_islands:
            clusters = merges.clusters(merges.below(LEVEL), team)
            counts = tally(clusters.of_node[tree.basins[self.points]], len(clusters.roots))
            tops = _linear(tree, tree.density[tree.peaks_of(clusters.roots)])
            is_noise = (counts < self.island_size) & (tops < SPARSE * _linear(tree, np.median(tree.density)))
            merges = merges._replace(size=merges.size * ~is_noise[clusters.of_node])
        return replace(tree, merges=merges)

    def _levels(self, tree: GraphHierarchy) -> np.ndarray:
        """Return the prominence at each merge as a multiple of the least that is significant."""
        heights, typical = tree.density[self.points], np.median(self.inverse_dimensions)
        order = np.argsort(-heights)
        order = order[self.inverse_dimensions[order] < NEAR_COPY]
        floors: Any = tree.merges.floor
        nodes = tree.merge_order[np.argsort(-floors[tree.merge_order], kind="stable")]
        tip = max(int(self.neighbors * min(2 * typical, LARGEST_TIP)), 1)  # In many dimensions, few lie above a valley.
        swept = tree.basins[self.points[order]], heights[order], self.inverse_dimensions[order]
        peaks, sizes, inverse_sums = _lower_sides(*swept, tree.merges.link, nodes, floors[nodes], tip).T
        peaks, saddles = _linear(tree, peaks), _linear(tree, floors[nodes])
        if self.density == "dtm":  # The log of the k-th neighbour's distance has an error of 1 / (dimension * root k).
            inverse = np.maximum(inverse_sums / sizes.clip(1), typical).clip(1e-3, 1)
            errors = np.log(peaks / saddles) * self.neighbors**0.5 / inverse
        else:  # The root of a count has an error of one half; that of a Gaussian's sum has less.
            errors = (np.sqrt(peaks) - np.sqrt(saddles)) * (2 if self.density == "ball" else 2**1.5)
        scores = errors / (BASE_ERRORS + ERRORS_PER_LOG_SIZE * np.log1p(sizes / self.neighbors))
        scores /= np.clip(ON_A_LINE * typical, 1, ON_A_LINE)
        levels = np.full(len(floors), np.inf)
        levels[nodes] = scores / np.clip(scores.max(initial=0) / CLEAR, 1, MOST_RAISED)
        return levels


def matching_tau(tree: GraphHierarchy, rescaled: GraphHierarchy) -> float:
    """Return a level of `tree` just under the prominence and the height of each peak that `rescaled` keeps."""
    kept = np.flatnonzero((rescaled.merges.level >= LEVEL) & (rescaled.merges.size > 0))
    tops = tree.density[tree.peaks_of(kept)]
    ceiling = tree.levels.max(initial=0) + 1 if tree.is_log else tops.min(initial=tree.density.max())
    least = tree.merges.level[kept].min(initial=ceiling)
    return float(least + tree.levels[tree.levels < least].max(initial=0)) / 2


def _linear(tree: GraphHierarchy, heights: Any) -> Any:
    """Return heights as densities, which stay above zero even if `confidence` has perturbed them."""
    return np.exp(heights) if tree.is_log else np.maximum(heights, tree.density[tree.density > 0].min(initial=np.inf))


@kernel
def _lower_sides(
    basins: np.ndarray,
    heights: np.ndarray,
    values: np.ndarray,
    link: np.ndarray,
    nodes: np.ndarray,
    saddles: np.ndarray,
    tip: int,
) -> np.ndarray:
    """Return, for each merge, the height of its lower side, its number of points so far, and the sum of their `values`.

    Points and `nodes` come by falling height. A side is as high as the level at which it first had `tip` points, so a
    few points that happen to lie close make no peak.
    """
    parent, sides = np.arange(len(link), dtype=np.int32), np.zeros((len(link), 3))
    lower, point = np.empty((len(nodes), 3)), 0
    for step, node in enumerate(nodes):
        while point < len(heights) and heights[point] > saddles[step]:
            side = sides[find(parent, basins[point])]
            side[0] = heights[point] if side[1] < tip else side[0]
            side[1] += 1
            side[2] += values[point]
            point += 1
        a, b = find(parent, node), find(parent, link[node])
        for root in (a, b):
            sides[root, 0] = saddles[step] if sides[root, 1] < tip else sides[root, 0]
        low, high = (a, b) if sides[a, 0] < sides[b, 0] else (b, a)
        parent[low] = high
        for column in range(3):
            lower[step, column] = sides[low, column]
            sides[high, column] += sides[low, column] if column else 0
    return lower
