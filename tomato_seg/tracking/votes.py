"""The value that most members of each group vote for."""

from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import kernel


class Majority(NamedTuple):
    """For each group."""

    value: np.ndarray  # 0 if there are no votes
    votes: np.ndarray  # for that value


def majority(groups: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> Majority:
    """Return the value with the most weight in each of `count` groups. The value 0 is no vote."""
    return Majority(
        *_majority(groups.astype(np.int32), values.astype(np.int32), weights.astype(np.float64), int(count))
    )


@kernel
def _majority(groups: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> tuple:
    last, before, highest = np.full(count, -1), np.empty(len(groups), np.int64), 0  # A linked list for each group.
    for row in range(len(groups)):
        if values[row] and weights[row]:
            before[row], last[groups[row]], highest = last[groups[row]], row, max(highest, values[row])
    best, votes = np.zeros(count, np.int32), np.zeros(count)
    sums, counted_for = np.zeros(highest + 1), np.full(highest + 1, -1)
    for group, row in enumerate(last):
        while row >= 0:
            value = values[row]
            sums[value], counted_for[value] = sums[value] * (counted_for[value] == group) + weights[row], group
            if sums[value] > votes[group]:
                best[group], votes[group] = value, sums[value]
            row = before[row]
    return best, votes
