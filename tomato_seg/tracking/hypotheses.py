"""The odds that a track goes on as an object, divides into two, or merges with another, against that it does not.

All densities are Student's, whose heavy tails forgive what the model does not know. The constants were chosen on time
lapses that `scripts/time_lapses.py` made of training images.
"""

import math
from typing import Any

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.tracking import estimates as at
from tomato_seg.tracking.assignment import HYPOTHESIS
from tomato_seg.tracking.estimates import Field, note
from tomato_seg.tracking.objects import ELONGATION, HOLLOWNESS, LOOKS, ORIENTATION, SIZE, between, squared_length
from tomato_seg.tracking.tracks import have_just_parted

LEAST_ODDS, MOST_ODDS = 0.01, 1e14
SURE = 0.6  # A track or an object is doubtful until its ordinary links are this likely.
TURNS = 0.07  # The chance that a track leaves its course.
WIDE_CHANGE = (0.15, 0.1, 0.01, 0.3)  # Variances that are added to those of the changes of the looks:
PAIR_WIDENING, DISTURBED_WIDENING, CLIPPED_WIDENING = 0.05, 1.0, 2.0  # so many times, in each of these cases.
SMALL_NOISE = 0.5  # The variance of an object's looks grows with this power of one over its size.
# The next five are deviations of logarithms.
UNEVEN = 0.2  # Of the ratio of two parts' sizes.
GAP = 0.1  # Of the separation of the parts of a split, which touch.
PARTING = 0.45  # Of the separation of two daughters.
SHRINKING = 0.25  # Of their size together, over their mother's.
UNLIKE = 0.2  # Of the ratio of their elongations.
MITOSIS_DOUBT = 3.0  # Daughters lie around a point that varies this much more than an object's position does.
MITOSIS_BIAS, SPLIT_BIAS, MERGE_BIAS = 4.0, 1.0, 2.0  # Make up for the crudeness of these models.
STAYS_MERGED = 0.4  # The chance that two tracks which were just one object are so again.
MOST_OBSERVED = 500  # More objects count for no more than these, or variances could shrink until all odds are the most.


@helper
def student(deviation: float, scale: float) -> float:
    """The density with three degrees of freedom."""
    return 0.3676 / scale / (1 + (deviation / scale) ** 2 / 3) ** 2


@helper
def _changes(before: np.ndarray, after: np.ndarray, growth: float) -> tuple[float, float, float, float]:
    """Return the squared change of each of the four looks."""
    turn, stretch = 0.0, (after[ELONGATION] - before[ELONGATION]) ** 2
    for place in range(ORIENTATION, LOOKS):
        turn += (after[place] - before[place]) ** 2
    size, hollowness = after[SIZE] - before[SIZE] - growth, after[HOLLOWNESS] - before[HOLLOWNESS]
    return size**2, stretch, hollowness**2, max(turn - stretch, 0.0)


@helper
def _likeness(changes: Any, widening: float, noise: float, values: np.ndarray, spreads: np.ndarray) -> float:
    """Return how much likelier these changes are within a track than between any two objects."""
    tails, own, among = 1.0, 1.0, 1.0
    for cue in range(4):
        variance = noise * values[at.CHANGE + cue] + widening * WIDE_CHANGE[cue]
        tails, own = tails * (variance + changes[cue] / 3), own * variance
        among *= spreads[cue] + variance
    return 5.3 * math.sqrt(among / own) * (own / tails) ** 2


@helper
def _error(track: Any, source: Any, target: Any, loose: int) -> tuple[float, float, float]:
    """Return the step to an object from where a track is expected: on its course, or by the flow alone."""
    z, y, x = between(source, target)
    return z + loose * track.own[0], y + loose * track.own[1], x + loose * track.own[2]


@helper
def _tail(track: Any, source: Any, target: Any, loose: int, axes: int) -> float:
    """A position's density is its peak over the cube of one plus this."""
    return squared_length(track.precisions[loose], _error(track, source, target, loose)) / (6 - axes)


@helper
def _division_densities(pair: Any, larger: Any, smaller: Any, values: np.ndarray, field: Field) -> tuple[float, float]:
    """Return how likely two objects are, given their union: as its pieces, and as daughters of a mitosis."""
    z, y, x = between(larger, smaller)
    any_size = 0.24 / math.sqrt(field.spreads[SIZE] + values[at.CHANGE] + 0.05)
    room = math.pi * (field.axes - 1) * max(z * z + y * y + x * x, 1.0) ** (field.axes / 2)
    chance, separation = 1 / (room * any_size * smaller.unmatched), math.log(pair.separation)
    ratio = larger.looks[SIZE] - smaller.looks[SIZE]
    even = student(ratio, UNEVEN * (1 + 2 * pair.clipped))
    split = student(max(separation, 0.0), GAP) * (even + student(ratio, 1.0)) / 2
    any_elongation = 0.24 / math.sqrt(field.spreads[ELONGATION] + UNLIKE**2)
    alike = student(larger.looks[ELONGATION] - smaller.looks[ELONGATION], UNLIKE) / any_elongation
    mitosis = student(separation - values[at.SEPARATION], PARTING) * even * alike / any_size
    return chance * SPLIT_BIAS * values[at.SPLIT] * split, chance * MITOSIS_BIAS * values[at.MITOSIS] * mitosis


@helper
def _merge_chance(pair: Any, larger: Any, smaller: Any, values: np.ndarray) -> float:
    touch = 1 / (1 + max(pair.separation - 1, 0.0) ** 2 / (0.02 + values[at.STEADY + 1])) ** 2
    return touch * (STAYS_MERGED if _were_one(larger, smaller) else min(MERGE_BIAS * values[at.MERGE], STAYS_MERGED))


@helper
def _were_one(first: Any, second: Any) -> bool:
    return first.host == second.host >= 0 or have_just_parted(first, second)


@kernel
def weigh(
    tracks: np.ndarray,
    expected: np.ndarray,
    objects: np.ndarray,
    candidates: np.ndarray,
    values: np.ndarray,
    field: Field,
) -> np.ndarray:
    """Return the hypotheses whose odds are not negligible. `candidates` has rows of `expected` for each single object.

    The odds are a prior times the density of the object's place and looks. That is a mixture: the track keeps its
    course (`steady`) or not (`loose`), and its looks change as usual (`alike`) or are disturbed (`unlike`).
    """
    found, count, spreads = np.zeros(len(objects) * candidates.shape[1], HYPOTHESIS), 0, field.spreads
    for j in range(len(objects)):
        target, split, mitosis = objects[j], 1.0, 0.0
        divides, noise = target.smaller >= 0, math.exp(SMALL_NOISE * (field.size - target.looks[SIZE]))
        if divides:
            split, mitosis = _division_densities(target, objects[target.larger], objects[target.smaller], values, field)
        for k in range(candidates.shape[1]):
            source, own = expected[candidates[target.larger, k]], found[count]
            track, merges = tracks[source.larger], source.smaller >= 0
            if merges and divides:
                continue
            prior = track.exists / (expected[source.larger].unmatched * objects[target.larger].unmatched)
            if merges:
                other = tracks[source.smaller]
                prior *= other.exists / expected[source.smaller].unmatched * _merge_chance(source, track, other, values)
            tail, keeps = _tail(track, source, target, 1, field.axes), (track.age > 0) * (1 - TURNS)
            loose = track.peaks[1] / (1 + tail) ** 3
            if divides and tail > 12:
                continue
            steady = track.peaks[0] / (1 + _tail(track, source, target, 0, field.axes)) ** 3

            clipped = source.clipped or target.clipped
            changes, disturbed = _changes(source.looks, target.looks, values[at.GROWTH]), values[at.DISTURBED + clipped]
            alike = _likeness(changes, PAIR_WIDENING * (merges or divides), noise, values, spreads)
            if not (merges or divides):
                alike += _likeness(_changes(track.usual, target.looks, values[at.GROWTH]), 0.0, noise, values, spreads)
                alike /= 2
            alike *= 1 - disturbed
            unlike = disturbed * _likeness(
                changes, DISTURBED_WIDENING + clipped * CLIPPED_WIDENING, noise, values, spreads
            )
            typical = alike * (keeps * steady + (1 - keeps) * loose)
            density = typical + unlike * (keeps / 2 * steady + (1 - keeps / 2) * loose)
            own.on_course = keeps * steady * (alike + unlike / 2) / density
            if divides:
                typical = mitosis * student(target.looks[SIZE] - source.looks[SIZE] - values[at.SHRINKAGE], SHRINKING)
                typical *= track.peaks[1] / MITOSIS_DOUBT ** (field.axes / 2) / (1 + tail / MITOSIS_DOUBT) ** 3
                density = split * density + typical
            if prior * density > LEAST_ODDS:
                own.source, own.target = candidates[target.larger, k], j
                own.odds, own.typical = min(prior * density, MOST_ODDS), typical / density
                own.nodes[0], own.nodes[1] = source.larger, len(tracks) + target.larger
                own.nodes[2] = len(tracks) + target.smaller if divides else source.smaller
                count += 1
    return found[:count]


@kernel
def observe(
    tracks: np.ndarray, expected: np.ndarray, objects: np.ndarray, found: np.ndarray, values: np.ndarray, field: Field
) -> np.ndarray:
    """Return the totals that the hypotheses add to the estimates, and set each track's `step` and `weight`."""
    totals, seen = np.zeros((2, len(values))), np.zeros(len(tracks) + len(objects) + 1)
    plain = np.zeros(len(seen))
    for track in tracks:
        track.step[:], track.weight = 0, 1e-30
    for own in found:
        source, target = expected[own.source], objects[own.target]
        track, typical = tracks[source.larger], own.chance * own.typical
        for k in range(3):
            seen[own.nodes[k]] += own.chance
        if own.chance < 0.01:
            continue
        if target.smaller >= 0:
            totals[0, at.MITOSIS] += typical
            totals[0, at.SPLIT] += own.chance - typical
            note(totals, at.SHRINKAGE, target.looks[SIZE] - source.looks[SIZE], typical)
            note(totals, at.SEPARATION, math.log(target.separation), typical)
        elif source.smaller >= 0:
            totals[0, at.MERGE] += own.chance * (not _were_one(track, tracks[source.smaller]))
        else:
            plain[own.nodes[0]] += typical
            plain[own.nodes[1]] += typical
            _observe_link(own, track, source, target, values, field, totals)
    for i in range(len(tracks)):
        track = tracks[i]
        for a in range(3):
            track.step[a] = track.flow[a] + track.own[a] + track.step[a] / track.weight
        track.weight *= track.unseen == 0
        expected[i].doubtful |= plain[i] < SURE
        note(totals, at.MISS, max(1 - seen[i], 0.0), track.inside * (track.unseen == 0))
        totals[1, at.MITOSIS : at.MERGE + 1] += track.unseen == 0
    count = np.count_nonzero(objects["smaller"] < 0)
    usual = values[at.BIRTH] * count / (field.lengths[0] * field.lengths[1] * field.lengths[2])
    for j in range(count):
        objects[j].doubtful |= plain[len(tracks) + j] < SURE
        note(totals, at.BIRTH, max(1 - seen[len(tracks) + j], 0.0) * usual / objects[j].unmatched, 1.0)
    return totals * min(MOST_OBSERVED / count, 1.0)


@helper
def _observe_link(own: Any, track: Any, source: Any, target: Any, values: Any, field: Field, totals: Any) -> None:
    """As in fitting Student's distribution, a large deviation counts for less."""
    note(totals, at.DISTURBED + (source.clipped or target.clipped), 1 - own.typical, own.chance)
    changes = _changes(source.looks, target.looks, values[at.GROWTH])
    noise = math.exp(SMALL_NOISE * (field.size - target.looks[SIZE]))
    for cue in range(4):
        weight = own.chance * own.typical * 4 / (3 + changes[cue] / (noise * values[at.CHANGE + cue]))
        note(totals, at.CHANGE + cue, changes[cue] / noise, weight)
        note(totals, at.GROWTH, target.looks[SIZE] - source.looks[SIZE], weight * (cue == SIZE))
    for loose in range(2):
        weight = own.chance * 6 / (6 - field.axes) / (1 + _tail(track, source, target, loose, field.axes))
        weight *= 0.3 + 0.7 * own.typical if loose else own.on_course
        error = _error(track, source, target, loose)
        for a in range(3 - field.axes, 3):
            place = (at.LOOSE if loose else at.STEADY) + (a > 0)
            note(totals, place, error[a] ** 2 * track.precisions[loose, a, a] * values[place], weight)
    weight = own.chance**2 * (0.3 + 0.7 * own.typical) / (1 + _tail(track, source, target, 1, field.axes))
    track.weight += weight
    for a in range(3):
        track.step[a] += weight * between(source, target)[a]
