"""`segment_tiled` against `segment`, label for label."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import tomato_seg as ts
from tomato_seg.tiled import segment_tiled

pytestmark = pytest.mark.filterwarnings("ignore:every cluster was discarded")


def assert_identical(image, tile_size, **options):
    expected = ts.segment(image, **options)
    lazy = segment_tiled(image, tile_size=tile_size, workers=1, **options)
    assert lazy.dtype == np.int32
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), expected)
    return expected


def scene(seed):
    """A small image, rough or smooth and often full of ties, with a tile size and options."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, *[(40, 2), (12, 3)][rng.integers(2)]))
    image = ndimage.gaussian_filter(
        rng.random((*shape, rng.integers(1, 4))), [rng.choice([0, 1, 2])] * len(shape) + [0]
    )
    image = (image - image.min()) / (np.ptp(image) or 1)
    levels = rng.choice([2, 4, 255])
    image = (np.rint(image * levels) * (255 // levels)).astype(np.uint8)
    choices = {
        "tau": [None, 0, 0.05, 0.3, 2, np.inf],
        "min_size": [1, 3, 10, 40],
        "small": ["discard", "merge"],
        "connected": [False, True],
        "window": [None, None, 3, 7],
        "sigma": [None, 0, 2],
        "color_threshold": [None, 30, np.inf],
        "mask": [None, None, rng.random(shape) < 0.8],
        "density": ["auto", "auto", rng.integers(0, 6, shape), rng.random(shape) * 3],
        "min_height": [None, None, None, 1.5],
        "log_density": [True, True, True, False],
    }
    options = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    tile_size = [int(rng.integers(-(-side // (8 - 2 * len(shape) + 1)), side + 1) // 1.5 + 1) for side in shape]
    return image, tile_size, options | {"channel_axis": -1}


@settings(max_examples=120)
@given(st.integers(0, 2**32))
def test_labels_are_identical_for_any_tiling(seed):
    image, tile_size, options = scene(seed)
    assert_identical(image, tile_size, **options)


@pytest.mark.parametrize("small", ["discard", "merge"])
@pytest.mark.parametrize("connected", [False, True])
def test_a_photograph_is_identical(any_photo, small, connected):
    assert assert_identical(any_photo, (131, 200), small=small, connected=connected).max() > 10
