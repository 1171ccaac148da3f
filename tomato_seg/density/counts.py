"""The density of colours over a whole image, in a form that any tile can evaluate."""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.lattice import MOST_CELLS, Lattice, blur, bounds, count, interpolate
from tomato_seg.density.lattice_blur import Blocks, add_up
from tomato_seg.runtime.threads import Team


class Counts(NamedTuple):
    """The colours of one tile, counted on just the part of a lattice that they reach."""

    centered: Lattice
    bounds: np.ndarray  # (1, 2, 3)
    counted: Blocks | None  # None if the lattice would be too large

    @classmethod
    def of(cls, colors: np.ndarray, centered: Lattice, team: Team) -> "Counts":
        reach = _union(bounds(colors, centered, team))
        lattice = centered.covering(reach)
        return cls(centered, reach, count(colors, lattice, team) if lattice.cells <= MOST_CELLS else None)

    def add(self) -> "SparseCounts":
        """Return these counts in the form that adds up over tiles."""
        if self.counted is None:
            return SparseCounts(self.centered, self.bounds)
        cells, counts = self.counted.nonzero()
        return SparseCounts(self.centered, self.bounds, cells, counts.astype(np.int64))

    def finish(self, team: Team) -> tuple["Field | None", np.ndarray]:
        """Return the density if the lattice fits, and its bounds."""
        lattice = self.centered.covering(self.bounds)
        return None if self.counted is None else Field(lattice, blur(self.counted, lattice, team)), self.bounds


class SparseCounts(NamedTuple):
    """The occupied cells of some tiles."""

    centered: Lattice
    bounds: np.ndarray
    cells: np.ndarray = np.empty(0, np.int64)  # none if the lattice would be too large
    counts: np.ndarray = np.empty(0, np.int64)  # one colour may fill more than 2 gigapixels

    @property
    def lattice(self) -> Lattice:
        return self.centered.covering(self.bounds)

    def add(self, *others: "SparseCounts") -> "SparseCounts":
        parts = self, *others
        total = SparseCounts(self.centered, _union(np.concatenate([part.bounds for part in parts])))
        if total.lattice.cells > MOST_CELLS:
            return total
        cells = np.concatenate([part.cells_on(total.lattice) for part in parts])
        order = np.argsort(cells, kind="stable")
        starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
        counts = np.add.reduceat(np.concatenate([part.counts for part in parts])[order], starts)
        return total._replace(cells=cells[order[starts]], counts=counts)

    def cells_on(self, larger: Lattice) -> np.ndarray:
        """Return `cells` as those of a lattice that holds this one. All the cells of a row move alike."""
        (depth, height, width), (z, y, x) = self.lattice.shape, np.subtract(self.lattice.corner, larger.corner)
        planes, rows = np.ogrid[:depth, :height]
        moves = ((planes + z) * larger.shape[1] + rows + y) * larger.shape[2] + x - (planes * height + rows) * width
        return self.cells + moves.take(self.cells // width)

    def finish(self, team: Team) -> tuple["Field | None", np.ndarray]:
        """Return the density if the lattice fits, and its bounds."""
        if self.lattice.cells > MOST_CELLS:
            return None, self.bounds
        counts = add_up([Blocks.of(self.cells, self.counts, self.lattice.cells)], team)
        return Counts(self.centered, self.bounds, counts).finish(team)


def _union(boxes: np.ndarray) -> np.ndarray:
    return boxes if len(boxes) == 1 else np.array([[boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)]])


class Field(NamedTuple):
    """The density at the nodes of a lattice."""

    lattice: Lattice
    values: np.ndarray

    def at(self, colors: np.ndarray, team: Team) -> np.ndarray:
        return interpolate(colors, self.lattice, self.values, team)
