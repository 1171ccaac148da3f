"""The atoms at full size, where each may have fallen into several pieces."""

from typing import NamedTuple

import numpy as np

from tomato_seg.image.patches import COLOR_STEPS, Patches
from tomato_seg.runtime.jit import kernel

FILL_COLOR = 100  # In spreads: no atom is like a fill value.


class Pieces(NamedTuple):
    """The connected pieces of the atoms, counted from 0."""

    origins: np.ndarray  # the atom of each
    pairs: np.ndarray  # those that touch
    sizes: np.ndarray


def join_crumbs(patches: Patches, atom_of: np.ndarray, colors: np.ndarray, min_size: int) -> tuple[np.ndarray, Pieces]:
    """Join the patches under `min_size` to neighbours. Return the piece, from 1, of each patch, and the pieces.

    A patch has the colour of its atom. `atom_of` counts those from 1, and has one more for the fill values.
    """
    pixel = (np.pad(colors, ((1, 1), (1, 0)), constant_values=FILL_COLOR) * COLOR_STEPS).astype(np.int64)
    pixel[:, 0] = 1  # Each row is now what one pixel adds to the sums of a patch.
    groups = patches._replace(sums=pixel.take(atom_of, axis=0) * patches.sums).absorb_small(min_size, grow=True)
    origins, whole = atom_of.take(_largest(groups, patches.sizes)), patches.grouped(groups)
    return groups, Pieces(origins[1:] - 1, whole.pairs - 1, whole.sizes[1:].copy())


@kernel
def _largest(groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the largest member of each group, or the last of those."""
    largest = np.full(groups.max() + 1, -1)
    for member, group in enumerate(groups):
        if largest[group] < 0 or sizes[member] >= sizes[largest[group]]:
            largest[group] = member
    return largest
