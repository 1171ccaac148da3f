import numpy as np
import pytest
from scipy import ndimage

from scripts.benchmark_peaks import f1_score, nuclei
from tests.methods.peaks.fields import noise, peaks, two_discs
from tests.reference import agreement

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("scale", [1, 5, 20])
@pytest.mark.parametrize("form", ["binary", "dark", "foreground", "noisy foreground"])
def test_a_given_foreground_is_split_at_its_neck_and_kept_whole(form, scale):
    truth = two_discs(scale)
    inside = truth > 0
    image = {
        "binary": inside,
        "dark": ~inside * 255,
        "foreground": np.ones(truth.shape),
        "noisy foreground": noise(*truth.shape),
    }
    labels = peaks(image[form], dark_objects=form == "dark", foreground=inside if "foreground" in form else None)
    assert labels.max() == 2
    assert np.array_equal(labels > 0, inside)
    assert agreement(labels, truth) > 0.99


def test_a_foreground_of_everything_is_shared_out_among_the_bright_peaks():
    centers = np.zeros((120, 160))
    centers[20::40, 20::40] = 1
    image = ndimage.gaussian_filter(centers, 5) * 157 + 0.03 * noise(120, 160)
    labels = peaks(image, foreground=np.ones(image.shape, bool))
    assert labels.all()
    assert sorted(labels[centers > 0]) == list(range(1, labels.max() + 1))


def test_each_height_splits_what_it_can_see():
    y, x = np.ogrid[-30:30, -45:45]
    oval = np.hypot(y / 14, x / 30) < 1
    humps = np.exp(-((np.abs(x) - 14) ** 2 + y**2) / 150)
    assert [peaks(humps, foreground=oval, height=height).max() for height in ("distance", "intensity")] == [1, 2]
    assert [peaks(two_discs() > 0, height=height).max() for height in ("distance", "intensity")] == [2, 1]


@pytest.mark.parametrize("height", ["distance", "intensity", "both"])
def test_a_chosen_height_splits_the_foreground_that_the_network_finds(field, height):
    assert f1_score(peaks(field[0], height=height), field[1]) > 0.93


def test_the_polarity_within_a_foreground_need_not_be_given():
    image, truth = nuclei((256, 256), cover=0.6)
    labels = peaks(image, foreground=truth > 0)
    assert f1_score(labels, truth) > 0.95
    assert agreement(peaks(-image, foreground=truth > 0), labels) > 0.999


def test_a_mask_limits_a_foreground(field):
    image, truth = field
    mask = np.broadcast_to(np.arange(256) < 100, image.shape)
    assert np.array_equal(peaks(image, foreground=truth, mask=mask) > 0, (truth > 0) & mask)


@pytest.mark.parametrize("levels", [(0, 255), (255, 0), ((235, 210, 225), (70, 40, 130))])
def test_in_an_image_of_two_levels_the_objects_may_have_either(levels):
    inside = two_discs() > 0
    assert np.array_equal(peaks(np.uint8(levels)[inside.astype(int)]) > 0, inside)


def test_a_mask_of_packed_cells_is_not_taken_for_a_bright_ground():
    inside = (np.indices((60, 90)) % 30 > 1).all(axis=0)
    assert np.array_equal(peaks(np.uint8(255 * inside)) > 0, inside)
