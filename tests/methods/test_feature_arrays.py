import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, zoom

import tomato_seg as ts

Y, X = np.mgrid[:120, :160]
THINGS = np.where(np.hypot(Y - 65, X - 100) < 35, 2, (abs(Y - 55) < 35) & (abs(X - 60) < 40))  # A disc before a box.
DEPTH = np.choose(THINGS, [6 - Y / 60, 3.0, 2.0])


def segment(image, features, **options):
    return ts.segment(image, method="regions", features=features, **options)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def scene(grain=4):
    """Both things are red."""
    colors = np.where(THINGS[..., None] > 0, (200, 60, 50), (70, 110, 160))
    return (colors + grain * noise(*colors.shape)).round().astype(np.uint8)


def worst_overlap(labels, truth=THINGS):
    masks = [labels == label for label in np.unique(labels)]
    things = (truth == thing for thing in np.unique(truth))
    return min(max((mask & thing).sum() / (mask | thing).sum() for mask in masks) for thing in things)


ARRAYS = {
    "depth": DEPTH,
    "noisy": DEPTH + 0.1 * noise(120, 160),
    "millimetres": (1000 * DEPTH).astype(np.uint16),
    "disparity": 1 / DEPTH,
    "coarse": DEPTH.reshape(30, 4, 40, 4).mean(axis=(1, 3)),
    "fine": DEPTH.repeat(5, axis=0).repeat(3, axis=1),
    "blurred": gaussian_filter(DEPTH, 2),
    "small step on a steep floor": np.choose(THINGS, [10 - Y / 20, 3.2, 3.0]),
    "far sky": np.where(THINGS, DEPTH, 1e4),
    "endless sky": np.where(THINGS, DEPTH, np.inf),
    "holes": np.where(noise(120, 160) > 1.3, np.nan, DEPTH),
    "masked": np.ma.masked_equal(np.where(noise(120, 160) > 1.3, -9999, DEPTH), -9999),
    "flow": np.dstack([5.0 * (THINGS == 2), 0 * X]) + 0.2 * noise(120, 160, 2),
    "beside noise": np.dstack([1e-3 * DEPTH, 1e3 * noise(120, 160)]),
    "beside an empty channel": np.dstack([DEPTH, np.nan * X]),
    "network": noise(3, 64)[THINGS[1::3, 1::3]] + 0.3 * noise(40, 53, 64),
}


@pytest.mark.parametrize("grain", [0, 4])
@pytest.mark.parametrize("name", ARRAYS)
def test_two_things_of_one_colour_part(name, grain):
    assert worst_overlap(segment(scene(grain), None)) < 0.7
    assert worst_overlap(segment(scene(grain), ARRAYS[name])) > 0.9


def test_things_at_one_depth_still_part_by_colour():
    image = scene()
    image[THINGS == 2] = 240, 220, 60
    assert worst_overlap(segment(image, np.where(THINGS, 2.0, DEPTH))) > 0.95


@pytest.mark.parametrize("unit", [1e-20, -1e-3, 1e20])
def test_the_unit_does_not_matter(unit):
    assert worst_overlap(segment(scene(), unit * (ARRAYS["noisy"] + 500)), segment(scene(), ARRAYS["noisy"])) > 0.97


@pytest.mark.parametrize(
    "array",
    [noise(133, 200), noise(12, 18, 40), gaussian_filter(noise(133, 200), 6), X + 2 * Y, 0 * X, np.nan * X, [[1]]],
    ids=["noise", "coarse noise", "smooth noise", "ramp", "constant", "unknown", "one value"],
)
def test_a_useless_array_changes_nothing(photo, array):
    assert np.array_equal(segment(photo, array), segment(photo, None))


@pytest.mark.parametrize(("side", "order"), [(10, 0), (14, 0), (16, 1), (22, 1), (22, 3)])
def test_enlarged_noise_changes_nothing(photo, side, order):
    array = zoom(noise(133 // side, 200 // side), side, order=order)
    assert np.array_equal(segment(photo, array), segment(photo, None))


def test_values_under_the_mask_do_not_count():
    mask = X < 140
    labels = segment(scene(), DEPTH, mask=mask)
    assert np.array_equal(labels, segment(scene(), np.where(mask, DEPTH, 1e9 * noise(120, 160)), mask=mask))
    assert np.array_equal(labels > 0, mask)


def test_a_reduced_image_parts_alike_in_memory_and_on_tiles():
    large, truth = (values.repeat(5, axis=0).repeat(5, axis=1) for values in (scene(), THINGS))
    labels = segment(large, DEPTH)
    assert worst_overlap(labels, truth) > 0.9
    assert np.array_equal(ts.segment_tiled(large, method="regions", features=DEPTH, tile_size=400).compute(), labels)


def test_volumes_and_series_take_arrays():
    grey, depths = np.stack([scene()[::2, ::2, 0]] * 8), np.stack([DEPTH[::2, ::2]] * 8)
    assert worst_overlap(segment(grey, depths, channel_axis=None)[4], THINGS[::2, ::2]) > 0.9
    first, second = segment(grey[:2], depths[:2] * [[[1]], [[0]]], axes="TYX")
    assert worst_overlap(first, THINGS[::2, ::2]) > 0.9 > worst_overlap(second, THINGS[::2, ::2])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(5), "the image's 2 axes"),
        (np.zeros((0, 4)), "the image's 2 axes"),
        (np.zeros((2, 120, 160)), "channels first"),
        (np.zeros((384, 16, 16)), "channels first"),
        (DEPTH.T, "turned"),
        (np.zeros((40, 30, 2)), "turned"),
        (np.zeros((4, 4), complex), "real numbers"),
        (True, "a folder"),
    ],
)
def test_a_wrong_array_is_refused(array, message):
    with pytest.raises(ValueError, match=message):
        segment(scene(), array)
