"""Files as GDAL saves them, checked against what GDAL reads back."""

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import Affine

import tomato_seg as ts

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

NORTH_UP = Affine(10, 0, 500_000, 0, -20, 4_000_000)
ROTATED = Affine(8, 6, 500_000, 6, -8, 4_000_000)
CUSTOM = "+proj=laea +lat_0=52 +lon_0=11 +x_0=1000 +ellps=GRS80 +units=m"


def bands(count, dtype="uint16"):
    return np.random.default_rng(2).integers(1, 200, (count, 40, 50)).astype(dtype)


def create(path, data, **profile):
    count, height, width = data.shape
    profile = {"driver": "GTiff", "crs": "EPSG:32633", "transform": NORTH_UP} | profile
    dataset = rasterio.open(path, "w", count=count, height=height, width=width, dtype=data.dtype, **profile)
    dataset.write(data)
    return dataset


def labels_of(path):
    picture = ts.read_image(path)
    ts.write_labels(path.with_name("labels.tif"), np.arange(2000).reshape(40, 50) * 100, like=picture)
    return rasterio.open(path.with_name("labels.tif"))


@pytest.mark.parametrize("transform", [NORTH_UP, ROTATED])
@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326", CUSTOM])
@pytest.mark.parametrize("anchor", ["Area", "Point"])
def test_labels_land_on_their_scene(tmp_path, transform, crs, anchor):
    with create(tmp_path / "a.tif", bands(5), crs=crs, transform=transform, nodata=7, endianness="big") as scene:
        scene.update_tags(AREA_OR_POINT=anchor)
    with rasterio.open(tmp_path / "a.tif") as scene, labels_of(tmp_path / "a.tif") as labels:
        assert (labels.crs, labels.transform, labels.nodata, labels.count) == (scene.crs, scene.transform, 0, 1)
        assert labels.read(1).max() == 199_900
        assert_allclose(ts.read_image(scene.name).georeference.to_map(5, 3), scene.xy(5, 3), atol=1e-6)


def test_ground_control_points_are_kept(tmp_path):
    points = [GroundControlPoint(row, column, column * 3.0, row * 2.0) for row in (0, 40) for column in (0, 50)]
    create(tmp_path / "a.tif", bands(1), transform=None, gcps=points).close()
    with labels_of(tmp_path / "a.tif") as labels:
        assert [(p.row, p.col, p.x, p.y) for p in labels.gcps[0]] == [(p.row, p.col, p.x, p.y) for p in points]


@pytest.mark.parametrize(
    "profile",
    [
        {"driver": "PNG"},
        {"driver": "JPEG"},
        {"driver": "JP2OpenJPEG"},
        {"driver": "JP2OpenJPEG", "geojp2": "no"},
        {"driver": "COG", "blocksize": 16},
        {"profile": "baseline"},
    ],
)
def test_a_georeference_beside_or_inside_any_format_is_kept(tmp_path, profile):
    create(tmp_path / "a.jp2", bands(3, "uint8"), **profile).close()  # Under another name, GDAL's JP2 has no boxes.
    with labels_of(tmp_path / "a.jp2") as labels:
        assert (labels.crs, labels.transform) == (rasterio.CRS.from_epsg(32633), NORTH_UP)


@pytest.mark.parametrize(
    "profile", [{"driver": "PNG", "crs": CUSTOM}, {"driver": "JP2OpenJPEG", "geojp2": "no", "crs": "EPSG:3035"}]
)
def test_any_coordinate_system_is_kept(tmp_path, profile):
    create(tmp_path / "a.jp2", bands(1), **profile).close()
    with labels_of(tmp_path / "a.jp2") as labels:
        assert (labels.crs, labels.transform) == (rasterio.CRS.from_user_input(profile["crs"]), NORTH_UP)


def test_a_world_file_places_the_labels(tmp_path):
    create(tmp_path / "a.png", bands(1), driver="PNG", transform=ROTATED, worldfile="yes").close()
    (tmp_path / "a.png.aux.xml").unlink()
    with labels_of(tmp_path / "a.png") as labels:
        assert labels.transform.almost_equals(ROTATED)


def test_a_map_is_not_turned_away_from_its_transform(tmp_path):
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0)), (274, "H", 1, 6)]
    tifffile.imwrite(tmp_path / "b.tif", bands(1)[0], extratags=tags)
    with rasterio.open(tmp_path / "b.tif") as scene:
        assert_array_equal(ts.read_image(tmp_path / "b.tif").data, scene.read(1))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("is_internal", [True, False])
@pytest.mark.parametrize("count", [1, 3, 6])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_gdal_masks_count_and_overviews_do_not(tmp_path, is_internal, count, interleave):
    data = bands(count, "uint8")
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal),
        create(tmp_path / "a.tif", data, tiled=True, compress="deflate", interleave=interleave) as scene,
    ):
        scene.write_mask(data[0] > 50)
        scene.build_overviews([2, 8])
    picture = ts.read_image(tmp_path / "a.tif")
    assert_array_equal(picture.data, np.moveaxis(data, 0, -1).squeeze())
    assert_array_equal(picture.mask, data[0] > 50)
    assert picture.spacing == (20, 10)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("uint8", 0), ("int16", -9999), ("float32", -3.4e38), ("float32", np.finfo("f4").min), ("float64", np.nan)],
)
def test_nodata_is_masked_as_gdal_masks_it(tmp_path, dtype, nodata):
    data = bands(2, dtype)
    data[:, :16, :32] = nodata
    create(tmp_path / "a.tif", data, nodata=nodata, tiled=True, blockxsize=16, blockysize=16, sparse_ok=True).close()
    with rasterio.open(tmp_path / "a.tif") as scene:
        assert_array_equal(ts.read_image(scene.name).mask, scene.dataset_mask() > 0)
        assert np.count_nonzero(scene.dataset_mask() == 0) == 16 * 32


def test_zero_in_one_band_is_a_reading_but_a_sentinel_value_is_not(tmp_path):
    for nodata, is_masked in ((0, False), (-9999, True)):
        data = bands(3, "int16")
        data[1, 0, 0] = nodata
        create(tmp_path / "a.tif", data, nodata=nodata).close()
        assert (ts.read_image(tmp_path / "a.tif").mask is not None) == is_masked
        assert ts.read_image(tmp_path / "a.tif", channels=[0, 2]).mask is None


@pytest.mark.parametrize(("space", "colors"), [("rgb", ("red", "green", "blue")), ("bgr", ("blue", "green", "red"))])
def test_gdals_own_colour_notes_are_obeyed(tmp_path, space, colors):
    data = bands(5)
    data[4, :9] = 0
    with create(tmp_path / "a.tif", data) as scene:
        scene.colorinterp = [ColorInterp[name] for name in (*colors, "undefined", "alpha")]
    picture = ts.read_image(tmp_path / "a.tif", channels=[0, 1, 2])
    assert picture.color_space == space
    assert_array_equal(picture.mask, data[4] > 0)


@pytest.mark.parametrize(("count", "dtype"), [(1, "int16"), (3, "uint16"), (8, "uint16")])
def test_jpeg_2000_holds_any_number_of_bands(tmp_path, count, dtype):
    data = (bands(count) * 50).astype(dtype) - (5000 if dtype == "int16" else 0)
    create(tmp_path / "a.jp2", data, driver="JP2OpenJPEG", quality=100, reversible=True).close()
    picture = ts.read_image(tmp_path / "a.jp2")
    assert_array_equal(picture.data, np.moveaxis(data, 0, -1).squeeze(), strict=True)
    assert (picture.color_space, picture.spacing) == ("raw", (20, 10))


@pytest.mark.parametrize("read", [ts.read_image, ts.read_lazily])
def test_jpeg_compression_may_go_band_by_band(tmp_path, read):
    create(tmp_path / "a.tif", bands(3, "uint8"), compress="jpeg", interleave="band").close()
    picture = read(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as scene:
        assert_allclose(picture.data[:], np.moveaxis(scene.read(), 0, -1).astype(int), atol=1)
    assert picture.color_space == "rgb"


@pytest.mark.filterwarnings("error")
def test_infrared_that_is_tagged_as_alpha_is_not_dropped_silently(tmp_path):
    data = bands(4, "uint8")
    create(tmp_path / "a.tif", data).close()
    with pytest.warns(UserWarning, match="band 3 is tagged as alpha"):
        ts.read_image(tmp_path / "a.tif")
    assert ts.read_image(tmp_path / "a.tif", channels=(0, 1, 2, 3)).data.shape == (40, 50, 4)
    data[3] = 255 * (data[3] > 50)
    create(tmp_path / "a.tif", data).close()
    assert_array_equal(ts.read_image(tmp_path / "a.tif").mask, data[3] > 0)
