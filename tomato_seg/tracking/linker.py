"""Linking the objects of each time point to the tracks so far.

The motion and the estimates are fitted to the likely links, and the links weighed again, a few times over.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from tomato_seg.density.kdtree import KdTree
from tomato_seg.density.neighbors import Nearest
from tomato_seg.runtime.threads import Team
from tomato_seg.tracking.assignment import HYPOTHESIS, believe, choose
from tomato_seg.tracking.estimates import CHANGE, MISS, STEADY, Estimates, Field
from tomato_seg.tracking.flow import TERMS, fit_courses, fit_field
from tomato_seg.tracking.forecast import forecast
from tomato_seg.tracking.hypotheses import observe, weigh
from tomato_seg.tracking.jumps import likely_jumps
from tomato_seg.tracking.objects import OBJECT, ORIENTATION, SIZE, with_pairs
from tomato_seg.tracking.tracks import LONGEST_GAP, TRACK, advance

NEIGHBORS = 10  # Tracks that share a track's flow,
PARTNERS = 7  # and that it may merge with.
SIBLINGS = 12  # Objects that may be an object's sister,
FARTHEST_SIBLING = 6.0  # up to this separation.
CANDIDATES = 10  # Tracks that an object may belong to.
MOST_ROUNDS = 7
SETTLED = 0.06  # Rounds end once the evidence changes by this share.
CAUTION = 2.0  # The first round knows nothing of this time point's flow, so it allows this much more variance.
WILD = 2.0  # The variance from which links are tried when they fit poorly,
POOR = 0.65  # which is at this share of their usual evidence.
FLOW_MEMORY = 0.8


class Links(NamedTuple):
    """The tracks that are seen in one time point, and what each looks like. Two may have one host."""

    tracks: np.ndarray
    shapes: np.ndarray


class Fit(NamedTuple):
    """One explanation of a time point."""

    tracks: np.ndarray
    expected: np.ndarray
    objects: np.ndarray  # with their pairs, as `expected` is
    hypotheses: np.ndarray
    totals: np.ndarray  # for the estimates
    products: np.ndarray  # for the flow
    gain: float  # the logarithm of how much likelier it is than that nothing is linked
    evidence: float  # the logarithm of how likely it is


class Linker:
    """Takes the objects of one time point after another, in a `view` of these lengths along z, y and x."""

    def __init__(self, view: np.ndarray, axes: int) -> None:
        self._view, self._axes, self._team = view, axes, Team(1)
        self._tracks, self._shapes, self._serial = np.zeros(0, TRACK), np.zeros(0, OBJECT), 0
        self._estimates, self._products = Estimates(), np.zeros((TERMS + 2, TERMS + 2))
        self._drifts: deque[np.ndarray] = deque(maxlen=3)
        self._drift = np.zeros(3)
        self._gain = np.inf  # the usual one of a link

    def link(self, objects: np.ndarray) -> Links:
        tracks, expected, chosen = self._tracks, self._shapes, np.zeros(0, HYPOTHESIS)
        if len(tracks) and len(objects):
            fit = self._explain(objects)
            chosen = choose(fit.hypotheses, len(tracks) + len(objects))
            tracks, expected, objects = fit.tracks, fit.expected, fit.objects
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
        field, values = self._survey(objects), self._estimates.values()
        near = self._nearest(self._shapes, NEIGHBORS), self._nearest(objects, SIBLINGS)
        cautious, wild = values.copy(), values.copy()
        cautious[:CHANGE], wild[:CHANGE] = CAUTION * values[:CHANGE], WILD
        best, links = self._fit(objects, self._drift, cautious, near, field), min(len(objects), len(self._tracks))
        # One object is no witness that the stage has jumped, or that all motion has changed.
        if best.gain / links < POOR * self._gain and (links > 1 or not self._drifts):
            rarity = 3 + np.log1p(field.lengths.prod() / field.width**field.axes)  # of a jump to one place
            jumps = likely_jumps(self._tracks, self._shapes, objects, values, field)
            for drift, start, cost in [(self._drift, wild, 2.0), *((jump, cautious, rarity) for jump in jumps)]:
                other = self._fit(objects, drift, start, near, field)
                if other.evidence - cost > best.evidence:
                    best = other._replace(evidence=other.evidence - cost)
        self._gain = 0.7 * self._gain + 0.3 * best.gain / links if self._drifts else best.gain / links
        self._estimates.add(best.totals)
        self._products = FLOW_MEMORY * best.products
        self._drifts.append(best.tracks["field"].mean(axis=0))
        self._drift = (
            np.sort(self._drifts, axis=0)[len(self._drifts) // 2] if len(self._drifts) > 2 else self._drifts[-1]
        )
        return best

    def _survey(self, objects: np.ndarray) -> Field:
        looks = np.concatenate([self._shapes["looks"], objects["looks"]])
        weights, variances = np.exp(looks[:, SIZE] / 2), looks.var(axis=0)  # Specks count for little.
        size = float(looks[:, SIZE] @ weights / weights.sum())
        variances[ORIENTATION] = variances[ORIENTATION:].sum()
        return Field(self._axes, self._view, size, 1.15 * float(np.exp(size / self._axes)), variances)

    def _nearest(self, among: np.ndarray, count: int, queries: np.ndarray | None = None) -> Nearest:
        return KdTree(among["center"], self._team).nearest(min(count, len(among)), queries)

    def _fit(
        self, singles: np.ndarray, drift: np.ndarray, values: np.ndarray, near: tuple[Nearest, Nearest], field: Field
    ) -> Fit:
        tracks, shapes, singles = self._tracks.copy(), self._shapes.copy(), singles.copy()
        shapes["doubtful"], count, gain = False, len(singles), np.inf
        # Until there are links, each track is taken to step much as it did before.
        tracks["weight"] = known = tracks["age"] > 0
        tracks["step"] = drift + known[:, None] * (tracks["field"] - (self._drifts or [0])[-1] + 0.7 * tracks["last"])
        partners = np.ascontiguousarray(near[0].indices[:, :PARTNERS])
        for round in range(MOST_ROUNDS):
            products, before = self._products.copy(), gain
            fit_field(tracks, shapes, drift, field.width)
            fit_courses(tracks, near[0], field.width, products, round > 0)
            expected = forecast(tracks, shapes, singles, values, field)
            objects = with_pairs(singles, near[1].indices, FARTHEST_SIBLING, field.axes)
            expected = with_pairs(expected, partners, 1.5 + 2 * values[STEADY + 1] ** 0.5, field.axes)
            candidates = self._nearest(expected, CANDIDATES, singles["center"]).indices
            found = believe(weigh(tracks, expected, objects, candidates, values, field), len(tracks) + count)
            totals = observe(tracks, expected, objects, found, values, field)
            shapes["doubtful"], singles["doubtful"] = expected["doubtful"][: len(tracks)], objects["doubtful"][:count]
            values = np.append(self._estimates.values(totals)[:MISS], values[MISS:])
            gain = float(found["chance"] @ np.log(found["odds"] / found["chance"]))
            if abs(gain - before) <= SETTLED * abs(gain):
                break
        unmatched = np.log(expected["unmatched"][: len(tracks)]).sum() + np.log(objects["unmatched"][:count]).sum()
        return Fit(tracks, expected, objects, found, totals, products, gain, gain + unmatched)
