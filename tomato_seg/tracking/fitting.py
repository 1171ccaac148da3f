"""One explanation of a time point.

The motion and the estimates are fitted to the likely links, and the links are weighed again, until they settle.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.density.kdtree import nearest_among
from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.tracking.assignment import believe
from tomato_seg.tracking.estimates import CHANGE, MISS, STEADY, Field
from tomato_seg.tracking.flow import fit_courses, fit_field
from tomato_seg.tracking.forecast import forecast
from tomato_seg.tracking.hypotheses import observe, weigh
from tomato_seg.tracking.objects import with_pairs

NEIGHBORS = 10  # Tracks that share a track's flow.
PARTNERS = 7  # Tracks that a track may merge with.
SIBLINGS = 12  # Objects that may be an object's sister.
FARTHEST_SIBLING = 6.0  # As a separation.
CANDIDATES = 10  # Tracks that an object may belong to.
MOST_ROUNDS = 7
SETTLED = 0.06  # Rounds end once the gain changes by less than this share.


class Fit(NamedTuple):
    """What `fit` returns."""

    tracks: np.ndarray
    expected: np.ndarray  # their shapes where they should now be, and then their pairs
    objects: np.ndarray  # and then their pairs
    hypotheses: np.ndarray
    totals: np.ndarray  # for the estimates
    products: np.ndarray  # for the flow
    gain: float  # the logarithm of how much likelier it is than that nothing is linked
    evidence: float  # the logarithm of how likely it is


@kernel
def fit(
    tracks: np.ndarray,
    shapes: np.ndarray,
    last_drift: np.ndarray,
    past_totals: np.ndarray,
    past_products: np.ndarray,
    singles: np.ndarray,
    drift: np.ndarray,
    variances: np.ndarray,
    field: Field,
) -> Any:
    """Explain the `singles`, from a guess of the `drift` and of the `variances` of positions. No input is changed."""
    tracks, shapes, singles = tracks.copy(), shapes.copy(), singles.copy()
    values, gain = np.empty(past_totals.shape[1]), np.inf
    for at in range(len(values)):
        values[at] = variances[at] if at < CHANGE else past_totals[0, at] / past_totals[1, at]
    for i in range(len(tracks)):  # Until there are links, each track is taken to step much as it did before.
        track = tracks[i]
        shapes[i].doubtful, track.weight = False, track.age > 0
        for a in range(3):
            track.step[a] = drift[a] + track.weight * (track.field[a] - last_drift[a] + 0.7 * track.last[a])
    near, siblings = _nearest(shapes, shapes, NEIGHBORS), _nearest(singles, singles, SIBLINGS).indices
    partners = near.indices[:, :PARTNERS].copy()
    for round in range(MOST_ROUNDS):
        products, before = past_products.copy(), gain
        fit_field(tracks, shapes, drift, field.width)
        fit_courses(tracks, near, field.width, products, round > 0)
        expected = forecast(tracks, shapes, singles, values, field)
        expected = with_pairs(expected, partners, 1.5 + 2 * values[STEADY + 1] ** 0.5, field.axes)
        objects = with_pairs(singles, siblings, FARTHEST_SIBLING, field.axes)
        found = weigh(tracks, expected, objects, _nearest(expected, singles, CANDIDATES).indices, values, field)
        found = believe(found, len(tracks) + len(singles))
        totals = observe(tracks, expected, objects, found, values, field)
        for at in range(MISS):  # The rates are left to later time points.
            values[at] = (past_totals[0, at] + totals[0, at]) / (past_totals[1, at] + totals[1, at])
        gain = unmatched = 0.0
        for own in found:
            gain += own.chance * math.log(own.odds / own.chance)
        for before_pairs, with_them in ((shapes, expected), (singles, objects)):
            for i in range(len(before_pairs)):
                before_pairs[i].doubtful = with_them[i].doubtful
                unmatched += math.log(with_them[i].unmatched)
        if abs(gain - before) <= SETTLED * abs(gain):
            break
    return tracks, expected, objects, found, totals, products, gain, gain + unmatched


@helper
def _nearest(among: np.ndarray, queries: np.ndarray, count: int) -> Any:
    return nearest_among(among["center"], queries["center"], min(count, len(among)))
