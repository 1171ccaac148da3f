import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import draw
from skimage.measure import label
from skimage.segmentation import find_boundaries

import tomato_seg as ts
from tests.reference import agreement, same_partition
from tomato_seg.image.regions import working


def regions(image, **options):
    return ts.segment(image, method="regions", **options)


def assert_connected(labels, count):
    assert labels.max() == len(np.unique(labels[labels > 0])) == label(labels, connectivity=1).max() == count


def is_nested(fine, coarse):
    return np.unique(np.stack([fine.ravel(), coarse.ravel()]), axis=1).shape[1] == len(np.unique(fine))


def shapes(scale=1):
    truth = np.zeros((200 * scale, 260 * scale), int)
    truth[draw.disk((60 * scale, 60 * scale), 40 * scale)] = 1
    truth[120 * scale + 1 : 180 * scale, 30 * scale : 120 * scale + 1] = 2
    truth[draw.ellipse(100 * scale, 190 * scale, 70 * scale, 30 * scale, rotation=0.3)] = 3
    return np.array([(230, 230, 220), (200, 40, 40), (40, 150, 60), (30, 40, 160)], np.uint8)[truth], truth


@pytest.fixture(scope="module", params=[1, 5], ids=["own size", "reduced"])
def tree(photo, request):
    size = (photo.shape[1] * request.param, photo.shape[0] * request.param)
    return ts.build_hierarchy(np.asarray(Image.fromarray(photo).resize(size)), method="regions")


@pytest.mark.parametrize("min_size", [None, 400])
def test_cuts_are_exact_nested_connected_and_complete(tree, min_size):
    cuts = [tree.cut(n_segments=count, min_size=min_size) for count in (20, 9, 2, 1)]
    for count, labels in zip((20, 9, 2, 1), cuts, strict=True):
        assert_connected(labels, count)
        assert labels.min() == 1
        assert np.bincount(labels.ravel())[1:].min() >= (min_size or tree.default_min_size)
    assert all(is_nested(*pair) for pair in pairwise(cuts))
    assert is_nested(tree.cut(tau=0.1, min_size=min_size), tree.cut(tau=0.3, min_size=min_size))


def test_levels_count_the_segments(tree):
    assert tree.diagram is None
    assert tree.peaks is None
    assert tree.density.shape == tree.basins.shape
    for tau in (0, 0.05, 0.4, 2):
        assert tree.cut(tau=tau).max() == 1 + np.count_nonzero(tree.levels >= tau)


def test_boundary_strength_holds_every_cut(tree):
    strength = pickle.loads(pickle.dumps(tree)).boundary_strength()
    for tau in (tree.levels[0], tree.levels[-30], 0.3, tree.levels[-1]):
        assert np.array_equal(strength >= tau, find_boundaries(tree.cut(tau=tau), mode="thick"))


@pytest.mark.parametrize("scale", [1, 2, 6])
def test_flat_shapes_are_found_to_the_pixel_at_any_size(scale):
    image, truth = shapes(scale)
    assert agreement(regions(image), truth) > 0.9998
    assert regions(image).max() == 4


def test_halves_are_two_regions_and_a_flat_or_noisy_field_is_one():
    halves = np.kron([[0, 255]], np.ones((60, 50), int))
    assert same_partition(regions(halves), halves)
    assert regions(np.zeros((60, 60, 3))).max() == 1
    assert regions(np.random.default_rng(0).normal(0.5, 0.05, (200, 200, 3))).max() == 1


def test_small_and_faint_flat_shapes_are_kept():
    image = np.full((1000, 1000, 3), 255, np.uint8)
    image[100:130, 100:130], image[500:560, 300:360] = (255, 0, 0), 0
    assert regions(image).max() == 3
    _, truth = shapes()
    inner = ~find_boundaries(truth)  # A faint edge may be placed a pixel off.
    assert same_partition(regions(np.array([50, 75, 255, 25], np.uint8)[truth])[inner], truth[inner])


@pytest.mark.parametrize("softness", [1, 2, 3])
def test_soft_edged_shapes_are_kept(softness):
    image, truth = shapes(2)
    assert agreement(regions(gaussian_filter(image, (softness, softness, 0))), truth) > 0.95
    disc = 255.0 * (truth != 1)
    assert agreement(regions(gaussian_filter(disc, softness)), (truth == 1).astype(int)) > 0.97


def test_a_narrow_numpy_integer_is_a_count(photo):
    assert regions(photo, max_segments=np.uint8(200), n_segments=np.uint8(200)).max() == 200


def test_textures_of_one_mean_colour_are_told_apart():
    truth = np.kron([[0, 1]], np.ones((200, 150), int))
    image = np.random.default_rng(0).normal(0, np.array([2, 30])[truth])
    assert agreement(regions(image, n_segments=2), truth) > 0.97


def test_many_bands_and_volumes():
    rng = np.random.default_rng(0)
    _, truth = shapes()
    bands = rng.random((4, 13))[truth] + rng.normal(0, 0.05, (*truth.shape, 13))
    assert agreement(regions(bands), truth) > 0.99
    z, y, x = np.ogrid[-24:24:2, -24:24, -24:24]
    ball = (z**2 + y**2 + x**2 < 16**2).astype(int)
    assert agreement(regions(ball + rng.normal(0, 0.1, ball.shape), channel_axis=None, spacing=(2, 1, 1)), ball) > 0.99


def test_enlarging_a_photograph_changes_little(any_photo):
    large = np.asarray(Image.fromarray(any_photo).resize((3 * any_photo.shape[1], 3 * any_photo.shape[0])))
    assert 0.5 < regions(large).max() / regions(any_photo).max() < 2


@pytest.mark.parametrize("kind", ["photo", "flat", "large flat"])
def test_superpixels_reach_one_per_hundred_pixels(photo, kind):
    image = {"photo": photo, "flat": np.zeros((150, 170)), "large flat": np.zeros((700, 900))}[kind]
    for count in (3, 200, image.shape[0] * image.shape[1] // 100):
        assert_connected(regions(image, n_segments=count), count)


@given(
    st.integers(0, 10**6),
    st.sampled_from([(1, 1), (1, 150), (150, 1), (3, 5), (70, 97), (66, 2, 70), (5, 6, 7), (200,)]),
    st.sampled_from([0.3, 0.7, 1]),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore:n_segments")
def test_any_shape_and_mask_gives_whole_connected_segments(seed, shape, share, reduce):
    rng = np.random.default_rng(seed)
    image, mask = rng.random(shape), rng.random(shape) < share
    with pytest.MonkeyPatch.context() as patch:
        if reduce:
            patch.setattr(working, "WORKING_PIXELS", dict.fromkeys((1, 2, 3), 20))
        tree = ts.build_hierarchy(image, method="regions", mask=mask, channel_axis=None)
    for options in ({"tau": 0}, {"tau": 0.05}, {"n_segments": 1}):
        labels = tree.cut(**options)
        assert np.array_equal(labels > 0, mask)
        assert_connected(labels, labels.max())
    assert labels.max() == label(mask, connectivity=1).max()


def test_regions_never_depend_on_the_thread_count(any_photo):
    image = np.tile(any_photo, (2, 2, 1))
    assert np.array_equal(regions(image, workers=1), regions(image, workers=3))


@pytest.mark.parametrize(
    "options", [{"bandwidth": 2}, {"density": "ann"}, {"small": "discard"}, {"min_height": 1}, {"tau": "gap"}], ids=str
)
def test_options_that_mean_nothing_here_are_refused(photo, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        regions(photo, **options)
