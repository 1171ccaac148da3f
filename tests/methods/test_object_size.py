import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import label as connected

import tomato_seg as ts
from scripts.farmland import covering, farmland
from tomato_seg.methods.regions.sized import plan


def segment(image, size=16, **options):
    return ts.segment(image, method="regions", object_size=size, **options)


def build(image, size=16, **options):
    return ts.build_hierarchy(image, method="regions", object_size=size, **options)


def mean_width(labels):
    return (labels.size / labels.max()) ** (1 / labels.ndim)


def texture(shape, seed=0):
    """Structure at every scale, and alike everywhere."""
    rng = np.random.default_rng(seed)
    octaves = (ndimage.gaussian_filter(rng.normal(size=shape), sigma) for sigma in (1, 2, 4, 8))
    return sum(octave / octave.std() for octave in octaves)


@pytest.fixture(scope="module")
def land():
    return farmland(320)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_PIXELS", {1: 32, 2: 32**2, 3: 16**3})


def test_fields_are_found_and_the_water_stays_whole(land):
    image, fields = land
    labels = segment(image)
    assert covering(fields, labels) > 0.9
    on_water = np.bincount(labels[fields == 0])
    assert on_water.max() > 0.95 * on_water.sum()


@pytest.mark.parametrize("size", [8, 16, 32])
def test_segments_are_about_as_wide_as_asked(any_photo, size):
    assert size / 1.6 < mean_width(segment(any_photo, size)) < size * 1.6


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1)])
def test_the_width_in_a_volume_follows_the_spacing(spacing):
    labels = segment(texture((60, 60, 60))[:: spacing[0]], 9, spacing=spacing, channel_axis=None)
    assert 9 / 1.5 < mean_width(labels.repeat(spacing[0], axis=0)) < 9 * 1.5


@pytest.mark.parametrize("noise", [0, 3])
def test_a_small_distinct_thing_survives_on_a_ground_that_stays_whole(noise, small_blocks):
    image, expected = np.random.default_rng(0).normal(100, noise, (150, 150)), np.zeros((150, 150), bool)
    expected[62:65, 95:98] = True
    labels = segment(image + 30 * expected, 24)
    assert labels.max() == 2
    np.testing.assert_array_equal(labels == labels[63, 96], expected)


def test_the_extent_does_not_matter(land):
    image = land[0]
    alone, rng = segment(image), np.random.default_rng(0)
    mosaic = np.pad(image, [(320, 320), (320, 320), (0, 0)], "symmetric")
    assert covering(alone, segment(mosaic)[320:640, 320:640]) > 0.9
    for other in (rng.normal(300, 20, (320, 900, image.shape[2])), 3.0 * image):
        assert covering(alone, segment(np.hstack([image, other]))[:, :320]) > 0.9


@pytest.mark.parametrize("tau", [0, 0.3, 0.5])
def test_borders_are_no_more_frequent_between_blocks(tau, small_blocks):
    labels = build(texture((640, 640))).cut(tau=tau)
    for turned in (labels, labels.T):
        shares = (turned[1:] != turned[:-1]).mean(axis=1)
        assert shares[31::32].mean() == pytest.approx(shares.mean(), rel=0.07)


def test_blocks_hardly_change_the_result(land, monkeypatch):
    whole = segment(land[0])
    monkeypatch.setattr(plan, "BLOCK_PIXELS", {2: 64**2})
    assert covering(whole, segment(land[0])) > 0.97


def test_cuts_are_nested_and_connected_and_reach_any_count(land):
    tree = build(land[0])
    cuts = [tree.cut(tau=tau) for tau in (0.2, 0.5, 0.7, 0.9)]
    for fine, coarse in pairwise(cuts):
        assert len(np.unique(fine * 10_000 + coarse)) == fine.max() > coarse.max()
    assert all(connected(labels, connectivity=1).max() == labels.max() for labels in cuts)
    assert [tree.cut(n_segments=count).max() for count in (1, 77, 600)] == [1, 77, 600]
    assert segment(land[0], n_segments=5000).max() == 5000
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(tree)).cut(), cuts[1])
    np.testing.assert_array_equal(ts.segment(land[0], **tree.parameters), cuts[1])
    is_border = (cuts[2][1:] != cuts[2][:-1]).any(axis=1)
    assert (tree.boundary_strength()[1:][is_border].max(axis=1) >= 0.7).all()
    assert tree.density.shape == land[1].shape


@pytest.mark.parametrize("change", [np.int32, np.float32, lambda x: x * 2.0**-80, lambda x: x * 2.0**80])
def test_the_type_and_the_unit_of_the_values_do_not_matter(land, change):
    np.testing.assert_array_equal(segment(change(land[0])), segment(land[0]))


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_unit_of_one_band_does_not_matter(land, unit):
    image = land[0].astype(float)
    image[..., 0] *= unit
    assert covering(segment(land[0]), segment(image)) > 0.99


def test_bands_of_noise_do_not_take_over(land):
    noise = np.random.default_rng(0).normal(0, 1e4, (*land[1].shape, 2))
    assert covering(land[1], segment(np.dstack([land[0], noise]))) > 0.9


@pytest.mark.parametrize("value", [-9999, 65535, 1e7])
@pytest.mark.parametrize(
    "odd", [np.s_[:, :30], np.s_[50:55, 50:55], np.s_[::47, ::53]], ids=["strip", "spot", "specks"]
)
def test_stray_values_change_nothing_elsewhere(land, value, odd):
    image, rest = land[0].astype(float), np.ones(land[1].shape, bool)
    image[odd], rest[odd] = value, False
    assert covering(segment(land[0], mask=rest)[rest], segment(image)[rest]) > 0.97


def test_a_large_offset_costs_no_precision(land):
    assert covering(segment(land[0]), segment(land[0] + 1e12)) > 0.99


def test_smoothing_finds_fields_in_speckle(land):
    image = land[0][..., 3] * np.random.default_rng(0).gamma(16, 1 / 16, land[1].shape)
    assert covering(land[1], segment(image, sigma=1)) > covering(land[1], segment(image)) > 0.3


@settings(max_examples=25)
@given(st.data())
def test_tiles_and_threads_give_the_same_labels_and_masked_values_do_not_count(data):
    shape = data.draw(st.sampled_from([(1, 1), (1, 70), (50, 75), (3, 20, 40), (20, 20, 20)]))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    image = np.stack([texture((*shape, 2), seed)[..., 0] for seed in range(data.draw(st.sampled_from([1, 2])))], -1)
    image = image.round(data.draw(st.sampled_from([0, 3])))
    mask = rng.random(shape) < data.draw(st.sampled_from([0, 0.8, 1]))
    options = {"method": "regions", "mask": mask, "channel_axis": -1, "min_size": 1}
    options |= {"object_size": data.draw(st.sampled_from([1, 6, 500])), "sigma": data.draw(st.sampled_from([0, 1.2]))}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "BLOCK_PIXELS", {2: 32**2, 3: 16**3})
        labels = ts.segment(image, workers=1, **options)
        image[~mask] = np.nan
        np.testing.assert_array_equal(ts.segment(image, workers=3, **options), labels)
        tiled = ts.segment_tiled(image, tile_size=data.draw(st.sampled_from([13, 64])), **options)
        np.testing.assert_array_equal(tiled.compute(), labels)
    np.testing.assert_array_equal(labels > 0, mask)
    assert connected(labels, connectivity=1).max() == labels.max()


@pytest.mark.parametrize("method", ["regions", "peaks"])
@pytest.mark.parametrize(
    ("length", "spacing", "unit"),
    [("160m", 10, "m"), ("0.16 km", 10, "m"), ("12um", 0.75, "µm"), ("12µm", 750, "nm"), ("4.8768m", 1, "ft")],
)
def test_a_length_becomes_pixels_of_the_finest_axis(method, length, spacing, unit):
    picture = ts.Picture(texture((64, 64)), spacing=(2 * spacing, spacing), unit=unit, channel_axis=None)
    tree = ts.build_hierarchy(picture, method=method, object_size=length)
    assert tree.parameters["object_size"] == 16
    tiled = ts.segment_tiled(picture, method=method, object_size=length, tile_size=40)
    np.testing.assert_array_equal(tiled.compute(), tree.cut())


@pytest.mark.parametrize(
    ("size", "facts", "cause"),
    [
        ("160m", {}, "does not say how large its pixels are"),
        ("160m", {"spacing": (10, 10)}, "in which unit"),
        ("12um", {"spacing": (10, 10), "unit": "m"}, "less than a pixel of 10 m"),
        ("3 miles", {}, "a length in km, m"),
        ("0m", {}, "above 0"),
        (0.5, {}, "at least 1"),
    ],
)
def test_a_size_that_cannot_be_used_says_why(size, facts, cause):
    with pytest.raises(ValueError, match=cause):
        segment(ts.Picture(np.eye(9), **facts), size)


def test_more_objects_than_memory_can_hold_are_refused_at_once():
    with pytest.raises(MemoryError, match="raise object_size"):
        ts.segment_tiled(np.broadcast_to(np.uint8(0), (400_000, 400_000)), method="regions", object_size=4)
