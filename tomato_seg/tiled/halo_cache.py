"""The margins of tiles, without decoding the chunks around them again.

A margin of a few pixels lies in other chunks than its tile. Where a chunk is as large as a tile, it would take nine.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tomato_seg.tiled.boxes import Box, Tiling, assemble
from tomato_seg.tiled.spill import Packed, SpillStore


class HaloCache:
    """A stored array that remembers the rims of each tile that is read whole, and serves margins from them."""

    def __init__(self, array: Any, tiling: Tiling, reach: Sequence[int], store: SpillStore) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self._tiling, self._reach, self._store = tiling, reach, store
        self._kept: dict[Box, dict[Box, Packed]] = {}

    def __getitem__(self, slices: tuple[slice, ...]) -> np.ndarray:
        box = Box.of(slices, self.shape)
        tiles = self._tiling.under(box)
        counts = [len(set(starts)) for starts in zip(*(tile.start for tile in tiles), strict=True)]
        return assemble([self._read(tile & box, tile) for tile in tiles], counts)

    def _read(self, part: Box, tile: Box) -> np.ndarray:
        for rim, packed in self._kept.get(tile, {}).items():
            if rim & part == part:
                return packed.get()[part.inside(rim)]
        values = np.asanyarray(self.array[part.slices])
        if part == tile and tile not in self._kept:
            self._kept[tile] = {rim: self._store.put(values[rim.inside(tile)]) for rim in self._rims(tile)}
        return values

    def _rims(self, tile: Box) -> Iterator[Box]:
        """Yield what the neighbour across each side sees of a tile."""
        for other in self._tiling.under(tile.grown(1)):
            if sum(ours != theirs for ours, theirs in zip(tile.start, other.start, strict=True)) == 1:
                yield other.grown(self._reach) & tile
