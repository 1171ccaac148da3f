"""The mean and covariance of samples, summed in integers so that no split into threads or tiles changes a bit."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tomato_seg.density.samples import CHUNK, VOID, run
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

STEPS = 1 << 20  # Fixed-point steps from the middle of a fence to its edge.
FAR = 12  # Spreads from the mean, beyond which a value is an outlier.
LAG = 4  # Noise that has been resampled or filtered shows in steps of this length.
CHANGES, NEAR, DISTANT = range(-3, 0)  # The last rows of the sums: changes, steps, and roots of steps of `LAG`.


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
    roughness: float  # how far each sample is from those nearby, from 0 in smooth data to 1 in pure noise
    changes: float  # the share of samples that differ from the next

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

    If the samples lie `in_rows`, three more rows hold sums over the steps along them.
    """
    size = len(samples) + 1
    sums = np.zeros((size + 3, size), np.int64)
    whole = np.empty((size, CHUNK + LAG), np.int32)
    limit = np.float32(STEPS)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        reach = min(count + LAG, samples.shape[1] - low)
        for channel in range(size - 1):
            values, middle = run(samples[channel], low, reach), center[channel]
            for i in range(reach):
                value = np.int32(min(max((values[i] - middle) * scale, -limit), limit))
                whole[channel + 1, i] = value if values[i] < VOID else 0
                whole[0, i] = values[i] < VOID
        for channel in range(1, size if in_rows else 1):
            _sum_steps(whole[0], whole[channel], min(count, reach - LAG), sums[:, channel])
        for a in range(size):
            for b in range(a + 1):
                total = np.int64(0)
                for i in range(count):
                    total += np.int64(whole[a, i]) * np.int64(whole[b, i])
                sums[a, b] += total
    return sums


@helper
def _sum_steps(valid: np.ndarray, values: np.ndarray, count: int, sums: np.ndarray) -> None:
    changes, near, distant = np.int32(0), np.int64(0), np.int32(0)
    for i in range(count):
        step, leap = abs(np.int32(values[i + 1] - values[i])), abs(np.int32(values[i + LAG] - values[i]))
        is_pair = is_run = valid[i] & valid[i + 1]
        for k in range(2, LAG + 1):  # A step must not cross the end of a row.
            is_run &= valid[i + k]
        changes, near = np.int32(changes + (is_pair & (step > 0))), near + np.int32(step if is_pair else 0)
        distant = np.int32(distant + (np.int32(np.sqrt(np.float32(leap))) if is_run else 0))
    sums[CHANGES] += changes
    sums[NEAR] += near
    sums[DISTANT] += distant


def moments(samples: np.ndarray, fence: Fence, team: Team, *, in_rows: bool = False) -> np.ndarray:
    """Return exact sums, as Python integers, that add up over any split of the samples."""
    center, scale = fence.center.astype(np.float32), np.float32(STEPS / fence.radius)
    return np.array(team.split(_sum_products, 0, samples.shape[1], samples, center, scale, in_rows), object).sum(axis=0)


def spread_of(parts: Iterable[np.ndarray], fence: Fence) -> Spread:
    """Return the spread of all the samples whose `moments` are given."""
    sums = np.sum(list(parts), axis=0)
    count, first, second = max(sums[0, 0], 1), sums[1:CHANGES, 0], sums[1:CHANGES, 1:]
    unit = fence.radius / STEPS
    covariance = ((second * count - np.outer(first, first)) / count**2).astype(float) * unit**2
    variances, axes = np.linalg.eigh(covariance)
    mean = fence.center + (first / count).astype(float) * unit
    # The root lets noise, which is everywhere, outweigh edges. Both means are scaled to give 1 in Gaussian noise.
    near, distant = (sums[[NEAR, DISTANT]] / count).astype(float)
    noise, deviation = max(near.sum() / 1.128, np.square(distant).sum() / 0.956), np.sqrt(covariance.diagonal()).sum()
    roughness = round(float(min(noise * unit / deviation, 1)), 3) if deviation else 0.0
    changes = sums[CHANGES].max() / count
    return Spread(sums[0, 0], mean, variances[::-1].clip(0), axes.T[::-1], roughness, changes)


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
