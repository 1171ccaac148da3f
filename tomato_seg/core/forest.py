"""Pointer forests: following every pointer to its root, and union-find."""

import numpy as np

from tomato_seg.runtime.jit import helper, kernel
from tomato_seg.runtime.threads import Team

NOWHERE = -1  # The basin of a vertex that takes no part.


@helper
def pointer(target: int) -> int:
    """Encode a pointer to `target` as a value below `NOWHERE`, or decode one: the map is its own inverse."""
    return -2 - target


@helper
def find(parent: np.ndarray, node: int) -> int:
    """Return the root of `node`, halving its path."""
    at = np.uint32(node)
    while parent[at] != at:
        above = np.uint32(parent[np.uint32(parent[at])])
        parent[at] = above
        at = above
    return np.int32(at)  # type: ignore[return-value]


@helper
def _jump(links: np.ndarray, at: int) -> None:
    link = links[np.uint64(at)]
    links[np.uint64(at)] = links[np.uint64(pointer(link) if link < NOWHERE else at)]


@kernel
def _follow_span(start: int, stop: int, links: np.ndarray) -> None:
    """Resolve `links[start:stop]`. Threads may share `links`: each value written leads to the same root."""
    # Two sweeps without branches resolve nearly all, so that the branches below are predictable.
    for at in range(start, stop):
        _jump(links, at)
    for at in range(stop - 1, start - 1, -1):
        _jump(links, at)
    for at in range(start, stop):
        _jump(links, at)
        link = root = links[np.uint64(at)]
        if link >= NOWHERE:
            continue
        while root < NOWHERE:
            root = links[np.uint64(pointer(root))]
        links[np.uint64(at)] = root
        while link < NOWHERE:
            step = np.uint64(pointer(link))
            link = links[step]
            links[step] = root


def follow(links: np.ndarray, roots: np.ndarray, team: Team) -> np.ndarray:
    """Replace, in place, each int32 `pointer` in `links` by the position in `roots` of the root it leads to."""
    team.split(lambda start, stop: links.put(roots[start:stop], np.arange(start, stop, dtype=np.int32)), 0, len(roots))
    team.split(_follow_span, 0, len(links), links)
    return links


@kernel
def tally(groups: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the number of members, or their summed whole weights, in each of `count` groups; skip `NOWHERE`."""
    totals = np.zeros(count, np.int64)
    for at in range(len(groups)):
        if groups[at] != NOWHERE:
            totals[np.uint32(groups[at])] += 1 if weights is None else weights[at]
    return totals


@kernel
def tally_part(groups: np.ndarray, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the members in each of `count` groups from `first` on, and a (group, members) for each run of others."""
    totals, others, size = np.zeros(count, np.int32), np.empty((len(groups) + 1, 2), np.int32), 0
    others[0, 0] = NOWHERE
    for at in range(len(groups)):
        if np.uint32(groups[at] - first) < count:
            totals[np.uint32(groups[at] - first)] += 1
        elif groups[at] != NOWHERE:
            if groups[at] != others[size, 0]:
                size += 1
                others[size, 0], others[size, 1] = groups[at], 0
            others[size, 1] += 1
    return totals, others[1 : size + 1].copy()
