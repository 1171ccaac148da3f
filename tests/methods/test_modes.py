import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import draw
from skimage.color import rgb2luv

import tomato_seg as ts
from tests.reference import agreement, same_partition
from tomato_seg.image.colors import load_colors
from tomato_seg.image.grid import Grid
from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.pixels import as_pixels
from tomato_seg.image.scale import find_scale
from tomato_seg.runtime.threads import Team

PAPER = {"sigma": 0, "density": "ann", "log_density": False}


def luv(image):
    pixels, team = as_pixels(image), Team(1)
    grid = Grid.around(pixels.shape, (2, 2))
    return np.moveaxis(grid.view(load_colors(pixels, find_scale(OneTile(pixels, team)), grid, team)), 0, -1)


def test_luv_equals_scikit_images():
    levels = np.array([*range(12), *range(12, 256, 3)], np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(len(levels), -1, 3)
    floats = np.random.default_rng(0).random((200, 200, 3))
    assert np.abs(luv(cube) - rgb2luv(cube)).max() < 0.01
    assert np.abs(luv(floats) - rgb2luv(floats)).max() < 0.01
    assert luv(cube)[0, 0].tolist() == [0, 0, 0]


@pytest.mark.parametrize("options", [{}, PAPER, {"density": "exact"}])
@pytest.mark.parametrize("channels", [(), (3,), (5,)])
def test_half_black_half_white_is_two_segments_and_flat_is_one(options, channels):
    image = np.zeros((40, 40, *channels), np.uint8)
    assert (ts.segment(image, **options) == 1).all()
    image[:, 20:] = 255
    assert (ts.segment(image, **options) == np.repeat([1, 2], 20)).all()
    assert ts.segment(image, color_threshold=np.inf, **options).min() == 1


@pytest.mark.parametrize(
    "palette",
    [
        [(255, 255, 255), (200, 30, 30), (30, 160, 60), (20, 20, 200), (0, 0, 0), (250, 220, 0)],
        [(128, 128, 128), (150, 150, 150), (128, 128, 150), (255, 255, 255), (0, 0, 0), (108, 108, 108)],
        [100, 120, 255, 0, 85, 180],
    ],
)
def test_flat_shapes_are_one_segment_each_with_no_rims(palette):
    shapes = np.zeros((160, 200), int)
    shapes[draw.disk((40, 40), 28)] = 1
    shapes[draw.polygon([10, 70, 70], [120, 90, 150])] = 2
    shapes[90:150, 20:70] = 3
    shapes[draw.disk((120, 45), 10)] = 4
    shapes[draw.ellipse(120, 140, 5, 45, rotation=0.5)] = 5
    labels = ts.segment(np.array(palette, np.uint8)[shapes])
    assert labels.min() == 1
    assert same_partition(labels, shapes)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("saved_as", ["png", "jpeg"])
def test_smoothly_drawn_shapes_get_no_rims_either(mode, saved_as):
    drawing = Image.new("RGB", (1600, 1200), (240, 240, 235))
    pen = ImageDraw.Draw(drawing)
    pen.ellipse([120, 120, 600, 560], fill=(200, 40, 40))
    pen.polygon([(800, 80), (1480, 240), (1000, 600)], fill=(30, 90, 200))
    pen.rectangle([201, 722, 1402, 1082], fill=(40, 150, 60))
    drawing.reduce(4).convert(mode).save(file := io.BytesIO(), saved_as, quality=90)
    labels = ts.segment(Image.open(file))
    assert labels.max() == 4
    assert np.count_nonzero(labels == 0) < 30  # The outlines have 1,600 pixels.


def test_the_partly_filled_voxels_of_a_ball_join_a_side():
    radius = np.linalg.norm(np.indices((40, 40, 40)) - 19.3, axis=0)
    filled = np.clip(15 - radius, 0, 1)
    labels = ts.segment(filled, channel_axis=None)
    assert labels.max() == 2
    assert np.count_nonzero(labels == 0) < 0.1 * np.count_nonzero(filled % 1)
    clear = (labels > 0) & (np.abs(filled - 0.5) > 0.1)
    assert same_partition(labels[clear], filled[clear] > 0.5)


def test_a_thin_stripe_of_a_colour_between_its_sides_is_no_outline():
    image = np.tile(np.repeat(np.uint8([0, 128, 255]), [30, 2, 30]), (80, 1))
    assert same_partition(ts.segment(image), image)


@pytest.mark.parametrize("noise", ["filtered", "repeated"])
def test_a_disc_in_resampled_noise_is_not_cut_to_crumbs(noise):
    disc = np.hypot(*np.indices((300, 300)) - 150) < 30
    grain = np.random.default_rng(0).normal(size=disc.shape)
    grain = ndimage.gaussian_filter(grain, 1.5) if noise == "filtered" else grain[::2, ::2].repeat(2, 0).repeat(2, 1)
    labels = ts.segment(10 * disc + grain / grain.std())
    assert np.mean(labels == 0) < 0.08
    assert np.mean((labels == np.bincount(labels[disc]).argmax()) != disc) < 0.01


@pytest.mark.parametrize(("bandwidth", "alike"), [(1e300, 1e9), (1e-300, 1e-9)])
def test_an_extreme_bandwidth_does_not_overflow(photo, bandwidth, alike):
    crop = photo[:40, :40]
    assert_array_equal(*(ts.build_hierarchy(crop, bandwidth=value).density for value in (bandwidth, alike)))


def test_rare_shapes_on_a_wide_ground_are_found():
    image = np.zeros((900, 900, 3), np.uint8)
    for index, color in enumerate([(255, 0, 0), (0, 255, 0), (0, 0, 255)]):
        image[20:31, 20 * index : 20 * index + 11] = color
    assert np.bincount(ts.segment(image).ravel()).tolist() == [0, 900 * 900 - 363, 121, 121, 121]


def test_a_dull_or_dark_photograph_does_not_collapse(any_photo):
    for faded in (any_photo // 4 + 100, any_photo // 5):
        sizes = np.bincount(ts.segment(faded).ravel())
        assert len(sizes) > 8
        assert sizes.max() < 0.8 * sizes.sum()


@pytest.mark.parametrize("shape", [(200, 200, 1), (200, 200, 3), (200, 200, 5), (40, 40, 40, 1)])
def test_a_field_of_noise_is_one_segment(shape):
    labels = ts.segment(np.random.default_rng(0).normal(128, 8, shape).astype(np.uint8))
    assert np.bincount(labels.ravel())[1:].max() > 0.95 * labels.size


def test_a_faint_object_stands_out_of_a_noisy_field():
    truth = np.zeros((300, 300), int)
    truth[draw.disk((150, 150), 40)] = 1
    assert agreement(ts.segment(np.random.default_rng(0).normal(4 * truth, 1)), truth) > 0.97


def test_the_papers_recipe_clusters_on_a_density_of_at_most_one(photo):
    tree = ts.build_hierarchy(photo, **PAPER)
    assert tree.density.max() == 1
    assert tree.density.min() > 0
    assert tree.cut().max() > 3


def test_a_bandwidth_too_small_for_a_lattice_goes_to_neighbour_search(photo):
    assert ts.build_hierarchy(photo, bandwidth=0.05).parameters["density"] == "anchors"
    with pytest.raises(ValueError, match="bandwidth"):
        ts.build_hierarchy(photo, bandwidth=0.05, density="lattice")


def test_the_reported_parameters_reproduce_the_result(photo):
    for image in (photo, photo[..., 1] * 3.5):
        tree = ts.build_hierarchy(image)
        assert np.array_equal(ts.segment(image, **tree.parameters), tree.cut())
