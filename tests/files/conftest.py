import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tomato_seg as ts


@pytest.fixture
def rgb():
    """Noise, so that any flip, swap or shift shows."""
    return np.random.default_rng(0).integers(1, 256, (20, 30, 3), dtype=np.uint8)


@pytest.fixture
def read():
    """A function that reads a file, and checks that windows of it give the same in another process."""

    def read_both_ways(path, **options):
        whole, lazy = ts.read_image(path, **options), ts.read_lazily(path, **options)
        window = tuple(slice(length // 3, None) for length in whole.shape)
        part = pickle.loads(pickle.dumps(lazy.data))[window]
        assert_array_equal(np.ma.getdata(part), whole.data[window], strict=True)
        assert (lazy.spacing, lazy.channel_names) == (whole.spacing, whole.channel_names)
        return whole

    return read_both_ways


@pytest.fixture
def assert_cuts_are_refused():
    """A function that cuts a file off at several places."""

    def check(path, shares=(0.05, 0.5, 0.95)):
        content = path.read_bytes()
        for share in shares:
            path.write_bytes(content[: int(share * len(content))])
            with pytest.raises(ValueError, match=r"truncated or damaged|not an image"):
                np.asarray(ts.read_image(path, scene=0).data)

    return check
