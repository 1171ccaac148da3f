"""Summaries of many values, which neither gaps nor a few outliers disturb."""

import numpy as np

ENOUGH = 4096  # Values for a quantile.


def known(values: np.ndarray) -> np.ndarray:
    """Return the values that are not NaN, in one row."""
    return values[values == values]


def quantiles(values: np.ndarray, *shares: float) -> list[float]:
    """Return the levels that about these shares of the known values lie below; zeros if none is known."""
    ordered = np.sort(known(values.ravel()[:: values.size // ENOUGH | 1]))
    return [float(ordered[int(share * len(ordered))]) if len(ordered) else 0.0 for share in shares]


def middle(values: np.ndarray, power: float) -> float:
    """Return the mean of the middle half of the values, weighted by their `power`. Unlike a median it has no steps."""
    ordered = np.sort(values)
    reached = np.cumsum(ordered**power, dtype=np.float64)
    shares = np.clip(reached / reached[-1], 0.25, 0.75)
    return 2 * float((shares[0] - 0.25) * ordered[0] + ((shares[1:] - shares[:-1]) * ordered[1:]).sum())
