"""Which points move with the rest of their id.

Ground that comes out from behind an object of like colour seems to have been part of it. Only their motions differ, and
without this test the object would leave a trail of its id.
"""

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.tracking.motion import Lattice
from tomato_seg.tracking.objects import invert

# How far a step may be from the motion of its id, in pixels at a stride of 1: in each round of the fit, and at the end.
SLACKS, SLACK = (3.0, 2.0, 1.0), 2.0
THINNING = 3  # Every so many points are fitted.


def keeps_pace(lattice: Lattice, steps: np.ndarray, rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return which of these `rows` of the lattice follow the affine motion of most of their owner; 0 is no owner."""
    steps, few = steps.take(rows, axis=0), owners[::THINNING].astype(np.int64)
    counts, lowest = np.bincount(few, minlength=owners.max(initial=0) + 1), int(steps.min(initial=0))
    fits, present = np.zeros((len(counts), 3, 4)), np.flatnonzero(counts)
    middles = (np.cumsum(counts) - counts // 2 - 1)[present]
    for axis, own in enumerate(steps[::THINNING].T):  # The fit starts from each owner's median step.
        if own.any():
            fits[present, axis, 0] = (np.sort(few << 32 | own - lowest)[middles] & 0xFFFFFFFF) + lowest
    return _fit(lattice.points.take(rows, axis=0), lattice.stride, steps, owners.astype(np.int32), fits)


@helper
def _deviation(fit: np.ndarray, points: np.ndarray, steps: np.ndarray, row: int) -> float:
    total, z, y, x = 0.0, points[row, 0], points[row, 1], points[row, 2]
    for a in range(3):
        total += abs(fit[a, 0] + fit[a, 1] * z + fit[a, 2] * y + fit[a, 3] * x - steps[row, a])
    return total


@kernel
def _fit(points: np.ndarray, stride: int, steps: np.ndarray, owners: np.ndarray, fits: np.ndarray) -> np.ndarray:
    design, unit = np.ones(4), max(stride, 2) ** 0.5
    for slack in SLACKS:
        normal, sums = np.zeros((len(fits), 4, 4)), np.zeros((len(fits), 3, 4))
        for row in range(0, len(points), THINNING):
            owner = owners[row]
            if owner and _deviation(fits[owner], points, steps, row) < slack * unit:
                design[1], design[2], design[3] = points[row, 0], points[row, 1], points[row, 2]
                for p in range(4):
                    for q in range(4):
                        normal[owner, p, q] += design[p] * design[q]
                    for a in range(3):
                        sums[owner, a, p] += design[p] * steps[row, a]
        for owner in np.flatnonzero(normal[:, 0, 0]):
            for p in range(1, 4):  # A small segment is taken not to turn or stretch.
                normal[owner, p, p] += normal[owner, 0, 0] * (3 * stride) ** 2
            invert(normal[owner])
            for a in range(3):
                for p in range(4):
                    fits[owner, a, p] = 0
                    for q in range(4):
                        fits[owner, a, p] += normal[owner, p, q] * sums[owner, a, q]
    keeps = np.empty(len(points), np.bool_)
    for row, owner in enumerate(owners):
        keeps[row] = _deviation(fits[owner], points, steps, row) < SLACK * unit
    return keeps
