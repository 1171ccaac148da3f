import numpy as np
import pytest
from scipy import ndimage

from tomato_seg.outlines import blocks


@pytest.fixture(scope="session")
def patches():
    """Labels with gaps, holes, islands in holes, several parts, and corners that touch."""
    rng = np.random.default_rng(0)
    labels = ndimage.gaussian_filter(rng.random((6, 70, 90)), (0, 4, 4)).argmax(axis=0).astype(np.int32)
    labels[rng.random(labels.shape) < 0.01] = 9
    for inset, label in enumerate([7, 0, 7, 8, 7]):
        labels[20 + 2 * inset : 44 - 2 * inset, 30 + 2 * inset : 54 - 2 * inset] = label
    labels[50:60, 5:15] = 12
    labels.flags.writeable = False
    return labels


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 16)
    monkeypatch.setattr(blocks, "BATCH", 200)
