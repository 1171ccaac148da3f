"""The groups of `measure`, against scikit-image and exact cases, and on tiles against memory."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import sampled_from
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import regionprops

import tomato_seg as ts
from tomato_seg.image.measure import as_segments
from tomato_seg.image.measure.groups import Measuring
from tomato_seg.image.measure.shape import columns as shape_columns
from tomato_seg.image.measure.tile import Totals
from tomato_seg.outputs.columns import frame_table
from tomato_seg.outputs.tiled_frame import TiledFrame
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled import measure
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.source import Source

ALL = ("shape", "intensity", "neighbors")
label_images = arrays(np.int64, array_shapes(min_dims=2, max_dims=3, max_side=8), elements=sampled_from([0, 1, 2, 999]))


def blobs(shape, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    high, count = ndimage.label(noise > noise.std() / 2)
    low = ndimage.label(noise < 0.3 * noise.std())[0]
    return np.where(low, low + count, high).astype(np.int64)


def assert_like_regionprops(labels, image, spacing=None):
    table, physical = ts.region_table(labels, image, measure=ALL, spacing=spacing), "physical_" * bool(spacing)
    for row, region in enumerate(regionprops(labels, image, spacing=spacing)):
        ours = {name: column[row] for name, column in table.items()}
        for name in ("std", "min", "max", "median"):
            assert_allclose([ours[f"{name}_0"], ours[f"{name}_1"]], getattr(region, f"intensity_{name}"), atol=1e-9)
        assert ours["sum_1"] == pytest.approx(image[labels == region.label, 1].sum())
        for name in ("area", "axis_major_length", "axis_minor_length"):
            assert ours[physical + name] == pytest.approx(getattr(region, name), abs=1e-5)
        assert ours[f"{physical}centroid_x"] == pytest.approx(region.centroid[-1])
        assert ours["touches_frame"] == any(
            np.any(np.take(labels, [0, -1], axis) == region.label) for axis in range(labels.ndim)
        )
        # scikit-image has no hull for a flat object in a volume.
        if labels.ndim == 2 or np.linalg.matrix_rank(region.coords - region.coords[0]) == 3:
            assert ours["solidity"] == pytest.approx(region.solidity)
        if labels.ndim == 2:
            assert ours["eccentricity"] == pytest.approx(region.eccentricity, abs=1e-6)
            if region.eccentricity > 1e-4 and not np.isclose(*np.diag(region.inertia_tensor)):
                assert np.sin(ours["orientation"] - region.orientation) == pytest.approx(0, abs=1e-6)
            if spacing is None or spacing[0] == spacing[1]:
                assert ours[f"{physical}perimeter"] == pytest.approx(region.perimeter)


@given(label_images)
def test_any_labels_measure_as_in_scikit_image(labels):
    assert_like_regionprops(labels, np.random.default_rng(0).normal(size=(*labels.shape, 2)))


@pytest.mark.parametrize(
    ("shape", "spacing"),
    [((90, 120), None), ((90, 120), (0.3, 0.3)), ((90, 120), (2, 0.5)), ((20, 30, 40), (2, 0.5, 0.4))],
)
def test_ragged_objects_with_holes_measure_as_in_scikit_image(shape, spacing):
    assert_like_regionprops(blobs(shape), np.random.default_rng(0).poisson(3, (*shape, 2)).astype(np.uint16), spacing)


def test_a_diagonal_has_the_orientation_of_scikit_image():
    for labels in (np.eye(5, dtype=int), np.eye(5, dtype=int)[::-1], np.ones((3, 3), int)):
        assert ts.region_table(labels, measure="shape")["orientation"] == regionprops(labels)[0].orientation


def test_a_flat_object_in_a_volume_has_a_solidity():
    ring = np.pad(np.zeros((1, 1, 1), int), [(0, 0), (1, 1), (1, 1)], constant_values=1)
    assert ts.region_table(ring, measure="shape")["solidity"] == 8 / 9


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1), (1, 0.5, 2)])
def test_a_ball_has_its_true_surface_and_axes_whatever_the_voxels(spacing):
    ball = np.linalg.norm(np.meshgrid(*(np.arange(-24.3, 24, size) for size in spacing), indexing="ij"), axis=0) < 20
    table = ts.region_table(ball, measure="shape", spacing=spacing)
    assert table["physical_surface_area"] == pytest.approx(4 * np.pi * 20**2, rel=0.01)
    assert table["physical_axis_middle_length"] == pytest.approx(40, rel=0.01)


def test_a_rod_points_along_its_axis_and_a_box_has_its_sides():
    rod = ts.region_table(np.eye(9, dtype=int)[:, None], measure="shape")
    assert [rod[f"orientation_{axis}"][0] for axis in "zyx"] == pytest.approx([0.5**0.5, 0, 0.5**0.5])
    assert ts.region_table(np.ones((5, 9), int), measure="shape", spacing=(3, 1))["physical_perimeter"] == 2 * (12 + 8)


def test_borders_have_a_length_and_a_strength():
    labels, edges = np.array([[1, 1, 7], [3, 3, 7], [0, 3, 0]]), np.array([[1, 2, 4], [3, 6, 8], [9, 9, 9]], np.uint8)
    pairs, borders = ts.touching_segments(labels, return_borders=True, strength=edges, spacing=(5, 2))
    assert (pairs.tolist(), borders["length"].tolist(), borders["strength"].tolist()) == (
        [[1, 3], [1, 7], [3, 7]],
        [4, 5, 5],
        [3, 3, 7],
    )
    assert ts.region_table([[1, 2, 3, 0, 4]], measure="neighbors")["neighbors"].tolist() == [1, 2, 1, 0]


def test_masked_pixels_count_in_no_intensity():
    table = ts.region_table(
        [[1, 1, 1, 1, 2]], [[1, 3, 50, np.nan, np.nan]], mask=[[1, 1, 0, 1, 1]], measure="intensity"
    )
    rows = np.array([table[f"{name}_0"] for name in ("sum", "std", "min", "max", "median")]).T
    assert_array_equal(rows, [[4, 1, 1, 3, 2], [0, *[np.nan] * 4]])


@pytest.mark.parametrize("shape", [(5, 6), (3, 5, 6)])
def test_an_empty_image_has_all_columns_and_no_row(shape):
    empty, full = (ts.region_table(fill(shape, int), np.ones(shape), measure=ALL) for fill in (np.zeros, np.ones))
    assert list(empty) == list(full)
    assert {len(column) for column in empty.values()} == {0}


def test_channels_are_headed_by_distinct_names():
    def means(names):
        table = ts.region_table([[1]], np.ones((1, 1, 3)), channel_names=names)
        return [name for name in table if name.startswith("mean")]

    assert means(["DAPI", "GFP, 488", ""]) == ["mean_DAPI", "mean_GFP 488", "mean_2"]
    assert means(["a", "a", "b"]) == ["mean_a_0", "mean_a_1", "mean_b_2"]
    with pytest.raises(ValueError, match="each of the 3 channels"):
        means(["a"])


def on_tiles(labels, image, size):
    source = Source.open(image, size, channel_axis=-1)
    frame = TiledFrame(
        da.from_array(labels, source.tiling.chunks), image, Settings.of({}), source=source, runner=Runner(1)
    )
    return frame_table(frame, ALL, False)


@pytest.mark.parametrize(("shape", "size"), [((60, 70), 16), ((20, 21), (1, 20)), ((12, 20, 25), (5, 8, 12))])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_tiles_give_the_table_of_the_whole_image(shape, size, dtype):
    labels, image = blobs(shape), np.random.default_rng(0).uniform(0, 200, (*shape, 2)).astype(dtype)
    labels[labels % 3 == 1] = 2**40  # In pieces that lie far apart.
    if dtype is np.float64:
        image[labels == 2], image[..., ::3, :, :] = np.nan, image[..., ::3, :, :] + 1e7
    whole, tiled = ts.region_table(labels, image, measure=ALL), on_tiles(labels, image, size)
    assert list(tiled) == list(whole)
    for name in whole:
        is_rounded = name.startswith(("mean", "sum", "std"))
        assert_allclose(tiled[name], whole[name], rtol=1e-9 * is_rounded, err_msg=name)


def test_medians_that_would_not_fit_in_memory_are_refused_on_tiles(monkeypatch):
    monkeypatch.setattr(measure, "available_bytes", lambda: 100_000)
    labels = np.ones((100, 100), int)
    assert on_tiles(labels, np.ones((100, 100, 1), np.uint8), 50)["median_0"] == 1
    with pytest.raises(MemoryError, match="exact medians"):
        on_tiles(labels, np.ones((100, 100, 1), np.float32), 50)


def test_axes_stay_exact_far_from_the_origin_of_a_huge_image():
    labels, whole = blobs((200, 200)), (10**8, 10**8)
    parts = Measuring(["shape"]).parts(as_segments(labels), None, Team(1), start=(9 * 10**7,) * 2, whole=whole)
    far, near = shape_columns(Totals.of([parts], whole)), ts.region_table(labels, measure="shape")
    assert_array_equal(far["axis_minor_length"], near["axis_minor_length"])


def test_a_row_has_its_nucleus_its_cytoplasm_and_its_cell():
    nuclei, cells = [[0, 2, 0, 5, 0, 7]], [[2, 2, 2, 5, 6, 0]]
    table = ts.region_table(nuclei, [[1, 10, 3, 20, 9, 30]], cells=cells, measure="intensity")
    assert (table["cell_area"].tolist(), table["cytoplasm_area"].tolist()) == ([3, 1, 0], [2, 0, 0])
    assert_array_equal(
        [table[name] for name in ("mean_0", "cell_median_0", "cytoplasm_mean_0", "cytoplasm_sum_0")],
        [[10, 20, 30], [3, 20, np.nan], [2, np.nan, np.nan], [4, 0, 0]],
    )
