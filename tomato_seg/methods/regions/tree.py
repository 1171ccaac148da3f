"""From the merges of atoms to a tree of their pieces in the image, which links only pieces that touch."""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.core.persistence import falling_order
from tomato_seg.core.tree import MergeTree
from tomato_seg.methods.regions.merging import TINY, Merges, meeting_steps
from tomato_seg.methods.regions.pieces import Pieces
from tomato_seg.methods.regions.superpixels import GIANT
from tomato_seg.runtime.jit import kernel

PATIENCE = 0.2  # Under this level, a merge waits if it would make a giant: `GIANT` times the mean size.
RETRY = 1.2  # Merges that wait are tried again whenever the limit has grown this much.


class Tree(NamedTuple):
    links: MergeTree
    history: Merges  # the same merges, in order
    reached: np.ndarray  # the size of each node's side when it joins


def grow_tree(merges: Merges, count: int, pieces: Pieces, even: int) -> Tree:
    """Carry the `merges` of `count` atoms over to their pieces. The first `even` of them are known to make no giants.

    Only pieces that touch are joined, so segments are connected whatever became of the atoms' contacts.
    """
    steps = meeting_steps(merges, count + 1, pieces.origins.take(pieces.pairs))  # One more stands for fill values.
    order = falling_order(-steps.astype(np.float32))
    levels = np.concatenate([[TINY], merges.levels, [1]])[steps[order] + 1]
    return join_in_order(pieces.pairs.take(order, axis=0), levels, pieces.sizes, int((steps < even).sum()))


def join_in_order(pairs: np.ndarray, levels: np.ndarray, sizes: np.ndarray, even: int) -> Tree:
    """Return the tree that joins touching `pairs` at their rising `levels`. The smaller side of a merge ends there."""
    reached = sizes.copy()
    link, level, turn, absorbed, kept = _join(pairs, levels, even, reached)
    return Tree(MergeTree(link, level, turn, sizes), Merges(absorbed, kept, level[absorbed]), reached)


@kernel
def _join(pairs: np.ndarray, levels: np.ndarray, first: int, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Join `pairs` in order. From the `first` on, those wait that would make a giant, until the limit has grown."""
    parent = np.arange(len(sizes), dtype=np.int32)
    link, turn, absorbed, kept = parent.copy(), parent.copy(), parent.copy(), parent.copy()
    level = np.full(len(sizes), np.inf)
    cheap, allowance = np.searchsorted(levels, PATIENCE), GIANT * sizes.sum()
    limit, waiting = allowance / max(len(sizes), 1), np.empty(len(pairs), np.int64)
    step = fresh = n_waiting = retried = n_retry = 0
    while fresh < len(pairs) or n_waiting or retried < n_retry:
        if retried < n_retry:
            k, retried = waiting[retried], retried + 1
        elif n_waiting and (fresh == cheap or allowance / (len(sizes) - step) > RETRY * limit):
            limit, retried, n_retry, n_waiting = RETRY * limit, 0, n_waiting, 0
            continue
        else:
            k, fresh = fresh, fresh + 1
        small, large, across = find(parent, pairs[k, 0]), find(parent, pairs[k, 1]), pairs[k, 1]
        if small == large:
            continue
        if first <= k < cheap and sizes[small] + sizes[large] > limit:
            waiting[n_waiting], n_waiting = k, n_waiting + 1
            continue
        if sizes[small] > sizes[large]:
            small, large, across = large, small, pairs[k, 0]
        parent[small], link[small], level[small], turn[small] = large, across, levels[fresh - 1], step
        sizes[large] += sizes[small]
        absorbed[step], kept[step] = small, large
        step += 1
    return link, level, turn, absorbed[:step], kept[:step]
