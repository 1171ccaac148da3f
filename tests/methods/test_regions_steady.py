import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import tomato_seg as ts
from tests.methods.test_regions import assert_connected, regions, shapes
from tomato_seg.methods.regions import build
from tomato_seg.methods.regions.hierarchy import _stays


def covering(labels, other):
    """Return the mean, over pixels, of the best intersection over union that their segment has."""
    both = np.zeros((labels.max(), other.max()))
    np.add.at(both, (labels - 1, other - 1), 1 / labels.size)
    return (both / (both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both + 1e-12)).max(axis=1) @ both.sum(axis=1)


@pytest.mark.parametrize("change", [np.s_[1:, 1:], np.s_[:, ::-1]], ids=["crop", "mirror"])
def test_a_crop_or_a_mirror_changes_little(change):
    photos = data.coffee()[:320, :480], data.chelsea(), data.astronaut()[:320, :480], data.camera()[:320, :480]
    assert np.mean([covering(regions(photo)[change], regions(photo[change])) for photo in photos]) > 0.88


@pytest.mark.parametrize("size", [(800, 600), (1280, 720)])
def test_the_panels_of_a_screenshot_are_straight_and_hold_their_text(size):
    truth = np.ones(size[::-1], int)
    truth[:, :251], truth[:61] = 2, 3
    screen = Image.fromarray(np.uint8([(0, 0, 0), (250, 250, 250), (205, 215, 225), (40, 60, 110)])[truth])
    for corner in ((20, 90), (280, 90), (560, 90)):
        ImageDraw.Draw(screen).text(
            corner, "the quick brown fox jumps\n" * 16, (30, 30, 30), ImageFont.load_default(12)
        )
    labels = regions(np.asarray(screen))
    assert labels.max() == 3
    assert covering(truth, labels) > 0.999


@pytest.mark.parametrize("count", [5, 150, 300, 2000])
def test_a_single_cut_is_that_of_the_whole_tree(any_photo, count):
    tree = ts.build_hierarchy(any_photo, method="regions", max_segments=count)
    assert np.array_equal(regions(any_photo, n_segments=count, max_segments=count), tree.cut(n_segments=count))


@pytest.mark.parametrize("short", [0.7, 1])
def test_stopping_early_for_one_cut_changes_nothing(photo, monkeypatch, short):
    """At full size some superpixels fall to pieces, so stopping at the very count is too early."""
    monkeypatch.setattr(build, "SHORT", short)
    large = np.random.default_rng(0).normal(photo.repeat(5, 0).repeat(5, 1), 20).clip(0, 255).astype(np.uint8)
    assert np.array_equal(
        regions(large, n_segments=900), ts.build_hierarchy(large, method="regions").cut(n_segments=900)
    )


@pytest.mark.parametrize("noise", [0, 1])
def test_compact_superpixels_of_a_flat_sky_are_even_cells(noise):
    sky = np.random.default_rng(0).normal((120, 160, 220), noise, (300, 400, 3)).round().astype(np.uint8)
    labels = regions(sky, n_segments=300, compactness=0.5)
    assert_connected(labels, 300)
    assert covering(np.kron(np.arange(1, 301).reshape(15, 20), np.ones((20, 20), int)), labels) > 0.9


def test_compactness_shortens_borders_and_keeps_clear_edges(photo):
    cuts = [regions(photo, n_segments=100, compactness=value) for value in (0, 0.3, 1)]
    loose, middle, tight = (sum(np.count_nonzero(np.diff(cut, axis=axis)) for axis in (0, 1)) for cut in cuts)
    assert loose > middle > tight
    image, truth = shapes()
    labels = regions(image, n_segments=100, compactness=0.5)
    assert sum(np.bincount(truth[labels == own]).max() for own in range(1, 101)) > 0.99 * truth.size


@pytest.mark.parametrize("options", [{"compactness": 1.5}, {"compactness": -1}, {"compactness": 1, "object_size": 9}])
def test_a_wrong_compactness_is_refused(photo, options):
    with pytest.raises(ValueError, match="compactness"):
        regions(photo, **options)


@pytest.mark.parametrize("options", [{}, {"object_size": 60}], ids=str)
def test_confidence_is_full_for_plain_shapes_and_none_under_a_mask(options):
    image, truth = shapes()
    mask = np.indices(truth.shape)[1] > 10
    shares = ts.confidence(image, method="regions", mask=mask, **options)
    assert shares.dtype == np.float32
    assert np.array_equal(shares, mask)


def test_confidence_falls_with_noise_and_repeats_with_its_seed(photo):
    tree = ts.build_hierarchy(photo, method="regions")
    calm, shaken = (ts.hierarchy_confidence(tree, noise=noise) for noise in (0, 0.4))
    assert 0 < shaken.mean() < calm.mean() < 1
    assert np.array_equal(shaken, ts.hierarchy_confidence(tree, noise=0.4))


def test_only_the_largest_part_of_a_split_or_a_merge_keeps_its_segment():
    labels, rerun, sizes = np.array([[1, 1, 1, 2, 3, 0], [1, 1, 2, 3, 3, 0], [2, 2, 3, 1, 5, 9]])
    assert _stays(labels, rerun, sizes).tolist() == [True, True, False, False, True, False]
