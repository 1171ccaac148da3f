"""A merge tree as SciPy's linkage matrix, and as an ultrametric."""

from typing import Any

import numpy as np

from tomato_seg.core.forest import NOWHERE, find
from tomato_seg.core.tree import MergeTree
from tomato_seg.runtime.jit import kernel

MOST_ITEMS = 10_000


def linkage(merges: MergeTree, order: np.ndarray, leaves: np.ndarray, top: float) -> np.ndarray:
    """Return the linkage matrix of the distinct nodes `leaves`. Those that no merge of `order` joins meet at `top`."""
    roots = np.flatnonzero(merges.level == np.inf)
    return _link(
        np.concatenate([order, roots[1:]]),
        np.concatenate([merges.link[order], np.repeat(roots[:1], len(roots[1:]))]),
        np.concatenate([merges.level[order].clip(0), np.full(len(roots[1:]), top)]),
        leaves,
        len(merges.link),
    )


@kernel
def _link(nodes: np.ndarray, targets: np.ndarray, levels: np.ndarray, leaves: np.ndarray, count: int) -> np.ndarray:
    """Replay the merges, and write a row for each that has leaves on both sides."""
    parent = np.arange(count, dtype=np.int32)
    name, size = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for at, leaf in enumerate(leaves):
        name[leaf], size[leaf] = at, 1
    rows = np.empty((max(len(leaves) - 1, 0), 4))
    done = 0
    for step in range(len(nodes)):
        a, b = find(parent, nodes[step]), find(parent, targets[step])
        if size[a] and size[b]:
            rows[done, 0], rows[done, 1] = min(name[a], name[b]), max(name[a], name[b])
            rows[done, 2], rows[done, 3] = levels[step], size[a] + size[b]
            name[b] = len(leaves) + done
            done += 1
        elif size[a]:
            name[b] = name[a]
        parent[a] = b
        size[b] += size[a]
    return rows


def ultrametric(merges: MergeTree, order: np.ndarray, basins: np.ndarray, items: Any) -> np.ndarray:
    """Return the level at which each two of `items`, which are places in `basins`, join."""
    from scipy.cluster.hierarchy import cophenet
    from scipy.spatial.distance import squareform

    places = _check_items(items, basins.shape)
    leaves, of_item = np.unique(basins[tuple(places.T)].astype(np.intp), return_inverse=True)
    void = np.count_nonzero(leaves == NOWHERE)
    rows = linkage(merges, order, leaves[void:], np.inf)
    levels = np.full((len(leaves), len(leaves)), np.inf)
    levels[void:, void:] = squareform(cophenet(rows)) if len(rows) else 0
    levels = levels[np.ix_(of_item, of_item)]
    flat = np.ravel_multi_index(tuple(places.T), basins.shape)
    levels[flat[:, None] == flat] = 0
    return levels


def _check_items(items: Any, shape: tuple[int, ...]) -> np.ndarray:
    places = np.asarray(items)
    if places.ndim == 1 and (len(shape) == 1 or not places.size):
        places = places.reshape(-1, len(shape))
    if places.shape[1:] != (len(shape),) or places.dtype == bool or not _is_whole(places):
        kind = "vertex numbers" if len(shape) == 1 else f"whole pixel coordinates, of shape (n, {len(shape)})"
        raise ValueError(f"items must be a list of {kind}")
    if len(places) > MOST_ITEMS:
        raise ValueError(f"{len(places)} items are over the limit of {MOST_ITEMS}; pass a sample of them")
    outside = ((places < 0) | (places >= shape)).any(axis=1)
    if outside.any():
        raise ValueError(f"item {places[outside][0].squeeze().tolist()} is outside the shape {shape}")
    return places.astype(np.intp)


def _is_whole(values: np.ndarray) -> bool:
    """Return whether an array holds only whole numbers, of any dtype."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "biu"
    return bool(np.all(np.isfinite(values) & (values == np.round(values))))
