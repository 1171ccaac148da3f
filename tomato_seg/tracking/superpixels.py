"""Which id of the frame before owns each basin, if the segments are superpixels.

Most of their borders are arbitrary and lie elsewhere in each frame's own cut, so the hierarchy cannot overrule an
owner. Colour keeps an id on its side of a true edge instead.
"""

import numpy as np

from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.tracking.owners import Points, completed
from tomato_seg.tracking.votes import majority

UNLIKE = 3.0  # The most that a basin's colour may differ from its owner's, over how basins do from their segments'.
GIANT, DWARF = 4.0, 0.05  # The largest and the smallest owner, over the mean segment.


def superpixel_owners(
    points: Points, colors: np.ndarray, tree: ImageHierarchy, segments: np.ndarray, min_size: int
) -> np.ndarray:
    """Return the owner of each basin, given its segment in the cut and the `colors` of the points."""
    sizes, places = tree.merges.size * (segments > 0), segments.take(points.nodes)
    owners = majority(points.nodes, points.old, _weights(points, places, colors), len(segments)).value
    mean = sizes.sum() / segments.max()
    is_giant = np.bincount(owners, sizes) > GIANT * mean  # It keeps only its main segment.
    main = majority(owners, segments, sizes, len(is_giant)).value
    owners *= ~is_giant.take(owners) | (main.take(owners) == segments)
    return completed(owners, points, tree, segments, max(min_size, DWARF * mean))


@kernel
def _weights(points: Points, places: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return each point's vote: the share of its owner that lies in its segment, or 0 if the colours are unlike.

    `places` has the segment of each point. Differences of colour are squared.
    """
    if not len(places):
        return np.zeros(0)
    of_node, of_owner, of_segment = _means(points.nodes, colors), _means(points.old, colors), _means(places, colors)
    usual, weights = 0.0, np.zeros(len(places))
    last, before = np.full(len(of_segment), -1), np.empty(len(places), np.int64)  # A linked list for each segment.
    for row, segment in enumerate(places):
        usual += _squared(of_node, points.nodes[row], of_segment, segment) / len(places)
        before[row], last[segment] = last[segment], row
    inside, counted_for = np.zeros(len(of_owner)), np.full(len(of_owner), -1)
    for segment, row in enumerate(last):
        while row >= 0:
            owner = points.old[row]
            inside[owner], counted_for[owner] = inside[owner] * (counted_for[owner] == segment) + 1, segment
            row = before[row]
        row = last[segment]
        while row >= 0:
            owner = points.old[row]
            if _squared(of_node, points.nodes[row], of_owner, owner) <= UNLIKE * usual:
                weights[row] = inside[owner] / of_owner[owner, -1]
            row = before[row]
    return weights


@helper
def _means(groups: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return the mean colour of each group, and last its count."""
    sums = np.zeros((groups.max() + 1, colors.shape[1] + 1))
    for row, group in enumerate(groups):
        sums[group, -1] += 1
        for channel in range(colors.shape[1]):
            sums[group, channel] += colors[row, channel]
    for group in range(len(sums)):
        for channel in range(colors.shape[1]):
            sums[group, channel] /= max(sums[group, -1], 1.0)
    return sums


@helper
def _squared(first: np.ndarray, row: int, second: np.ndarray, other: int) -> float:
    total = 0.0
    for channel in range(first.shape[1] - 1):
        total += (first[row, channel] - second[other, channel]) ** 2
    return total
