import numpy as np
import pytest


@pytest.fixture
def rgb():
    """Noise, so that any flip, swap or shift shows."""
    return np.random.default_rng(0).integers(1, 256, (20, 30, 3), dtype=np.uint8)
