"""Persistence diagrams and the bottleneck distance between them."""

import numpy as np

from tomato_seg.runtime.extras import needs_extra


def rips_barcodes(distances: np.ndarray, max_dimension: int) -> list[np.ndarray]:
    """Return the bars of positive length in each dimension, longest first."""
    with needs_extra("compare"):
        from gudhi.sklearn.rips_persistence import RipsPersistence

    rips = RipsPersistence(list(range(max_dimension + 1)), input_type="full distance matrix")
    barcodes = [np.asarray(bars, np.float64).reshape(-1, 2) for bars in rips.fit_transform([distances.copy()])[0]]
    barcodes = [bars[bars[:, 1] > bars[:, 0]] for bars in barcodes]
    return [bars[np.argsort(bars[:, 0] - bars[:, 1], kind="stable")] for bars in barcodes]
