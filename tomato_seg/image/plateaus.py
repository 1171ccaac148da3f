"""Steps between plateaus. In an image without noise, such as a step wedge, even the smallest is a border."""

from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import squared_distance, squared_distances
from tomato_seg.image.grid import Grid
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.lanes import LANES, any_lane, scratch, store, where
from tomato_seg.runtime.threads import Team

WIDTH = 4  # A plateau has at least this many equal pixels in a row.
MOSTLY = 0.9


class SmallSteps(NamedTuple):
    """The changes from one pixel to the next that are too small to be borders for certain."""

    total: int
    clean: int  # those between two plateaus
    tall: int  # those of the clean ones that no smooth ramp has
    least: float  # the smallest of the clean ones

    @classmethod
    def of(
        cls, colors: np.ndarray, grid: Grid, own: np.ndarray, bounds: tuple[float, float], team: Team
    ) -> "SmallSteps":
        """Count the steps up to `bounds[1]` from the positions marked `own`. None up to `bounds[0]` is tall."""
        limits = np.square(bounds, dtype=np.float32)
        steps = [step for step, size in zip(grid.steps, grid.shape, strict=True) if size > 1]
        parts = [team.split(_count, grid.start, grid.stop, colors, own, step, *limits, cost=0.2) for step in steps]
        return cls(0, 0, 0, np.inf).add(*(cls(*part) for spans in parts for part in spans))

    def add(self, *others: "SmallSteps") -> "SmallSteps":
        totals, cleans, talls, leasts = zip(self, *others, strict=True)
        return SmallSteps(sum(totals), sum(cleans), sum(talls), min(leasts))

    @property
    def finest_border(self) -> float:
        """The smallest step that is a border; infinite unless nearly all small steps are clean, and most are tall."""
        return self.least if self.clean >= MOSTLY * self.total and 2 * self.tall > self.total else np.inf


@kernel
def _count(
    start: int, stop: int, colors: np.ndarray, own: np.ndarray, step: int, low: float, high: float
) -> tuple[int, int, int, float]:
    total, clean, tall, least, small = 0, 0, 0, np.inf, scratch(1)
    for at in range(start, stop, LANES):
        squared = squared_distances(colors, at, step)
        if not any_lane((squared > 0) & (squared <= high)):
            continue
        store(small, 0, where(squared <= high, squared, 0))
        for pixel in range(at, min(at + LANES, stop)):
            if small[pixel - at] and own[pixel]:
                is_clean = True
                for far in range(step, WIDTH * step, step):  # This stops at the first void pixel.
                    is_clean = is_clean and not squared_distance(colors, pixel, pixel - far)
                    is_clean = is_clean and not squared_distance(colors, pixel + step, pixel + step + far)
                total, clean, tall = total + 1, clean + is_clean, tall + (is_clean and small[pixel - at] > low)
                least = min(least, small[pixel - at]) if is_clean else least
    return total, clean, tall, np.sqrt(least)
