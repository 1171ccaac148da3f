"""`segment_tiled` against `segment`, label for label."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import tomato_seg as ts
from tomato_seg import segment_tiled
from tomato_seg.files.windows import Windows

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
@example(1200)  # One pixel wide.
def test_labels_are_identical_for_any_tiling(seed):
    image, tile_size, options = scene(seed)
    if seed % 3 == 0:  # As from a file whose chunks end where the tiles do.
        image = Windows(image.shape, image.dtype, image.__getitem__, (*tile_size, 1))
    assert_identical(image, tile_size, **options)


@pytest.mark.parametrize("small", ["discard", "merge"])
@pytest.mark.parametrize("connected", [False, True])
def test_a_photograph_is_identical(any_photo, small, connected):
    assert assert_identical(any_photo, (131, 200), small=small, connected=connected).max() > 10


def blobs(shape, seed=0):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 4)
    return (1000 + 400 * np.tanh(3 * (field / field.std() - 0.6)) + rng.normal(0, 20, shape)).astype(np.uint16)


@pytest.mark.parametrize(
    ("shape", "tile_size", "options"),
    [
        ((300, 340), (97, 130), {}),
        ((300, 340), 128, {"dark_objects": False, "small": "merge", "connected": True}),
        ((300, 340), 111, {"foreground": blobs((300, 340)) > 1000}),
        ((300, 340), 111, {"mask": blobs((300, 340)) > 1000}),
        ((1100, 1200), 500, {"height": "intensity"}),
        ((40, 70, 80), (25, 31, 50), {"channel_axis": None, "spacing": (2, 1, 1)}),
    ],
)
def test_peaks_are_identical(shape, tile_size, options):
    assert assert_identical(blobs(shape), tile_size, method="peaks", **options).max() > 5


@pytest.mark.parametrize("options", [{}, {"n_segments": 40}, {"n_segments": 1500}, {"tau": 0.2, "min_size": 5000}])
def test_regions_are_identical(photo, options):
    image = ndimage.zoom(photo, (6, 6, 1), order=1)
    mask = np.ones(image.shape[:2], bool)
    mask[200:330, 250:700] = False
    mask[290:310, 410:425] = mask[250, 300] = True  # Islands, one of them in four tiles.
    assert assert_identical(image, (301, 417), method="regions", mask=mask, **options).max() > 2


def test_regions_are_identical_in_a_volume_and_in_an_image_that_needs_no_reducing(photo):
    assert assert_identical(photo, 50, method="regions").max() > 2
    assert assert_identical(blobs((130, 150, 160)), 70, method="regions", channel_axis=None, n_segments=9).max() == 9


@pytest.mark.parametrize(
    "options", [{}, {"density": "anchors"}, {"density": "ann"}, {"method": "regions"}, {"method": "peaks"}]
)
def test_a_fully_masked_image_gives_zeros(options):
    image = np.full((700, 800), np.nan, np.float32)
    assert not assert_identical(image, 300, **options).any()
