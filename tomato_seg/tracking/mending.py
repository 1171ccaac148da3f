"""Undoing a split or a merge in the labels of one time point."""

import numpy as np

from tomato_seg.image.contacts import touching_pairs
from tomato_seg.runtime.threads import Team

REACH = 3  # Deviations from its centre within which an object lies.
AGREEMENT = 0.6  # The hierarchy's parts are taken if each overlaps its expected one this well.


def box_around(shapes: np.ndarray, spacing: np.ndarray) -> tuple[slice, ...]:
    """Return the slices of a volume that hold these objects."""
    reach = REACH * np.sqrt(np.diagonal(shapes["moments"], 0, 1, 2)) + spacing
    low, high = (shapes["center"] - reach).min(axis=0) / spacing, (shapes["center"] + reach).max(axis=0) / spacing
    return tuple(slice(max(int(start), 0), max(int(stop) + 2, 0)) for start, stop in zip(low, high, strict=True))


def touch(crop: np.ndarray, first: int, second: int, team: Team) -> bool:
    return crop.size > 0 and len(touching_pairs((crop == first) + np.int32(2) * (crop == second), team)) > 0


def part(
    volume: np.ndarray, basins: np.ndarray, label: int, shapes: np.ndarray, spacing: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the coordinates of the pixels of a segment that go to the second of two tracks, given their `shapes`.

    The border follows those of the hierarchy's `basins` if it has one about where the tracks meet.
    """
    box = box_around(shapes, spacing)
    pixels = np.argwhere(volume[box] == label) + [side.start for side in box]
    offsets = pixels * spacing - shapes["center"][:, None]
    distances = (offsets @ np.linalg.inv(shapes["moments"]) * offsets).sum(axis=-1)
    expected = distances[1] < distances[0]
    own = np.unique(basins[tuple(pixels.T)], return_inverse=True)[1]
    found = (2 * np.bincount(own, expected) > np.bincount(own))[own]
    agrees = all(np.sum(a & b) > AGREEMENT * np.sum(a | b) for a, b in ((found, expected), (~found, ~expected)))
    second = found if agrees else expected
    return tuple(pixels[second & ~second.all()].T)
