"""Finding how far the stage may have jumped: each pair of a track and an object that look alike votes for its step."""

import numpy as np

from tomato_seg.tracking.estimates import CHANGE, STEADY, Field
from tomato_seg.tracking.objects import HOLLOWNESS

VOTERS = 150  # Tracks.
FARTHEST = 0.6  # Of the view.
MOST_BINS = 100_000
GUESSES = 3


def likely_jumps(
    tracks: np.ndarray, shapes: np.ndarray, objects: np.ndarray, values: np.ndarray, field: Field
) -> list[np.ndarray]:
    """Return the steps that win clearly more votes than the steps around them."""
    voters = np.flatnonzero(tracks["unseen"] == tracks["unseen"].min())
    voters = voters[:: len(voters) // VOTERS + 1]
    steps = objects["center"] - (shapes["center"] + 0.7 * tracks["trend"])[voters, None]
    changes = objects["looks"][:, :HOLLOWNESS] - shapes["looks"][voters, None, :HOLLOWNESS]
    tails = 1 + changes**2 / (3 * values[CHANGE : CHANGE + HOLLOWNESS])
    votes = 1 / (tails[..., 0] * tails[..., 1]) ** 2
    votes /= votes.sum(axis=1, keepdims=True) + 0.1

    side = field.width * max(0.5, 1.5 * np.sqrt(values[STEADY + 1]))
    side = max(side, (field.lengths.prod() / MOST_BINS) ** (1 / field.axes))
    middle = np.rint(FARTHEST * field.lengths / side).astype(int) * [field.axes == 3, 1, 1]
    bins, shape = np.rint(steps / side).astype(int) + middle, 2 * middle + 1
    counted = ((bins >= 0) & (bins < shape)).all(axis=-1)
    keys, steps, votes = np.ravel_multi_index(tuple(bins[counted].T), shape), steps[counted], votes[counted]
    near = _blurred(np.bincount(keys, votes, shape.prod()).reshape(shape))
    excess = near - _blurred(_blurred(_blurred(near)))
    found: list[np.ndarray] = []
    while len(found) < GUESSES and excess.max() > 0:
        around = tuple(slice(max(at - 1, 0), at + 2) for at in np.unravel_index(excess.argmax(), shape))
        excess[around] = -np.inf
        own = np.isinf(excess).take(keys)
        excess[around] = 0
        if own.any():
            found.append(votes[own] @ steps[own] / votes[own].sum())
    return found


def _blurred(counts: np.ndarray) -> np.ndarray:
    for axis in np.flatnonzero(np.array(counts.shape) > 1):
        counts = counts / 2 + (np.roll(counts, 1, axis) + np.roll(counts, -1, axis)) / 4
    return counts
