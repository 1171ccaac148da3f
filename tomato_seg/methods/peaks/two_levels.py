"""An image of only two levels, such as a saved mask, is its own foreground."""

import numpy as np

from tomato_seg.image.contacts import connected_pieces
from tomato_seg.methods.peaks.learned import Hints

SOLID = 0.6  # Two levels are shapes, not noise, if this share of the rarer one has a like neighbour.


def find_threshold(colors: np.ndarray, is_bool: bool, hints: Hints) -> tuple[float, bool] | None:
    """Return the brightness between the two levels of a sample, and whether the objects are dark; or None."""
    if len(np.unique(colors[0].flat[:: colors[0].size // 256 | 1])) > 3:  # The third may be NaN.
        return None
    brightness = colors.mean(axis=0)
    low, high = np.fmin.reduce(brightness, axis=None), np.fmax.reduce(brightness, axis=None)
    if not low < high or hints.is_glass(low, high) or ((brightness > low) & (brightness < high)).any():
        return None
    rarer = min(brightness == low, brightness == high, key=np.count_nonzero)
    if not is_bool and np.count_nonzero(rarer & np.roll(rarer, 1)) < SOLID * rarer.sum():
        return None
    if hints.dark_objects is None:
        return (low + high) / 2, not is_bool and _is_ground(brightness > low)
    return (low + high) / 2, hints.dark_objects


def _is_ground(area: np.ndarray) -> bool:
    """Return whether an area holds most of the frame, and lies in no more pieces than the rest."""
    frame = np.concatenate([area.take([0, -1], axis).ravel() for axis, size in enumerate(area.shape) if size > 1])
    own, rest = (connected_pieces(part).max() for part in (area, ~area))
    return bool(frame.mean() > 0.5 and own <= rest)
