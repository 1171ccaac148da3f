"""What is expected of a time point before its objects are matched: where the tracks are, and where new ones enter."""

import math
from typing import Any

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.tracking.estimates import BIRTH, LOOSE, MISS, STEADY, Field
from tomato_seg.tracking.objects import invert

NEWBORN = 0.7  # The chance that an object which came from nowhere is real.
SURVIVAL = 0.4  # The chance that a track outlasts a time point in which it is missed.
DOUBT = 1.5  # A position's variance grows with this power of the time since it was seen.
# Small steps are partly changes of shape, so they are longer for a large object and along its long axis. This much of
# an object's own moments is added to the variance of its position: per unit of that variance, at most, and off course.
SHAPED, MOST_SHAPED, OFF_COURSE_SHAPED = 8.0, 0.12, 0.02
CLIPPED_VARIANCE = 0.03  # In squared widths. The centre of a clipped object does not move as the object does.
REACH = 1.5  # Deviations from its centre at which an object is still seen.
EDGE_BLUR = 0.1  # Widths.
ENTRIES = 0.5  # The density of objects just out of view, over that in view.


@kernel
def forecast(tracks: np.ndarray, shapes: np.ndarray, objects: np.ndarray, values: np.ndarray, field: Field) -> Any:
    """Return the shapes of the tracks where they are expected, and set what is `unmatched` there and in `objects`."""
    expected, blur = shapes.copy(), field.width * math.sqrt(values[LOOSE + 1] + EDGE_BLUR**2)
    drift, back = np.zeros(3), np.zeros(3)
    for i in range(len(tracks)):
        track, shape = tracks[i], expected[i]
        for a in range(3):
            shape.center[a] += track.flow[a] + track.own[a]
            drift[a] += track.field[a] / len(tracks)
        track.exists = SURVIVAL**track.unseen if track.host < 0 else 1.0
        track.exists *= NEWBORN if track.age == 0 and track.origin == 0 else 1.0
        track.inside = _in_view(shape, back, blur, field)
        shape.larger = i
        shape.unmatched = 1 - track.exists * track.inside * (1 - min(values[MISS], 0.5))
        for loose in range(2):
            _set_precision(track, shape, loose, values, field)
    density = len(objects) / (field.lengths[0] * field.lengths[1] * field.lengths[2])
    for j in range(len(objects)):
        objects[j].unmatched = density * (values[BIRTH] + ENTRIES * (1 - _in_view(objects[j], drift, blur, field)))
    return expected


@helper
def _in_view(own: Any, back: np.ndarray, blur: float, field: Field) -> float:
    """Return the chance that an object is seen, once it is moved `back`."""
    chance = 1.0
    for a in range(3 - field.axes, 3):
        place = own.center[a] - back[a]
        margin = min(place, field.lengths[a] - place) + REACH * math.sqrt(own.moments[a, a])
        chance /= 1 + math.exp(-2 * margin / blur)
    return chance


@helper
def _set_precision(track: Any, shape: Any, loose: int, values: np.ndarray, field: Field) -> None:
    at, doubt, matrix = LOOSE if loose else STEADY, (1.0 + track.unseen) ** DOUBT, track.precisions[loose]
    shaped = min(SHAPED * values[at + 1], MOST_SHAPED) + loose * OFF_COURSE_SHAPED
    for a in range(3):
        for b in range(3):
            matrix[a, b] = doubt * shaped * shape.moments[a, b]
        matrix[a, a] += (doubt * values[at + (a > 0)] / 2 + loose * shape.clipped * CLIPPED_VARIANCE) * field.width**2
    if field.axes == 2:
        matrix[0, 0] = 1
    track.peaks[loose] = (0.159 if field.axes == 2 else 0.078) / math.sqrt(invert(matrix))
