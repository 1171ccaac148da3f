"""From a value per basin or per label to a label image."""

import numpy as np

from tomato_seg.image.grid import Grid, row_start
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team


def paint(labels: np.ndarray, basins: np.ndarray, grid: Grid, team: Team) -> np.ndarray:
    """Return the image in which each pixel has the label of its basin, or 0 if it has none."""
    table = np.zeros(len(labels) + 1, np.int32)
    table[1:] = labels
    out = np.empty(grid.shape, np.int32)
    team.split(_paint, 0, grid.rows, table, 1, basins, grid, out.ravel(), cost=grid.width / 8)
    return out


def relabel(labels: np.ndarray, table: np.ndarray, team: Team) -> np.ndarray:
    """Replace each of the contiguous int32 `labels`, in place, by its entry in `table`."""
    grid = Grid.plain(labels.shape)
    flat = labels.reshape(-1)
    team.split(_paint, 0, grid.rows, table.astype(np.int32), 0, flat, grid, flat, cost=grid.width / 8)
    return labels


@kernel
def _paint(start: int, stop: int, table: np.ndarray, shift: int, keys: np.ndarray, grid: Grid, out: np.ndarray) -> None:
    for row in range(start, stop):
        source, target = keys[row_start(grid, row) :], out[row * grid.width :]
        for x in range(grid.width):
            target[x] = table[np.uint32(source[x] + shift)]
