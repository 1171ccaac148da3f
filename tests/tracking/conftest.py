import numpy as np
import pytest


@pytest.fixture(scope="session")
def draw():
    """A function from {name: (center, radius)} for each time point to shuffled labels, and the true names as labels."""

    def draw(frames, shape=(160, 200), spacing=None):
        rng, grid = np.random.default_rng(0), np.moveaxis(np.indices(shape), 0, -1) * (spacing or 1)
        truth = np.zeros((len(frames), *shape), np.int32)
        for time, cells in enumerate(frames):
            for name, (center, radius) in cells.items():
                truth[time][(((grid - center) / radius) ** 2).sum(axis=-1) <= 1] = name
        return np.stack([np.append(0, rng.permutation(truth.max()) + 1)[frame] for frame in truth]), truth

    return draw
