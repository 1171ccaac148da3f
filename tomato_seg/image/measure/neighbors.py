"""Which segments share a pixel face, and how long and how strong each border is."""

from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from tomato_seg.image.contacts import pair_keys, touching_pairs
from tomato_seg.image.measure import Segments, as_segments
from tomato_seg.image.measure.tile import Part, Rows, Table, Tile, Totals
from tomato_seg.image.pixels import check_spacing
from tomato_seg.runtime.threads import Team

HEADER = ",neighbors"


def parts(tile: Tile) -> dict[str, Part]:
    return {"neighbors": Part(tile.around.ids[touching_pairs(tile.around.volume, tile.team)], _distinct_neighbors)}


def columns(totals: Totals) -> Table:
    return {"neighbors": totals["neighbors"]}


def _distinct_neighbors(values: list[np.ndarray], rows: Rows) -> np.ndarray:
    keys = np.unique(pair_keys(*np.searchsorted(rows.labels, np.concatenate(values)).T))
    return np.bincount(np.append(keys >> 32, keys & 0xFFFFFFFF), minlength=len(rows.labels))


@overload
def touching_segments(labels: ArrayLike, *, return_borders: Literal[False] = False) -> np.ndarray: ...
@overload
def touching_segments(
    labels: ArrayLike,
    *,
    return_borders: Literal[True],
    strength: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
) -> tuple[np.ndarray, Table]: ...
def touching_segments(
    labels: ArrayLike,
    *,
    return_borders: bool = False,
    strength: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
) -> np.ndarray | tuple[np.ndarray, Table]:
    """Return the pairs of segments that share a pixel face.

    Parameters
    ----------
    labels : ([Z,] Y, X) array of int
        Label 0 touches nothing.
    return_borders : bool
        Also return the measures of each pair's border.
    strength : ([Z,] Y, X) array, optional
        An edge map, such as `tree.boundary_strength()` or a gradient's magnitude.
    spacing : sequence of float, optional
        Voxel size along each axis.

    Returns
    -------
    pairs : (m, 2) ndarray
        Each pair once, the lower label first, in sorted order.
    borders : dict of (m,) ndarray
        With `return_borders`. `length` is that of the shared faces, or their area in a volume. `strength`, if there is
        an edge map, is its mean over the pixels on both sides of those faces.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> pairs, borders = ts.touching_segments([[1, 1, 2], [3, 3, 2]], return_borders=True)
    >>> pairs.tolist(), borders["length"].tolist()
    ([[1, 2], [1, 3], [2, 3]], [1.0, 2.0, 1.0])
    """
    if not return_borders and not (strength is None and spacing is None):
        raise ValueError("strength and spacing need return_borders=True")
    segments = as_segments(labels)
    with Team() as team:
        pairs = touching_pairs(segments.volume, team)
    if not return_borders:
        return segments.ids[pairs]
    return segments.ids[pairs], _borders(segments, pairs, strength, check_spacing(spacing, len(segments.shape)))


def _borders(segments: Segments, pairs: np.ndarray, strength: ArrayLike | None, spacing: tuple[float, ...]) -> Table:
    if strength is not None and np.shape(strength) != segments.shape:
        raise ValueError(f"strength must have the labels' shape {segments.shape}, not {np.shape(strength)}")
    keys, lengths, sums = pair_keys(*pairs.T), np.zeros(len(pairs)), np.zeros(len(pairs))
    for axis, size in enumerate(spacing):
        turned, face = np.moveaxis(segments.volume.reshape(segments.shape), axis, 0), np.prod(spacing) / size
        faces = (turned[1:] != turned[:-1]) & (turned[1:] > 0) & (turned[:-1] > 0)
        borders = np.searchsorted(keys, pair_keys(turned[:-1][faces], turned[1:][faces]))
        lengths += face * np.bincount(borders, minlength=len(pairs))
        if strength is not None:
            edges = np.moveaxis(np.asarray(strength), axis, 0)
            sums += face / 2 * np.bincount(borders, edges[:-1][faces].astype(float) + edges[1:][faces], len(pairs))
    return {"length": lengths} if strength is None else {"length": lengths, "strength": sums / lengths}
