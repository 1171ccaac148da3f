"""Running the stages of the stitching: first on every tile, then in one global step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tomato_seg.tiled.boxes import Tiling
from tomato_seg.tiled.graph import Task, step
from tomato_seg.tiled.parts import Parts, Sheet, Stage
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.shelf import Shelf


@dataclass
class Stitcher:
    """Runs the stages of one image."""

    tiling: Tiling
    runner: Runner
    shelf: Shelf
    valid: int = 0  # pixels that have a height
    received: int = 0  # bytes that reached the global steps

    def stage(self, tasks: Sequence[Task], judge: Callable[[list[Any]], list[Parts]]) -> Stage:
        """Run tasks that each give a `Sheet` and a report, and settle the sheets by the verdicts of `judge`."""
        sheets, reports = self.runner.keep(tasks)
        self.received += size_of(reports)
        return [step(Sheet.settle, *pair) for pair in zip(sheets, judge(reports), strict=True)]


def size_of(value: Any) -> int:
    """Return the bytes of all the arrays in nested containers."""
    if isinstance(value, list | tuple | dict):
        return sum(map(size_of, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 0
