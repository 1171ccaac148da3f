"""The hierarchy of regions: nested cuts whose segments are connected."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.confidence import checked_runs
from tomato_seg.core.hierarchy import Cut, frozen, number
from tomato_seg.core.request import Request
from tomato_seg.image.contacts import as_pairs, pair_keys, touching_pairs
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.paint import paint
from tomato_seg.image.patches import Patches
from tomato_seg.methods.regions.merging import TINY, Merges, meeting_steps
from tomato_seg.methods.regions.pieces import Pieces
from tomato_seg.methods.regions.superpixels import Superpixels
from tomato_seg.methods.regions.tree import Tree, grow_tree
from tomato_seg.runtime.threads import Team


class Votes(NamedTuple):
    """How each scorer alone would merge the superpixels."""

    superpixels: Superpixels
    merges: list[Merges]
    pieces: Pieces

    def trees(self) -> Iterator[Tree]:
        first, of_atom, names = self.superpixels
        return (grow_tree(first.then(own, names), len(of_atom), self.pieces, len(first.kept)) for own in self.merges)


class Contacts(NamedTuple):
    pairs: np.ndarray  # (m, 2) int32, sorted: the nodes of `merges` that touch
    levels: np.ndarray  # (m,) float64: the level at which each pair falls into one segment


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegionHierarchy(ImageHierarchy):
    """Regions at every merge cost. The smaller side of each merge links to an atom that it touches."""

    _history: Merges
    _reached: np.ndarray  # the size of each node's side when it joins
    _block: tuple[int, ...]  # pixels per value of `_heights`, along each axis
    _pairs: np.ndarray | None = None  # the nodes that touch, if the build found them
    _votes: Votes | None = None
    atom_features: np.ndarray | None = None  # (nodes, n) float32 means, if there are `features`

    @property
    def density(self) -> np.ndarray:
        """The heights whose clusters are the atoms: minus the root of the colour gradient."""
        cells = np.ix_(*(np.arange(size) // side for size, side in zip(self.grid.shape, self._block, strict=True)))
        return frozen(np.where(self.basins < 0, np.float32(np.nan), self._heights[cells]))

    def patches(self, labels: np.ndarray, team: Team) -> Patches:
        """The colours are not kept, so all patches are alike."""
        return Patches.of(labels, np.empty((0, self.grid.size), np.float32), self.grid, team)

    @cached_property
    def contacts(self) -> Contacts:
        """All pairs of atoms that touch, and the level at which the border between them disappears."""
        with Team(self.workers) as team:
            pairs = touching_pairs(self.basins + 1, team) - 1 if self._pairs is None else self._pairs
        pairs = as_pairs(pair_keys(*pairs.T))
        steps = meeting_steps(self._history, len(self._reached), pairs)
        return Contacts(frozen(pairs), frozen(self._history.levels[steps]))

    def _partition(self, request: Request, merge: bool, connected: bool) -> Cut:
        with Team(self.workers) as team:
            labels, level = self._label_nodes(request, team)
            self._warn(request, int(labels.max(initial=0)))
            return Cut(paint(labels, self._basins, self.grid, team), level, request.min_size)

    def _label_nodes(self, request: Request, team: Team) -> tuple[np.ndarray, float | None]:
        """Return the label of each node, and the cut's level. Cuts with the same `min_size` are nested.

        What stays under `min_size` is an island of the mask, and gets label 0, unless it is all that there is.
        """
        # A merge whose smaller side is under the minimum always happens, whatever the level.
        level = np.where((self._reached < request.min_size) & (self.merges.level < np.inf), 0, self.merges.level)
        tree = replace(self, merges=self.merges._replace(level=level))
        least = min(request.min_size, max(int(self.merges.size.sum()), 1))
        clusters, reached = tree._select(request._replace(min_size=least), team)
        return number(clusters.sizes >= least).take(clusters.of_node), reached

    def _confidence(self, cut: Mapping[str, Any], n_runs: int, noise: float | None, seed: int, team: Team) -> Any:
        """Each run cuts the tree that one scorer alone would make, with noise on its levels."""
        request = self._defaults.fill(cut)[0]
        labels, level = self._label_nodes(request, team)
        self._warn(request, int(labels.max(initial=0)))
        n_runs, noise, random = checked_runs(self, level, n_runs, noise, seed)
        trees = self._votes.trees() if self._votes else [Tree(self.merges, self._history, self._reached)]
        kept = np.zeros(len(labels) + 1, np.float32)  # The last is for the void.
        for links, _, reached in islice(cycle(trees), n_runs):
            shaken = links._replace(level=np.maximum(links.level + random.uniform(-noise, noise, len(labels)), TINY))
            rerun = replace(self, merges=shaken, _reached=reached)._label_nodes(request, team)[0]
            kept[:-1] += _stays(labels, rerun, links.size)
            team.done = min(team.done + 1 / n_runs, 1)
        return (kept / np.float32(n_runs))[self.basins]

    def boundary_strength(self) -> np.ndarray:
        """Return the float32 level at which each border disappears, on the pixels of both its sides, and 0 elsewhere.

        `boundary_strength() >= tau` marks the borders between the segments of `cut(tau=tau)`.
        """
        atoms, keys, levels = self.basins, pair_keys(*self.contacts.pairs.T), self.contacts.levels.astype(np.float32)
        strength = np.zeros(atoms.shape, np.float32)
        for axis in range(atoms.ndim):
            turned, out = np.moveaxis(atoms, axis, 0), np.moveaxis(strength, axis, 0)
            faces = np.nonzero((turned[1:] != turned[:-1]) & (turned[1:] >= 0) & (turned[:-1] >= 0))
            level = levels[np.searchsorted(keys, pair_keys(turned[:-1][faces], turned[1:][faces]))]
            for side in (out[:-1], out[1:]):
                side[faces] = np.maximum(side[faces], level)
        return strength


def _stays(labels: np.ndarray, rerun: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return which nodes keep their segment: those in an overlap that is the largest of both its segments."""
    overlaps, of_node = np.unique(labels.astype(np.int64) << 32 | rerun, return_inverse=True)
    order = np.argsort(-np.bincount(of_node, sizes), kind="stable")
    wins = np.zeros(len(overlaps), int)
    for segments in (overlaps >> 32, overlaps & 0xFFFFFFFF):
        wins[order[np.unique(segments[order], return_index=True)[1]]] += 1
    return (wins[of_node] == 2) & (labels > 0)
