"""The hierarchy of regions: nested cuts whose segments are connected."""

from dataclasses import dataclass, replace

import numpy as np

from tomato_seg.core.forest import find
from tomato_seg.core.hierarchy import Cut, frozen
from tomato_seg.core.request import Request
from tomato_seg.core.tree import MergeTree
from tomato_seg.image.contacts import pair_keys, touching_pairs
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.patches import Patches
from tomato_seg.methods.regions.cost import TINY
from tomato_seg.methods.regions.merging import Merges
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

# Superpixels have no giants: no region grows past this many times the mean size,
GIANT = 4.0
PATIENCE = 0.2  # until all merges under this level are done. Cuts above it are not affected.
RETRY = 1.2  # Merges that wait are tried again whenever the limit has grown this much.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegionHierarchy(ImageHierarchy):
    """Regions at every merge cost. The smaller side of each merge links to an atom that it touches."""

    _history: Merges
    _reached: np.ndarray  # the size of each node's side when it joins
    _block: tuple[int, ...]  # pixels per value of `_heights`, along each axis

    @property
    def density(self) -> np.ndarray:
        """The heights whose clusters are the atoms: minus the root of the colour gradient."""
        cells = np.ix_(*(np.arange(size) // side for size, side in zip(self.grid.shape, self._block, strict=True)))
        return frozen(np.where(self.basins < 0, np.float32(np.nan), self._heights[cells]))

    def patches(self, labels: np.ndarray, team: Team) -> Patches:
        """The colours are not kept, so all patches are alike."""
        return Patches.of(labels, np.empty((0, self.grid.size), np.float32), self.grid, team)

    def _partition(self, request: Request, merge: bool, connected: bool) -> Cut:
        """Segments are always merged and connected. Cuts with the same `min_size` are nested.

        What stays under `min_size` is an island of the mask, and gets label 0, unless it is all that there is.
        """
        # A merge whose smaller side is under the minimum always happens, whatever the level.
        level = np.where((self._reached < request.min_size) & (self.merges.level < np.inf), 0, self.merges.level)
        with Team(self.workers) as team:
            tree = replace(self, merges=self.merges._replace(level=level))
            least = min(request.min_size, max(int(self.merges.size.sum()), 1))
            clusters, reached = tree._select(request._replace(min_size=least), team)
            shown = clusters.sizes >= least
            labels = self._paint(clusters, shown, team)
        self._warn(request, int(shown.sum()))
        return Cut(labels, reached, request.min_size)

    def boundary_strength(self) -> np.ndarray:
        """Return the float32 level at which each border disappears, on the pixels of both its sides, and 0 elsewhere.

        `boundary_strength() >= tau` marks the borders between the segments of `cut(tau=tau)`.
        """
        atoms = self.basins + 1
        with Team(self.workers) as team:
            pairs = touching_pairs(atoms, team)
        levels = self._history.levels[_meetings(*self._history[:2], len(self._reached), pairs - 1)].astype(np.float32)
        keys = pair_keys(*pairs.T)
        strength = np.zeros(atoms.shape, np.float32)
        for axis in range(atoms.ndim):
            turned, out = np.moveaxis(atoms, axis, 0), np.moveaxis(strength, axis, 0)
            faces = np.nonzero((turned[1:] != turned[:-1]) & (turned[1:] > 0) & (turned[:-1] > 0))
            level = levels[np.searchsorted(keys, pair_keys(turned[:-1][faces], turned[1:][faces]))]
            for side in (out[:-1], out[1:]):
                side[faces] = np.maximum(side[faces], level)
        return strength


def grow_tree(
    merges: Merges, count: int, origins: np.ndarray, pairs: np.ndarray, sizes: np.ndarray
) -> tuple[MergeTree, Merges, np.ndarray]:
    """Carry the `merges` of `count` atoms over to pieces of them, each of which lies in the atom `origins` names.

    Only `pairs` of pieces that touch are joined, so segments are connected whatever became of the atoms' contacts.
    Returns the tree, its merges in order, and the size of each node's side when it joins.
    """
    steps = _meetings(merges.absorbed, merges.kept, count, origins[pairs])
    order = np.argsort(steps, kind="stable")
    levels = np.concatenate([[TINY], merges.levels, [1]])[steps[order] + 1]
    reached = sizes.copy()
    link, level, turn, absorbed, kept = _join(pairs[order], levels, reached)
    return MergeTree(link, level, turn, sizes), Merges(absorbed, kept, level[absorbed]), reached


@kernel
def _meetings(absorbed: np.ndarray, kept: np.ndarray, count: int, pairs: np.ndarray) -> np.ndarray:
    """Return the step at which each pair falls into one region: -1 if it always was, and one past the last if never."""
    parent, ends_at = np.arange(count), np.full(count, len(absorbed))
    for step in range(len(absorbed)):
        parent[absorbed[step]], ends_at[absorbed[step]] = kept[step], step
    steps = np.full(len(pairs), -1)
    for k in range(len(pairs)):
        a, b = np.int64(pairs[k, 0]), np.int64(pairs[k, 1])
        while a != b and steps[k] < len(absorbed):  # The smaller side is the one absorbed, so these paths are short.
            if ends_at[a] > ends_at[b]:
                a, b = b, a
            steps[k], a = ends_at[a], parent[a]
    return steps


@kernel
def _join(pairs: np.ndarray, levels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Join `pairs` in order, but let those wait that would make a giant, until the limit has grown enough for them."""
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
        if k < cheap and sizes[small] + sizes[large] > limit:
            waiting[n_waiting], n_waiting = k, n_waiting + 1
            continue
        if sizes[small] > sizes[large]:
            small, large, across = large, small, pairs[k, 0]
        parent[small], link[small], level[small], turn[small] = large, across, levels[fresh - 1], step
        sizes[large] += sizes[small]
        absorbed[step], kept[step] = small, large
        step += 1
    return link, level, turn, absorbed[:step], kept[:step]
