import multiprocessing
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import data

import tomato_seg as ts
from scripts.benchmark_peaks import FIELDS, f1_score, nuclei, scores
from tests.methods.peaks.fields import discs, grainy, noise, peaks, two_discs
from tests.reference import agreement, same_partition, tomato, window_graph
from tomato_seg.methods.peaks import contrast, learned, network, samples

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
shapes = st.lists(st.integers(1, 24), min_size=1, max_size=3).map(tuple)


def test_the_score_counts_objects_that_overlap_by_more_than_half():
    truth = np.array([1, 1, 1, 0, 2, 2, 2, 2])
    assert f1_score(np.array([5, 5, 0, 0, 1, 1, 2, 2]), truth) == 2 / 5


@pytest.mark.parametrize("name", FIELDS)
def test_the_defaults_find_nuclei_of_many_kinds(name):
    settings = {"shape": (384, 384), "seed": 11} | FIELDS[name]
    image, truth = nuclei(**settings)
    least = 0.8 if name in ("dim", "textured", "crowded, mixed brightness") else 0.9
    assert f1_score(peaks(image, channel_axis=None, spacing=settings.get("spacing")), truth) >= least


@pytest.mark.parametrize("scale", [0.5, 2, 6])
def test_the_size_follows_the_magnification(field, scale):
    image, truth = field
    before, after = (ts.build_hierarchy(ndimage.zoom(image, by, order=1), method="peaks") for by in (1, scale))
    assert after.object_size == pytest.approx(scale * before.object_size, rel=0.2)
    assert f1_score(after.cut(), ndimage.zoom(truth, scale, order=0)) > 0.95


@pytest.mark.parametrize("sigma", [1, 1.5, 3])
@pytest.mark.parametrize(("apart", "radius"), [(128, 10), (256, 40), (64, 5), (32, 10)])
def test_discs_in_blurred_noise_are_found_without_its_grain(apart, radius, sigma):
    inside = discs(apart, radius)
    assert f1_score(peaks(100 * inside + 10 * grainy(inside.shape, sigma)), ndimage.label(inside)[0]) > 0.99


@pytest.mark.parametrize(("scale", "order"), [(2, 1), (3, 3), (5, 3)])
def test_a_few_nuclei_are_found_in_an_enlarged_image(scale, order):
    image, truth = nuclei((160, 160), size=14, cover=0.015)
    assert f1_score(peaks(ndimage.zoom(image, scale, order=order)), ndimage.zoom(truth, scale, order=0)) == 1


def test_a_confluent_sheet_is_not_taken_for_noise():
    middles = np.mgrid[10:300:20, 10:300:20].reshape(2, -1).T + 3.5 * noise(225, 2)
    far, owners = KDTree(middles).query(np.moveaxis(np.mgrid[:300, :300], 0, -1), 2)
    truth = (owners[..., 0] + 1) * (far[..., 1] - far[..., 0] > 2)
    image = ndimage.gaussian_filter(np.exp(0.1 * noise(226))[truth] * (truth > 0), 1.2) + 0.05 * noise(300, 300)
    assert f1_score(peaks(image), truth) > 0.95


def test_gravel_is_not_taken_for_noise():
    assert np.mean(peaks(data.gravel()) > 0) > 0.5


@pytest.mark.parametrize("sigma", [0, 1.5])
@pytest.mark.parametrize("radius", [0.3, 0.45, 0.49])
@pytest.mark.parametrize("shape", [(512, 512), (100, 100), (200, 300), (1260, 1260), (48, 64, 64)])
def test_an_object_that_fills_the_frame_stays_whole(shape, radius, sigma):
    inside = sum((at / size - 0.5) ** 2 for at, size in zip(np.indices(shape), shape, strict=True)) < radius**2
    labels = peaks(ndimage.gaussian_filter(100.0 * inside, 1.5) + 4 * grainy(shape, sigma), channel_axis=None)
    assert labels.max() == 1
    assert np.mean((labels > 0) == inside) > 0.9


def test_a_mottled_object_that_fills_the_frame_is_whole_at_its_given_size():
    image = discs(512, 240) * np.exp(0.35 * grainy((512, 512), 10)) + 0.04 * noise(512, 512)
    assert f1_score(peaks(image, object_size=480), 1 * discs(512, 240)) == 1


@pytest.mark.parametrize(("radius", "ground", "contrast"), [(20, 5, 2), (10, 5, 3), (60, 2, 0.7), (20, 0.5, 1)])
def test_one_faint_disc_is_found_among_photon_counts(radius, ground, contrast):
    inside = discs(512, radius)
    assert f1_score(peaks(np.random.default_rng(0).poisson(ground + contrast * inside)), 1 * inside) == 1


def test_coins_on_an_unevenly_lit_table_are_counted():
    labels = peaks(data.coins())
    assert labels.max() == 24
    assert np.bincount(labels.ravel()).min() > 900


def test_one_cell_on_a_mottled_ground_is_one_object():
    assert peaks(data.cell()).max() == 1


def test_dark_objects_are_the_bright_ones_of_the_negative(field):
    assert agreement(peaks(-field[0], dark_objects=True), peaks(field[0], dark_objects=False)) > 0.999


def test_stained_nuclei_are_found_but_not_the_tissue_around_them():
    image, truth = nuclei((256, 256), dim=0.1, noise=0.03)
    tissue = 0.6 * (ndimage.gaussian_filter(noise(256, 256), 4) > -0.03)
    absorbed = image[..., None] * [1.0, 1.2, 0.5] + ndimage.gaussian_filter(tissue, 1)[..., None] * [0.1, 0.9, 0.2]
    assert f1_score(peaks(np.exp(-absorbed)), truth) > 0.9


def test_pale_and_dark_coins_on_a_white_table_are_all_found():
    truth = nuclei((256, 256), size=30, cover=0.2)[1]
    colors = np.array([[60, 40, 30], [150, 100, 50], [140, 140, 145]])[truth % 3]
    image = np.where(truth[..., None] > 0, colors, 235) + 3 * noise(256, 256, 3)
    assert f1_score(peaks(image), truth) > 0.93


def test_a_blue_stain_in_a_colour_image_counts_as_much_as_in_grey(field):
    blue = (field[0] * 100).clip(0, 255).astype(np.uint8)
    assert agreement(peaks(np.dstack([0 * blue, 0 * blue, blue])), peaks(blue)) > 0.99


def test_cuts_are_tomato_on_the_heights():
    tree = ts.build_hierarchy(nuclei((48, 48), size=9, cover=0.5)[0], method="peaks")
    inside = np.isfinite(tree.density)
    neighbors = window_graph(np.zeros((48, 48, 1)), 3, np.inf, inside)
    for tau in (0.01, 0.3, 2):
        expected = tomato(neighbors, np.nan_to_num(tree.density.astype(float)).ravel(), tau).reshape(48, 48)
        assert same_partition(tree.cut(tau=tau, min_size=1, min_score=0)[inside], expected[inside])


@pytest.mark.parametrize("form", ["grey", "foreground", "binary", "enlarged", "both"])
def test_the_reported_parameters_repeat_the_result_on_any_number_of_threads(field, form):
    image, truth = field
    image = truth > 0 if form == "binary" else ndimage.zoom(image, 5, order=1) if form == "enlarged" else image
    given = {"foreground": truth > 0 if form == "foreground" else None}
    height = "both" if form == "both" else "auto"
    tree = pickle.loads(pickle.dumps(ts.build_hierarchy(image, method="peaks", height=height, workers=1, **given)))
    again = ts.build_hierarchy(image, workers=3, **given, **tree.parameters)
    assert again.parameters == tree.parameters
    assert np.array_equal(again.density, tree.density, equal_nan=True)
    assert np.array_equal(again.cut(), tree.cut())


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": 3},
        {"color_threshold": 1},
        {"density": "ann"},
        {"log_density": False},
        {"object_size": 0.1},
        {"object_size": 1e9},
    ],
    ids=str,
)
def test_an_option_that_cannot_apply_is_named(field, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        peaks(field[0], **options)


@pytest.mark.filterwarnings("ignore:every cluster")
@given(
    shapes,
    st.sampled_from([None, 1, 7, 1e5]),
    st.sampled_from([None, 0, 100]),
    st.sampled_from(["auto", "distance", "intensity", "both"]),
    st.sampled_from([None, -9, 0, 2]),
    st.sampled_from([1, 1e-6, 30]),
)
def test_any_shape_and_options_give_labels_without_gaps(shape, size, sigma, height, level, step):
    mask = None if level is None else noise(*shape) > level
    spacing = (step, 1, 1)[: len(shape)]
    options = {"object_size": size, "sigma": sigma, "height": height, "foreground": mask, "spacing": spacing}
    labels = peaks(noise(*shape) ** 3, channel_axis=None, **options)
    assert labels.shape == shape
    assert np.unique(labels[labels > 0]).tolist() == list(range(1, labels.max() + 1))
    assert mask is None or np.array_equal(labels > 0, mask)


def test_the_survey_of_a_large_image_looks_where_the_objects_are(field, monkeypatch):
    monkeypatch.setattr(samples, "WHOLE", 0)
    monkeypatch.setattr(samples, "PART", 200 * 200)
    place = ((700, 44), (100, 644))
    image = np.pad(field[0] - 0.2, place) + 0.1 * noise(1000, 1000)
    tree = ts.build_hierarchy(image, method="peaks")
    assert tree.object_size == pytest.approx(24, rel=0.15)
    assert f1_score(tree.cut(), np.pad(field[1], place)) > 0.95


def test_no_polarity_needs_to_be_given(field):
    assert f1_score(peaks(-field[0]), field[1]) > 0.97


@pytest.mark.parametrize("is_dark", [False, True])
def test_a_given_polarity_leaves_out_the_objects_of_the_other(is_dark):
    bright = discs(64, 9)
    dark = np.roll(bright, (32, 32), (0, 1)) & np.pad(np.ones((480, 480), bool), 16)
    image = ndimage.gaussian_filter(1.0 * bright - dark, 1) + 0.05 * noise(512, 512)
    assert f1_score(peaks(image, dark_objects=is_dark), ndimage.label(dark if is_dark else bright)[0]) > 0.95


@pytest.mark.parametrize(("small", "large"), [(5, 60), (10, 84), (12, 150)])
def test_sizes_may_be_mixed_in_one_field(small, large):
    y, x = np.ogrid[:512, :768]
    apart = np.hypot(y % 256 - 128, x % 256 - 128)
    inside = (apart < large / 2) | (np.hypot(y % 64 - 32, x % 64 - 32) < small / 2) & (apart > 120)
    image = np.random.default_rng(0).poisson(300 + 600 * ndimage.gaussian_filter(1.0 * inside, 0.8))
    labels, truth = peaks(image), ndimage.label(inside)[0]
    assert f1_score(labels, truth) > 0.9
    assert f1_score(labels * (apart < 100), truth * (apart < 100)) == 1


def test_channels_that_are_not_colours_are_averaged(field):
    parts = np.stack([field[0] * (np.arange(256) % 5 == at) for at in range(5)], -1)
    assert f1_score(peaks(parts), field[1]) > 0.97


def test_blue_first_colours_give_the_same_objects():
    tissue = data.immunohistochemistry()[250:, 150:400]
    assert peaks(tissue).max() > 20
    assert np.array_equal(peaks(tissue[..., ::-1], color_space="bgr"), peaks(tissue))


def test_a_mask_says_where_to_look(field):
    mask = np.hypot(*np.ogrid[-128:128, -128:128]) < 100
    labels = peaks(field[0], mask=mask)
    assert not labels[~mask].any()
    assert f1_score(labels, field[1] * mask) > 0.9
    assert np.array_equal(peaks(np.where(mask, field[0], 1e4), mask=mask), labels)


def test_min_score_keeps_the_objects_whose_score_in_the_table_reaches_it():
    tree = ts.build_hierarchy(nuclei((200, 200), noise=0.7)[0], method="peaks")
    every = tree.cut(min_score=0)
    table = ts.region_table(every, tree=tree)
    level = np.median(table["score"])
    assert 0 < table["score"].min() < level < table["score"].max() <= 1
    assert np.array_equal(tree.cut(min_score=level) > 0, np.isin(every, table["label"][table["score"] >= level]))


@pytest.mark.parametrize("method", ["modes", "regions"])
def test_other_methods_refuse_min_score(field, method):
    with pytest.raises(ValueError, match="min_score"):
        ts.segment(field[0], method=method, min_score=0.5)


@pytest.mark.parametrize("shape", [(200, 230), (24, 44, 60)])
@pytest.mark.parametrize("options", [{}, {"object_size": 50}, {"object_size": 6}, {"height": "both"}], ids=str)
def test_many_blocks_give_the_same_labels_on_any_threads_and_tiles(shape, options, monkeypatch):
    monkeypatch.setattr(learned, "SIDES", {2: 70, 3: 100 if options.get("object_size") == 6 else 50})
    image, options = nuclei(shape, size=14)[0], options | {"method": "peaks", "channel_axis": None}
    expected = ts.segment(image, workers=1, **options)
    assert expected.max() > 5
    assert np.array_equal(ts.segment(image, workers=3, **options), expected)
    assert np.array_equal(ts.segment_tiled(image, tile_size=53, **options).compute(), expected)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("form", ["coins", "tiny", "two levels"])
def test_a_volume_of_one_slice_is_segmented_as_a_plane(form, axis):
    image = {"coins": data.coins(), "tiny": nuclei((90, 90), size=6)[0], "two levels": 255 * (two_discs() == 0)}[form]
    assert np.array_equal(peaks(np.expand_dims(image, axis), channel_axis=None).squeeze(), peaks(image))


@pytest.mark.parametrize(
    ("name", "least"), [("3-D, crowded and flat", 0.65), ("3-D, crowded, with glare", 0.45), ("3-D", 0.8)]
)
def test_outlines_in_a_volume_are_neither_swollen_nor_shrunk(name, least):
    image, truth = nuclei(**FIELDS[name], seed=3)
    assert scores(peaks(image, channel_axis=None), truth)[1] > least


@pytest.mark.parametrize("depth", [4, 8, 20])
def test_nuclei_that_run_through_a_whole_stack_are_found(depth):
    image, truth = nuclei((96, 96), noise=0)
    labels = peaks(image + 0.1 * noise(depth, 96, 96), channel_axis=None, spacing=(2, 1, 1))
    assert f1_score(labels, np.stack([truth] * depth)) > 0.9


def test_the_maps_are_unfolded_and_smoothed():
    squares, weights = noise(3, 8, 5, 7), np.outer([1, 4, 1], [1, 4, 1]) / 36
    maps = squares.reshape(3, 2, 2, 2, 5, 7).transpose(1, 0, 4, 2, 5, 3).reshape(2, 3, 10, 14)
    assert np.allclose(
        network._smoothed(squares), ndimage.correlate(maps, weights[None, None], mode="nearest"), atol=1e-6
    )


def test_the_ground_is_a_median_of_the_known_cells():
    cells = np.where(noise(2, 3, 40) > 0.5, np.nan, noise(240).reshape(2, 3, 40)[::-1].round(1))
    expected = [np.nanmedian(cells[..., max(at - 5, 0) : at + 9], axis=-1) for at in range(0, 40, 4)]
    assert np.allclose(contrast._row_medians(cells, 5), np.stack(expected, axis=1))


def test_the_seams_between_blocks_do_not_show(monkeypatch):
    image = nuclei((384, 384), size=36, cover=0.4)[0]
    whole = peaks(image)
    monkeypatch.setattr(learned, "SIDES", {2: 100})
    assert f1_score(peaks(image), whole) > 0.98


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_the_labels_of_its_parent(field):
    expected = peaks(field[0])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(peaks, [field[0]]).get(120), expected)


def test_the_network_does_not_run_on_empty_glass_or_a_given_foreground(field, monkeypatch):
    monkeypatch.setattr(network, "_network", None)
    assert not peaks(np.uint8([243, 241, 244] + 1.5 * noise(700, 700, 3))).any()
    assert peaks(field[0], foreground=field[1] > 0).max() > 20
