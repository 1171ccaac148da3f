"""The Laplacian of a metric space with weights."""

import numpy as np
from scipy.cluster.hierarchy import single
from scipy.spatial.distance import squareform

BALANCING_STEPS = 50  # Each about halves the error.
FAINTEST = 1e-9  # A mode of which one average leaves less is lost in rounding.


def widest_gap(distances: np.ndarray) -> float:
    """Return the least step with which every point can be reached; 0 for a single point."""
    return float(single(squareform(distances))[-1, 2]) if distances.any() else 0.0


def laplacian_modes(distances: np.ndarray, weights: np.ndarray, bandwidth: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues, and as columns the eigenfunctions, which are orthonormal under `weights`.

    A Gaussian average of deviation `s` is heat flow for a time `s^2 / 2`, so the Laplacian is its logarithm. The
    difference from the identity would do for the low modes, but would let single samples stay hot. The Gaussian is
    scaled at both ends so that it is symmetric and keeps the heat.
    """
    gaussian, scale = np.exp(-0.5 * (distances / bandwidth) ** 2), np.ones(len(weights))
    for _ in range(BALANCING_STEPS):
        scale = np.sqrt(scale / (gaussian @ (weights * scale)))
    root = np.sqrt(weights)
    kept, vectors = np.linalg.eigh(gaussian * np.outer(scale * root, scale * root))
    rates = np.log(1 / kept[::-1].clip(FAINTEST, 1)) * 2 / bandwidth**2
    rates[0] = 0
    return rates, vectors[:, ::-1] / root[:, None]
