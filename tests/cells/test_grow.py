import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure, segmentation

import tomato_seg as ts
from scripts.benchmark_grow import cells, overlap
from tomato_seg import grow
from tomato_seg.image.flood import flood

pytestmark = pytest.mark.filterwarnings("error")
shapes = st.lists(st.integers(1, 20), min_size=1, max_size=3).map(tuple)
LAYOUTS = [((180, 216), None), ((36, 100, 110), None), ((12, 100, 110), (3, 1, 1))]


def points(shape, seed, share=0.03):
    """Return single pixels with ids that have gaps."""
    return (np.random.default_rng(seed).random(shape) < share) * np.arange(3, 3 * np.prod(shape) + 3, 3).reshape(shape)


def distances(nuclei, label, spacing):
    return ndimage.distance_transform_edt(nuclei != label, np.divide(spacing, min(spacing)))


@pytest.fixture(scope="module")
def field():
    arrays = cells((200, 230), reach=20)
    for array in arrays:
        array.flags.writeable = False
    return arrays


@given(shapes, st.integers(0, 99), st.sampled_from([None, 0, 1, 2.5, 5]), st.sampled_from([0.5, 1, 3]))
def test_by_distance_each_pixel_goes_to_the_nearest_nucleus(shape, seed, limit, step):
    nuclei, spacing = points(shape, seed), (step, 1, 1.5)[: len(shape)]
    grown = grow(nuclei, max_distance=limit, spacing=spacing)
    nearest = distances(nuclei > 0, True, spacing)
    assert np.array_equal(grown > 0, (nearest <= (np.inf if limit is None else limit) + 1e-9) & nuclei.any())
    for label in np.unique(grown[grown > 0])[:20]:
        assert np.allclose(distances(nuclei, label, spacing)[grown == label], nearest[grown == label])


@given(shapes, st.integers(0, 99), st.booleans(), st.sampled_from([None, 0, 2.5]), st.sampled_from([0, 1, 30]))
def test_any_stain_gives_one_connected_cell_for_each_nucleus(shape, seed, membrane, limit, sigma):
    rng, nuclei, spacing = np.random.default_rng(seed), points(shape, seed), (2, 1, 1)[: len(shape)]
    stain, mask = np.where(rng.random(shape) < 0.05, np.nan, rng.normal(size=shape)), rng.random(shape) < 0.9
    grown = grow(nuclei, stain, membrane=membrane, max_distance=limit, sigma=sigma, mask=mask, spacing=spacing)
    assert grown.dtype == np.int32
    assert np.array_equal(grown[nuclei > 0], nuclei[nuclei > 0])
    assert measure.label(grown, connectivity=1).max() == np.count_nonzero(nuclei)
    assert not grown[(nuclei == 0) & (np.isnan(stain) | ~mask)].any()
    for label in np.unique(grown[grown > 0])[: 0 if limit is None else 20]:
        assert distances(nuclei, label, spacing)[grown == label].max() <= limit + 1e-6


@pytest.mark.parametrize("seed", range(5))
def test_without_compactness_the_flood_is_the_seeded_watershed(seed):
    rng, seeds = np.random.default_rng(seed), points((3, 9, 9), seed).astype(np.int32)
    relief = np.where(seeds > 0, 1, 2 + rng.permutation(seeds.size).reshape(seeds.shape)).astype(np.uint8)
    # Two seeds that touch one pixel tie for it.
    seeds[ndimage.convolve(1 * (seeds > 0), np.ones((5, 5, 5), int), mode="constant") > 1] = 0
    seeds[0, 0, 0], seeds[2, 8, 8] = 1, 2
    seeds[:, :3, :3].flat[1:] = seeds[:, -3:, -3:].flat[:-1] = 0
    relief[seeds > 0] = 0
    assert np.mean(flood(seeds, relief, (1, 1, 1), 0, np.inf) == segmentation.watershed(relief, seeds)) == 1


@pytest.mark.parametrize(("shape", "spacing"), LAYOUTS)
def test_cells_follow_the_cytoplasm_and_end_at_the_background(shape, spacing):
    nuclei, cytoplasm, _, truth = cells(shape, reach=20, spacing=spacing)
    assert overlap(grow(nuclei, cytoplasm, spacing=spacing), truth) > 0.9


@pytest.mark.parametrize(("shape", "spacing"), LAYOUTS)
def test_cells_meet_at_membranes_even_with_gaps_in_them(shape, spacing):
    nuclei, _, membranes, truth = cells(shape, gaps=0.15, spacing=spacing)
    grown = grow(nuclei, membranes, membrane=True, spacing=spacing)
    assert grown.all()
    assert overlap(grown, truth) > 0.9


def test_a_confluent_sheet_of_cytoplasm_is_shared_out():
    nuclei, cytoplasm, _, truth = cells((200, 230))
    assert overlap(grow(nuclei, cytoplasm), truth) > 0.85


def test_a_few_very_bright_cells_do_not_hide_the_others(field):
    nuclei, cytoplasm, _, truth = field
    grown = grow(nuclei, cytoplasm * np.where(truth % 10 == 1, 20, 1))
    assert np.mean(grown[truth > 0] > 0) > 0.95


def test_cells_cross_a_dark_ring_around_the_nucleus_and_keep_their_vacuoles():
    y, x = np.ogrid[-40:40, -40:40]
    radius = np.hypot(y, x)
    stain = (radius < 30) & (radius > 11) & (np.hypot(y, x - 20) > 4)
    grown = grow(1 * (radius < 9), stain)
    assert grown[radius < 29].all()
    assert not grown[radius > 32].any()


def test_a_flat_stain_gives_round_cells_up_to_the_distance(field):
    flooded, exact = grow(field[0], np.ones(field[0].shape), max_distance=9), grow(field[0], max_distance=9)
    assert not flooded[exact == 0].any()
    assert overlap(flooded, exact) > 0.95


def test_the_threshold_is_in_the_units_of_the_stain(field):
    ramp = np.broadcast_to(np.arange(100, 200), (9, 100))
    assert np.array_equal(grow(1 * (ramp == 190), ramp, threshold=149.5) > 0, ramp >= 150)
    assert grow(field[0], field[1], threshold=-np.inf).all()


def test_gain_threads_and_the_place_of_the_channel_do_not_matter(field):
    nuclei, cytoplasm, membranes, _ = field
    expected, both = grow(nuclei, cytoplasm, workers=1), np.stack([membranes, cytoplasm])
    assert np.array_equal(grow(nuclei, 1024 * cytoplasm, workers=3), expected)
    assert np.array_equal(grow(nuclei, both, channel=1), expected)
    assert np.array_equal(grow(nuclei, np.moveaxis(both, 0, -1), channel=-1), expected)


def test_a_picture_brings_its_spacing_its_mask_and_its_time_points(field):
    nuclei, cytoplasm, membranes, truth = field
    frames, masks = np.stack([cytoplasm, membranes]), np.stack([truth % 2 == 0, truth > 0])
    series = ts.Picture(frames, mask=masks, spacing=(2, 1), channel_axis=None, is_series=True)
    expected = [grow(nuclei, frames[at], mask=masks[at], spacing=(2, 1), max_distance=8) for at in range(2)]
    assert np.array_equal(grow(np.stack([nuclei] * 2), series, max_distance=8), expected)


@pytest.mark.parametrize("image", [None, np.ones((1, 4))])
@pytest.mark.parametrize("label", [10**6, 2**40])
def test_huge_ids_are_kept(label, image):
    assert grow(np.array([[label, 0, 0, 2]]), image).tolist() == [[label, label, 2, 2]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"membrane": True}, "pass its image"),
        ({"image": np.ones((5, 5))}, "nuclei come first"),
        ({"image": np.ones((4, 4, 2)), "channel": 2}, "channel must be at most 1"),
        ({"max_distance": -1}, "max_distance"),
        ({"spacing": (1, 1, 1)}, "spacing"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        grow(np.eye(4, dtype=int), **arguments)
