"""Arrays that stay in their files, and are read a window at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

Slices = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Windows:
    """An array that decodes only what is sliced from it. It holds no open file, so other processes can use it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Slices], np.ndarray]  # Takes a start and a stop within the array for every axis.
    chunks: tuple[int, ...] | None = None  # What has to be decoded together.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: slice | Slices) -> np.ndarray:
        given = key if isinstance(key, tuple) else (key,)
        if len(given) > self.ndim or not all(isinstance(part, slice) and part.step in (None, 1) for part in given):
            raise IndexError("an image that stays in its file takes only plain slices, such as [100:200, :50]")
        spans = map(slice.indices, (*given, *[slice(None)] * self.ndim), self.shape)
        slices = tuple(slice(start, max(stop, start)) for start, stop, _ in spans)
        return np.empty(shape_of(slices), self.dtype) if 0 in shape_of(slices) else self.read(slices)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Windows"]:
        return (self.at({0: index}) for index in range(len(self)))

    def at(self, places: dict[int, int]) -> "Windows":
        """Return the array without some axes, each fixed at one place."""

        def rest(values: Sequence[int]) -> tuple[int, ...]:
            return tuple(value for axis, value in enumerate(values) if axis not in places)

        return Windows(rest(self.shape), self.dtype, partial(_read_at, self, places), self.chunks and rest(self.chunks))

    def repeated(self, shape: tuple[int, ...]) -> "Windows":
        """Return the array repeated along the leading axes of `shape`."""
        return Windows(shape, self.dtype, partial(_read_repeated, self))


def _read_at(array: Windows, places: dict[int, int], slices: Slices) -> np.ndarray:
    given = iter(slices)
    full = (slice(places[axis], places[axis] + 1) if axis in places else next(given) for axis in range(array.ndim))
    return array.read(tuple(full)).reshape(shape_of(slices))


def _read_repeated(array: Windows, slices: Slices) -> np.ndarray:
    return np.broadcast_to(array.read(slices[-array.ndim :]), shape_of(slices))


def shape_of(slices: Slices) -> tuple[int, ...]:
    """Return the shape of a window."""
    return tuple(part.stop - part.start for part in slices)


def mapped(path: Any, offset: int, shape: tuple[int, ...], dtype: np.dtype, order: str = "C") -> Windows:
    """Return the uncompressed array at `offset` in a file."""
    return Windows(shape, dtype.newbyteorder("="), partial(_read_mapped, path, offset, shape, dtype, order))


def _read_mapped(
    path: Any, offset: int, shape: tuple[int, ...], dtype: np.dtype, order: Any, slices: Slices
) -> np.ndarray:
    return np.array(np.memmap(path, dtype, "r", offset, shape, order)[slices], dtype.newbyteorder("="))
