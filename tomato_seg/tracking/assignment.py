"""Choosing among hypotheses that exclude each other, by belief propagation.

A hypothesis uses two or three nodes, which are tracks and objects, and each node serves at most one hypothesis. A
choice is as likely as the product of its odds. With two nodes each, this is the method of Williams and Lau,
"Approximate evaluation of marginal association probabilities with belief propagation", 2014.
"""

import numpy as np

from tomato_seg.runtime.jit import kernel

# The third node is -1 if there is none. The other fields are for whoever weighs it.
HYPOTHESIS = np.dtype(
    [
        ("nodes", "i4", 3),
        ("odds", "f8"),
        ("chance", "f8"),
        ("source", "i4"),  # the row of a track, or of a pair of them
        ("target", "i4"),  # the row of an object, or of a pair of them
        ("on_course", "f8"),  # shares of the odds: that the track kept its course,
        ("typical", "f8"),  # and that its looks changed as usual or, if it divided, that this was a mitosis
    ],
    align=True,
)
MOST_ROUNDS = 30
SETTLED = 0.01
HOPELESS = 1e-5
LEAST_CHANCE = 0.03


@kernel
def believe(hypotheses: np.ndarray, count: int) -> np.ndarray:
    """Set the chance of each hypothesis about `count` nodes, and return those that are not hopeless."""
    claims, totals = np.zeros((len(hypotheses), 3)), np.zeros(count + 1)  # of each on its nodes, and their sums
    rivals, left = np.ones(3), len(hypotheses)
    for round in range(MOST_ROUNDS):
        kept, change = 0, 0.0
        for row in range(left):
            own = hypotheses[row]
            for k in range(3):
                rivals[k] = 1 + (own.nodes[k] >= 0) * max(totals[own.nodes[k]] - claims[row, k], 0.0)
            odds = own.odds / (rivals[0] * rivals[1] * rivals[2])
            for k in range(3):
                totals[own.nodes[k]] += odds * rivals[k] - claims[row, k]
                claims[kept, k] = odds * rivals[k]
            change, own.chance = max(change, abs(odds / (1 + odds) - own.chance)), odds / (1 + odds)
            if round < 4 or own.chance > HOPELESS:
                hypotheses[kept] = hypotheses[row]
                kept += 1
        left = kept
        if change < SETTLED and round > 3:
            break
    return hypotheses[:left]


def choose(hypotheses: np.ndarray, count: int) -> np.ndarray:
    """Return the likeliest hypotheses that find all their nodes free."""
    return _choose(hypotheses, np.argsort(-hypotheses["chance"], kind="stable"), count)


@kernel
def _choose(hypotheses: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    taken, chosen, found = np.zeros(count + 1, np.bool_), np.empty_like(hypotheses), 0
    for row in order:
        own = hypotheses[row]
        first, second, third = own.nodes[0], own.nodes[1], own.nodes[2]
        if own.odds > 1 and own.chance > LEAST_CHANCE and not (taken[first] or taken[second] or taken[third]):
            taken[first], taken[second], taken[third] = True, True, third >= 0
            chosen[found] = own
            found += 1
    return chosen[:found]
