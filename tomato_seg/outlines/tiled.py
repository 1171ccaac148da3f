"""Tracing labels that are too large for memory, on dask."""

import math
from typing import Any

import numpy as np

from tomato_seg.outlines import blocks
from tomato_seg.outlines.blocks import Traced, trace_block
from tomato_seg.tiled.boxes import Box, Tiling
from tomato_seg.tiled.graph import task
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.source import Lazy
from tomato_seg.tiled.spill import SpillStore

WINDOW_PIXELS = 1 << 25  # The most that one task reads.


def trace_tiles(labels: Any, tolerance: float, runner: Runner) -> list[list[Traced]]:
    """Return the blocks of each plane of a lazy (Z)YX array. The arcs of a large one wait on disk."""
    lazy = Lazy(labels)
    chunks = lazy.chunks or (1,) * len(lazy.shape)
    sides = [min(max(chunk // blocks.BLOCK, 1), 4) * blocks.BLOCK for chunk in chunks[-2:]]
    sides = list(map(min, sides, lazy.shape[-2:]))
    depth = [min(chunk, WINDOW_PIXELS // math.prod(sides)) for chunk in chunks[:-2]]
    windows = Tiling(lazy.shape, (*depth, *sides)).boxes
    store = SpillStore(on_disk=runner.client is None and math.prod(lazy.shape) > WINDOW_PIXELS)
    halo = [0] * len(depth) + [1, 1]
    held = [Box(window.grown(halo).start, window.stop, window.whole) for window in windows]
    tasks = [
        task(_trace, lazy.read(outer.slices), outer, window, tolerance, store)
        for window, outer in zip(windows, held, strict=True)
    ]
    planes: list[list[Traced]] = [[] for _ in range(math.prod(lazy.shape[:-2]))]
    for (plane, *_), traced in sorted(pair for own in runner.gather(tasks) for pair in own):
        planes[plane].append(traced)
    return planes


def _trace(labels: np.ndarray, held: Box, window: Box, tolerance: float, store: SpillStore) -> list[tuple]:
    """Return each block of a window, after its plane and its corner."""
    found = []
    first = window.start[0] if len(window.start) > 2 else 0
    held, window = (Box(box.start[-2:], box.stop[-2:], box.whole[-2:]) for box in (held, window))
    for index, plane in enumerate(np.ma.filled(labels, 0).reshape(-1, *held.shape), first):
        for block in window.split((blocks.BLOCK, blocks.BLOCK)):
            traced = trace_block(plane, held, block, tolerance)
            found.append(((index, *block.start), traced._replace(arcs=store.put(traced.arcs()).get)))
    return found
