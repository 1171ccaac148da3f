import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import data

import tomato_seg as ts
from scripts.benchmark_peaks import FIELDS, f1_score, grain, nuclei
from tests.reference import agreement, same_partition, tomato, window_graph
from tomato_seg.image.filters import blur, blur_reach, dilate, distance, erode
from tomato_seg.methods.peaks import survey
from tomato_seg.methods.peaks.cells import cell_means, interpolate
from tomato_seg.methods.peaks.recipe import Recipe
from tomato_seg.methods.peaks.relief import find_heights
from tomato_seg.methods.peaks.spikes import without_spikes
from tomato_seg.runtime.threads import Team

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TEAM = Team(1)
shapes = st.lists(st.integers(1, 24), min_size=1, max_size=3).map(tuple)


def peaks(image, **options):
    return ts.segment(image, method="peaks", **options)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def grainy(shape, sigma):
    return grain(np.random.default_rng(0), shape, sigma)


def discs(apart, radius):
    y, x = np.ogrid[:512, :512]
    return np.hypot(y % apart - apart // 2, x % apart - apart // 2) < radius


def two_discs(scale=1):
    y, x = np.ogrid[: 60 * scale, : 90 * scale]
    left, right = (np.hypot(y / scale - 30, x / scale - middle) for middle in (31, 58))
    return (np.minimum(left, right) < 16) * np.where(left < right, 1, 2)


@pytest.fixture(scope="module")
def field():
    image, truth = nuclei((256, 256), size=24)
    image.flags.writeable = False
    return image, truth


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
def test_size_and_smoothing_follow_the_magnification(field, scale):
    image, truth = field
    before, after = (ts.build_hierarchy(ndimage.zoom(image, by, order=1), method="peaks") for by in (1, scale))
    assert after.object_size == pytest.approx(scale * before.object_size, rel=0.2)
    assert after.sigma == pytest.approx(scale * before.sigma, rel=0.5)
    assert f1_score(after.cut(), ndimage.zoom(truth, scale, order=0)) > 0.95


SLOPE = np.linspace(0, 1, 256)
FAULTS = {
    "uneven light": lambda image: image * (0.4 + SLOPE) + 3 * SLOPE[:, None] ** 2,
    "hot pixels": lambda image: np.where(noise(256, 256) > 3, 1000, image),
    "bright debris": lambda image: image + np.pad(np.full((12, 12), 50), 122),
    "scattered gaps": lambda image: np.where(noise(256, 256) > 2, np.nan, image),
    "saturation": lambda image: image.clip(0.3, 0.7),
    "few photons": lambda image: np.random.default_rng(0).poisson(4 * image.clip(0)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_of_the_microscope_cost_little(field, fault):
    assert f1_score(peaks(FAULTS[fault](field[0])), field[1]) > 0.93


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("deviation", [0, 1])
@pytest.mark.parametrize("shape", [(30, 30), (1200, 1200), (30, 60, 60)])
def test_an_empty_field_has_no_objects(shape, deviation):
    assert not peaks(deviation * noise(*shape), channel_axis=None).any()


@pytest.mark.filterwarnings("ignore:every cluster")
def test_the_grain_of_enlarged_noise_is_not_taken_for_objects():
    assert not peaks(ndimage.zoom(noise(128, 128), 2, order=1)).any()


@pytest.mark.filterwarnings("ignore:every cluster")
@pytest.mark.parametrize("sigma", [0.6, 1, 1.5, 2, 3])
@pytest.mark.parametrize("shape", [(512, 512), (40, 96, 96)])
def test_noise_of_any_grain_holds_no_objects(shape, sigma):
    assert not peaks(grainy(shape, sigma), channel_axis=None).any()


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


@pytest.mark.parametrize(("width", "level"), [(2, 5000), (3, 100), (5, 1000)])
@pytest.mark.parametrize("name", ["plain", "crowded", "70 pixels wide", "3-D"])
def test_a_hot_cluster_changes_neither_the_size_nor_the_other_objects(name, width, level):
    image, truth = nuclei(**{"shape": (384, 384)} | FIELDS[name])
    size = ts.build_hierarchy(image, method="peaks", channel_axis=None).object_size
    image[(slice(20, 20 + width),) * image.ndim] = level
    tree = ts.build_hierarchy(image, method="peaks", channel_axis=None)
    assert tree.object_size == pytest.approx(size, rel=0.1)
    assert f1_score(tree.cut(), truth) > 0.93


@pytest.mark.parametrize("sigma", [0, 1.5])
@pytest.mark.parametrize("radius", [0.3, 0.45, 0.49])
@pytest.mark.parametrize("shape", [(512, 512), (100, 100), (200, 300), (1100, 1100), (48, 64, 64)])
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
    assert agreement(peaks(-field[0], dark_objects=True), peaks(field[0])) > 0.999


def test_stained_nuclei_are_found_but_not_the_tissue_around_them():
    image, truth = nuclei((256, 256), dim=0.1, noise=0.03)
    tissue = 0.6 * (ndimage.gaussian_filter(noise(256, 256), 4) > -0.03)
    absorbed = image[..., None] * [1.0, 1.2, 0.5] + ndimage.gaussian_filter(tissue, 1)[..., None] * [0.1, 0.9, 0.2]
    assert f1_score(peaks(np.exp(-absorbed), dark_objects=True), truth) > 0.9


def test_pale_and_dark_coins_on_a_white_table_are_all_found():
    truth = nuclei((256, 256), size=30, cover=0.2)[1]
    colors = np.array([[60, 40, 30], [150, 100, 50], [140, 140, 145]])[truth % 3]
    image = np.where(truth[..., None] > 0, colors, 235) + 3 * noise(256, 256, 3)
    assert f1_score(peaks(image, dark_objects=True), truth) > 0.93


def test_a_blue_stain_in_a_colour_image_counts_as_much_as_in_grey(field):
    blue = (field[0] * 100).clip(0, 255).astype(np.uint8)
    assert agreement(peaks(np.dstack([0 * blue, 0 * blue, blue])), peaks(blue)) > 0.99


@pytest.mark.parametrize("scale", [1, 5, 20])
@pytest.mark.parametrize("form", ["binary", "dark", "mask", "noisy mask"])
def test_a_given_foreground_is_split_at_its_neck_and_kept_whole(form, scale):
    truth = two_discs(scale)
    inside = truth > 0
    image = {"binary": inside, "dark": ~inside * 255, "mask": np.ones(truth.shape), "noisy mask": noise(*truth.shape)}
    labels = peaks(image[form], dark_objects=form == "dark", mask=inside if "mask" in form else None)
    assert labels.max() == 2
    assert np.array_equal(labels > 0, inside)
    assert agreement(labels, truth) > 0.99


def test_a_mask_of_everything_is_shared_out_among_the_bright_peaks():
    centers = np.zeros((120, 160))
    centers[20::40, 20::40] = 1
    image = ndimage.gaussian_filter(centers, 5) * 157 + 0.03 * noise(120, 160)
    labels = peaks(image, mask=np.ones(image.shape, bool))
    assert labels.all()
    assert sorted(labels[centers > 0]) == list(range(1, labels.max() + 1))


def test_a_gap_in_the_data_is_not_a_foreground(field):
    image, truth = field
    gap = np.broadcast_to(SLOPE > 0.7, image.shape)
    labels = peaks(np.where(gap, np.nan, image))
    assert not labels[gap].any()
    assert f1_score(labels, truth * ~gap) > 0.9
    assert np.array_equal(peaks(np.ma.array(np.where(gap, 1e9, image), mask=gap)), labels)


def test_each_height_splits_what_it_can_see():
    y, x = np.ogrid[-30:30, -45:45]
    oval = np.hypot(y / 14, x / 30) < 1
    humps = np.exp(-((np.abs(x) - 14) ** 2 + y**2) / 150)
    assert [peaks(humps, mask=oval, height=height).max() for height in ("distance", "intensity")] == [1, 2]
    assert [peaks(two_discs() > 0, height=height).max() for height in ("distance", "intensity")] == [2, 1]


def test_cuts_are_tomato_on_the_heights():
    tree = ts.build_hierarchy(nuclei((48, 48), size=9, cover=0.5)[0], method="peaks")
    inside = np.isfinite(tree.density)
    neighbors = window_graph(np.zeros((48, 48, 1)), 3, np.inf, inside)
    for tau in (0.01, 0.3, 2):
        expected = tomato(neighbors, np.nan_to_num(tree.density.astype(float)).ravel(), tau).reshape(48, 48)
        assert same_partition(tree.cut(tau=tau, min_size=1)[inside], expected[inside])


@pytest.mark.parametrize("form", ["grey", "mask", "binary", "enlarged"])
def test_the_reported_parameters_repeat_the_result_on_any_number_of_threads(field, form):
    image, truth = field
    image = truth > 0 if form == "binary" else ndimage.zoom(image, 5, order=1) if form == "enlarged" else image
    mask = truth > 0 if form == "mask" else None
    tree = pickle.loads(pickle.dumps(ts.build_hierarchy(image, method="peaks", mask=mask, workers=1)))
    again = ts.build_hierarchy(image, mask=mask, workers=3, **tree.parameters)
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
    options = {"object_size": size, "sigma": sigma, "height": height, "mask": mask, "spacing": spacing}
    labels = peaks(noise(*shape) ** 3, channel_axis=None, **options)
    assert labels.shape == shape
    assert np.unique(labels[labels > 0]).tolist() == list(range(1, labels.max() + 1))
    assert mask is None or np.array_equal(labels > 0, mask)


def test_the_survey_of_a_large_image_looks_where_the_objects_are(field, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE", 200 * 200)
    place = ((700, 44), (100, 644))
    image = np.pad(field[0] - 0.2, place) + 0.1 * noise(1000, 1000)
    assert f1_score(peaks(image), np.pad(field[1], place)) > 0.95


@pytest.mark.parametrize(
    ("shape", "recipe"),
    [
        ((330, 350), Recipe(10, (1, 1), 0.8)),
        ((700, 650), Recipe(29, (1, 1), 2.1)),
        ((700, 650), Recipe(70, (1, 1.3), 4, foreground="mask")),
        ((90, 20, 260), Recipe(11, (3, 1, 1), 1)),
    ],
)
@pytest.mark.parametrize("shift", [0, 1, 8])
def test_a_tile_with_its_halo_has_the_bits_of_the_whole(shape, recipe, shift):
    image = nuclei(shape, size=recipe.size, cover=0.4, spacing=recipe.steps)[0] + np.linspace(
        0, 1, shape[-1], dtype="f"
    )
    image[(noise(*shape) > 2.5) | ((image < 1) & (recipe.foreground == "mask"))] = np.nan
    whole = find_heights(without_spikes(image, TEAM), recipe, TEAM)
    tile = tuple(slice(size * 2 // 5 + shift, size * 3 // 5 + shift) for size in shape)
    outer = tuple(slice(max(at.start - far, 0), at.stop + far) for at, far in zip(tile, recipe.reach, strict=True))
    assert outer[-1].start > 0
    part = np.full_like(whole, -1)
    part[outer] = find_heights(without_spikes(image[outer], TEAM), recipe, TEAM, [at.start for at in outer])
    assert np.isfinite(whole[tile]).any()
    assert np.array_equal(part[tile], whole[tile], equal_nan=True)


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


@pytest.mark.parametrize("cell", [(1, 2), (2, 2), (3, 5)])
def test_a_plane_comes_back_from_its_cells(cell):
    plane = np.add.outer(np.arange(30), 0.5 * np.arange(40)).astype(np.float32)
    means = cell_means(plane, cell, TEAM)
    assert np.array_equal(means, plane.reshape(30 // cell[0], cell[0], -1, cell[1]).mean(axis=(1, 3)))
    assert np.allclose(interpolate(means, cell, plane.shape, TEAM)[5:-5, 5:-5], plane[5:-5, 5:-5])


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize("frame", ["padded", "strip", "rotated"])
def test_a_blank_border_is_not_the_background(frame, dark):
    y, x = np.ogrid[:300, :300]
    discs = np.hypot(y % 50 - 25, x % 50 - 25) < 10
    field = np.random.default_rng(0).normal(700 - 200 * discs if dark else 500 + 200 * discs, 15)
    if frame == "rotated":
        image = ndimage.rotate(field, 20, order=1)
    else:
        image = np.pad(field, 60 if frame == "padded" else ((0, 0), (12, 0)))
    labels = ts.segment(image, method="peaks", dark_objects=dark)
    assert labels.max() == 36
    assert not labels[image == 0].any()
