"""The mean and covariance of samples, summed in integers so that no split into threads or tiles changes a bit.

Runs of equal samples, such as a strip of a fill value, say nothing about the rest. They count only if they prevail.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.samples import CHUNK, run
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

STEPS = 1 << 20  # Fixed-point steps from the middle of a fence to its edge.
FAR = 12  # Spreads from the mean, beyond which a value is an outlier.
LAG = 4  # Noise that has been resampled or filtered shows in steps of this length.
TEXTURED = 0.25  # In a texture, steps of `LAG` show this much more noise than single ones.
FEWEST_COUNTED = 0.4  # Runs count too if less than this share of the samples would be left without them.
COUNTS, STARTS_STEP, STARTS_LONG_STEP = np.array([1, 2, 4], np.uint8)  # The roles of a sample.
TOTALS, NEAR, DISTANT = range(-3, 0)  # The last rows of the sums: two counts, steps, and roots of steps of `LAG`.


class Fence(NamedTuple):
    """Which samples are measured, and the box to which they are clipped for it."""

    center: np.ndarray
    radius: float
    low: float = -1e14  # A sample with a channel beyond these is left out.
    high: float = 1e14
    with_runs: bool = False

    def holds(self, samples: np.ndarray) -> np.ndarray:
        """Return which of the channels-first samples are neither void nor left out."""
        return (samples.min(axis=0) >= self.low) & (samples.max(axis=0) <= self.high)


class Spread(NamedTuple):
    """Where samples lie, and along which axes they vary."""

    samples: int
    mean: np.ndarray
    variances: np.ndarray  # along the principal axes, falling
    axes: np.ndarray  # one principal axis per row
    roughness: float  # how far each sample is from those nearby, from 0 in smooth data to 1 in pure noise
    changes: float  # the share of samples that differ from the next
    counted: float = 1.0  # the share of samples that were measured
    texture: float = 0.0  # the roughness, if distant steps exceed near ones; white noise has none

    @property
    def total(self) -> float:
        """The root of the summed channel variances."""
        return float(np.sqrt(self.variances.sum()))

    def share(self, axes: int) -> float:
        """Return the share of the variance that the first principal `axes` hold."""
        return float(self.variances[:axes].sum() / self.variances.sum()) if self.variances[0] else 1.0


@kernel
def _sum_products(
    start: int, stop: int, samples: np.ndarray, center: np.ndarray, box: np.ndarray, with_runs: bool, in_rows: bool
) -> np.ndarray:
    """Return the lower triangle of the summed outer products of (1, sample), in fixed point.

    Three more rows hold the numbers of samples and of changes and, if the samples lie `in_rows`, sums over the steps.
    """
    size = len(samples) + 1
    sums = np.zeros((size + 3, size), np.int64)
    whole, (scale, least, most), limit = np.empty((size, CHUNK + LAG), np.int32), box, np.float32(STEPS)
    inside, differs = np.empty(CHUNK + LAG, np.uint8), np.empty(CHUNK + LAG, np.uint8)
    roles = np.empty(CHUNK, np.uint8)
    for low in range(start, stop, CHUNK):
        count = min(CHUNK, stop - low)
        reach = min(count + LAG, samples.shape[1] - low)
        inside[:reach], inside[reach:], differs[:] = 1, 0, 0
        for channel in range(size - 1):
            values, middle = run(samples[channel], low, reach), center[channel]
            for i in range(reach):
                whole[channel + 1, i] = np.int32(min(max((values[i] - middle) * scale, -limit), limit))
            for i in range(reach if channel == 0 or most < 1e14 else 0):  # One channel tells what is void.
                inside[i] &= (values[i] >= least) & (values[i] <= most)
            for i in range(reach - 1):
                differs[i] |= values[i] != values[i + 1]
        _find_roles(inside, differs, with_runs, count, roles, sums[TOTALS])
        for i in range(count):
            whole[0, i] = roles[i] & COUNTS
        for channel in range(1, size):
            if in_rows:
                _sum_steps(roles, whole[channel], count, sums[:, channel])
            for i in range(count):
                whole[channel, i] &= -np.int32(roles[i] & COUNTS)
        for a in range(size):
            for b in range(a + 1):
                total = np.int64(0)
                for i in range(count):
                    total += np.int64(whole[a, i]) * np.int64(whole[b, i])
                sums[a, b] += total
    return sums


@helper
def _find_roles(
    inside: np.ndarray, differs: np.ndarray, with_runs: bool, count: int, roles: np.ndarray, totals: np.ndarray
) -> None:
    """Write the bits of each sample's roles, and add the numbers of samples and of changes to `totals`."""
    samples = changes = np.uint16(0)
    for i in range(count):
        is_pair = np.uint8(inside[i] & inside[i + 1])
        change = np.uint8(differs[i] & is_pair)
        counts = np.uint8(inside[i] & np.uint8(with_runs) | change | differs[i + 1] & is_pair & inside[i + 2])
        is_run = np.uint8(counts & is_pair)
        for k in range(2, LAG + 1):  # A step must not cross the end of a row.
            is_run = np.uint8(is_run & inside[i + k])
        roles[i] = counts * COUNTS | (counts & is_pair) * STARTS_STEP | is_run * STARTS_LONG_STEP
        samples, changes = np.uint16(samples + inside[i]), np.uint16(changes + change)
    totals[0] += samples
    totals[1] += changes


@helper
def _sum_steps(roles: np.ndarray, values: np.ndarray, count: int, sums: np.ndarray) -> None:
    near, distant = np.int64(0), np.int32(0)
    for i in range(count):
        step, leap = abs(np.int32(values[i + 1] - values[i])), abs(np.int32(values[i + LAG] - values[i]))
        near += np.int32(step if roles[i] & STARTS_STEP else 0)
        distant = np.int32(distant + (np.int32(np.sqrt(np.float32(leap))) if roles[i] & STARTS_LONG_STEP else 0))
    sums[NEAR] += near
    sums[DISTANT] += distant


def moments(samples: np.ndarray, fence: Fence, team: Team, *, in_rows: bool = False) -> np.ndarray:
    """Return exact sums, as Python integers, that add up over any split of the samples."""
    box = np.array([STEPS / fence.radius, fence.low, fence.high], np.float32)
    arguments = samples, fence.center.astype(np.float32), box, fence.with_runs, in_rows
    return np.array(team.split(_sum_products, 0, samples.shape[1], *arguments), object).sum(axis=0)


def noise_levels(steps: Any, roots: Any) -> tuple[float, float]:
    """Return the deviation of noise, summed over channels, from their mean steps, and from the roots of longer ones.

    The root lets noise, which is everywhere, outweigh edges. Both means are scaled to be right for Gaussian noise.
    """
    return float(np.sum(steps) / 1.128), float(np.square(roots).sum() / 0.956)


def spread_of(parts: Iterable[np.ndarray], fence: Fence) -> Spread:
    """Return the spread of all the samples whose `moments` are given."""
    sums = np.sum(list(parts), axis=0)
    count, first, second = max(sums[0, 0], 1), sums[1:TOTALS, 0], sums[1:TOTALS, 1:]
    unit = fence.radius / STEPS
    covariance = ((second * count - np.outer(first, first)) / count**2).astype(float) * unit**2
    variances, axes = np.linalg.eigh(covariance)
    mean = fence.center + (first / count).astype(float) * unit
    near, distant = noise_levels(*(sums[[NEAR, DISTANT]] / count).astype(float))
    deviation = np.sqrt(covariance.diagonal()).sum()
    roughness = round(float(min(max(near, distant) * unit / deviation, 1)), 3) if deviation else 0.0
    texture = round(roughness * min(max(distant / near - 1, 0) / TEXTURED, 1), 3) if near else 0.0
    samples, changes = sums[TOTALS, :2]
    shares = changes / max(samples, 1), sums[0, 0] / max(samples, 1)
    return Spread(samples, mean, variances[::-1].clip(0), axes.T[::-1], roughness, *shares, texture)


def robust_spread(measure: Callable[[Fence], Spread], fence: Fence) -> Spread:
    """Return the spread with far outliers, such as hot pixels, pulled in; `measure` makes one pass over the samples."""
    spread = measure(fence)
    if spread.counted < FEWEST_COUNTED:
        fence = fence._replace(with_runs=True)
        spread = measure(fence)
    for _ in range(2):
        if not 0 < FAR * spread.total < fence.radius / 2:
            break
        fence = fence._replace(center=spread.mean, radius=FAR * spread.total)
        spread = measure(fence)
    return spread


def measure_spread(samples: np.ndarray, fence: Fence, team: Team, *, in_rows: bool = False) -> Spread:
    """Return the robust spread of samples in memory."""
    return robust_spread(lambda box: spread_of([moments(samples, box, team, in_rows=in_rows)], box), fence)
