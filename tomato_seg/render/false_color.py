"""False colours: a graph colouring in which neighbours must not merely differ, but differ clearly."""

import numpy as np
from numpy.typing import ArrayLike

from tomato_seg.image.contacts import as_pairs
from tomato_seg.image.measure import Segments, as_segments
from tomato_seg.image.runs import RECENT
from tomato_seg.render.palette import palette
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

WIDEST_GAP = 4  # Segments with at most this many discarded pixels between them look as if they touch.
CLEAR_CONTRAST = 20  # Any colour this far from those of the neighbours will do.
LEAST_CONTRAST = 12
_DIRECTIONS = ((0, 0, 1), (0, 1, 0), (1, 0, 0), (0, 1, 1), (0, 1, -1))


def false_color(labels: ArrayLike, *, workers: int | None = None) -> np.ndarray:
    """Give each segment a bright colour that differs clearly from those of the segments next to it.

    Parameters
    ----------
    labels : ([T,] [Z,] Y, X) array of int
    workers : int, optional
        Threads; by default all usable cores. The colours depend on `labels` alone.

    Returns
    -------
    ([T,] [Z,] Y, X, 3) ndarray of uint8
        Label 0 is black. An id has the same colour at all time points.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> ts.false_color([[1, 0, 2]])[0].tolist()
    [[225, 75, 75], [0, 0, 0], [75, 160, 225]]
    """
    if np.ndim(labels) == 4:  # As one volume, so that an id has one colour.
        labels = np.asanyarray(labels)
        return false_color(labels.reshape(-1, *labels.shape[2:]), workers=workers).reshape(*labels.shape, 3)
    segments = as_segments(labels)
    with Team(workers) as team:
        return paint(segments, segment_colors(segments, team), team)


class LastingColors:
    """Colours for the frames of a series, one after another. An id keeps the colour that it chose when it was new."""

    def __init__(self) -> None:
        self._chosen, self._uses = np.zeros(0, np.int16), np.zeros(len(palette().colors), np.int64)

    def draw(self, segments: Segments, workers: int | None) -> np.ndarray:
        ids, (colors, contrast) = segments.ids, palette()
        self._chosen = np.pad(self._chosen, (0, max(ids[-1] + 1 - len(self._chosen), 0)), constant_values=-1)
        with Team(workers) as team:
            order, starts, neighbors = _graph(_pairs(segments, team), len(ids))
            chosen = self._chosen[ids].astype(np.int64)
            _choose(order[chosen[order] < 0], starts, neighbors, contrast, self._uses, chosen)
            self._chosen[ids] = chosen
            return paint(segments, colors[chosen] * (ids > 0)[:, None], team)


def segment_colors(segments: Segments, team: Team) -> np.ndarray:
    """Return a colour for each of `segments.ids`."""
    return color_graph(_pairs(segments, team), len(segments.ids))


def _pairs(segments: Segments, team: Team) -> np.ndarray:
    rows, width = segments.rows.shape
    return as_pairs(np.concatenate(team.split(_nearby_pairs, 0, rows, segments.volume, cost=width)))


def _graph(pairs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the order in which labels choose, where the neighbours of each start, and those."""
    ends, others = np.concatenate([pairs, pairs[:, ::-1]]).astype(np.int64).T
    degrees = np.bincount(ends, minlength=count)
    order = np.argsort(-degrees[1:], kind="stable") + 1  # A hub chooses first, and its many neighbours keep away.
    return order, np.append(0, np.cumsum(degrees)), others[np.argsort(ends)]


def color_graph(pairs: np.ndarray, count: int) -> np.ndarray:
    """Return (count, 3) colours for labels from 0, which is black, given the distinct (m, 2) pairs of neighbours."""
    order, starts, neighbors = _graph(pairs, count)
    colors, contrast = palette()
    chosen = np.empty(count, np.int64)
    # The whole palette gives the most variety. In a crowded graph, its evenly spread first colours pack better.
    for size in (len(colors), 48, 32):
        chosen.fill(-1)
        if _choose(order, starts, neighbors, contrast, np.zeros(size, np.int64), chosen) >= LEAST_CONTRAST:
            break
    table = colors[chosen]
    table[0] = 0
    return table


def paint(segments: Segments, table: np.ndarray, team: Team) -> np.ndarray:
    """Return the picture in which each segment has its row of the (n, 3) uint8 `table`."""
    rgb = np.empty((*segments.shape, 3), np.uint8)
    team.split(_paint, 0, segments.volume.size, segments.volume.ravel(), table.ravel(), rgb.ravel())
    return rgb


@kernel
def _nearby_pairs(start: int, stop: int, volume: np.ndarray) -> np.ndarray:
    """Return `low << 32 | high` for labels that meet at a face or a corner, or across a gap; some more than once."""
    planes, height, width = volume.shape
    recent, borders = np.zeros(RECENT, np.int64), np.empty(width, np.int64)
    pairs, count = np.empty(len(_DIRECTIONS) * width * (stop - start), np.int64), 0  # Untouched pages cost nothing.
    for index in range(start, stop):
        z, y = index // height, index % height
        row, below, behind = volume[z, y], volume[z, min(y + 1, height - 1)], volume[min(z + 1, planes - 1), y]
        right, found = row[1:], np.uint64(0)
        for x in range(width - 1):
            borders[found] = x
            found += np.uint64(((row[x] ^ right[x]) | (row[x] ^ below[x]) | (row[x] ^ behind[x]) != 0) & (row[x] != 0))
        borders[found] = width - 1
        for x in borders[: found + np.uint64(row[-1] != 0)]:
            label = np.int64(row[x])
            for dz, dy, dx in _DIRECTIONS:
                other, step = np.int64(0), 1
                while not other and step <= WIDEST_GAP + 1:
                    if z + step * dz >= planes or y + step * dy >= height or not 0 <= x + step * dx < width:
                        break
                    other, step = np.int64(volume[z + step * dz, y + step * dy, x + step * dx]), step + 1
                if other and other != label:
                    pair, slot = min(label, other) << 32 | max(label, other), (label * 61 + other) % RECENT
                    if recent[slot] != pair:
                        recent[slot] = pairs[count] = pair
                        count += 1
    return pairs[:count].copy()


@kernel
def _choose(
    order: np.ndarray,
    starts: np.ndarray,
    neighbors: np.ndarray,
    contrast: np.ndarray,
    uses: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Give each label the least used of the clearest colours, and return the lowest contrast between neighbours."""
    lowest, clearance = CLEAR_CONTRAST, np.empty(len(uses), np.uint8)
    for label in order:
        for color in range(len(uses)):
            clearance[color] = CLEAR_CONTRAST
        for edge in range(starts[label], starts[label + 1]):
            if chosen[neighbors[edge]] >= 0:
                distances = contrast[chosen[neighbors[edge]]]
                for color in range(len(uses)):
                    clearance[color] = min(clearance[color], distances[color])
        best = 1 << 62
        for color in range(len(uses)):  # One number ranks by clearance, then by few uses, then by place in the palette.
            best = min(best, (CLEAR_CONTRAST - clearance[color]) << 50 | uses[color] << 10 | color)
        color = best & 1023
        chosen[label], uses[color], lowest = color, uses[color] + 1, min(lowest, clearance[color])
    return lowest


@kernel
def _paint(start: int, stop: int, labels: np.ndarray, table: np.ndarray, rgb: np.ndarray) -> None:
    for pixel in range(np.uint64(start), np.uint64(stop)):
        source, target = np.uint64(3) * np.uint64(labels[pixel]), np.uint64(3) * pixel
        for channel in range(np.uint64(3)):
            rgb[target + channel] = table[source + channel]
