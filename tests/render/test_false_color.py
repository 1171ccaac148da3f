import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.color import deltaE_cie76, rgb2lab

import tomato_seg as ts


def least_difference(labels, reach=1):
    """Return the lowest CIE 1976 difference between segments that come within `reach` along an axis."""
    lab = rgb2lab(ts.false_color(labels))
    least = np.inf
    for axis in range(labels.ndim):
        ids, colors = np.moveaxis(labels, axis, 0), np.moveaxis(lab, axis, 0)
        for step in range(1, reach + 1):
            differ = (ids[step:] != ids[:-step]) & (ids[step:] > 0) & (ids[:-step] > 0)
            least = deltaE_cie76(colors[step:][differ], colors[:-step][differ]).min(initial=least)
    return least


def cells(shape, count):
    seeds = np.zeros(shape, np.int32)
    seeds.flat[np.random.default_rng(0).choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    return seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True))]


@pytest.mark.parametrize(("shape", "count"), [((300, 300), 3000), ((40, 40, 40), 1000)])
def test_touching_segments_clearly_differ(shape, count):
    assert least_difference(cells(shape, count)) > 20


def test_segments_differ_across_a_discarded_line():
    labels = np.zeros((2, 6000), np.int32)
    labels[:, ::4] = np.random.default_rng(0).permutation(1500) + 1
    assert least_difference(labels, reach=4) > 20
    assert least_difference(labels.T, reach=4) > 20


def test_a_ground_differs_from_hundreds_of_objects_on_it():
    labels = np.full((60, 60), 451)
    labels[::2, ::2] = np.arange(1, 901).reshape(30, 30)
    assert least_difference(labels) > 20


def test_thirty_segments_that_all_touch_still_differ():
    assert least_difference(np.random.default_rng(0).integers(1, 31, (100, 100))) > 15


def test_only_label_zero_is_dark():
    labels = np.arange(5000).reshape(50, 100)
    rgb = ts.false_color(labels)
    assert not rgb[0, 0].any()
    assert rgb2lab(rgb)[labels > 0, 0].min() > 30


def test_a_few_dozen_segments_all_have_their_own_colour():
    assert len(np.unique(ts.false_color(cells((100, 100), 60)).reshape(-1, 3), axis=0)) == 60


def test_colours_depend_on_neither_threads_type_nor_layout():
    labels = cells((400, 400), 500)
    expected = ts.false_color(labels, workers=1)
    assert_array_equal(ts.false_color(labels, workers=3), expected)
    assert_array_equal(ts.false_color(np.asfortranarray(labels).astype(">u2")), expected)
    assert_array_equal(ts.false_color(labels.astype(np.uint64) << 40), expected)


@given(arrays(np.int32, array_shapes(max_dims=4), elements=integers(0, 9)))
def test_each_label_has_one_colour(labels):
    rgb = ts.false_color(labels)
    assert (rgb.shape, rgb.dtype) == ((*labels.shape, 3), np.uint8)
    assert_array_equal(rgb.any(axis=-1), labels > 0)
    for ids, colors in zip(labels, rgb, strict=True) if labels.ndim == 4 else [(labels, rgb)]:
        assert all(len(np.unique(colors[ids == label], axis=0)) == 1 for label in np.unique(ids))


@pytest.mark.parametrize("labels", [np.array([[1, -1]], np.int32), np.array([[1, -1]]), np.array([[0.5]])])
def test_what_is_no_label_image_is_refused(labels):
    with pytest.raises(ValueError, match="labels must"):
        ts.false_color(labels)
