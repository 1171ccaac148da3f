import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import tomato_seg as ts

RED, GREEN = np.array([220, 40, 30]), np.array([20, 200, 60])


def red_on_green(softness):
    """A disc that lies across several blocks, with its true alpha."""
    y, x = np.ogrid[:200, :300]
    alpha = ndimage.gaussian_filter((70.5 - np.hypot(y - 100, x - 150)).clip(0, 1), softness)
    return (alpha[..., None] * RED + (1 - alpha[..., None]) * GREEN).round().astype(np.uint8), alpha


@pytest.mark.parametrize("softness", [0, 1, 4])
def test_alpha_is_the_true_mix_and_no_green_is_left(softness):
    image, alpha = red_on_green(softness)
    rgba = ts.cutout(alpha > 0.5, image)
    assert rgba.dtype == np.uint8
    assert np.abs(rgba[..., 3] / 255 - alpha).max() < 0.04
    assert np.abs(rgba[rgba[..., 3] > 0][:, :3] - RED).max() < 8


def test_a_hair_keeps_its_colour_and_the_inside_is_untouched():
    rng, mask = np.random.default_rng(0), np.zeros((60, 60), bool)
    mask[30], mask[10:50, :25] = True, True
    image = (np.where(mask[..., None], RED, GREEN) + rng.integers(-9, 9, (60, 60, 3))).astype(np.uint8)
    rgba = ts.cutout(mask, image)
    assert np.array_equal(rgba[20:40, :15], np.dstack([image, 255 * mask])[20:40, :15])
    assert rgba[30, :, 3].min() > 230
    assert rgba[..., 3][~mask].max() < 25


def test_without_contrast_the_mask_is_feathered():
    mask = np.indices((9, 12))[1] < 6
    assert ts.cutout(mask, np.full((9, 12), 90, np.uint8))[4, 3:9, 3] == pytest.approx(
        [255, 255, 212.5, 42.5, 0, 0], abs=0.5
    )


@pytest.mark.parametrize("shape", [(5, 7), (4, 20, 20)])
def test_empty_and_full_masks(shape):
    image = np.full(shape, 90, np.uint8)
    assert not ts.cutout(np.zeros(shape, bool), image).any()
    assert (ts.cutout(np.ones(shape, bool), image) == (90, 90, 90, 255)).all()


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_it_is_written_with_its_alpha(suffix, tmp_path):
    image, alpha = red_on_green(1)
    ts.write_picture(tmp_path / f"a{suffix}", rgba := ts.cutout(alpha > 0.5, image))
    with Image.open(tmp_path / f"a{suffix}") as file:
        assert file.mode == "RGBA"
        assert np.array_equal(np.asarray(file)[rgba[..., 3] > 0], rgba[rgba[..., 3] > 0])
    with pytest.raises(ValueError, match=r"must end in \.png"):
        ts.write_picture(tmp_path / "a.jpg", rgba)
    ts.write_picture(tmp_path / f"a{suffix}", rgba)  # It is known as ours.


@pytest.mark.parametrize("axis", range(3))
def test_a_flat_edge_in_a_volume_is_as_soft_along_any_axis(axis):
    alpha = np.broadcast_to(ndimage.gaussian_filter(1.0 * (np.arange(40) < 20), 3), (6, 7, 40))
    alpha = np.moveaxis(alpha, -1, axis)
    image = (alpha[..., None] * RED + (1 - alpha[..., None]) * GREEN).round().astype(np.uint8)
    assert np.abs(ts.cutout(alpha > 0.5, image)[..., 3] / 255 - alpha).max() < 0.04


def test_what_a_masked_array_hides_is_not_the_object():
    image, alpha = red_on_green(0)
    assert np.array_equal(ts.cutout(np.ma.array(alpha >= 0, mask=alpha <= 0.5), image), ts.cutout(alpha > 0.5, image))
