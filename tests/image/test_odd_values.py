"""One odd thing must not decide the whole image."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import tomato_seg as ts
from tests.reference import agreement, same_partition

both_methods = pytest.mark.parametrize("method", ["modes", "regions"])
FIELDS = np.kron(np.arange(9).reshape(3, 3), np.ones((60, 60), int))


def reflectance(bands=4, noise=0.01):
    rng = np.random.default_rng(0)
    means = np.stack([rng.permutation([0, 4, 8, 5, 1, 6, 2, 7, 3]) for _ in range(bands)], axis=1)
    return (0.1 + 0.05 * means)[FIELDS] + rng.normal(0, noise, (*FIELDS.shape, bands))


def radar():
    decibels = np.array([-22, -8, -15, -11, -19, -6, -16, -7, -13])[FIELDS]
    return 10 ** (decibels / 10) * np.random.default_rng(0).gamma(4.4, 1 / 4.4, FIELDS.shape)


def assert_alike(tree, expected, where):
    """The defaults stay, and so do the segments, but for a close decision that the odd pixels tip."""
    for name in {"bandwidth", "color_threshold"} & set(tree.parameters):
        np.testing.assert_allclose(tree.parameters[name], expected.parameters[name], rtol=0.1)
    assert agreement(tree.cut()[where], expected.cut()[where]) > 0.85


def picture(name, photo):
    return {
        "radar": radar,
        "bands": lambda: reflectance(6) * 1e4,
        "grey": lambda: photo[..., 1] + 500.0,
        "12-bit colour": lambda: photo * 16.0,
    }[name]()


@pytest.mark.parametrize(
    ("name", "method"),
    # On a photograph, any changed pixel can tip a merge of `regions`, so that method gets scenes with one right answer.
    [*product(["radar", "bands"], ["modes", "regions"]), ("grey", "modes"), ("12-bit colour", "modes")],
)
@pytest.mark.parametrize("factor", [15, 1e4])
@pytest.mark.parametrize("together", [False, True])
def test_a_few_bright_pixels_change_nothing_elsewhere(photo, name, factor, together, method):
    image = picture(name, photo)
    bright = np.zeros(image.shape[:2], bool)
    bright[np.s_[20:25, 30:35] if together else tuple(np.random.default_rng(1).integers(0, 130, (2, 40)))] = True
    expected = ts.build_hierarchy(image, method=method)
    image[bright] = factor * image.max()
    assert_alike(ts.build_hierarchy(image, method=method), expected, ~bright)


@both_methods
@pytest.mark.parametrize("name", ["radar", "bands", "grey", "12-bit colour"])
@pytest.mark.parametrize("fill", [-9999, -1, 0, 65535, -(2**31), 1e20])
@pytest.mark.parametrize("strip", [np.s_[:, :50], np.s_[-4:]], ids=["wide", "thin"])
def test_a_strip_of_any_fill_value_is_as_good_as_masked(photo, name, fill, strip, method):
    image = picture(name, photo)
    rest = np.ones(image.shape[:2], bool)
    rest[strip], image[strip] = False, fill
    tree, expected = ts.build_hierarchy(image, method=method), ts.build_hierarchy(image, method=method, mask=rest)
    assert_alike(tree, expected, rest)
    if method == "regions":
        assert agreement(tree.cut()[rest], expected.cut()[rest]) > 0.97
        assert tree.cut().all()


@both_methods
@pytest.mark.parametrize("fill", [0, 255, (0, 255, 0)])
def test_a_collar_around_an_eight_bit_picture_is_as_good_as_masked(photo, fill, method):
    image, rest = np.pad(photo, [(0, 40), (0, 0), (0, 0)]), np.pad(np.ones(photo.shape[:2], bool), [(0, 40), (0, 0)])
    image[~rest] = fill
    assert_alike(ts.build_hierarchy(image, method=method), ts.build_hierarchy(image, method=method, mask=rest), rest)


@both_methods
@pytest.mark.parametrize("radius", [20, 50, 75])
@pytest.mark.parametrize("flat_ground", [False, True])
def test_a_flat_area_beside_noise_is_a_segment(radius, flat_ground, method):
    disc = np.hypot(*np.indices((160, 160)) - 80) < radius
    image = np.where(disc == flat_ground, np.random.default_rng(0).normal(100, 3, disc.shape), 0)
    labels = ts.segment(image, method=method)
    assert agreement(labels, disc.astype(int)) > 0.98
    assert np.mean(labels == 0) < 0.03


@both_methods
def test_a_fill_value_in_one_band_changes_nothing_elsewhere(method):
    image = reflectance()
    image[:20, :, 2] = -9999
    assert agreement(ts.segment(image, method=method)[20:], FIELDS[20:]) > 0.97


@both_methods
@pytest.mark.parametrize("unit", [1e-3, 1e3, 1e6])
def test_the_unit_of_one_band_does_not_matter(unit, method):
    hills = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=FIELDS.shape), 20)
    image = np.dstack([reflectance(), 1000 + 50 * hills / hills.std()])
    labels = ts.segment(image, method=method)
    assert agreement(labels, FIELDS) > 0.9
    assert agreement(ts.segment(image * [1, 1, 1, 1, unit], method=method), labels) > 0.999


@both_methods
@pytest.mark.parametrize(("bands", "noisy"), [(1, 1), (4, 1), (2, 12)])
def test_bands_of_noise_do_not_take_over(bands, noisy, method):
    image = np.dstack([reflectance(bands, 0.003), np.random.default_rng(1).normal(1000, 50, (*FIELDS.shape, noisy))])
    assert agreement(ts.segment(image, method=method), FIELDS) > 0.97


def test_a_given_threshold_is_in_the_unit_of_the_data():
    image = np.kron([[[0, 0], [1, 0], [1, 1000]]], np.ones((20, 20, 1)))
    gates = [0.9, 1.1, 999, 1001, (0.9, 2000), (2, 999), (2, 2000)]
    counts = [ts.segment(image, color_threshold=gate, sigma=0, tau=np.inf).max() for gate in gates]
    assert counts == [3, 2, 2, 1, 2, 2, 1]


def test_the_reported_distances_are_per_band_and_repeat_the_result():
    image = reflectance() * [1, 1e3, 7, 1e-2]
    tree = ts.build_hierarchy(image)
    np.testing.assert_allclose(np.divide(tree.bandwidth, [1, 1e3, 7, 1e-2]), tree.bandwidth[0], rtol=0.1)
    assert_array_equal(ts.build_hierarchy(image, **tree.parameters).density, tree.density)
    assert ts.build_hierarchy(image, bandwidth=2 * tree.bandwidth).bandwidth == tuple(np.multiply(2, tree.bandwidth))
    for options, cause in [
        ({"bandwidth": (1, 2)}, "each of the 4"),
        ({"bandwidth": tree.bandwidth, "color_threshold": 1}, "same ratio"),
        ({"color_threshold": (1, 1, 1, 0)}, "above 0"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ts.segment(image, **options)


@pytest.mark.parametrize("fourth", ["stain", "saturated stain", "empty", "0 or 1"])
def test_a_sparse_fourth_channel_is_data(photo, fourth):
    spots = (photo[..., 2] > 200) * photo[..., 1].astype(int)
    values = {"stain": spots, "saturated stain": np.minimum(spots + 15 * (spots > 0), 255), "empty": 0 * spots}
    image = np.dstack([photo, values.get(fourth, spots > 0)]).astype(np.uint8)
    assert ts.segment(image, method="regions").all()


def test_a_small_cut_out_with_a_soft_edge_has_alpha(photo):
    alpha = np.clip(22 - np.hypot(*np.indices(photo.shape[:2]) - 60), 0, 2) / 2
    assert_array_equal(ts.segment(np.dstack([photo / 255, alpha]), method="regions") > 0, alpha > 0)


@pytest.mark.parametrize("blur", [1, 1.5, 2, 3])
@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("colors", [(40, 200), ((30, 120, 200), (210, 60, 50))])
@pytest.mark.parametrize("power", [2, 30], ids=["disc", "square"])
def test_a_blurred_shape_has_no_rings(blur, noise, colors, power):
    shape = np.linalg.norm(np.indices((200, 200)) - 100.0, power, axis=0) < 60
    image = ndimage.gaussian_filter(np.array(colors, float)[shape.astype(int)], blur, axes=(0, 1))
    labels = ts.segment(np.random.default_rng(0).normal(image, noise).round().astype(np.uint8))
    assert labels.max() == 2
    assert np.mean(labels == 0) < 0.01  # A ring one pixel wide.
    assert np.mean((labels == labels[100, 100]) != shape) < 0.02


def wedge(steps, width):
    return np.linspace(0, 255, steps).round().repeat(width)[None].repeat(40, 0).astype(np.uint8)


@pytest.mark.parametrize(("steps", "width"), [(8, 30), (21, 12), (32, 8), (64, 30), (64, 4), (100, 10)])
def test_each_step_of_a_wedge_is_a_segment(steps, width):
    for image in (wedge(steps, width), wedge(steps, width).T / 255):
        assert same_partition(ts.segment(image), image)


@pytest.mark.parametrize("steps", [16, 50])
def test_so_is_each_step_of_a_wedge_whose_steps_grow(steps):
    assert same_partition(ts.segment((wedge(steps, 12) / 255) ** 2.2), wedge(steps, 12))


def test_a_wedge_in_rgb_has_its_steps_and_a_smooth_ramp_has_none():
    assert same_partition(ts.segment(np.dstack([wedge(32, 10)] * 3)), wedge(32, 10))
    for ramp in (wedge(256, 6), wedge(256, 6) / 255, wedge(256, 4) // 3, np.dstack([wedge(256, 6)] * 3)):
        assert ts.segment(ramp).max() == 1


def test_a_grey_photograph_keeps_most_of_its_pixels(any_photo):
    assert np.mean(ts.segment(any_photo[..., 1]) == 0) < 0.12


@both_methods
@pytest.mark.parametrize("name", ["radar", "bands", "12-bit colour", "wedge", "blurred"])
def test_tiles_give_the_same_labels(photo, name, method):
    if name in ("wedge", "blurred"):
        image = wedge(64, 6).T if name == "wedge" else ndimage.gaussian_filter(FIELDS * 7 % 9 * 1.0, 3)
    else:
        image = picture(name, photo)
        image[:, :30], image[70, 90] = -9999, 1e6
    assert_array_equal(ts.segment_tiled(image, method=method, tile_size=(59, 64)), ts.segment(image, method=method))


def test_a_channel_without_values_is_named_as_the_cause_of_empty_labels():
    bands = np.random.default_rng(0).random((20, 30, 5))
    bands[..., 3] = np.nan
    with pytest.warns(UserWarning, match="NaN in channel 3; leave"):
        assert not ts.segment(bands).any()
