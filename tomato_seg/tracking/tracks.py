"""The tracks that may go on, and what the chosen hypotheses make of them."""

from typing import Any

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.tracking.objects import LOOKS, OBJECT, between

LONGEST_GAP = 2  # A track ends once it has not been seen on its own for more time points than this.
LOOKS_GAIN, TREND_GAIN = 0.4, 0.35  # The share of the newest time point in a track's averages.

# A track's shape is an `OBJECT` in another array: as it last looked, and where it is now thought to be.
TRACK = np.dtype(
    [
        ("serial", "i8"),
        ("origin", "i8"),  # the serial of the track that it split from, or 0
        ("age", "i4"),  # steps since it began or split
        ("unseen", "i4"),  # time points since it was seen on its own
        ("host", "i4"),  # the row of the object that holds it, alone or with another track; or -1
        ("ends", "?"),
        ("usual", "f8", LOOKS),  # its average looks
        ("last", "f8", 3),  # its last step, less that of the field
        ("trend", "f8", 3),  # the average of such steps
        # The rest is about the step that is being linked.
        ("field", "f8", 3),  # the step of the whole field at its place
        ("flow", "f8", 3),  # that, with what its neighbours add
        ("own", "f8", 3),  # what its own past adds
        ("step", "f8", 3),  # where the hypotheses take it, on average
        ("weight", "f8"),  # how far that can be trusted
        ("exists", "f8"),  # the chance that it is a real object
        ("inside", "f8"),  # the chance that it is in view
        ("precisions", "f8", (2, 3, 3)),  # of its position, if it keeps its course and if not
        ("peaks", "f8", 2),  # of those two densities
    ],
    align=True,
)


@helper
def have_just_parted(first: Any, second: Any) -> bool:
    return (second.origin == first.serial and second.age < LONGEST_GAP) or (
        first.origin == second.serial and first.age < LONGEST_GAP
    )


@kernel
def advance(old: np.ndarray, expected: np.ndarray, objects: np.ndarray, chosen: np.ndarray, serial: int) -> Any:
    """Return the tracks and their shapes after the `chosen` hypotheses. New ones come last, numbered after `serial`."""
    count, n_objects = len(old), np.count_nonzero(objects["smaller"] < 0)
    tracks, shapes = np.zeros(count + n_objects, TRACK), np.empty(count + n_objects, OBJECT)
    origins = np.zeros(n_objects, np.int64)  # -1 for an object that starts no track
    for i in range(count):
        tracks[i], shapes[i] = old[i], expected[i]
        tracks[i].host, tracks[i].unseen = -1, old[i].unseen + 1
    for own in chosen:
        source, target = expected[own.source], objects[own.target]
        keeper, origins[target.larger] = source.larger, -1
        for i in (source.larger, source.smaller):
            if i >= 0:
                _move(tracks[i], shapes[i], between(source, target), target.larger)
        if source.smaller >= 0:
            larger, smaller = tracks[source.larger], tracks[source.smaller]
            if max(larger.unseen, smaller.unseen) <= LONGEST_GAP and not have_just_parted(
                old[keeper], old[source.smaller]
            ):
                continue  # Both stay as they were, in case they part again.
            keeper = source.smaller if larger.origin == smaller.serial else source.larger
            tracks[source.larger + source.smaller - keeper].ends = True
        track, shapes[keeper] = tracks[keeper], objects[target.larger]
        track.unseen, gain = 0, LOOKS_GAIN if source.smaller < 0 and target.smaller < 0 else 1.0
        for at in range(LOOKS):
            track.usual[at] += gain * (shapes[keeper].looks[at] - track.usual[at])
        if target.smaller >= 0:  # The larger part takes the track over.
            origins[target.smaller], track.age = track.serial, 0
            track.last[:], track.trend[:] = 0, 0
    for j in range(n_objects):
        if origins[j] >= 0:
            serial += 1
            track, shapes[count] = tracks[count], objects[j]
            track.serial, track.origin, track.host = serial, origins[j], j
            for at in range(LOOKS):
                track.usual[at] = objects[j].looks[at]
            count += 1
    return tracks[:count], shapes[:count]


@helper
def _move(track: Any, shape: Any, error: tuple[float, float, float], host: int) -> None:
    track.host, track.age = host, track.age + 1
    for a in range(3):
        shape.center[a] += error[a]
        track.last[a] = track.flow[a] + track.own[a] - track.field[a] + error[a] / track.unseen
        track.trend[a] += max(TREND_GAIN, 1 / track.age) * (track.last[a] - track.trend[a])
