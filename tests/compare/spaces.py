"""Random spaces and drawn shapes."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.distance import squareform

from tomato_seg.compare import MetricSpace

seeds = st.integers(0, 10**6)


def random_space(rng, most=12):
    """Points in space, points of a lattice (with ties and repeats), or a metric that fits in no Euclidean space."""
    count = int(rng.integers(1, most + 1))
    weights = rng.uniform(0.1, 1, count) if rng.random() < 0.5 else None
    match rng.integers(3):
        case 0:
            return MetricSpace.from_points(rng.normal(size=(count, rng.integers(1, 4))), weights)
        case 1:
            return MetricSpace.from_points(rng.integers(0, 3, (count, 2)), weights)
    return MetricSpace(squareform(1 + rng.random(count * (count - 1) // 2)), weights)


def random_pair(seed, most=12):
    rng = np.random.default_rng(seed)
    return random_space(rng, most), random_space(rng, most)


def cloud_and_copy(seed):
    """A cloud, a ring or a grid, and the same turned, moved and reordered."""
    rng = np.random.default_rng(seed)
    points = [rng.normal(size=(30, 2)), circle(20), np.indices((4, 6)).reshape(2, -1).T][seed % 3]
    order, turn = rng.permutation(len(points)), np.linalg.qr(rng.normal(size=(2, 2)))[0]
    return MetricSpace.from_points(points), MetricSpace.from_points(points[order] @ turn + 5)


def circle(count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.c_[np.cos(angles), np.sin(angles)]


def worm(angle, length=60, half_width=2.5, size=80):
    """A mask of a band whose middle line is an arc through `angle`."""
    arc = np.cumsum(np.exp(1j * np.linspace(0, angle, 4 * length))) / 4
    rows, columns = np.indices((size, size)) - size / 2
    return np.abs((columns + 1j * rows)[..., None] - (arc - arc.mean())).min(axis=-1) < half_width
