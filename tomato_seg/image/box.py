"""A box of pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from operator import add
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Box:
    """The pixels from `start` up to `stop` in an image of shape `whole`."""

    start: tuple[int, ...]
    stop: tuple[int, ...]
    whole: tuple[int, ...]

    @classmethod
    def of(cls, slices: Sequence[slice], whole: tuple[int, ...]) -> Self:
        start, stop, _ = zip(*map(slice.indices, slices, whole), strict=True)
        return cls(start, stop, whole)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(stop - start for start, stop in zip(self.start, self.stop, strict=True))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    def inside(self, outer: "Box") -> tuple[slice, ...]:
        """Return the slices of this box in an array that covers `outer`."""
        return tuple(slice(a - zero, b - zero) for a, b, zero in zip(self.start, self.stop, outer.start, strict=True))

    def moved_into(self, outer: "Box") -> "Box":
        """Return this box of an array that covers `outer` as a box of the image."""
        return Box(tuple(map(add, self.start, outer.start)), tuple(map(add, self.stop, outer.start)), outer.whole)

    def grown(self, reach: int | Sequence[int] | np.ndarray) -> "Box":
        """Return this box with a margin, as far as the image goes."""
        start, stop = np.subtract(self.start, reach).clip(0), np.add(self.stop, reach).clip(max=self.whole)
        return Box(tuple(start.tolist()), tuple(stop.tolist()), self.whole)

    def __and__(self, other: "Box") -> "Box":
        return Box(tuple(map(max, self.start, other.start)), tuple(map(min, self.stop, other.stop)), self.whole)

    def split(self, block: Sequence[int]) -> list["Box"]:
        """Return the blocks that cover this box, in C order; the last along each axis may be cut short."""
        starts = product(*map(range, self.start, self.stop, block))
        return [Box(start, tuple(map(add, start, block)), self.whole) & self for start in starts]

    def around(self, inner: "Box") -> Iterator[tuple[slice, ...]]:
        """Yield slices that together cover what an array over this box holds outside `inner`."""
        kept = inner.inside(self)
        for axis, part in enumerate(kept):
            yield (*kept[:axis], slice(part.start))
            yield (*kept[:axis], slice(part.stop, None))

    def positions(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the int64 C-order position in the whole image of (n, ndim) coordinates in this box."""
        return np.ravel_multi_index(tuple((coordinates + np.array(self.start, np.int64)).T), self.whole)
