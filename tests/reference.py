"""The algorithm as the paper states it, in plain Python, and ways to compare partitions."""

from itertools import product

import numpy as np


def tomato(neighbors, heights, tau):
    """Return each vertex's peak."""
    order = sorted(range(len(heights)), key=lambda vertex: (-heights[vertex], vertex))
    rank = {vertex: position for position, vertex in enumerate(order)}
    parent = {}

    def peak(vertex):
        while parent[vertex] != vertex:
            vertex = parent[vertex]
        return vertex

    for vertex in order:
        earlier = sorted((other for other in neighbors[vertex] if rank[other] < rank[vertex]), key=rank.get)
        parent[vertex] = peak(earlier[0]) if earlier else vertex
        for other in earlier[1:]:
            elder, younger = sorted((peak(vertex), peak(other)), key=rank.get)
            rise = heights[younger] - heights[vertex]
            if rise < tau or rise == 0:
                parent[younger] = elder
    return np.array([peak(vertex) for vertex in range(len(heights))])


def window_graph(colors, window, threshold, mask=None):
    """Return the neighbour lists of a channels-last image."""
    shape = colors.shape[:-1]
    mask = np.ones(shape, bool) if mask is None else mask
    neighbors = [[] for _ in range(mask.size)]
    for here in map(tuple, np.argwhere(mask)):
        spans = [
            range(max(at - window // 2, 0), min(at + window // 2 + 1, n)) for at, n in zip(here, shape, strict=True)
        ]
        neighbors[np.ravel_multi_index(here, shape)] = [
            int(np.ravel_multi_index(there, shape))
            for there in product(*spans)
            if there != here and mask[there] and np.linalg.norm(colors[here] - colors[there]) <= threshold
        ]
    return neighbors


def same_partition(a, b):
    pairs = np.unique(np.stack([np.ravel(a), np.ravel(b)]), axis=1)
    return pairs.shape[1] == len(np.unique(a)) == len(np.unique(b))


def agreement(a, b):
    """Return the share of pixels in the best-matching segment, in the worse direction."""
    joint = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(joint, (a.ravel(), b.ravel()), 1 / a.size)
    return min(joint.max(axis=0).sum(), joint.max(axis=1).sum())
