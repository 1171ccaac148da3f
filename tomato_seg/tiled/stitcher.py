"""Running the stages of the stitching: first on every tile, then in one global step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.tiled.boxes import Tiling
from tomato_seg.tiled.graph import Task, step
from tomato_seg.tiled.parts import Parts, PendingTile, Stage
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.spill import SpillStore

HeightsAt = Callable[[Box], Task]  # Gives a `HeightTile` that is right throughout the box.


@dataclass
class Stitcher:
    """Runs the stages of one image."""

    tiling: Tiling
    runner: Runner
    store: SpillStore
    valid: int = 0  # pixels that have a height
    received: int = 0  # bytes that reached the global steps

    def hold(self, tasks: Sequence[Task]) -> tuple[list[Task], list[Any]]:
        """Run tasks that each give a `PendingTile`, which stays with dask, and a report, which is returned."""
        pending, reports = self.runner.keep(tasks)
        self.received += size_of(reports)
        return pending, reports

    def stage(self, tasks: Sequence[Task], join: Callable[[list[Any]], list[Parts]]) -> Stage:
        """`hold` tasks, and settle the tiles by the whole segments that `join` makes of their reports."""
        pending, reports = self.hold(tasks)
        return settled(pending, join(reports))


def settled(pending: Sequence[Task], wholes: Sequence[Parts]) -> Stage:
    """Return the segments of each tile, given the whole of each part that it shares."""
    return [step(PendingTile.settle, *pair) for pair in zip(pending, wholes, strict=True)]


def size_of(value: Any) -> int:
    """Return the bytes of all the arrays in nested containers."""
    if isinstance(value, list | tuple | dict):
        return sum(map(size_of, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 0
