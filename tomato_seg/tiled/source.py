"""An image that is read a box at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, product
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.array.chunk import getitem

from tomato_seg.files.picture import Picture
from tomato_seg.image.pixels import Extremes, Pixels, as_pixels, check_aligned, extremes, find_channel_axis, is_alpha
from tomato_seg.tiled.boxes import Box, Tiling, assemble
from tomato_seg.tiled.graph import Task, blocks_of, constant, step, task
from tomato_seg.tiled.halo_cache import HaloCache
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.spill import SpillStore


class Lazy:
    """Anything with a shape, a dtype and slices: an array of dask, zarr, h5py or NumPy, or an open file."""

    def __init__(self, array: Any) -> None:
        self.array = array if hasattr(array, "shape") and hasattr(array, "dtype") else np.asarray(array)
        self.shape = self.array.shape
        if np.isnan(self.shape).any():
            raise ValueError("the array's shape is not known; call its compute_chunk_sizes() first")
        chunks = getattr(self.array, "chunksize", getattr(self.array, "chunks", None))
        self.chunks = chunks if chunks and np.isscalar(chunks[0]) else None
        self._node, self._blocks = constant(self.array), None
        if isinstance(self.array, da.Array):
            self._blocks = blocks_of(self.array)
            self._edges = [list(accumulate(sizes, initial=0)) for sizes in self.array.chunks]

    @classmethod
    def of_pixels(cls, name: str, array: Any, shape: tuple[int, ...]) -> Self:
        """Return an array that must hold a number for each pixel."""
        lazy = cls(array)
        check_aligned(name, lazy.array, shape)
        return lazy

    def read(self, slices: tuple[slice, ...]) -> Task:
        """Return a task that gives this part as a NumPy array."""
        if self._blocks is not None:
            spans = list(map(_spans, slices, self._edges))
            parts = [
                task(getitem, self._blocks[index], own)
                for index, own in (zip(*at, strict=True) for at in product(*spans))
            ]
            return step(_assemble, tuple(map(len, spans)), *parts)
        if isinstance(self.array, np.ndarray):
            return constant(self.array[slices])
        return step(_read, self._node, slices)


def _read(array: Any, slices: tuple[slice, ...]) -> np.ndarray:
    return np.asanyarray(array[slices])


def _spans(wanted: slice, edges: list[int]) -> list[tuple[int, slice]]:
    """Return the blocks along one axis that hold the `wanted` part, each with its own share."""
    start, stop, _ = wanted.indices(edges[-1])
    blocks = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
    return [(block, slice(max(start - edges[block], 0), stop - edges[block])) for block in blocks]


def _assemble(counts: tuple[int, ...], *parts: Any) -> np.ndarray:
    return assemble(list(map(np.asanyarray, parts)), counts)


@dataclass(frozen=True)
class Source:
    """A large image with every question about its layout answered, and its tiles."""

    data: Lazy
    mask: Lazy | None  # the user's choice of pixels
    gaps: Lazy | None  # False where a picture has no data
    layout: dict[str, Any]  # for `as_pixels`
    tiling: Tiling

    @classmethod
    def open(cls, image: Any, tile_size: Any = None, **layout: Any) -> Self:
        """Check the layout without reading a pixel. What is given overrides what a picture says."""
        gaps = None
        if isinstance(image, Picture):
            image, gaps, layout = image.data, image.mask, image.layout(**layout)
        data, mask = Lazy(image), layout.pop("mask", None)
        if 0 in data.shape:
            raise ValueError(f"the image is empty: its shape is {data.shape}")
        axis = layout["channel_axis"] = find_channel_axis(data.shape, layout.get("channel_axis", "auto"))
        shape = _spatial(data.shape, axis)
        chunks = data.chunks and _spatial(data.chunks, axis)
        tiling = Tiling.choose(shape, 1 if axis is None else data.shape[axis], tile_size, chunks)
        masks = [None if array is None else Lazy.of_pixels("mask", array, shape) for array in (mask, gaps)]
        source = cls(data, masks[0], masks[1], layout, tiling)
        source.blank()
        return source

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tiling.whole

    def blank(self) -> Pixels:
        """Return one pixel that has this image's type and layout."""
        shape = [length if axis == self.layout["channel_axis"] else 1 for axis, length in enumerate(self.data.shape)]
        return as_pixels(np.zeros(shape, self.data.array.dtype), **self.layout)

    def read(self, box: Box) -> Task:
        """Return a task that gives the `Pixels` of a box."""
        masks = [mask and mask.read(box.slices) for mask in (self.mask, self.gaps)]
        return step(_as_pixels, self.data.read(self._with_channels(box.slices, slice(None))), *masks, self.layout)

    def _with_channels(self, spatial: Sequence[Any], entry: Any) -> tuple[Any, ...]:
        axis = self.layout["channel_axis"]
        return tuple(spatial) if axis is None else (*spatial[:axis], entry, *spatial[axis:])

    def with_halo_cache(self, reach: Sequence[int], store: SpillStore) -> Self:
        """Return a source that is faster to read again with a margin, if its stored chunks end where the tiles do."""
        data, tiling = self.data, self.tiling
        if data.chunks is None or isinstance(data.array, da.Array):  # dask shares a block between its readers.
            return self
        axes = zip(_spatial(data.chunks, self.layout["channel_axis"]), tiling.size, tiling.counts, strict=True)
        if any(count > 1 and max(chunk, size) % min(chunk, size) for chunk, size, count in axes):
            return self
        stored = Tiling(data.shape, self._with_channels(tiling.size, max(data.shape)))
        return replace(self, data=Lazy(HaloCache(data.array, stored, self._with_channels(reach, 0), store)))

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Task]:
        """Return a task per tile that calls `function` with its pixels and `arguments`."""
        return [task(function, self.read(box), *arguments) for box in self.tiling.boxes]

    def with_color_space(self, runner: Runner) -> Self:
        """Decide for the whole image whether a fourth channel is alpha; a tile alone might judge otherwise."""
        if self.layout.get("color_space", "auto") != "auto":
            return self
        raw = replace(self, layout=self.layout | {"color_space": "raw"})
        if raw.blank().channels != 4:
            return self
        # As in memory, the gaps of a picture are not considered.
        if is_alpha(runner.gather(replace(raw, gaps=None).each(_fourth_extremes))):
            return replace(self, layout=self.layout | {"color_space": "rgb"})
        return raw


def _spatial(values: Sequence[int], channel_axis: int | None) -> tuple[int, ...]:
    return tuple(int(value) for axis, value in enumerate(values) if axis != channel_axis)


def _as_pixels(data: np.ndarray, mask: np.ndarray | None, gaps: np.ndarray | None, layout: dict[str, Any]) -> Pixels:
    return as_pixels(data, mask=mask, **layout).within(gaps)


def _fourth_extremes(pixels: Pixels) -> Extremes:
    return extremes(pixels.data[..., 3], pixels.valid, pixels.data[..., 1])
