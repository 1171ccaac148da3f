"""Features as maps of their own resolution, and their sums over the regions and borders of a working copy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its parts load on first use, so a call without features does not wait for them.

from tomato_seg.density.samples import VOID
from tomato_seg.image.contacts import pair_keys
from tomato_seg.image.grid import Grid

Places = Sequence[np.ndarray]  # For each axis: where the working copy's pixels lie, from 0 to 1 across a map.


class Maps(NamedTuple):
    """What features say about a working copy."""

    kind: str  # "dinov2" or "array", which names the scorers that were fitted to it
    vectors: np.ndarray  # (*cells, values) float32: near each other within one thing
    edges: Sequence[np.ndarray]  # of any resolution: high along outlines
    places: Places
    context: Sequence[float] = ()  # cues of the whole map
    trust: float = 1  # At 0 the maps count only if they agree with the image.
    guides: Sequence[np.ndarray] = ()  # channels to add to the working copy, so that atoms end where these jump

    def guiding(self, colors: np.ndarray, grid: Grid) -> np.ndarray:
        """Return (channels, size) `colors` followed by the guides."""
        if not self.guides:
            return colors
        added = grid.new(VOID, np.float32, len(self.guides))
        for plane, guide in zip(grid.view(added), self.guides, strict=True):
            plane[...] = guide.clip(-8, 8)
        return np.vstack([colors, np.where(colors[0] < VOID, added, VOID)])

    def means(self, labels: np.ndarray, power: int = 3) -> np.ndarray:
        """Return the mean vector of each label. A cell counts by a `power` of its share, since a mixed one misleads."""
        shape, valid = self.vectors.shape[:-1], labels >= 0
        cells = np.ravel_multi_index(np.ix_(*cells_at(self.places, shape)), shape)[valid]
        vectors = self.vectors.reshape(-1, self.vectors.shape[-1])
        shares = 1 / np.bincount(cells)[cells].astype(np.float32)
        weights = scipy.sparse.csr_array((shares, (labels[valid], cells)), (labels.max() + 1, len(vectors))).power(
            power
        )
        means = weights @ vectors / weights.sum(axis=1)[:, None]
        return unit(means) if self.kind == "dinov2" else means

    def along(self, labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return (borders, edge maps): the sums over the faces between each pair of labels."""
        keys, sums = pair_keys(*pairs.T), np.zeros((len(self.edges), len(pairs)))
        order = np.argsort(keys)
        for axis in range(labels.ndim):
            before, after = (labels[(slice(None),) * axis + (part,)] for part in (slice(-1), slice(1, None)))
            faces = np.unravel_index(np.flatnonzero((before != after) & (before >= 0) & (after >= 0)), before.shape)
            borders = order[np.searchsorted(keys[order], pair_keys(before[faces], after[faces]))]
            spots = [places[at] for places, at in zip(self.places, faces, strict=True)]
            spots[axis] = (spots[axis] + self.places[axis][faces[axis] + 1]) / 2
            for total, edges in zip(sums, self.edges, strict=True):
                total += np.bincount(borders, interpolate(edges, spots), len(pairs))
        return sums.T


def cells_at(places: Places, shape: Sequence[int]) -> list[np.ndarray]:
    """Return the nearest index along each axis of a map."""
    return [(along * size).astype(np.intp).clip(0, size - 1) for along, size in zip(places, shape, strict=True)]


def interpolate(values: np.ndarray, spots: Places) -> np.ndarray:
    """Return a map's values at `spots`, whose coordinates run from 0 to 1."""
    at = np.broadcast_arrays(*(along * size - 0.5 for along, size in zip(spots, values.shape, strict=True)))
    return scipy.ndimage.map_coordinates(values, at, order=1, mode="nearest")


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` with a length of 1 along the last axis."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None].clip(1e-12)
