"""The working copy on which regions are found: about the size of a small photograph, and of unit spread.

Working at one size is what makes the result independent of the resolution.
"""

import math
from collections.abc import Sequence

import numpy as np

from tomato_seg.density.samples import VOID
from tomato_seg.density.spread import measure_spread
from tomato_seg.image.scale import Scale
from tomato_seg.methods.modes.recipe import FAINT
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

WORKING_PIXELS = {1: 150_000, 2: 150_000, 3: 1_000_000}
MOST_CHANNELS = 8


def block_for(shape: Sequence[int], spacing: Sequence[float], valid_share: float, segments: int) -> tuple[int, ...]:
    """Return the block, as near a cube as may be, whose means have the working size and room for `segments`."""
    pixels = max(WORKING_PIXELS[len(shape)], 100 * segments) / (valid_share or 1)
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


def normalize(colors: np.ndarray, scale: Scale, team: Team) -> tuple[np.ndarray, float]:
    """Return colours of unit spread, with lightness or the first principal component first, and the spread they had."""
    spread = measure_spread(colors, scale.fence, team)
    axes = np.eye(3) if scale.is_rgb else spread.axes[:MOST_CHANNELS]
    size = max(spread.total, FAINT if scale.is_rgb else 1e-3)
    axes = axes * np.copysign(1 / size, axes.sum(axis=1, keepdims=True))
    return _transform(colors, spread.mean.astype(np.float32), axes.astype(np.float32, order="C")), size


@kernel
def _transform(colors: np.ndarray, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    out = np.zeros((len(axes), colors.shape[1]), np.float32)
    far = np.float32(8)  # Rare colours on a flat ground lie further out than anything the scorer has seen.
    for axis in range(len(axes)):
        target = out[axis]
        for channel in range(len(colors)):
            values, center, weight = colors[channel], mean[channel], axes[axis, channel]
            for i in range(len(target) if weight else 0):
                target[i] += (values[i] - center) * weight
        for i in range(len(target)):
            target[i] = min(max(target[i], -far), far) if colors[0, i] < VOID else VOID
    return out
