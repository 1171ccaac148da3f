"""Finding how far the stage may have jumped: each pair of a track and an object that look alike votes for its step."""

import numpy as np

from tomato_seg.image.filters import blur
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team
from tomato_seg.tracking.estimates import CHANGE, STEADY, Field
from tomato_seg.tracking.objects import ELONGATION, SIZE

VOTERS = 150  # Tracks.
FARTHEST = 0.6  # Of the view.
MOST_BINS = 100_000
NEAR, AROUND = 0.7, 1.4  # Deviations, in bins, of the votes for a step and of those that it must stand out from.
GUESSES = 3


def likely_jumps(
    tracks: np.ndarray, shapes: np.ndarray, objects: np.ndarray, values: np.ndarray, field: Field
) -> list[np.ndarray]:
    """Return the steps that win clearly more votes than the steps around them."""
    rows = np.flatnonzero(tracks["unseen"] == tracks["unseen"].min())
    rows = rows[:: len(rows) // VOTERS + 1]
    voters = shapes.take(rows)
    voters["center"] += 0.7 * tracks["trend"][rows]
    side = field.width * max(0.5, 1.5 * np.sqrt(values[STEADY + 1]))
    side = max(side, (field.lengths.prod() / MOST_BINS) ** (1 / field.axes))
    middle = np.rint(FARTHEST * field.lengths / side).astype(int) * [field.axes == 3, 1, 1]
    sums = _vote(voters, objects, values, side, middle)

    votes, team = sums[..., 3].astype(np.float32), Team(1)
    excess = blur(votes, [NEAR] * 3, team) - blur(votes, [AROUND] * 3, team)
    found: list[np.ndarray] = []
    while len(found) < GUESSES and excess.max() > 0:
        around = tuple(slice(max(at - 1, 0), at + 2) for at in np.unravel_index(excess.argmax(), excess.shape))
        excess[around], total = 0, sums[around].sum(axis=(0, 1, 2))
        if total[3]:
            found.append(total[:3] / total[3])
    return found


@kernel
def _vote(voters: np.ndarray, objects: np.ndarray, values: np.ndarray, side: float, middle: np.ndarray) -> np.ndarray:
    """Return, for each bin of steps, their weighted sum along z, y and x, and their weight."""
    sums, votes = np.zeros((2 * middle[0] + 1, 2 * middle[1] + 1, 2 * middle[2] + 1, 4)), np.empty(len(objects))
    step, place = np.ones(4), np.empty(3, np.int64)
    for voter in voters:
        total = 0.1
        for j in range(len(objects)):
            tails = 1.0
            for cue in (SIZE, ELONGATION):
                tails *= 1 + (objects[j].looks[cue] - voter.looks[cue]) ** 2 / (3 * values[CHANGE + cue])
            votes[j] = 1 / tails**2
            total += votes[j]
        for j in range(len(objects)):
            counts = True
            for a in range(3):
                step[a] = objects[j].center[a] - voter.center[a]
                place[a] = round(step[a] / side) + middle[a]
                counts &= 0 <= place[a] < sums.shape[a]
            for a in range(4 * counts):
                sums[place[0], place[1], place[2], a] += votes[j] / total * step[a]
    return sums
