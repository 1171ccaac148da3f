import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tests.methods.peaks.fields import noise
from tomato_seg.image.filters import blur, blur_reach, dilate, distance, erode
from tomato_seg.image.resize import resize
from tomato_seg.runtime.threads import Team

TEAM = Team(1)
shapes = st.lists(st.integers(1, 24), min_size=1, max_size=3).map(tuple)


@given(shapes, st.floats(0.4, 4), st.integers(1, 6))
def test_filters_agree_with_scipy_and_skip_gaps(shape, sigma, reach):
    values, ndim = noise(*shape), len(shape)
    known = values < 1
    gapped = np.where(known, values, np.nan)
    expected = gapped
    for axis in range(ndim):
        sums, weights = (
            ndimage.gaussian_filter1d(part, sigma, axis, mode="constant", radius=blur_reach(sigma))
            for part in (np.nan_to_num(expected), 1.0 * np.isfinite(expected))
        )
        expected = sums / np.where(weights > 0, weights, np.nan)
    assert np.allclose(blur(gapped, [sigma] * ndim, TEAM), expected, atol=1e-5, equal_nan=True)
    least = ndimage.minimum_filter(np.where(known, values, np.inf), 2 * reach + 1)
    assert np.array_equal(erode(gapped, [reach] * ndim, TEAM)[known], least[known])
    assert np.array_equal(dilate(values, [reach] * ndim, TEAM), ndimage.maximum_filter(values, 2 * reach + 1))


@given(shapes, st.floats(1, 40), st.floats(1, 4))
def test_distances_are_euclidean_up_to_their_limit(shape, limit, step):
    inside = noise(*shape) < 2.2
    inside.flat[0] = False
    steps = (step, 1, 1.5)[: len(shape)]
    expected = ndimage.distance_transform_edt(inside, steps).clip(0, limit)
    assert np.allclose(distance(inside, steps, limit, TEAM), expected, rtol=1e-5)


@given(shapes, st.integers(0, 9))
def test_enlarging_interpolates_linearly(shape, more):
    values, larger = noise(*shape), [size + more for size in shape]
    expected = ndimage.zoom(values, np.divide(larger, shape), order=1, mode="nearest", grid_mode=True)
    assert np.allclose(resize(values, larger), expected, atol=1e-5)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 5), (4, 7), (12, 9)])
def test_shrinking_takes_the_means_of_areas(height, width):
    values = noise(2, 12, 10)
    expected = values.repeat(height, 1).repeat(width, 2).reshape(2, height, 12, width, 10).mean(axis=(2, 4))
    assert np.allclose(resize(values, (height, width)), expected, atol=1e-5)
