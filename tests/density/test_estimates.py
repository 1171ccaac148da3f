import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from skimage.color import rgb2luv

import tomato_seg as ts
from tomato_seg.density import pools
from tomato_seg.density.gaussian import exact_density
from tomato_seg.density.subsample import Sample
from tomato_seg.runtime.threads import Team


def brute_force(points, bandwidth, first=None):
    distances = cdist(points[:first], points) / bandwidth
    return (np.exp(-(distances**2) / 2) * (distances <= 3)).sum(axis=1)


@pytest.fixture(params=[False, True], ids=["anchors", "ann"])
def anchor_density(request):
    def estimate(points, bandwidth, team):
        colors = np.ascontiguousarray(points.T, np.float32)
        sample = Sample.of(colors, np.ones(len(points), bool), [0], [len(points)], 1)
        return sample.density(bandwidth, team, flann=request.param).at(colors, team)

    return estimate


def assert_close_in_log(estimate, exact):
    median, tail = np.quantile(np.abs(estimate - exact), [0.5, 0.99])
    assert median < 0.05
    assert tail < 0.2


@pytest.mark.parametrize("channels", [1, 3, 8])
def test_the_exact_density_is_the_truncated_sum(channels):
    points = np.random.default_rng(0).normal(size=(1500, channels)).round(1)
    np.testing.assert_allclose(exact_density(points, 0.41, Team(1)), brute_force(points, 0.41), rtol=1e-6)


def test_the_density_of_an_image_is_that_of_its_luv_colours(photo):
    crop = photo[30:70, 60:110]
    heights = ts.build_hierarchy(crop, sigma=0, density="exact", bandwidth=3).density
    assert np.quantile(np.abs(heights.ravel() - np.log(brute_force(rgb2luv(crop).reshape(-1, 3), 3))), 0.99) < 1e-3


@pytest.mark.parametrize("sigma", [0, None])
@pytest.mark.parametrize("grey", [False, True])
def test_approximations_follow_the_exact_density(any_photo, sigma, grey):
    image = any_photo[::2, ::2, 1] if grey else any_photo[::2, ::2]
    exact = ts.build_hierarchy(image, sigma=sigma, density="exact").density
    for density in ("lattice", "anchors", "ann"):
        assert_close_in_log(ts.build_hierarchy(image, sigma=sigma, density=density).density, exact)


def test_vivid_specks_in_a_dull_photograph_do_not_coarsen_the_lattice(photo):
    image = photo // 6 + 100
    image[:3, :3], image[-3:, :3] = (200, 60, 60), (60, 160, 60)
    tree = ts.build_hierarchy(image)
    assert tree.parameters["density"] == "lattice"
    assert_close_in_log(tree.density, ts.build_hierarchy(image, density="exact").density)


def test_the_lattice_resolves_the_few_levels_of_dull_grey(photo):
    image = photo[..., 1] // 6 + 100
    lattice, exact = (ts.build_hierarchy(image, sigma=0, density=name).density for name in ("lattice", "exact"))
    assert_close_in_log(lattice, exact)


def test_neighbour_search_works_in_many_channels(anchor_density):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 3)) @ rng.normal(size=(3, 12)) + rng.normal(0, 0.05, (3000, 12))
    assert_close_in_log(np.log(anchor_density(points, 0.5, Team(1))), np.log(brute_force(points, 0.5)))


def test_sampled_anchors_still_tell_dense_from_sparse(anchor_density):
    points = np.random.default_rng(0).normal(size=(6000, 40)) * 0.75 ** np.arange(40)
    assert np.corrcoef(np.log(anchor_density(points, 0.9, Team(1))), np.log(brute_force(points, 0.9)))[0, 1] > 0.9


def test_many_samples_in_many_channels_go_to_few_leaves_and_keep_their_density(anchor_density):
    rng = np.random.default_rng(0)
    means = rng.normal(0, 4, (12, 9))
    points = means[rng.choice(12, 40_000, p=np.arange(1, 13) / 78)] + rng.normal(0, 0.4, (40_000, 9))
    anchors, _, splits = pools.pool(points.astype(np.float32), len(points), Team(1))
    assert splits is not None
    assert len(anchors.centers) < 100
    estimate = anchor_density(points, 1, Team(3))
    assert_array_equal(estimate, anchor_density(points, 1, Team(1)))
    assert_close_in_log(np.log(estimate[:300]), np.log(brute_force(points, 1, 300)))


def test_a_wide_cloud_with_more_anchors_in_reach_than_are_searched_keeps_its_height(anchor_density):
    points = np.random.default_rng(0).normal(0, 1.2, (16_000, 4))
    errors = np.log(anchor_density(points, 1, Team(1))[:300] / brute_force(points, 1, 300))
    assert abs(np.median(errors)) < 0.05


def test_a_tree_parts_neighbouring_floats_and_ends_on_copies(anchor_density):
    values = np.float32([1e8, 1e8 + 8, 1e8 + 8])
    points = np.repeat(np.resize(values, 21_000)[:, None], 5, axis=1)
    np.testing.assert_allclose(anchor_density(points, 1, Team(1))[:2], [7000, 14_000], rtol=1e-4)


def test_the_exact_density_refuses_too_many_pairs_at_once():
    noise = np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8)
    with pytest.raises(ValueError, match=r'density="exact".*limit'):
        ts.segment(noise, density="exact", bandwidth=30)


def test_only_flann_needs_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    bands = np.random.default_rng(0).random((50, 50, 12))
    assert ts.build_hierarchy(bands).parameters["density"] == "anchors"
    assert ts.ToMATo(search="approximate").fit(bands.reshape(-1, 12)).n_clusters_ == 1
    with pytest.raises(ModuleNotFoundError, match=r"pip install.*\[opencv\]"):
        ts.segment(bands, density="ann")
