import numpy as np
import pytest

import tomato_seg as ts
from tomato_seg.image.confidence import hierarchy_confidence


def hills_with_a_flat_valley(**options):
    """Columns 20 to 39 are a level floor between two hills, so their border could lie anywhere in it."""
    heights = np.tile(np.maximum(np.abs(np.arange(60) - 29.5) - 10, 0) / 10, (20, 1))
    return ts.build_hierarchy(np.zeros(heights.shape), density=heights, **options)


def test_confidence_is_full_on_the_hills_and_low_in_the_valley_between_them():
    confidence = hierarchy_confidence(hills_with_a_flat_valley(), tau=1, n_runs=50)
    assert confidence.dtype == np.float32
    assert confidence.shape == (20, 60)
    assert (confidence[:, :16] == 1).all()
    assert (confidence[:, 44:] == 1).all()
    assert 0.3 < confidence[:, 28:32].mean() < 0.7


def test_a_sharp_color_edge_is_certain():
    image = np.zeros((30, 40, 3), np.uint8)
    image[:, 20:] = 255
    assert (hierarchy_confidence(ts.build_hierarchy(image)) == 1).all()


@pytest.mark.parametrize("options", [{}, {"n_segments": 8}, {"small": "merge", "connected": True}, {"tau": "gap"}])
def test_without_noise_every_segmented_pixel_is_certain(photo, options):
    tree = ts.build_hierarchy(photo)
    assert np.array_equal(hierarchy_confidence(tree, noise=0, n_runs=2, **options), tree.cut(**options) > 0)


def test_touching_blobs_are_certain_but_for_their_neck():
    rows, columns = np.indices((60, 90))
    discs = (np.hypot(rows - 30, columns - 30) < 18) | (np.hypot(rows - 30, columns - 60) < 18)
    confidence = hierarchy_confidence(ts.build_hierarchy(discs * 1.0, method="peaks"))
    assert confidence[30, 30] == confidence[30, 60] == 1
    assert confidence[0, 0] == 0
    assert 0.5 < confidence[25:35, 43:48].mean() < 1


def test_more_noise_gives_less_confidence(photo):
    tree = ts.build_hierarchy(photo)
    low, middle, high = (hierarchy_confidence(tree, noise=noise).mean() for noise in (0.01, 0.2, 2))
    assert low > middle > high


def test_the_result_depends_on_the_seed_and_not_on_the_threads(photo):
    one, three = (ts.build_hierarchy(photo, workers=workers) for workers in (1, 3))
    assert np.array_equal(hierarchy_confidence(one, seed=1), hierarchy_confidence(three, seed=1))
    assert not np.array_equal(hierarchy_confidence(one, seed=1), hierarchy_confidence(one, seed=2))


def test_masked_voxels_of_a_stack_get_zero():
    mask = np.ones((6, 10, 10), bool)
    mask[:, :, :3] = False
    tree = ts.build_hierarchy(np.zeros(mask.shape), channel_axis=None, mask=mask)
    assert np.array_equal(hierarchy_confidence(tree), mask)


def test_progress_rises_and_can_abandon_the_work():
    seen = []

    def progress(done):
        seen.append(done)
        if done >= 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        hierarchy_confidence(hills_with_a_flat_valley(), n_runs=4, progress=progress)
    assert sorted(set(seen)) == [0, 0.25, 0.5]


@pytest.mark.parametrize("option", [{"n_runs": 0}, {"noise": -1}, {"noise": np.nan}, {"seed": 0.5}])
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        hierarchy_confidence(hills_with_a_flat_valley(), **option)
