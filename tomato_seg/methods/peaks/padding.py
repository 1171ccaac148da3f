"""The blank border that registering, rotating or stitching leaves around a field.

Taken for background, it would make the whole field one object.
"""

import math

import numpy as np

LEAST_FIELD = 0.3  # The share of the image that the field covers.


def find_padding(brightness: np.ndarray) -> float:
    """Return the brightness of the padding, or NaN if there is none.

    Padding holds an extreme value, reaches a corner, lies well clear of the field's own levels, and leaves the field
    in one run along nearly every row.
    """
    corners = brightness[np.ix_(*([0, -1] for _ in brightness.shape))]
    for blank in (np.fmin.reduce(brightness, axis=None), np.fmax.reduce(brightness, axis=None)):
        if not (corners == blank).any():
            continue
        inside = (brightness != blank) & (brightness == brightness)
        runs = np.count_nonzero(np.diff(inside.view(np.int8), prepend=np.int8(0)) > 0, axis=-1)
        if LEAST_FIELD < inside.mean() < 0.999 and np.mean(runs > 1) < 0.05:
            near, middle = np.quantile(np.abs(brightness[inside] - blank), [0.02, 0.25])
            if near > 2 * (middle - near) > 0:
                return float(blank)
    return math.nan


def without_padding(brightness: np.ndarray, padding: float) -> np.ndarray:
    """Return the brightness with its padding as a gap in the data."""
    return brightness if math.isnan(padding) else np.where(brightness == padding, np.float32(np.nan), brightness)
