"""The truncated Gaussian, and its exact sum over all samples."""

from typing import Any

import numpy as np

from tomato_seg.density.samples import CUTOFF, run
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

BLOCK = 256
MOST_PAIRS = 10_000_000_000
PROBES = 1024


@helper
def bell(squared: Any) -> Any:
    """Return `exp(-squared / 2)` of a number or lanes, to 1e-6 within the cutoff. Unlike `exp`, this vectorises."""
    x = squared * (-1 / 32)
    root = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(4):
        root *= root
    return root


@helper
def gaussian(squared: float) -> float:
    return bell(np.float64(squared)) if squared <= CUTOFF**2 else 0.0


@helper
def squared_to(points: np.ndarray, start: int, count: int, center: np.ndarray, out: np.ndarray) -> None:
    """Write the squared distance to `center` from each of a run of (channels, n) points."""
    for i in range(count):
        out[i] = 0
    for channel in range(len(points)):
        values, value = run(points[channel], start, count), center[channel]
        for i in range(count):
            out[i] += (values[i] - value) ** 2


def exact_density(points: np.ndarray, bandwidth: float, team: Team) -> np.ndarray:
    """Return, at each of the (n, channels) points, the sum of the Gaussian over all of them.

    Time grows with the number of pairs of distinct points within the cutoff.
    """
    if (pairs := _count_pairs(points, bandwidth)) > MOST_PAIRS:
        raise ValueError(
            f'density="exact" would compare about {pairs:.1e} pairs of colours, over the limit of {MOST_PAIRS:.0e}; '
            'use density="auto", or a part of the image'
        )
    scaled = points.astype(np.float64) / bandwidth
    # Sorting by coarse cells makes blocks compact; sorting by the values within them puts copies side by side.
    order = np.lexsort([*scaled.T, *np.floor(scaled.T[:3] / 2)])
    scaled = scaled[order]
    is_first = np.append(True, (scaled[1:] != scaled[:-1]).any(axis=1))
    distinct, which = scaled[is_first], np.cumsum(is_first) - 1
    starts = np.arange(0, len(distinct), BLOCK)
    boxes = np.stack([np.minimum.reduceat(distinct, starts), np.maximum.reduceat(distinct, starts)])
    sums = np.zeros(len(distinct))
    arrays = distinct, np.ascontiguousarray(distinct.T), np.bincount(which), boxes, sums
    team.split(_sum_blocks, 0, len(starts), *arrays, cost=len(distinct))
    density = np.empty(len(points))
    density[order] = sums[which]
    return density


def _count_pairs(points: np.ndarray, bandwidth: float) -> float:
    """Estimate the work: the pairs of distinct points that are near in the first three channels, per three channels."""
    mixed = np.sort(points @ np.sqrt(np.arange(2.0, points.shape[1] + 2)))
    distinct = np.count_nonzero(mixed[1:] != mixed[:-1]) + 1.0
    probes = np.unique(points[np.random.default_rng(0).integers(len(points), size=PROBES), :3], axis=0)
    near = np.linalg.norm(probes[:, None] - probes, axis=2) <= CUTOFF * bandwidth
    return distinct**2 * near.mean() * max(points.shape[1] / 3, 1)


@helper
def _apart(low: np.ndarray, high: np.ndarray, other_low: np.ndarray, other_high: np.ndarray) -> bool:
    """Return whether two boxes are further apart than the cutoff."""
    squared = 0.0
    for channel in range(len(low)):
        squared += max(low[channel] - other_high[channel], other_low[channel] - high[channel], 0.0) ** 2
    return squared > CUTOFF**2


@kernel
def _sum_blocks(
    start: int, stop: int, rows: np.ndarray, columns: np.ndarray, copies: np.ndarray, boxes: np.ndarray, out: np.ndarray
) -> None:
    squared = np.empty(BLOCK)
    for block in range(start, stop):
        sums, low, high = run(out, block * BLOCK, BLOCK), boxes[0, block], boxes[1, block]
        for other in range(boxes.shape[1]):
            if _apart(low, high, boxes[0, other], boxes[1, other]):
                continue
            for source in range(other * BLOCK, min((other + 1) * BLOCK, len(rows))):
                if not _apart(low, high, rows[source], rows[source]):
                    squared_to(columns, block * BLOCK, len(sums), rows[source], squared)
                    weight = copies[source]
                    for i in range(len(sums)):
                        sums[i] += weight * gaussian(squared[i])
