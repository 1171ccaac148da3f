"""Arrays that stay in their files, and are read a window at a time."""

import gzip
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Slices = tuple[slice, ...]
GZIP_START = b"\x1f\x8b"
_BEST_GZIP_RATIO = 1032
SAMPLED_AT_ONCE = 1 << 26  # Values.
LARGEST_CHUNK = 1 << 27  # Bytes. Every window has to decode the whole of each strip or tile that it touches.


@dataclass(frozen=True, eq=False)
class Windows:
    """An array that decodes only what is sliced from it. It holds no open file, so other processes can use it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Slices], np.ndarray] = field(repr=False)  # Takes a start and a stop within each axis.
    chunks: tuple[int, ...] | None = None  # What has to be decoded together.
    stream: Callable[[], Iterator[np.ndarray]] | None = field(default=None, repr=False)  # A video's frames in order.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        picks = _picks(key, self.shape)
        ranges = [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
        values = self._take(ranges) if all(ranges) else np.empty(list(map(len, ranges)), self.dtype)
        return values[tuple(slice(None) if isinstance(pick, range) else 0 for pick in picks)]

    def _take(self, ranges: list[range]) -> np.ndarray:
        """Return the values at these places. A thin sample of a large window is read a part at a time."""
        window = tuple(slice(places[0], places[-1] + 1) for places in ranges)
        if (lengths := shape_of(window)) == tuple(map(len, ranges)):
            return self.read(window)
        if math.prod(lengths) <= SAMPLED_AT_ONCE:
            return self.read(window)[tuple(slice(None, None, places.step) for places in ranges)].copy()
        axis = lengths.index(max(lengths))
        halves = ranges[axis][: len(ranges[axis]) // 2], ranges[axis][len(ranges[axis]) // 2 :]
        return join([self._take([*ranges[:axis], half, *ranges[axis + 1 :]]) for half in halves], axis)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asanyarray(self[()], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return self.stream() if self.stream else (self.at({0: index}) for index in range(len(self)))

    def at(self, places: dict[int, int]) -> "Windows":
        """Return the array without some axes, each fixed at one place."""

        def rest(values: Sequence[int]) -> tuple[int, ...]:
            return tuple(value for axis, value in enumerate(values) if axis not in places)

        return Windows(rest(self.shape), self.dtype, partial(_read_at, self, places), self.chunks and rest(self.chunks))

    def repeated(self, shape: tuple[int, ...]) -> "Windows":
        """Return the array repeated along the leading axes of `shape`."""
        return Windows(shape, self.dtype, partial(_read_repeated, self))


def _picks(key: Any, shape: tuple[int, ...]) -> list[Any]:
    """Return the place or the range of places that an index asks for along each axis."""
    given = list(key) if isinstance(key, tuple) else [key]
    rest = next((axis for axis, part in enumerate(given) if part is ...), len(given))
    given[rest : rest + 1] = [slice(None)] * (len(shape) - len(given) + (rest < len(given)))
    with suppress(TypeError, ValueError):
        picks = [range(size)[part] for size, part in zip(shape, given, strict=True)]
        if all(getattr(pick, "step", 1) > 0 for pick in picks):
            return picks
    raise IndexError("an image that stays in its file takes a number or a rising slice per axis, as in [:200, ::8, 0]")


def join(arrays: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """Concatenate arrays, of which some may be masked."""
    return (np.ma.concatenate if any(map(np.ma.isMaskedArray, arrays)) else np.concatenate)(arrays, axis)


def _read_at(array: Windows, places: dict[int, int], slices: Slices) -> np.ndarray:
    given = iter(slices)
    full = (slice(places[axis], places[axis] + 1) if axis in places else next(given) for axis in range(array.ndim))
    return array.read(tuple(full)).reshape(shape_of(slices))


def _read_repeated(array: Windows, slices: Slices) -> np.ndarray:
    return np.broadcast_to(array.read(slices[-array.ndim :]), shape_of(slices))


def shape_of(slices: Slices) -> tuple[int, ...]:
    """Return the shape of a window."""
    return tuple(part.stop - part.start for part in slices)


def mapped(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, order: str = "C") -> Windows:
    """Return the uncompressed array at `offset` in a file, or raise EOFError if the file is too short for it."""
    if offset + math.prod(shape) * dtype.itemsize > path.stat().st_size:
        raise EOFError("it ends before its pixels do")
    return Windows(shape, dtype.newbyteorder("="), partial(_read_mapped, path.absolute(), offset, shape, dtype, order))


def _read_mapped(
    path: Any, offset: int, shape: tuple[int, ...], dtype: np.dtype, order: Any, slices: Slices
) -> np.ndarray:
    return np.array(np.memmap(path, dtype, "r", offset, shape, order)[slices], dtype.newbyteorder("="))


def _is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == GZIP_START


def unzipped_start(path: Path, size: int) -> bytes:
    """Return the first bytes of the content of a plain or gzipped file."""
    with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
        return file.read(size)


def stored_array(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, order: Any = "C"
) -> tuple[Callable[[], np.ndarray], Windows | None]:
    """Return a call that decodes the array at `offset` in a plain or gzipped file, and its windows if it is plain."""
    if not _is_gzipped(path):
        windows = mapped(path, offset, shape, dtype, order)
        return windows.__array__, windows
    if math.prod(shape) * dtype.itemsize > _BEST_GZIP_RATIO * path.stat().st_size:
        raise EOFError(f"it is too short for the shape {shape}")

    def decode() -> np.ndarray:
        from isal import igzip

        values = np.frombuffer(igzip.decompress(path.read_bytes()), dtype, math.prod(shape), offset)
        return values.reshape(shape, order=order).astype(dtype.newbyteorder("="))

    return decode, None
