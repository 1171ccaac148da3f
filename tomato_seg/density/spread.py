"""The mean and covariance of samples, summed in integers so that no split into threads or tiles changes a bit."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import CHUNK, VOID, run
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

STEPS = 1 << 20  # Fixed-point steps from the middle of a fence to its edge.
FAR = 12  # Spreads from the mean, beyond which a value is an outlier.


class Fence(NamedTuple):
    """The box to which samples are clipped while they are measured."""

    center: np.ndarray
    radius: float


class Spread(NamedTuple):
    """Where samples lie, and along which axes they vary."""

    samples: int
    mean: np.ndarray
    variances: np.ndarray  # along the principal axes, falling
    axes: np.ndarray  # one principal axis per row
    roughness: float  # how far each sample is from the next, from 0 in smooth data to 1 in pure noise

    @property
    def total(self) -> float:
        """The root of the summed channel variances."""
        return float(np.sqrt(self.variances.sum()))

    def share(self, axes: int) -> float:
        """Return the share of the variance that the first principal `axes` hold."""
        return float(self.variances[:axes].sum() / self.variances.sum()) if self.variances[0] else 1.0


@kernel
def _sum_products(
    start: int, stop: int, samples: np.ndarray, center: np.ndarray, scale: np.float32, in_rows: bool
) -> np.ndarray:
    """Return the lower triangle of the summed outer products of (1, sample), in fixed point.

    If the samples lie `in_rows`, the rest of the first row holds the summed absolute steps from each to the next.
    """
    size = len(samples) + 1
    sums = np.zeros((size, size), np.int64)
    whole = np.empty((size, CHUNK + 1), np.int32)
    limit = np.float32(STEPS)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        reach = min(count + 1, samples.shape[1] - low)
        for channel in range(size - 1):
            values, middle = run(samples[channel], low, reach), center[channel]
            for i in range(reach):
                value = np.int32(min(max((values[i] - middle) * scale, -limit), limit))
                whole[channel + 1, i] = value if values[i] < VOID else 0
                whole[0, i] = values[i] < VOID
        for channel in range(1, size if in_rows else 1):
            total = np.int64(0)
            for i in range(reach - 1):
                total += abs(whole[channel, i + 1] - whole[channel, i]) if whole[0, i] & whole[0, i + 1] else 0
            sums[0, channel] += total
        for a in range(size):
            for b in range(a + 1):
                total = np.int64(0)
                for i in range(count):
                    total += np.int64(whole[a, i]) * np.int64(whole[b, i])
                sums[a, b] += total
    return sums


def moments(samples: np.ndarray, fence: Fence, team: Team, *, in_rows: bool = False) -> np.ndarray:
    """Return exact sums, as Python integers, that add up over any split of the samples."""
    center, scale = fence.center.astype(np.float32), np.float32(STEPS / fence.radius)
    return np.array(team.split(_sum_products, 0, samples.shape[1], samples, center, scale, in_rows), object).sum(axis=0)


def spread_of(parts: Iterable[np.ndarray], fence: Fence) -> Spread:
    """Return the spread of all the samples whose `moments` are given."""
    sums = np.sum(list(parts), axis=0)
    count, first, second = max(sums[0, 0], 1), sums[1:, 0], sums[1:, 1:]
    unit = fence.radius / STEPS
    covariance = ((second * count - np.outer(first, first)) / count**2).astype(float) * unit**2
    variances, axes = np.linalg.eigh(covariance)
    mean = fence.center + (first / count).astype(float) * unit
    in_noise = 2 / np.sqrt(np.pi) * np.sqrt(covariance.diagonal()).sum()  # The mean step between normal values.
    roughness = min(sums[0, 1:].sum() / count * unit / in_noise, 1.0) if in_noise else 0.0
    return Spread(sums[0, 0], mean, variances[::-1].clip(0), axes.T[::-1], round(float(roughness), 3))


def robust_spread(measure: Callable[[Fence], Spread], fence: Fence) -> Spread:
    """Return the spread with far outliers, such as hot pixels, pulled in; `measure` makes one pass over the samples."""
    spread = measure(fence)
    for _ in range(2):
        if not 0 < FAR * spread.total < fence.radius / 2:
            break
        fence = Fence(spread.mean, FAR * spread.total)
        spread = measure(fence)
    return spread


def measure_spread(samples: np.ndarray, fence: Fence, team: Team, *, in_rows: bool = False) -> Spread:
    """Return the robust spread of samples in memory."""
    return robust_spread(lambda box: spread_of([moments(samples, box, team, in_rows=in_rows)], box), fence)
