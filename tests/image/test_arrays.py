import numpy as np
import pytest
from PIL import Image
from skimage.transform import resize

import tomato_seg as ts
from tests.reference import agreement
from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.pixels import as_pixels
from tomato_seg.image.scale import find_scale
from tomato_seg.methods import METHODS
from tomato_seg.runtime.threads import Team

FORMS = {
    "uint16": lambda image: image.astype(np.uint16) * 257,
    "big-endian": lambda image: (image.astype(np.uint16) * 257).astype(">u2"),
    "float32": lambda image: (image / 255).astype(np.float32),
    "float64": lambda image: image / 255,
    "float 0..255": lambda image: image.astype(np.float32),
    "float16 0..255": lambda image: image.astype(np.float16),
    "int64": lambda image: image.astype(np.int64),
    "fortran": np.asfortranarray,
    "reversed strides": lambda image: image[::-1].copy()[::-1],
    "lists": lambda image: image.tolist(),
}
every_method = pytest.mark.parametrize("method", METHODS)


def white_of(image, **options):
    return find_scale(OneTile(as_pixels(image, **options), Team(1))).span


@every_method
@pytest.mark.parametrize("form", FORMS)
def test_one_picture_gives_the_same_labels_in_any_form(photo, form, method):
    for image in (photo, photo // 17, photo[..., 1] // 2 + 31):
        assert np.array_equal(ts.segment(FORMS[form](image), method=method), ts.segment(image, method=method))


@every_method
def test_channel_order_axis_and_opaque_alpha_change_nothing(photo, method):
    expected = ts.segment(photo, method=method)
    assert expected.dtype == np.int32
    assert np.array_equal(ts.segment(photo[..., ::-1], color_space="bgr", method=method), expected)
    assert np.array_equal(ts.segment(np.moveaxis(photo, -1, 0), channel_axis=0, method=method), expected)
    assert np.array_equal(ts.segment(np.insert(photo, 3, 255, axis=-1), method=method), expected)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK", "YCbCr", "HSV", "L", "LA", "1", "I", "F"])
def test_a_pillow_image_is_segmented_by_its_colours(photo, mode):
    base = "L" if mode in ("L", "LA", "1", "I", "F") else "RGB"
    image = Image.fromarray(photo).convert(base).convert(mode)
    plain = np.asarray(image.convert(base))
    labels = ts.segment(image)
    assert np.array_equal(labels, ts.segment(plain))
    assert ts.overlay(labels, image).shape == photo.shape


def test_a_transparent_palette_entry_is_masked():
    image = Image.fromarray(np.kron([[0, 1]], np.ones((20, 20))).astype(np.uint8)).convert("P")
    image.info["transparency"] = 0
    assert np.array_equal(ts.segment(image), np.asarray(image))


def test_the_scale_of_rgb_follows_the_values(photo):
    overshot = resize(np.indices((8, 8, 3)).sum(axis=0) // 4 % 2.0, (40, 40), order=3, clip=False)
    assert overshot.max() > 1.05
    assert white_of(overshot) == 1
    assert white_of(overshot * 255) == 255
    assert white_of(photo.astype(np.uint16) * 16) == 4095
    assert white_of(photo.astype(np.uint16) * 16, value_range=(0, 65535)) == 65535
    assert white_of(photo > 100) == 1
    for implausible in (photo / 127.5 - 1, photo * 1e6):
        with pytest.raises(ValueError, match="value_range"):
            ts.segment(implausible)
    assert np.array_equal(ts.segment(photo / 127.5 - 1, value_range=(-1, 1)), ts.segment(photo))


@every_method
@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (37.1, -5000), (0.01, 273.15)])
def test_other_data_segments_alike_in_any_unit(photo, unit, offset, method):
    for image in (photo[..., 0], np.dstack([photo, photo[..., :2] // 2])):
        assert agreement(ts.segment(image * unit + offset, method=method), ts.segment(image, method=method)) > 0.99


def test_a_few_hot_pixels_do_not_set_white(photo):
    for image, hot, white in ((photo / 255, 2, 1), (photo.astype(np.uint16) * 16, 65535, 4095)):
        image[5, 5] = hot
        assert white_of(image) == white
    stars = np.zeros((200, 200, 3))
    stars[5, 5] = 200
    assert white_of(stars) == 255
    with pytest.raises(ValueError, match="value_range"):
        white_of(photo / 100)


@pytest.mark.parametrize("fill", [-(2**31), 1e10, 1e20, 9.96921e36])
def test_an_untagged_fill_value_does_not_flatten_the_image(photo, fill):
    image = photo[..., 1].astype(float)
    expected = ts.build_hierarchy(image).bandwidth
    image[5, 5] = fill
    assert ts.build_hierarchy(image).bandwidth == pytest.approx(expected, rel=0.01)


def test_a_hot_pixel_does_not_coarsen_the_defaults(photo):
    image = photo[..., 1].astype(np.uint16)
    expected = ts.build_hierarchy(image).bandwidth
    image[5, 5] = 65535
    assert ts.build_hierarchy(image).bandwidth == pytest.approx(expected, rel=0.05)


@every_method
@pytest.mark.parametrize("channels", [slice(None), 1])
def test_what_lies_under_a_mask_changes_nothing(photo, channels, method):
    image = photo[..., channels] / 255
    mask = np.random.default_rng(0).random(photo.shape[:2]) > 0.01
    mask[30:60, 50:120] = False
    expected = ts.segment(image, mask=mask, method=method)
    assert expected.any()
    assert not expected[~mask].any()
    for hidden in (np.nan, np.inf, -3.4028235e38, 1e9):
        image[~mask] = hidden
        assert np.array_equal(ts.segment(image, mask=mask, method=method), expected)
        if method != "peaks":  # There a given mask is the foreground, which a gap in the data is not.
            assert np.array_equal(ts.segment(np.ma.masked_equal(image, 1e9), method=method), expected)


def test_transparent_pixels_are_as_if_cropped_away(photo):
    rgba = np.insert(photo, 3, 255, axis=-1)
    rgba[:, 120:, 3] = 0
    labels = ts.segment(rgba)
    assert np.array_equal(labels[:, :120], ts.segment(photo[:, :120]))
    assert not labels[:, 120:].any()


@every_method
@pytest.mark.filterwarnings("error")
def test_an_all_masked_image_gives_zeros(method):
    assert not ts.segment(np.full((20, 20, 3), np.nan), method=method).any()
    assert not ts.segment(np.ones((20, 20)), mask=np.zeros((20, 20), bool), n_segments=2, method=method).any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (1, 300), (300, 1, 3), (2, 2, 16)])
def test_thin_images_work(shape):
    assert ts.segment(np.ones(shape, bool), min_size=1).tolist() == np.ones(shape[:2]).tolist()


@pytest.mark.parametrize("shape", [(3, 40, 40), (20, 30, 40), (50,), (2, 3, 4, 5, 3)])
def test_an_ambiguous_shape_asks_for_channel_axis(shape):
    with pytest.raises(ValueError, match="channel_axis"):
        ts.segment(np.zeros(shape))


def test_a_fourth_band_is_not_taken_for_alpha(photo):
    assert ts.build_hierarchy(np.dstack([photo, photo[..., 0]])).color_space == "raw"


def test_a_noisy_ball_in_a_volume():
    z, y, x = np.ogrid[-20:20:2, -20:20, -20:20]
    ball = z**2 + y**2 + x**2 < 15**2
    volume = ball + np.random.default_rng(0).normal(0, 0.05, ball.shape)
    before = volume.copy()
    assert agreement(ts.segment(volume, channel_axis=None, spacing=(2, 1, 1)), ball.astype(int)) > 0.99
    assert np.array_equal(volume, before)


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.1])
def test_classes_that_differ_in_many_independent_bands_are_told_apart(noise):
    rng = np.random.default_rng(0)
    classes = np.kron(np.arange(12).reshape(3, 4), np.ones((30, 30), int))
    image = rng.random((12, 14))[classes] + rng.normal(0, noise, (*classes.shape, 14))
    tree = ts.build_hierarchy(image)
    assert tree.parameters["density"] == "anchors"
    assert agreement(tree.cut(), classes) > 0.97


@pytest.mark.parametrize(("unit", "offset"), [(0.1, 0), (0.01, 273.15), (1 / 3, -40)])
def test_eight_bit_values_in_another_unit_as_float32_give_the_same_heights(photo, unit, offset):
    grey = photo[..., 1]
    converted = grey * np.float32(unit) + np.float32(offset)
    assert np.array_equal(ts.build_hierarchy(converted).density, ts.build_hierarchy(grey).density)


def test_few_uneven_levels_are_not_moved_to_a_grid():
    image = np.float32([0, 1, 2.4, 7]).repeat(5)[None].repeat(5, 0)
    apart = [ts.segment(image, color_threshold=gate, sigma=0, min_size=1, tau=np.inf).max() for gate in (1.3, 1.5)]
    assert apart == [3, 2]


def test_a_dark_picture_times_257_is_known_as_floats_too(photo):
    assert np.array_equal(ts.segment(photo // 4 * 257.0), ts.segment(photo // 4))


@pytest.mark.parametrize("method", ["modes"])
def test_a_volume_of_one_slice_is_segmented_as_a_plane(photo, method):
    assert np.array_equal(ts.segment(photo[None], method=method)[0], ts.segment(photo, method=method))
