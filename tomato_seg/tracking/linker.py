"""Linking the objects of each time point to the tracks so far."""

from collections import deque
from typing import NamedTuple

import numpy as np

from tomato_seg.tracking.assignment import HYPOTHESIS, choose
from tomato_seg.tracking.estimates import CHANGE, Estimates, Field, survey
from tomato_seg.tracking.fitting import Fit, fit
from tomato_seg.tracking.flow import TERMS
from tomato_seg.tracking.jumps import likely_jumps
from tomato_seg.tracking.objects import OBJECT
from tomato_seg.tracking.tracks import LONGEST_GAP, TRACK, advance

CAUTION = 2.0  # A fit starts with no knowledge of this time point's flow, so it allows this much more variance.
POOR = 0.65  # If the links gain less than this share of what they usually do, other starts are tried:
WILD, WILD_COST = 2.0, 2.0  # this large variance, which must raise the evidence by this much; and jumps of the stage.
FLOW_MEMORY = 0.8


class Links(NamedTuple):
    """The tracks that are seen in one time point, and what each looks like. Two may be in one object."""

    tracks: np.ndarray
    shapes: np.ndarray


class Linker:
    """Takes the objects of one time point after another, in a `view` of these lengths along z, y and x."""

    def __init__(self, view: np.ndarray, axes: int) -> None:
        self._view, self._axes = view, axes
        self._tracks, self._shapes, self._serial = np.zeros(0, TRACK), np.zeros(0, OBJECT), 0
        self._estimates, self._products = Estimates(), np.zeros((TERMS + 2, TERMS + 2))
        self._drifts: deque[np.ndarray] = deque(maxlen=3)
        self._drift = np.zeros(3)  # the median of those, so that one jump is not expected again
        self._gain = np.inf  # the usual one of a link

    def link(self, objects: np.ndarray) -> Links:
        tracks, expected, chosen = self._tracks, self._shapes, np.zeros(0, HYPOTHESIS)
        if len(tracks) and len(objects):
            best = self._explain(objects)
            chosen = choose(best.hypotheses, len(tracks) + len(objects))
            tracks, expected, objects = best.tracks, best.expected, best.objects
        else:
            expected["center"] += self._drift + tracks["trend"]
        known = len(tracks)
        tracks, shapes = advance(tracks, expected, objects, chosen, self._serial)
        self._serial += len(tracks) - known
        goes_on, seen = (tracks["unseen"] <= LONGEST_GAP) & ~tracks["ends"], tracks["host"] >= 0
        self._tracks, self._shapes = tracks.compress(goes_on), shapes.compress(goes_on)
        return Links(tracks.compress(seen), shapes.compress(seen))

    def _explain(self, objects: np.ndarray) -> Fit:
        """Return the best explanation of the objects, and learn from it."""
        field = Field(self._axes, self._view, *survey(self._shapes, objects, self._axes))
        values, links = self._estimates.values(), min(len(objects), len(self._tracks))
        cautious = CAUTION * values[:CHANGE]
        best = self._fit(objects, self._drift, cautious, field)
        # A single object cannot show that the stage has jumped, or that all motion has changed.
        if best.gain / links < POOR * self._gain and (links > 1 or not self._drifts):
            jump_cost = 3 + np.log1p(field.lengths.prod() / field.width**field.axes)  # Any one jump is unlikely.
            starts = [(self._drift, np.full(CHANGE, WILD), WILD_COST)]
            starts += [
                (jump, cautious, jump_cost) for jump in likely_jumps(self._tracks, self._shapes, objects, values, field)
            ]
            for drift, variances, cost in starts:
                other = self._fit(objects, drift, variances, field)
                if other.evidence - cost > best.evidence:
                    best = other._replace(evidence=other.evidence - cost)
        self._gain = 0.7 * self._gain + 0.3 * best.gain / links if self._drifts else best.gain / links
        self._estimates.add(best.totals)
        self._products = FLOW_MEMORY * best.products
        self._drifts.append(best.tracks["field"].sum(axis=0) / len(best.tracks))
        self._drift = np.sort(self._drifts, axis=0)[1] if len(self._drifts) == 3 else self._drifts[-1]
        return best

    def _fit(self, objects: np.ndarray, drift: np.ndarray, variances: np.ndarray, field: Field) -> Fit:
        last_drift = self._drifts[-1] if self._drifts else np.zeros(3)
        past = self._tracks, self._shapes, last_drift, self._estimates.totals, self._products
        return Fit(*fit(*past, objects, drift, variances, field))
