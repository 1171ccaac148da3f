"""What release 0.2.0 wrote opens, whole, in every later one."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tomato_seg.files.marks import is_result_file
from tomato_seg.files.masks import read_labels

LABELS = (np.arange(2 * 3 * 6 * 8).reshape(2, 3, 6, 8) % 50).astype(np.int32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with zipfile.ZipFile(Path(__file__).parent / "data/results-0.2.0.zip") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("results"))
    return folder


def opened(path, labels, read):
    assert_array_equal(read_labels(path), labels)
    assert is_result_file(path) or path.suffix == ".npy"
    picture = read(path)
    assert_array_equal(picture.data, labels)
    return picture


@pytest.mark.parametrize("name", ["plane.png", "plane.tif", "plane.npy"])
def test_a_plane(folder, read, name):
    assert opened(folder / name, LABELS[0, 0], read).mask is None


@pytest.mark.parametrize("name", ["map.tif", "map.ome.tif", "map.tiled.tif", "map.series.tif"])
def test_a_map_keeps_its_place_and_its_gaps(folder, read, name):
    labels = LABELS[:, 0] if "series" in name else LABELS[0, 0]
    picture = opened(folder / name, labels, read)
    assert picture.georeference.transform[:6] == (10, 0, 5e5, 0, -20, 4e6)
    assert (picture.georeference.crs.to_epsg(), picture.spacing) == (32633, (20, 10))
    assert_array_equal(picture.mask, labels > 0)


@pytest.mark.parametrize("name", ["stack.tif", "stack.ome.tif", "stack.tiled.tif", "stack.zarr"])
def test_a_time_lapse_keeps_its_axes_and_voxel_size(folder, read, name):
    picture = opened(folder / name, LABELS, read)
    assert (picture.spacing, picture.unit, picture.frame_interval) == ((2, 0.5, 0.25), "µm", 1.5)


def test_the_picture_of_a_volume_stays_a_volume(folder, read):
    picture = read(folder / "colors.tif")
    assert_array_equal(picture.data[..., 2], LABELS[0])
    assert (picture.is_series, picture.color_space, picture.spacing) == (False, "rgb", (2, 0.5, 0.25))
