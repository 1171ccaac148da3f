"""Moving one segment of a cut a step down or up the hierarchy, while all the others stay as they are."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from tomato_seg.core.hierarchy import number
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.lineage import basin_pixels, weigh_merges
from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.options import public
from tomato_seg.runtime.threads import Team


@public()
def split_segment(
    tree: ImageHierarchy, labels: ArrayLike, label: int, *, min_size: int | None = None, line: ArrayLike | None = None
) -> np.ndarray:
    """Split one segment in two, by undoing the last merge in it that joined two parts of at least `min_size`.

    Parameters
    ----------
    tree : ImageHierarchy
        From `build_hierarchy`.
    labels : ([Z,] Y, X) array of int
        A cut of `tree`, edited or not. It is never changed.
    label : int
        The segment.
    min_size : int, optional
        The smallest part, in pixels; by default that of the method.
    line : (n, 2) array, optional
        Rows and columns of the corners of a line right across the segment, along which it is split instead. In a
        volume the line goes through every slice.

    Returns
    -------
    ([Z,] Y, X) ndarray of int32
        The larger part keeps `label`, and the other gets the highest label plus one.

    Raises
    ------
    ValueError
        If there are no such parts.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:30] = 200
    >>> tree = ts.build_hierarchy(image)
    >>> whole = tree.cut(n_segments=1)
    >>> int(ts.split_segment(tree, whole, 1).max())
    2
    """
    edited, inside, basins, sizes = _open(tree, labels, label)
    min_size = max(tree.default_min_size if min_size is None else check_count("min_size", min_size, least=0), 1)
    if line is not None:
        edited[_part_beyond(line, inside, min_size)] = edited.max() + 1
        return edited
    with Team(tree.workers) as team:
        parts = _finer_parts(tree, sizes, min_size, team)
        pieces = np.zeros(edited.shape, np.int32)
        pieces[inside] = own = np.append(parts, np.int32(0)).take(basins)
        patches = tree.patches(pieces, team)
    large = np.flatnonzero(patches.sizes[1:] >= min_size) + 1
    if len(large) < 2:
        raise ValueError(f"segment {label} holds no two parts of at least {min_size} pixels; lower the minimum size")
    # Specks go with the part that they touch, as with small="merge".
    groups = patches.absorb_small(min_size)
    sides = groups[large]
    second = sides[np.argsort(-patches.grouped(groups).sizes[sides], kind="stable")[1]]
    edited[inside] = np.where(groups == second, edited.max() + 1, label).astype(np.int32).take(own)
    return edited


@public()
def merge_segment(tree: ImageHierarchy, labels: ArrayLike, label: int) -> np.ndarray:
    """Merge one segment with the next that the hierarchy joins it to, or else with its most similar neighbour.

    Parameters
    ----------
    tree, labels, label
        As for `split_segment`.

    Returns
    -------
    ([Z,] Y, X) ndarray of int32
        The smaller of the two segments takes the label of the larger, and its own falls out of use.

    Raises
    ------
    ValueError
        If no segment is connected to this one or touches it.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:30] = 200
    >>> tree = ts.build_hierarchy(image)
    >>> np.unique(ts.merge_segment(tree, tree.cut(), 1)).size
    1
    """
    edited, _, _, sizes = _open(tree, labels, label)
    with Team(tree.workers) as team:
        patches = tree.patches(edited, team)
        relatives = _next_relatives(tree, edited, sizes, team)
    pairs = patches.by_similarity()
    neighbors = (pairs[(pairs == label).any(axis=1)].sum(axis=1) - label).tolist()
    touching = set(neighbors)
    choices = [other for other in relatives if other in touching] or relatives or neighbors
    if not choices:
        raise ValueError(f"segment {label} touches no other segment")
    kept, dropped = sorted((label, choices[0]), key=lambda own: (-patches.sizes[own], own))
    edited[edited == dropped] = kept
    return edited


def line_pixels(line: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return the pixels of a plane that a line with these corners passes through, as a mask without gaps."""
    corners, is_drawn = np.asarray(line, float), np.zeros(shape, bool)
    if corners.shape[1:] != (2,) or len(shape) != 2 or not (np.abs(corners) < 2**24).all():
        raise ValueError("line must be a list of (row, column) corners, in an image with rows and columns")
    for start, stop in pairwise(np.rint(corners)):
        pixels = np.rint(np.linspace(start, stop, int(np.abs(stop - start).max()) + 1)).astype(int)
        is_drawn[tuple(pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)].T)] = True
    return is_drawn


def _part_beyond(line: ArrayLike, inside: np.ndarray, min_size: int) -> np.ndarray:
    """Return the second largest of the parts of a segment that lie against a line."""
    is_cut = inside & line_pixels(line, inside.shape[-2:])
    pieces = connected_pieces((inside & ~is_cut).astype(np.int32))
    places, steps = np.argwhere(is_cut), np.eye(inside.ndim, dtype=int)
    beside = np.concatenate([places[:, None] + steps, places[:, None] - steps]).reshape(-1, inside.ndim)
    parts = np.setdiff1d(pieces.flat[np.ravel_multi_index(beside.T, inside.shape, "clip")], 0)
    sizes = np.bincount(pieces[inside])[parts]
    if np.count_nonzero(sizes >= min_size) < 2:
        raise ValueError(f"the line leaves no two parts of at least {min_size} pixels; draw it right across")
    return pieces == parts[np.argsort(-sizes, kind="stable")[1]]


def _open(tree: ImageHierarchy, labels: ArrayLike, label: int) -> tuple[np.ndarray, ...]:
    """Return a copy of the labels, the segment's pixels, their basins, and how many of them each basin holds."""
    array = np.asarray(labels)
    if array.shape != tree.basins.shape or array.dtype.kind not in "iu" or not 0 <= array.min() <= array.max() < 2**24:
        raise ValueError(f"labels must be integers from 0 to {2**24 - 1:,}, of the shape {tree.basins.shape}")
    inside = array == check_count("label", label)
    if not inside.any():
        raise ValueError(f"there is no segment {label}")
    basins = tree.basins[inside]
    sizes = np.bincount(basins + 1, minlength=len(tree.merges.link) + 1)[1:]
    return array.astype(np.int32, order="C"), inside, basins, sizes


def _finer_parts(tree: ImageHierarchy, sizes: np.ndarray, min_size: int, team: Team) -> np.ndarray:
    """Return the part of each basin in the coarsest state where two parts of a segment have `min_size`, if any does."""
    merges = tree.merges
    joined = merges.level < np.inf
    clusters = merges.clusters(joined, team)
    if np.count_nonzero(np.bincount(clusters.of_node, sizes) >= min_size) < 2:
        order = tree.merge_order
        lighter = weigh_merges(merges.link, order, sizes.copy())[:, 0]
        steps = np.flatnonzero((lighter >= min_size) & (merges.level[order] > 0))
        if len(steps):
            later = order[steps[-1] + 1 :]
            joined[order[steps[-1]]] = False
            joined[later] = (sizes[later] > 0) & (sizes[merges.link[later]] > 0)
            clusters = merges.clusters(joined, team)
    return number(np.bincount(clusters.of_node, sizes) > 0)[clusters.of_node]


def _next_relatives(tree: ImageHierarchy, labels: np.ndarray, sizes: np.ndarray, team: Team) -> list[int]:
    """Return the segments that the first merge to reach any joins to this one; those at its saddle come first."""
    merges, order = tree.merges, tree.merge_order
    owners = labels.take(basin_pixels(tree)) * (sizes == 0)
    has_own = weigh_merges(merges.link, order, sizes.copy())[:, 1] > 0
    has_other = weigh_merges(merges.link, order, owners.astype(np.int64))[:, 1] > 0
    steps = np.flatnonzero(has_own & has_other)
    if not len(steps):
        return []
    joined = np.zeros(len(sizes), bool)
    joined[order[: steps[0] + 1]] = True
    cluster, node = merges.clusters(joined, team).of_node, order[steps[0]]
    found = [owners[merges.link[node]], owners[node], *np.unique(owners[cluster == cluster[node]])]
    return [int(other) for other in found if other]
