"""Files as GDAL saves them, checked against what GDAL reads back."""

import multiprocessing
from contextlib import nullcontext

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.transform import Affine
from rasterio.warp import transform as project

import tomato_seg as ts
from tests.files.maps import CUSTOM, NORTH_UP, ROTATED, bands, create
from tomato_seg.files.georeference import Georeference
from tomato_seg.files.masks import fit_mask, read_labels, read_mask_lazily
from tomato_seg.files.position import keeps_position

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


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


@pytest.mark.parametrize("kind", ["control points", "sensor model"])
def test_other_ways_to_place_an_image_are_kept_from_sidecars(tmp_path, kind):
    one = [1.0] + [0.0] * 19
    model = RPC(0, 500, 45, 0.1, one, np.roll(one, 2).tolist(), 20, 20, 10, 0.1, one, np.roll(one, 1).tolist(), 25, 25)
    points = [GroundControlPoint(row, column, column * 3.0, row * 2.0) for row in (0, 40) for column in (0, 50)]
    profile = {"gcps": points, "driver": "PNG"} if kind == "control points" else {"rpcs": model, "profile": "baseline"}
    create(tmp_path / "a.tif", bands(1), transform=None, **profile).close()
    with rasterio.open(tmp_path / "a.tif") as scene, labels_of(tmp_path / "a.tif") as labels:
        assert len(labels.gcps[0]) == len(scene.gcps[0]) == 4 * (kind == "control points")
        assert (labels.rpcs and labels.rpcs.lat_off) == (45 if kind == "sensor model" else None)


def test_a_sidecar_does_not_shift_a_map_of_points(tmp_path):
    with create(tmp_path / "a.tif", bands(1)) as scene:
        scene.update_tags(AREA_OR_POINT="Point")
    (tmp_path / "a.tif.aux.xml").write_text("<PAMDataset><GeoTransform>600,30,0,900,0,-30</GeoTransform></PAMDataset>")
    with labels_of(tmp_path / "a.tif") as labels:
        assert labels.transform == Affine(30, 0, 600, 0, -30, 900)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_system_that_geotiff_has_no_keys_for_is_kept(tmp_path):
    create(tmp_path / "a.tif", bands(1), crs="+proj=eqearth +lon_0=11 +datum=WGS84").close()
    with labels_of(tmp_path / "a.tif") as labels:
        assert (labels.crs.to_dict()["proj"], labels.crs.to_dict()["lon_0"]) == ("eqearth", 11)


def test_lerc_keeps_its_gaps(tmp_path, read):
    data = np.where(bands(1) > 50, bands(1), np.nan).astype("float32")
    create(tmp_path / "a.tif", data, compress="lerc", nodata=np.nan, crs=None, transform=None).close()
    assert_array_equal(read(tmp_path / "a.tif").mask, ~np.isnan(data[0]))


def test_three_bands_of_jpeg_are_not_taken_for_luma_and_chroma(tmp_path, read):
    create(
        tmp_path / "a.tif", bands(3, "uint8"), compress="jpeg", photometric="minisblack", crs=None, transform=None
    ).close()
    with rasterio.open(tmp_path / "a.tif") as scene:
        assert_array_equal(read(scene.name).data, np.moveaxis(scene.read(), 0, -1))


@pytest.mark.parametrize(
    ("notes", "gaps"),
    [
        ('<Metadata><MDI key="NODATA_VALUES">7 9</MDI></Metadata>', [True, False, False]),
        ('<PAMRasterBand band="2"><NoDataValue>9</NoDataValue></PAMRasterBand>', [True, True, False]),
    ],
)
def test_nodata_may_differ_by_band(tmp_path, notes, gaps):
    create(tmp_path / "a.tif", np.array([[[7, 1, 9]], [[9, 9, 1]]], np.int16)).close()
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{notes}</PAMDataset>")
    assert (~ts.read_image(tmp_path / "a.tif").mask).tolist() == [gaps]


def test_band_descriptions_name_the_channels(tmp_path):
    with create(tmp_path / "a.tif", bands(2)) as scene:
        scene.descriptions = ("red", "near infrared")
    assert ts.read_image(tmp_path / "a.tif", channels=[1, 0]).channel_names == ("near infrared", "red")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tif.aux.xml", "<PAMDataset><SRS>"),
        ("a.tif.aux.xml", "<PAMDataset><GeoTransform>1,2</GeoTransform></PAMDataset>"),
        ("a.tif.aux.xml", "<PAMDataset><SRS>PROJ[</SRS><GeoTransform>1,2,0,3,0,-2</GeoTransform></PAMDataset>"),
        ("a.tfw", "1\n2\n"),
        ("a.tif.msk", "II*\0"),
        ("a.RPB", "lineOffset = 3;"),
    ],
)
def test_a_damaged_sidecar_is_named(tmp_path, name, content):
    tifffile.imwrite(tmp_path / "a.tif", bands(1)[0])
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=f"its sidecar {name} is"):
        ts.read_image(tmp_path / "a.tif")


@pytest.mark.filterwarnings("error")
def test_a_sidecar_of_statistics_changes_nothing(tmp_path, rgb):
    tifffile.imwrite(tmp_path / "a #1?!.tif", rgb, extratags=[(274, "H", 1, 3)])
    (tmp_path / "a #1?!.tif.aux.xml").write_bytes(
        b'<PAMDataset><Metadata><MDI key="a">\xb5</MDI></Metadata></PAMDataset>'
    )
    picture = ts.read_image(tmp_path / "a #1?!.tif")
    assert_array_equal(picture.data, rgb[::-1, ::-1])
    assert picture.georeference is None


def test_the_pixels_of_the_globe_add_up_to_its_area_in_square_metres(tmp_path):
    globe = Georeference(Affine(0.1, 0, -180, 0, -0.1, 90), rasterio.CRS.from_epsg(4326))
    assert globe.pixel_areas(np.arange(1800), 0).sum() * 3600 == pytest.approx(5.10065621724e14, rel=1e-6)
    create(tmp_path / "a.tif", bands(1), crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -1, 80)).close()
    picture = ts.read_image(tmp_path / "a.tif")  # The lengths of a degree at a latitude of 60.
    assert (picture.spacing, picture.unit) == (pytest.approx((111_412, 55_800), abs=1), "m")


@pytest.mark.parametrize(("crs", "unit"), [("EPSG:32633", "m"), ("EPSG:2263", "ftUS"), (None, None)])
def test_a_projected_map_keeps_its_unit(tmp_path, crs, unit):
    create(tmp_path / "a.tif", bands(1), crs=crs, transform=ROTATED).close()
    picture = ts.read_image(tmp_path / "a.tif")
    assert (*picture.spacing, picture.georeference.pixel_areas(3, 4)) == pytest.approx((10, 10, 100))
    assert picture.unit == unit
    assert keeps_position("a.OME.TIF", picture)
    assert not keeps_position("a.png", picture)


def test_a_coarser_georeference_covers_the_same_ground():
    place = Georeference(ROTATED)
    assert_array_equal(place.coarser(3).to_map(1, 2), place.to_map(4, 7))


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ({"crs": "EPSG:32634"}, "EPSG:32634"),
        ({"transform": Affine(10, 0, 500_005, 0, -20, 4_000_000)}, "0.5 pixels"),
        ({"transform": Affine(11, 0, 500_000, 0, -20, 4_000_000)}, "5.0 pixels"),
        ({"crs": "+proj=utm +zone=33 +ellps=WGS84", "transform": Affine(10, 0, 500_000.01, 0, -20, 4_000_000)}, None),
        ({"crs": None, "transform": None}, None),
    ],
)
def test_a_mask_must_lie_on_the_grid_of_its_map(tmp_path, profile, cause):
    create(tmp_path / "a.tif", bands(1)).close()
    create(tmp_path / "mask.tif", bands(1) // 190, **profile).close()
    picture, clear = ts.read_image(tmp_path / "a.tif"), ~ts.read_mask(tmp_path / "mask.tif")
    for use in (lambda: ts.segment(picture, mask=clear), lambda: read_labels(tmp_path / "mask.tif", like=picture)):
        with pytest.raises(ValueError, match=f"another grid.*{cause}") if cause else nullcontext():
            assert use().shape == (40, 50)


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif"])
def test_a_world_file_gives_the_centre_of_the_first_pixel_in_any_format(tmp_path, rgb, suffix):
    Image.fromarray(rgb).save(tmp_path / f"a.{suffix}")
    (tmp_path / "a.wld").write_text("2,5\n0\n0\n-2,5\n100\n200\n")
    assert ts.read_image(tmp_path / f"a.{suffix}").georeference.to_map(0, 1).tolist() == [102.5, 200]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_reads_a_map_after_its_parent_has(tmp_path, monkeypatch):
    monkeypatch.setattr("tomato_seg.runtime.threads.usable_cores", lambda: 2)
    create(tmp_path / "a.tif", bands(5), tiled=True, blockxsize=16, blockysize=16, compress="deflate").close()
    assert_array_equal(ts.read_image(tmp_path / "a.tif").data, np.moveaxis(bands(5), 0, -1))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        picture = pool.apply_async(ts.read_image, [tmp_path / "a.tif"]).get(60)
    assert_array_equal(picture.data, np.moveaxis(bands(5), 0, -1))


def test_web_mercator_is_measured_on_the_ground(tmp_path):
    transform = Affine(20, 0, 1_670_000, 0, -20, 8_400_000)  # At 60 degrees north, where it doubles lengths.
    create(tmp_path / "a.tif", bands(1), crs="EPSG:3857", transform=transform).close()
    x, y = np.array(
        project("EPSG:3857", CUSTOM, *rasterio.transform.xy(transform, [0, 40, 40, 0], [0, 0, 50, 50], offset="ul"))
    )
    picture = ts.read_image(tmp_path / "a.tif")
    area = ts.region_table(np.ones((40, 50), int), picture)["physical_area"]
    assert area == pytest.approx([(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2], rel=1e-6)  # CUSTOM keeps areas.
    assert picture.spacing == pytest.approx((10, 10), rel=0.01)


def test_coarser_bands_are_repeated_onto_the_finest(tmp_path, read):
    fine, coarse = bands(1)[:, :39], bands(1)[:, :20, :25]
    create(tmp_path / "fine.tif", fine).close()
    create(tmp_path / "coarse.tif", coarse, transform=Affine(20, 0, 500_000, 0, -40, 4_000_000), nodata=7).close()
    paths, repeated = [tmp_path / "coarse.tif", tmp_path / "fine.tif"], coarse[0].repeat(2, 0).repeat(2, 1)[:39]
    picture = read(paths)
    assert_array_equal(picture.data, np.dstack([repeated, fine[0]]))
    assert_array_equal(picture.mask, repeated != 7)
    assert (picture.georeference.transform, picture.spacing) == (NORTH_UP, (20, 10))
    assert_array_equal(ts.read_lazily(paths).data[3:8, 5:12, 0], repeated[3:8, 5:12])


@pytest.mark.parametrize("trifle", [0, 1 << 30])
def test_a_coarser_and_larger_mask_is_laid_on_its_map(tmp_path, monkeypatch, trifle):
    monkeypatch.setattr("tomato_seg.files.masks.TRIFLE", trifle)
    clear = bands(1) // 100
    create(tmp_path / "a.tif", bands(1)).close()
    create(tmp_path / "clear.tif", clear, transform=Affine(30, 0, 499_960, 0, -60, 4_000_140)).close()
    create(tmp_path / "askew.tif", clear, transform=Affine(30, 0, 499_955, 0, -60, 4_000_140)).close()
    picture, expected = ts.read_image(tmp_path / "a.tif"), clear[0].repeat(3, 0).repeat(3, 1)[7:47, 4:54]
    assert_array_equal(fit_mask(read_mask_lazily(tmp_path / "clear.tif"), picture), expected)
    labels = ts.segment(picture, method="regions", mask=ts.read_mask(tmp_path / "clear.tif"), min_size=1)
    assert_array_equal(labels > 0, expected)
    with pytest.raises(ValueError, match="another grid"):
        fit_mask(read_mask_lazily(tmp_path / "askew.tif"), picture)


@pytest.mark.parametrize("order", [1, -1])
def test_a_map_of_reflectances_is_not_drawn_in_the_dark(tmp_path, order):
    reflectances = np.linspace(0.01, 0.1, 2000, dtype="float32").reshape(40, 50)
    with create(tmp_path / "a.tif", np.stack([reflectances, reflectances, 0.11 - reflectances])[::order]) as scene:
        scene.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue][::order]
    picture, labels = ts.read_image(tmp_path / "a.tif"), np.ones((40, 50), int)
    assert ts.overlay(labels, picture)[[0, -1], [0, -1]].tolist() == [[0, 0, 255], [255, 255, 0]]
    assert_allclose(ts.mean_color(labels, picture), 127.5, atol=1)
