import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from skimage import data, draw
from skimage.measure import label
from skimage.segmentation import find_boundaries

import tomato_seg as ts
from tests.reference import agreement, same_partition
from tomato_seg.image.grid import Grid
from tomato_seg.methods.regions import working
from tomato_seg.methods.regions.build import default_tau
from tomato_seg.methods.regions.enlarge import Cells, enlarge
from tomato_seg.runtime.threads import Team


def regions(image, **options):
    return ts.segment(image, method="regions", **options)


def assert_connected(labels, count):
    assert labels.max() == len(np.unique(labels[labels > 0])) == label(labels, connectivity=1).max() == count


def is_nested(fine, coarse):
    above = np.zeros(fine.max() + 1, coarse.dtype)
    above[fine] = coarse
    return np.array_equal(above[fine], coarse)


def shapes(scale=1):
    truth = np.zeros((200 * scale, 260 * scale), int)
    truth[draw.disk((60 * scale, 60 * scale), 40 * scale)] = 1
    truth[120 * scale + 1 : 180 * scale, 30 * scale : 120 * scale + 1] = 2
    truth[draw.ellipse(100 * scale, 190 * scale, 70 * scale, 30 * scale, rotation=0.3)] = 3
    return np.array([(230, 230, 220), (200, 40, 40), (40, 150, 60), (30, 40, 160)], np.uint8)[truth], truth


def balls(shape, step, radius):
    """Return the labels of discs or balls in rows."""
    return label(sum((axis % step - step // 2) ** 2 for axis in np.indices(shape, sparse=True)) < radius**2)


def photographed(values, softness, noise):
    image = gaussian_filter(20 + 160.0 * values, softness) + np.random.default_rng(0).normal(0, noise, values.shape)
    return image.round().clip(0, 255).astype(np.uint8)


def matched(labels, truth):
    """Return the F1 score of segments that share over half their union with a true one, the ground included."""
    both = np.zeros((labels.max(), truth.max() + 1))
    np.add.at(both, (labels - 1, truth), 1)
    union = both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both
    return 2 * np.count_nonzero(both > union / 2) / sum(both.shape)


@pytest.fixture(scope="module", params=[1, 5], ids=["own size", "reduced"])
def tree(photo, request):
    size = (photo.shape[1] * request.param, photo.shape[0] * request.param)
    return ts.build_hierarchy(np.asarray(Image.fromarray(photo).resize(size)), method="regions")


@pytest.mark.parametrize("min_size", [None, 400])
def test_cuts_are_exact_nested_connected_and_complete(tree, min_size):
    cuts = [tree.cut(n_segments=count, min_size=min_size) for count in (20, 9, 2, 1)]
    for count, labels in zip((20, 9, 2, 1), cuts, strict=True):
        assert_connected(labels, count)
        assert labels.min() == 1
        assert np.bincount(labels.ravel())[1:].min() >= (min_size or tree.default_min_size)
    assert all(is_nested(*pair) for pair in pairwise(cuts))
    assert is_nested(tree.cut(tau=0.1, min_size=min_size), tree.cut(tau=0.3, min_size=min_size))


def test_levels_count_the_segments(tree):
    assert tree.diagram is None
    assert tree.peaks is None
    assert tree.density.shape == tree.basins.shape
    for tau in (0, 0.05, 0.4, 2):
        assert tree.cut(tau=tau).max() == 1 + np.count_nonzero(tree.levels >= tau)


def test_boundary_strength_holds_every_cut(tree):
    strength = pickle.loads(pickle.dumps(tree)).boundary_strength()
    for tau in (tree.levels[0], tree.levels[-30], 0.3, tree.levels[-1]):
        assert np.array_equal(strength >= tau, find_boundaries(tree.cut(tau=tau), mode="thick"))


@pytest.mark.parametrize("scale", [1, 2, 6])
def test_flat_shapes_are_found_to_the_pixel_at_any_size(scale):
    image, truth = shapes(scale)
    assert agreement(regions(image), truth) > 0.9998
    assert regions(image).max() == 4


def test_halves_are_two_regions_and_a_flat_or_noisy_field_is_one():
    halves = np.kron([[0, 255]], np.ones((60, 50), int))
    assert same_partition(regions(halves), halves)
    assert regions(np.zeros((60, 60, 3))).max() == 1
    assert regions(np.random.default_rng(0).normal(0.5, 0.05, (200, 200, 3))).max() == 1


def test_small_and_faint_flat_shapes_are_kept():
    image = np.full((1000, 1000, 3), 255, np.uint8)
    image[100:130, 100:130], image[500:560, 300:360] = (255, 0, 0), 0
    assert regions(image).max() == 3


@pytest.mark.parametrize("scale", [1, 2])
def test_a_faint_sharp_edge_is_found_to_the_pixel(scale):
    _, truth = shapes(scale)
    assert same_partition(regions(np.array([50, 75, 255, 25], np.uint8)[truth]), truth)


@pytest.mark.parametrize(("shape", "side"), [((512, 512), 4), ((1500, 2000), 16)])
def test_specks_that_stand_out_are_kept(shape, side):
    truth = np.zeros(shape, int)
    for number in range(1, 6):
        truth[81 * number :, 70 * number :][:side, :side] = number
    assert matched(regions(photographed(truth > 0, 0, 3)), truth) == 1


@pytest.mark.parametrize("noise", [0, 2, 15])
@pytest.mark.parametrize(
    ("step", "radius", "softness"), [(64, 14, 2), (40, 10, 1.2), (72, 20, 3), (24, 5, 1), (128, 40, 5), (170, 40, 8)]
)
def test_many_soft_objects_are_each_a_segment(step, radius, softness, noise):
    truth = balls((512, 512), step, radius)
    assert matched(regions(photographed(truth > 0, softness, noise)), truth) > 0.95


@pytest.mark.parametrize("kind", ["dark", "uneven", "colour", "bands", "volume", "large"])
def test_many_objects_are_found_in_any_kind_of_image(kind):
    shape, step = {"volume": ((48, 96, 96), 24), "large": ((1200, 1500), 100)}.get(kind, ((400, 480), 40))
    truth, rng = balls(shape, step, step / 4), np.random.default_rng(0)
    values = {
        "dark": truth == 0,
        "uneven": rng.uniform(0.3, 1, truth.max() + 1)[truth] * (truth > 0) + np.linspace(0, 0.4, shape[-1]),
        "colour": np.vstack([[0.2, 0.25, 0.2], rng.uniform(0.45, 1, (truth.max(), 3))])[truth],
        "bands": rng.random((4, 10))[np.where(truth, truth % 3 + 1, 0)],
    }.get(kind, truth > 0)
    image = photographed(values, [step / 24] * truth.ndim + [0] * (values.ndim - truth.ndim), 3)
    assert matched(regions(image, channel_axis=-1 if values.ndim > truth.ndim else None), truth) > 0.95


def test_printed_letters_are_each_a_segment():
    page = Image.new("L", (560, 300))
    ImageDraw.Draw(page).text((10, 10), "T H E  L Y N X  J U M P S\n" * 6, 255, ImageFont.load_default(40))
    ink = np.asarray(page) / 255
    assert matched(regions(photographed(1 - ink, 0.7, 3)), label(ink > 0.5)) > 0.95


def test_real_coins_and_a_blurred_clock_come_out():
    assert 24 <= np.count_nonzero(np.abs(np.bincount(regions(data.coins()).ravel()) - 2100) < 1200) <= 26
    labels = regions(data.clock())
    assert labels[150, 210] not in labels[[20, 20, 280, 280], [20, 380, 20, 380]]


@pytest.mark.parametrize("softness", [1, 2, 3])
def test_soft_edged_shapes_are_kept(softness):
    image, truth = shapes(2)
    assert agreement(regions(gaussian_filter(image, (softness, softness, 0))), truth) > 0.95
    disc = 255.0 * (truth != 1)
    assert agreement(regions(gaussian_filter(disc, softness)), (truth == 1).astype(int)) > 0.97


@pytest.mark.parametrize(("top", "expected"), [(0.95, 0.42), (0.35, 0.21), (0.1, 0.2)])
def test_the_default_level_lies_under_any_clear_border(top, expected):
    assert default_tau(np.array([0.01, top]), 0.42) == expected


def test_a_narrow_numpy_integer_is_a_count(photo):
    assert regions(photo, max_segments=np.uint8(200), n_segments=np.uint8(200)).max() == 200


@pytest.mark.parametrize("count", [2001, 10**6])
def test_a_count_beyond_the_pixels_gives_each_its_own_segment(photo, count):
    with pytest.warns(UserWarning, match="nearest count is 2000"):
        assert regions(photo[:40, :50], n_segments=count).max() == 2000


def test_textures_of_one_mean_colour_are_told_apart():
    truth = np.kron([[0, 1]], np.ones((200, 150), int))
    image = np.random.default_rng(0).normal(0, np.array([2, 30])[truth])
    assert agreement(regions(image, n_segments=2), truth) > 0.97


def test_many_bands_and_volumes():
    rng = np.random.default_rng(0)
    _, truth = shapes()
    bands = rng.random((4, 13))[truth] + rng.normal(0, 0.05, (*truth.shape, 13))
    assert agreement(regions(bands), truth) > 0.99
    z, y, x = np.ogrid[-24:24:2, -24:24, -24:24]
    ball = (z**2 + y**2 + x**2 < 16**2).astype(int)
    assert agreement(regions(ball + rng.normal(0, 0.1, ball.shape), channel_axis=None, spacing=(2, 1, 1)), ball) > 0.99


@pytest.mark.parametrize("options", [{}, {"n_segments": 200}, {"object_size": 20}], ids=str)
@pytest.mark.parametrize("scale", [1, 5])
def test_a_volume_of_one_slice_is_a_plane(photo, scale, options):
    plane = photo.repeat(scale, axis=0).repeat(scale, axis=1)
    assert np.array_equal(regions(plane[None], channel_axis=-1, **options)[0], regions(plane, **options))


def test_enlarging_a_photograph_changes_little(any_photo):
    large = np.asarray(Image.fromarray(any_photo).resize((3 * any_photo.shape[1], 3 * any_photo.shape[0])))
    assert 0.5 < regions(large).max() / regions(any_photo).max() < 2


@pytest.mark.parametrize("kind", ["photo", "flat", "large flat"])
def test_superpixels_reach_one_per_hundred_pixels(photo, kind):
    image = {"photo": photo, "flat": np.zeros((150, 170)), "large flat": np.zeros((700, 900))}[kind]
    for count in (3, 200, image.shape[0] * image.shape[1] // 100):
        assert_connected(regions(image, n_segments=count), count)


@pytest.mark.parametrize("count", [100, 300, 1000, 3000])
@pytest.mark.parametrize("kind", ["sky", "flat", "shapes", "large shapes", "volume"])
def test_superpixels_have_no_giants(kind, count):
    image = {
        "sky": data.camera,
        "flat": lambda: np.zeros((400, 500)),
        "shapes": lambda: shapes(2)[1],
        "large shapes": lambda: shapes(5)[1],
        "volume": lambda: balls((40, 80, 80), 40, 12),
    }[kind]()
    labels = regions(image, n_segments=count, channel_axis=None)
    assert_connected(labels, count)
    assert np.bincount(labels.ravel()).max() <= 4 * labels.size / count


def test_the_count_of_the_objects_gives_the_objects_and_a_higher_one_their_parts():
    truth = balls((512, 512), 64, 14)
    tree = ts.build_hierarchy(photographed(truth > 0, 1, 2), method="regions")
    assert matched(tree.cut(n_segments=65), truth) == 1
    assert is_nested(tree.cut(n_segments=300), tree.cut(n_segments=65))


def test_enlarging_matches_a_vote_counted_pixel_by_pixel():
    rng, block = np.random.default_rng(0), (2, 3, 4)
    image, names = rng.random((2, 5, 8, 43), np.float32), rng.integers(1, 4, (3, 3, 11), np.int32)
    means = rng.random((*names.shape, 2), np.float32)
    cells = Cells(Grid.plain(names.shape), names.ravel() - 1, means.reshape(-1, 2).T.copy(), block, np.float32(0.1))
    labels = enlarge(cells, image.reshape(2, -1), Grid.plain(image.shape[1:]), Team(1))
    for pixel in np.ndindex(labels.shape):
        center = np.clip((np.add(pixel, 0.5)) / block - 0.5, 0, np.subtract(names.shape, 1))
        nearness = (1 - abs(np.moveaxis(np.indices(names.shape), 0, -1) - center)).clip(0).prod(axis=-1)
        votes = nearness / (0.1 + ((means - image[(slice(None), *pixel)]) ** 2).sum(axis=-1))
        assert labels[pixel] == np.bincount(names.ravel(), votes.ravel()).argmax()


@given(
    st.integers(0, 10**6),
    st.sampled_from([(1, 1), (1, 150), (150, 1), (3, 5), (70, 97), (66, 2, 70), (5, 6, 7), (200,)]),
    st.sampled_from([0.3, 0.7, 1]),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore:n_segments", "ignore:every cluster")
def test_any_shape_and_mask_gives_whole_connected_segments(seed, shape, share, reduce):
    rng = np.random.default_rng(seed)
    image, mask = rng.random(shape), rng.random(shape) < share
    with pytest.MonkeyPatch.context() as patch:
        if reduce:
            patch.setattr(working, "WORKING_PIXELS", dict.fromkeys((1, 2, 3), 20))
        tree = ts.build_hierarchy(image, method="regions", mask=mask, channel_axis=None)
    islands = label(mask, connectivity=1)
    for min_size in (1, tree.default_min_size):
        kept = mask & (np.bincount(islands.ravel())[islands] >= min(min_size, mask.sum()))
        for options in ({"tau": 0}, {"tau": 0.05}, {"n_segments": 1}):
            labels = tree.cut(min_size=min_size, **options)
            assert np.array_equal(labels > 0, kept)
            assert_connected(labels, labels.max())
        assert labels.max() == label(kept, connectivity=1).max()


@pytest.mark.filterwarnings("error::UserWarning")
def test_specks_of_a_mask_do_not_use_up_the_count(any_photo):
    mask = np.ones(any_photo.shape[:2], bool)
    mask[:, :101] = False
    mask[:, :96] = (np.indices((len(mask), 96)) % 8 < 5).all(axis=0)
    labels = ts.segment(any_photo, method="regions", mask=mask, n_segments=12, min_size=500)
    assert np.unique(labels[:, 101:]).tolist() == list(range(1, 13))
    assert not labels[:, :101].any()


def test_regions_never_depend_on_the_thread_count(any_photo):
    image = np.tile(any_photo, (2, 2, 1))
    assert np.array_equal(regions(image, workers=1), regions(image, workers=3))


@pytest.mark.parametrize(
    "options", [{"bandwidth": 2}, {"density": "ann"}, {"small": "discard"}, {"min_height": 1}, {"tau": "gap"}], ids=str
)
def test_options_that_mean_nothing_here_are_refused(photo, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        regions(photo, **options)
