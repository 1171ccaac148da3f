from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import sampled_from
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio import Affine
from scipy.ndimage import gaussian_filter
from skimage.measure import regionprops
from skimage.segmentation import find_boundaries

import tomato_seg as ts
from tomato_seg.files.georeference import Georeference

label_images = arrays(
    np.int64, array_shapes(min_dims=2, max_dims=3, max_side=7), elements=sampled_from([0, 1, 2, 5, 999])
)
HALVES = np.repeat([[1, 1, 1, 2, 2, 2]], 4, axis=0)


@given(label_images)
def test_the_table_agrees_with_regionprops(labels):
    image = np.random.default_rng(0).normal(size=(*labels.shape, 2))
    table, regions = ts.region_table(labels, image), regionprops(labels, image)
    axes = "zyx"[-labels.ndim :]
    assert table["label"].tolist() == [region.label for region in regions]
    for row, region in enumerate(regions):
        assert table["area"][row] == region.area
        assert [table[f"centroid_{axis}"][row] for axis in axes] == pytest.approx(region.centroid)
        assert tuple(table[f"bbox_{end}_{axis}"][row] for end in ("start", "stop") for axis in axes) == region.bbox
        assert_allclose([table["mean_0"][row], table["mean_1"][row]], region.intensity_mean)


@given(label_images)
def test_touching_segments_are_those_that_share_a_face(labels):
    expected = set()
    for axis in range(labels.ndim):
        ids = np.moveaxis(labels, axis, 0)
        expected |= {
            (min(a, b), max(a, b)) for a, b in zip(ids[1:].flat, ids[:-1].flat, strict=True) if 0 != a != b != 0
        }
    assert list(map(tuple, ts.touching_segments(labels))) == sorted(expected)


def test_each_segment_has_its_peak_and_prominence():
    heights = np.array([[1.0, 9, 9, 2, 3, 7, 4, 5, 0]])
    tree = ts.build_hierarchy(np.zeros(heights.shape), density=heights, window=3)
    table = ts.region_table(tree.cut(tau=2, min_size=1), tree=tree)
    assert sorted(zip(table["peak_x"], table["prominence"], strict=True)) == [(1, np.inf), (5, 5)]
    by_hand = ts.region_table(np.array([[1, 1, 1, 2, 2, 3, 3, 3, 3]]), tree=tree)
    assert by_hand["peak_x"].tolist() == [1, 4, 5]
    assert_array_equal(by_hand["prominence"], [np.inf, np.nan, 5])


def test_peaks_in_a_large_volume_are_the_highest_voxels():
    heights = np.random.default_rng(0).permutation(3 * 300 * 300).reshape(3, 300, 300).astype(float)
    tree = ts.build_hierarchy(np.zeros(heights.shape), density=heights, channel_axis=None)
    labels = np.indices(heights.shape).sum(axis=0) // 50 + 1
    table = ts.region_table(labels, tree=tree)
    highest = [heights[labels == label].max() for label in table["label"]]
    assert_array_equal(heights[table["peak_z"], table["peak_y"], table["peak_x"]], highest)


def test_a_map_gives_ground_areas_and_coordinates():
    place = Georeference(Affine(10, 0, 1000, 0, -20, 5000))
    table = ts.region_table(HALVES, ts.Picture(HALVES, spacing=(20, 10), georeference=place))
    assert [table[name].tolist() for name in ("physical_area", "map_x", "map_y")] == [
        [2400] * 2,
        [1015, 1045],
        [4960] * 2,
    ]


def test_time_points_are_measured_and_drawn_one_by_one():
    labels = np.stack([HALVES, 3 - HALVES])
    series = ts.Picture(np.stack([HALVES, HALVES * 10]).astype(np.uint8), channel_axis=None, is_series=True)
    table = ts.region_table(labels, series)
    assert (table["frame"].tolist(), table["mean_0"].tolist()) == ([0, 0, 1, 1], [1, 2, 20, 10])
    assert_array_equal(ts.mean_color(labels, series)[..., 0], series.data)


@pytest.mark.parametrize(
    ("store", "layout"),
    [
        (lambda rgb: rgb, {}),
        (lambda rgb: rgb / 255, {}),
        (lambda rgb: rgb.astype(np.uint16) * 257, {}),
        (lambda rgb: rgb[..., ::-1], {"color_space": "bgr"}),
        (lambda rgb: np.moveaxis(rgb, -1, 0), {"channel_axis": 0}),
        (lambda rgb: rgb * 2.0 - 900, {"value_range": (-900, -390)}),
    ],
)
def test_pictures_show_true_colours_however_they_are_stored(store, layout):
    rgb, labels = np.array([[[10, 20, 30], [30, 60, 90], [9, 9, 9], [200, 0, 7]]], np.uint8), np.array([[1, 1, 0, 2]])
    assert ts.mean_color(labels, store(rgb), **layout).tolist() == [
        [[20, 40, 60], [20, 40, 60], [0, 0, 0], [200, 0, 7]]
    ]
    assert_array_equal(ts.overlay(np.ones_like(labels), store(rgb), **layout), rgb)


def test_deep_grey_is_stretched_whatever_lies_under_the_mask():
    image, mask = np.where(HALVES == 1, 1000.0, 1200.0), np.ones(HALVES.shape, bool)
    image[0, 0], image[0, 5], mask[0, 0] = 1e30, np.nan, False
    assert_array_equal(ts.mean_color(HALVES, image, mask=mask)[..., 0], 255 * (HALVES - 1))
    assert ts.overlay(np.ones_like(HALVES), image, mask=mask)[0, :, 0].tolist() == [0, 0, 0, 255, 255, 0]


@given(label_images)
def test_lines_two_pixels_wide_are_scikit_images_boundaries(labels):
    lines = ts.overlay(labels, np.zeros(labels.shape, np.uint8), width=2, color=(0, 9, 0))[..., 1] == 9
    planes = labels.reshape(-1, *labels.shape[-2:])
    assert_array_equal(lines.reshape(planes.shape), [find_boundaries(plane) for plane in planes])


def test_the_overlay_draws_thin_lines_on_a_copy():
    image = np.full((4, 6, 3), 7, np.uint8)
    assert ts.overlay(HALVES, image)[0, :, 0].tolist() == [7, 7, 255, 7, 7, 7]
    assert (image == 7).all()


@pytest.mark.parametrize("function", [ts.overlay, ts.mean_color, ts.region_table])
def test_labels_of_another_shape_are_refused(function):
    with pytest.raises(ValueError, match=r"labels have shape \(4, 6\)"):
        function(HALVES, np.zeros((6, 4, 3)))


@pytest.mark.parametrize("method", ["modes", "peaks"])
@pytest.mark.parametrize("shape", [(60, 70), (12, 20, 20)])
def test_prominences_are_those_of_the_diagram(method, shape):
    image = gaussian_filter(np.random.default_rng(0).random(shape), 1.5)
    foreground = image > np.median(image) if method == "peaks" else None  # The network finds no objects in noise.
    tree = ts.build_hierarchy(image, method=method, channel_axis=None, foreground=foreground)
    known = dict(zip(map(tuple, tree.peaks.tolist()), tree.diagram[:, 0] - tree.diagram[:, 1], strict=True))
    table = ts.region_table(np.arange(1, image.size + 1).reshape(shape), tree=tree)  # Asks about every pixel.
    assert len(known) > 1
    assert_array_equal(table["prominence"], [known.get(place, np.nan) for place in np.ndindex(shape)])


@pytest.mark.parametrize(("width", "marked"), [(1, [2]), (3, [1, 2, 3]), (4, [1, 2, 3, 4]), (10**30, list(range(6)))])
def test_lines_are_as_wide_as_asked_along_both_axes(width, marked):
    for labels, turn in ((HALVES, np.asarray), (HALVES.T, np.transpose)):
        lines = turn(ts.overlay(labels, np.zeros(labels.shape, np.uint8), width=width)[..., 0])
        assert [np.flatnonzero(row).tolist() for row in lines] == [marked] * 4


def test_labels_that_imagej_saved_as_floats_are_measured():
    assert ts.region_table(HALVES.astype(np.float32))["label"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="labels must be integers"):
        ts.region_table(HALVES / 2)


def test_each_time_point_may_have_its_own_mask():
    series = ts.Picture(np.stack([HALVES, HALVES]), channel_axis=None, is_series=True)
    table = ts.region_table(np.ones((2, 4, 6), int), series, mask=np.stack([HALVES == 1, HALVES == 2]))
    assert table["mean_0"].tolist() == [1, 2]


@pytest.mark.parametrize("spacing", [0.5, (1, 2, 3), (1, -1)])
def test_a_table_without_an_image_checks_its_spacing(spacing):
    with pytest.raises(ValueError, match="spacing"):
        ts.region_table(np.ones((4, 4), int), spacing=spacing)


def test_a_table_without_an_image_refuses_a_misspelt_option():
    with pytest.raises(TypeError, match="spacng"):
        ts.region_table(np.ones((4, 4), int), spacng=(1, 1))


def test_the_colours_of_a_palette_file_are_not_measured_as_a_volume():
    with pytest.raises(ValueError, match="read_labels"):
        ts.region_table(np.zeros((40, 50, 3), np.uint8))


def test_axes_tell_time_points_from_the_slices_of_a_volume():
    labels, frames = np.stack([HALVES, 3 - HALVES]), np.stack([HALVES, HALVES * 10]).astype(np.uint8)
    stored = frames.transpose(1, 2, 0)
    table = ts.region_table(labels, stored, axes="YXT")
    assert (table["frame"].tolist(), table["mean_0"].tolist()) == ([0, 0, 1, 1], [1, 2, 20, 10])
    assert_array_equal(ts.mean_color(labels, stored, axes="YXT")[..., 0], frames)
    for function in (ts.overlay, ts.cutout):
        assert_array_equal(function(labels - 1, stored, axes="YXT"), list(map(function, labels - 1, frames)))
    with pytest.raises(ValueError, match="axes names those of image"):
        ts.region_table(labels, axes="TYX")


def test_an_array_in_place_of_a_hierarchy_is_refused():
    with pytest.raises(ValueError, match="tree must be a hierarchy"):
        ts.region_table(HALVES, HALVES, HALVES)
    with pytest.raises(ValueError, match="tree must be a hierarchy"):
        ts.plot_hierarchy(HALVES)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp", "bmp"])
def test_a_picture_replaces_its_like_but_not_the_source_image(suffix, photo):
    path, colors = Path(f"a.{suffix}"), ts.false_color(HALVES)
    Image.fromarray(photo).save(path)
    source = path.read_bytes()
    with pytest.raises(FileExistsError, match="overwrite replaces it"):
        ts.write_picture(path, colors)
    assert path.read_bytes() == source
    ts.write_picture(path, colors, overwrite=True)
    ts.write_picture(path, colors[:2])
    assert ts.read_image(path).shape == (2, 6)
    path.write_bytes(b"")  # As a temporary file starts.
    ts.write_picture(path, colors)
    assert ts.read_image(path).shape == (4, 6)
