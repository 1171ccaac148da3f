"""How a table is measured: each tile gives parts, and each part says how the tiles combine it.

An image in memory is the case of one tile.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.measure import Segments
from tomato_seg.image.measure.runs import LabelRuns, extents
from tomato_seg.image.pixels import Pixels
from tomato_seg.runtime.threads import Team

Table = dict[str, np.ndarray]
Nodata = float | tuple[float | None, ...] | None  # One value for all channels, or one for each.
MARGIN = 2  # A measure looks this many pixels beyond a segment at most.


class Tile:
    """The labels of a box of the image, and its pixels.

    Parameters
    ----------
    around : Segments
        The labels of the box, and of a `MARGIN` as far as the image goes.
    channels : sequence of Pixels
        The pixels of the box, in groups of channels that have their gaps in the same places.
    inner, start, whole
        The slices of the box in `around`, its first pixel in the image, and the image's shape. By default it is all.
    shared : ndarray
        The labels that occur in several tiles.
    """

    def __init__(
        self,
        around: Segments,
        channels: Sequence[Pixels],
        team: Team,
        inner: tuple[slice, ...] = (),
        start: Sequence[int] = (),
        whole: Sequence[int] = (),
        shared: Any = (),
    ) -> None:
        self.around, self.channels, self.team = around, channels, team
        self._inner = inner or tuple(slice(0, length) for length in around.shape)
        labels = np.ascontiguousarray(around.volume.reshape(around.shape)[self._inner])
        self.segments = Segments(labels.reshape((1, 1, *labels.shape)[-3:]), around.ids, labels.shape)
        self.start, self.whole = np.array(start or [0] * labels.ndim), tuple(whole or labels.shape)
        self.runs = LabelRuns.of(self.segments.volume, len(around.ids))
        self.areas, *self.extents = extents(*self.runs)
        self.present = np.flatnonzero(self.areas[1:]) + 1  # Parts have a row for each of these indices.
        self.labels = around.ids[self.present]
        self.shared = self.present[np.isin(self.labels, shared)] if len(shared) else self.present[:0]

    def padded(self) -> np.ndarray:
        """Return the labels of the box with a whole `MARGIN`, which is 0 beyond the image."""
        sides = zip(self._inner, self.around.shape, strict=True)
        missing = [(MARGIN - part.start, MARGIN - (length - part.stop)) for part, length in sides]
        return np.pad(self.around.volume.reshape(self.around.shape), missing)

    def each_label(self, function: Callable[..., None], row: np.ndarray, *arguments: Any) -> np.ndarray:
        """Return a row like `row` per label, from `function(start, stop, spans, starts, *arguments, rows)`."""
        count = len(self.around.ids)
        rows = np.zeros((count, *row.shape), row.dtype)
        self.team.split(function, 1, count, *self.runs, *arguments, rows, cost=1 + self.areas[1:].sum() / count)
        return rows[self.present]


def with_own_gaps(pixels: Pixels, nodata: Nodata) -> list[Pixels]:
    """Return each channel alone, valid wherever it has a value itself: a gap in one does not hide the others."""
    if pixels.valid is None:
        return [pixels]
    planes = np.split(pixels.data, pixels.channels, axis=-1)
    gaps = zip(planes, nodata if isinstance(nodata, tuple) else repeat(nodata), strict=False)
    with np.errstate(over="ignore"):
        has_value = [((np.abs(plane) < np.float64(9e36)) & (plane != gap))[..., 0] for plane, gap in gaps]
    return [replace(pixels, data=data, valid=own | pixels.valid) for data, own in zip(planes, has_value, strict=True)]


class Rows(NamedTuple):
    """Where the rows of all tiles, one tile after the other, go in the table."""

    labels: np.ndarray  # of the table, rising
    order: np.ndarray  # sorts the rows of the tiles by label
    starts: np.ndarray  # where each label starts among those

    def reduce(self, function: np.ufunc, values: Sequence[np.ndarray]) -> np.ndarray:
        return function.reduceat(np.concatenate(values)[self.order], self.starts)


class Part(NamedTuple):
    """What one tile adds to a measure, and the function that makes a value per segment of those of all tiles."""

    value: Any
    combine: Callable[[list[Any], Rows], np.ndarray]


def added(values: list[np.ndarray], rows: Rows) -> np.ndarray:
    return rows.reduce(np.add, values)


def lowest(values: list[np.ndarray], rows: Rows) -> np.ndarray:
    return rows.reduce(np.fmin, values)


def highest(values: list[np.ndarray], rows: Rows) -> np.ndarray:
    return rows.reduce(np.fmax, values)


@dataclass(frozen=True)
class Totals:
    """The combined parts, and what else it takes to make columns of them."""

    labels: np.ndarray
    values: Mapping[str, np.ndarray]
    shape: tuple[int, ...]
    channels: Sequence[str] = ()  # What ends each channel's column names.
    spacing: np.ndarray | None = None  # The voxel size, in a row for each segment: on a map it may depend on the place.

    @classmethod
    def of(cls, tiles: Sequence[tuple[np.ndarray, Mapping[str, Part]]], shape: tuple[int, ...]) -> "Totals":
        """Combine the labels and the parts of each tile."""
        every = np.concatenate([labels for labels, _ in tiles])
        order = np.argsort(every, kind="stable")
        labels, starts = np.unique(every[order], return_index=True)
        rows = Rows(labels, order, starts)
        values = {name: part.combine([own[name].value for _, own in tiles], rows) for name, part in tiles[0][1].items()}
        return cls(labels, values, shape, [str(at) for at in range(values["sum"].shape[1] if "sum" in values else 0)])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]

    @property
    def centroids(self) -> np.ndarray:
        return self["positions"] / self["area"][:, None]

    def per_channel(self, name: str, values: np.ndarray) -> Table:
        return {f"{name}_{channel}": column for channel, column in zip(self.channels, values.T, strict=True)}


def per_axis(name: str, values: np.ndarray) -> Table:
    """Return (n, ndim) `values` as a column for each axis."""
    return {f"{name}_{axis}": column for axis, column in zip("zyx"[-values.shape[1] :], values.T, strict=True)}


def axes_pattern(name: str) -> str:
    """Return a regular expression for the names that `per_axis` gives, each after a comma."""
    return f"(,{name}_z)?,{name}_y,{name}_x"
