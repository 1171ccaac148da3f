"""Where a track will be: moved by the whole field, by its neighbours, and on its own course.

A track's own step in this time point has no part in what is expected of it, or a wrong link would prove itself right.
"""

import numpy as np

from tomato_seg.density.neighbors import Nearest
from tomato_seg.runtime.jit import kernel
from tomato_seg.tracking.objects import invert

# A step, less that of the field, is a sum of these terms, each with a factor that is fitted as the time lapse goes on:
# the neighbours' steps, the track's last step, its trend, and the neighbours' last steps.
FACTORS = (0.3, 0.3, 0.2, 0.0)
TERMS = len(FACTORS)
FACTORS_WEIGHT = 3.0  # For how many steps those first factors count.
STIFFNESS = 6.0  # For how many tracks it counts that a field seldom turns or stretches,
INERTIA = 0.2  # and that it keeps its drift.


@kernel
def fit_field(tracks: np.ndarray, shapes: np.ndarray, drift: np.ndarray, width: float) -> None:
    """Set each track's `field`: the affine motion that fits the steps of the others."""
    count, middle, squares = len(tracks), np.zeros(3), 0.0
    design, normal, sums = np.ones((count, 4)), np.zeros((4, 4)), np.zeros((4, 3))
    for i in range(count):
        for a in range(3):
            middle[a] += shapes[i].center[a] / count
    for i in range(count):
        for a in range(3):
            squares += (shapes[i].center[a] - middle[a]) ** 2 / (2 * count)
    for p in range(4):
        normal[p, p] = STIFFNESS if p else INERTIA
    for i in range(count):
        for a in range(3):
            design[i, a + 1] = (shapes[i].center[a] - middle[a]) / np.sqrt(squares + width**2)
        for p in range(4):
            for q in range(4):
                normal[p, q] += tracks[i].weight * design[i, p] * design[i, q]
            for a in range(3):
                sums[p, a] += tracks[i].weight * design[i, p] * (tracks[i].step[a] - drift[a])
    invert(normal)
    for i in range(count):
        track = tracks[i]
        for a in range(3):
            fitted = leverage = 0.0
            for p in range(4):
                for q in range(4):
                    fitted += design[i, p] * normal[p, q] * sums[q, a]
                    leverage += design[i, p] * normal[p, q] * design[i, q] * track.weight
            track.field[a] = drift[a] + (fitted - leverage * (track.step[a] - drift[a])) / (1 - leverage)


@kernel
def fit_courses(tracks: np.ndarray, near: Nearest, width: float, products: np.ndarray, learns: bool) -> None:
    """Set each track's `flow` and `own`. If it `learns`, these steps are added to the regression's `products` first.

    Those are of the terms and the step with each other, and their last entry is the count.
    """
    terms = np.zeros((len(tracks), 3, TERMS + 1))
    for i in range(len(tracks)):
        track, reach = tracks[i], near.distances[i, min(2, len(tracks) - 1)] ** 2 + width**2
        now, then = 0.1, 0.1
        for k in range(near.indices.shape[1]):
            other = tracks[near.indices[i, k]]
            nearness = (near.indices[i, k] != i) / (0.5 + near.distances[i, k] ** 2 / reach) ** 2
            now, then = now + nearness * other.weight, then + nearness * (other.age > 0)
            for a in range(3):
                terms[i, a, 0] += nearness * other.weight * (other.step[a] - other.field[a])
                terms[i, a, 3] += nearness * other.last[a]
        for a in range(3):
            terms[i, a, 0], terms[i, a, 3] = terms[i, a, 0] / now, terms[i, a, 3] * (track.age > 0) / then
            terms[i, a, 1], terms[i, a, 2] = track.last[a], track.trend[a]
            terms[i, a, TERMS] = track.step[a] - track.field[a]
            for p in range(TERMS + 1):
                for q in range(TERMS + 1):
                    products[p, q] += learns * track.weight * terms[i, a, p] * terms[i, a, q]
        products[-1, -1] += learns * track.weight * 2
    ridge = FACTORS_WEIGHT * (products[TERMS, TERMS] + 1e-6 * width**2) / (products[-1, -1] + 1e-3)
    normal, factors = products[:TERMS, :TERMS].copy(), np.zeros(TERMS)
    for p in range(TERMS):
        normal[p, p] += ridge
    invert(normal)
    for p in range(TERMS):
        for q in range(TERMS):
            factors[p] += normal[p, q] * (products[q, TERMS] + ridge * FACTORS[q])
    for i in range(len(tracks)):
        for a in range(3):
            tracks[i].flow[a] = tracks[i].field[a] + factors[0] * terms[i, a, 0]
            tracks[i].own[a] = factors[1] * terms[i, a, 1] + factors[2] * terms[i, a, 2] + factors[3] * terms[i, a, 3]
