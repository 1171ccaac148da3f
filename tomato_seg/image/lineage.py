"""Which segment carries on from one cut to the next: at each merge, the larger side does."""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.core.persistence import falling_order
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.runtime.jit import kernel


class Lineage(NamedTuple):
    """The basins of a hierarchy, ranked by the size of the largest cluster that each ever stands for.

    A segment goes by its best-ranked basin, so it keeps its rank until it merges with a larger one.
    """

    ranks: np.ndarray  # of each basin, from 0
    pixels: np.ndarray  # the flat index of one pixel in each basin

    @classmethod
    def of(cls, tree: ImageHierarchy) -> "Lineage":
        """Replay all merges of `tree`, once."""
        sizes = tree.merges.size.astype(np.int64)
        weigh_merges(tree.merges.link, tree.merge_order, sizes)
        ranks = np.empty(len(sizes), np.int64)
        ranks[falling_order(sizes.astype(np.float32))] = np.arange(len(sizes))
        return cls(ranks, basin_pixels(tree))

    def segment_ranks(self, labels: np.ndarray, count: int) -> np.ndarray:
        """Return the rank of each label from 1 to `count`. Stray pieces of a basin rank after all basins."""
        best = len(self.ranks) + np.arange(count + 1)
        np.minimum.at(best, labels.take(self.pixels), self.ranks)
        return best[1:]

    def anchor(self, labels: np.ndarray, label: int) -> int | None:
        """Return the flat index of the pixel that stays with this segment through all cuts; None if there is none."""
        if not label:
            return None
        basins = np.flatnonzero(labels.take(self.pixels) == label)
        pixel = int(self.pixels[basins[self.ranks[basins].argmin()]] if len(basins) else np.argmax(labels == label))
        return pixel if labels.flat[pixel] == label else None


def basin_pixels(tree: ImageHierarchy) -> np.ndarray:
    """Return the flat index of one pixel in each basin."""
    return _last_pixels(tree.basins.reshape(tree.grid.depth, tree.grid.height, -1), len(tree.merges.link))


@kernel
def _last_pixels(basins: np.ndarray, count: int) -> np.ndarray:
    pixels, index = np.zeros(count + 1, np.int64), 0  # The first entry takes the pixels of no basin.
    for plane in basins:
        for row in plane:
            for x in range(len(row)):
                pixels[np.uint32(row[x] + 1)] = index + x
            index += len(row)
    return pixels[1:]


@kernel
def weigh_merges(link: np.ndarray, order: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the summed weight of the lighter and of the heavier side of each merge in `order`.

    The heavier side's root carries on, so `weights` ends as the weight that each node last stood for.
    """
    parent = np.arange(len(link), dtype=np.int32)
    sides = np.empty((len(order), 2), np.int64)
    for step, node in enumerate(order):
        light, heavy = find(parent, node), find(parent, link[node])
        if weights[light] > weights[heavy]:
            light, heavy = heavy, light
        sides[step, 0], sides[step, 1] = weights[light], weights[heavy]
        parent[light] = heavy
        weights[heavy] += weights[light]
    return sides
