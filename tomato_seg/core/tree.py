"""A merge tree as plain arrays, and its cuts."""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import find, follow, pointer, tally
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team


class Clusters(NamedTuple):
    """One state of a tree. Clusters are numbered in the order of their roots."""

    of_node: np.ndarray  # the cluster of each node
    roots: np.ndarray  # the node that holds each cluster's peak
    sizes: np.ndarray


class MergeTree(NamedTuple):
    """Each node (a basin) joins the node `link` at `level`; any set of these joins is a partition.

    A link leads to the basin across the saddle, not to the elder peak: that would give the right diagram and the wrong
    clusters. Trees that come from merge costs, not from persistence, have no `peak` or `floor`.
    """

    link: np.ndarray  # int32; the node itself where it never joins
    level: np.ndarray  # float64 prominence; inf where it never joins, 0 for a plateau's spare peak
    turn: np.ndarray  # int32; orders the merges of equal level and floor
    size: np.ndarray  # int64
    peak: np.ndarray | None = None  # the height of the node's peak
    floor: np.ndarray | None = None  # the height at which it merges; -inf for none

    def below(self, tau: float) -> np.ndarray:
        """Return which nodes have joined at `tau`: those under it, and a plateau's spare peaks always."""
        return self.level < tau if tau > 0 else self.level <= 0

    def clusters(self, joined: np.ndarray, team: Team) -> Clusters:
        """Return the partition in which the nodes marked in `joined` follow their links."""
        links, roots = _point(self.link, joined)
        of_node = follow(links, roots, team)
        return Clusters(of_node, roots, tally(of_node, len(roots), self.size))

    def merge_order(self) -> np.ndarray:
        """Return the nodes that ever join, by rising level."""
        nodes = np.flatnonzero(self.level < np.inf)
        nodes = nodes[np.argsort(self.turn[nodes])]
        if self.floor is not None:
            nodes = nodes[np.argsort(-self.floor[nodes], kind="stable")]
        return nodes[np.argsort(self.level[nodes], kind="stable")]

    def counts(self, order: np.ndarray, min_size: int, eligible: np.ndarray) -> np.ndarray:
        """Return, after each of 0..len(order) merges, how many clusters have `min_size` and an `eligible` root."""
        return _replay(self.link, self.size.copy(), order, min_size, eligible)


@kernel
def _point(link: np.ndarray, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the links as pointers, and the nodes that follow none."""
    links = np.empty(len(link), np.int32)
    roots = np.empty(len(link), np.int32)
    count = np.uint64(0)
    for node in range(len(link)):
        links[node] = pointer(link[node])
        roots[count] = node
        count += np.uint64(not joined[node])
    return links, roots[:count]


@kernel
def _replay(link: np.ndarray, size: np.ndarray, order: np.ndarray, min_size: int, eligible: np.ndarray) -> np.ndarray:
    parent = np.arange(len(link), dtype=np.int32)
    counts = np.zeros(len(order) + 1, np.int32)
    for node in range(len(link)):
        counts[0] += eligible[node] and size[node] >= min_size
    for step, node in enumerate(order):
        root = find(parent, link[node])
        before = int(eligible[node] and size[node] >= min_size) + int(eligible[root] and size[root] >= min_size)
        parent[node] = root
        size[root] += size[node]
        counts[step + 1] = counts[step] - before + int(eligible[root] and size[root] >= min_size)
    return counts
