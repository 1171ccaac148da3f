"""The working copy on which regions are found: about the size of a small photograph, and of unit spread.

Working at one size is what makes the result independent of the resolution.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import CHUNK, VOID, run
from tomato_seg.density.spread import measure_spread
from tomato_seg.image.scale import Scale
from tomato_seg.methods.modes.recipe import FAINT
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32
WORKING_PIXELS = {1: 150_000, 2: 150_000, 3: 1_000_000}
MOST_CHANNELS = 8


def extended_axes(shape: Sequence[int]) -> int:
    """Return the number of axes, of which a volume of one slice has two."""
    return 2 if len(shape) == 3 and shape[0] == 1 else len(shape)


def block_for(shape: Sequence[int], spacing: Sequence[float], valid_share: float, segments: int) -> tuple[int, ...]:
    """Return the block, as near a cube as may be, whose means have the working size and room for `segments`."""
    pixels = max(WORKING_PIXELS[extended_axes(shape)], 100 * segments) / (valid_share or 1)
    block = [1] * len(shape)
    while True:
        open_axes = [axis for axis in range(len(shape)) if shape[axis] >= 32 * (block[axis] + 1)]
        shortest = min((block[axis] * spacing[axis] for axis in open_axes), default=0)
        wider = [
            size + (axis in open_axes and size * spacing[axis] <= 1.2 * shortest) for axis, size in enumerate(block)
        ]
        if wider == block or math.prod(shape) / math.sqrt(math.prod(block) * math.prod(wider)) < pixels:
            return tuple(block)
        block = wider


class ColorAxes(NamedTuple):
    """The axes along which colours have unit spread: lightness or the first principal component first."""

    mean: np.ndarray
    axes: np.ndarray  # one of unit length in each row
    spread: float

    @classmethod
    def of(cls, colors: np.ndarray, scale: Scale, team: Team) -> "ColorAxes":
        spread = measure_spread(colors, scale.fence, team)
        axes = np.eye(3) if scale.is_rgb else spread.axes[:MOST_CHANNELS]
        axes = axes * np.copysign(1, axes.sum(axis=1, keepdims=True))
        return cls(spread.mean, axes, max(spread.total, FAINT if scale.is_rgb else 1e-3))

    def normalize(self, colors: np.ndarray, team: Team) -> np.ndarray:
        """Return (channels, size) `colors` along these axes."""
        out, axes = np.empty((len(self.axes), colors.shape[1]), f32), (self.axes / self.spread).astype(f32, order="C")
        team.split(_transform, 0, colors.shape[1], colors, self.mean.astype(f32), axes, out, cost=0.1 * len(colors))
        return out


@kernel
def _transform(start: int, stop: int, colors: np.ndarray, mean: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    far = f32(8)  # Rare colours on a flat ground lie further out than anything the scorer has seen.
    for low in range(start, stop, CHUNK):
        for axis in range(len(axes)):
            target, first = run(out[axis], low, min(CHUNK, stop - low)), colors[0, low:]
            for i in range(len(target)):
                target[i] = 0
            for channel in range(len(colors)):
                values, center, weight = colors[channel, low:], mean[channel], axes[axis, channel]
                for i in range(len(target) if weight else 0):
                    target[i] += (values[i] - center) * weight
            for i in range(len(target)):
                target[i] = min(max(target[i], -far), far) if first[i] < VOID else VOID
