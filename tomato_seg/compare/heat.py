"""The Laplacian of a metric space with weights."""

import numpy as np
from scipy.cluster.hierarchy import single
from scipy.spatial.distance import squareform


def laplacian_modes(
    distances: np.ndarray, weights: np.ndarray, bandwidth: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues, and as columns the eigenfunctions, which are orthonormal under `weights`.

    A Gaussian average of deviation `s` moves a function by `s^2 / 2` times its Laplacian. Dividing the Gaussian by the
    root of its mass at both ends keeps the operator symmetric.
    """
    if bandwidth is None:
        bandwidth = single(squareform(distances))[-1, 2] if distances.any() else 1.0
    gaussian = np.exp(-0.5 * (distances / bandwidth) ** 2)
    share = weights / np.sqrt(gaussian @ weights)
    flow = gaussian * np.outer(share, share)
    root = np.sqrt(weights)
    rates, vectors = np.linalg.eigh((np.diag(flow.sum(axis=1)) - flow) / np.outer(root, root))
    rates[0] = 0
    return np.maximum(rates, 0) * 2 / bandwidth**2, vectors / root[:, None]
