import json
from zipfile import ZipFile

import numpy as np
import pyogrio
import pytest
import shapely
from rasterio import CRS, Affine
from rasterio.warp import transform_geom
from roifile import ROI_TYPE, ImagejRoi

import tomato_seg as ts
from tomato_seg.files.georeference import Georeference
from tomato_seg.files.masks import fit_mask, read_mask_lazily

UTM = Georeference(Affine(10, 0, 500_000, 0, -10, 5_200_000), CRS.from_epsg(32633))
FIELD = shapely.box(500_100, 5_199_700, 500_400, 5_199_950)
PLAIN, MAP = (ts.Picture(np.zeros((70, 90)), channel_axis=None, georeference=place) for place in (None, UTM))


def save(path, shapes, crs, **options):
    pyogrio.raw.write(path, shapely.to_wkb(shapes), [], [], geometry_type="Unknown", crs=crs, **options)
    return path


@pytest.mark.parametrize("place", [None, UTM])
@pytest.mark.parametrize("stacked", [(), (2,), (2, 2)])
@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".zip"])
def test_our_outlines_mark_their_own_pixels(patches, suffix, stacked, place, tmp_path):
    labels = np.stack([patches * (patches % 4 == rest) for rest in range(np.prod(stacked, dtype=int))])
    labels = labels.reshape(*stacked, *patches.shape)
    like = ts.Picture(labels, channel_axis=None, georeference=place, is_series=len(stacked) == 2)
    ts.write_outlines(path := tmp_path / f"a{suffix}", labels, like=like)
    np.testing.assert_array_equal(ts.read_mask(path, like=like), labels > 0)
    window = np.s_[..., 13:40, 31:77]
    np.testing.assert_array_equal(fit_mask(read_mask_lazily(path), like)[window], labels[window] > 0)


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.shp.zip", "a.geojson", "a.fgb", "a.kml"])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_polygons_in_another_system_land_on_the_image(name, crs, tmp_path):
    far = transform_geom("EPSG:4326", crs, shapely.box(100, -5, 110, 5))
    shapes = list(map(shapely.geometry.shape, [transform_geom(UTM.crs, crs, FIELD), far]))
    path = save(tmp_path / name, shapes, crs, driver={"shp": "ESRI Shapefile", "kml": "KML"}.get(name[2:5]))
    expected = np.zeros((70, 90), bool)
    expected[5:30, 10:40] = True
    np.testing.assert_array_equal(ts.read_mask(path, like=MAP), expected)


def test_qupaths_list_of_features_serves_every_slice(tmp_path):
    shapes = [shapely.box(2, 1, 5, 3), shapely.Point(20, 20), shapely.LineString([(0, 9), (30, 9)])]
    features = [{"type": "Feature", "geometry": shape.__geo_interface__, "properties": {}} for shape in shapes]
    (tmp_path / "a.json").write_text(json.dumps(features))
    stack = ts.Picture(np.zeros((3, 70, 90)), channel_axis=None)
    mask = np.asarray(fit_mask(read_mask_lazily(tmp_path / "a.json"), stack))
    assert mask.sum() == mask[:, 1:3, 2:5].sum() == 18


def test_an_oval_roi_is_an_ellipse(tmp_path):
    ImagejRoi(roitype=ROI_TYPE.OVAL, left=10, top=4, right=80, bottom=54).tofile(tmp_path / "a.roi")
    y, x = np.indices((70, 90)) + 0.5
    np.testing.assert_array_equal(
        ts.read_mask(tmp_path / "a.roi", like=MAP), np.hypot((x - 45) / 35, (y - 29) / 25) < 1
    )


def test_a_file_that_cannot_be_placed_says_why(tmp_path):
    def refused(path, like, cause):
        with pytest.raises(ValueError, match=cause):
            ts.read_mask(path, like=like)

    field = save(tmp_path / "a.gpkg", [FIELD], "EPSG:32633")
    refused(field, None, "like=")
    refused(field, PLAIN, "the image does not")
    refused(save(tmp_path / "b.gpkg", [FIELD], "EPSG:32634"), MAP, "no polygon of the mask lies on the image")
    refused(save(tmp_path / "c.gpkg", [FIELD.centroid], "EPSG:32633"), MAP, "no polygons")
    refused(save(field, [FIELD], "EPSG:32633", layer="more"), MAP, r"several layers \(a, more\)")
    ts.write_outlines(tmp_path / "coco.json", [[1]])
    refused(tmp_path / "coco.json", PLAIN, "not GeoJSON")
    (tmp_path / "d.gpkg").write_text("nothing")
    refused(tmp_path / "d.gpkg", MAP, "damaged")


@pytest.mark.parametrize(("name", "inner"), [("a.zip", "a.shp"), ("a.kmz", "a.kml")])
def test_polygons_may_lie_in_a_folder_of_an_archive(name, inner, tmp_path):
    (tmp_path / "fields").mkdir()
    save(tmp_path / "fields" / inner, [FIELD], "EPSG:32633", driver="KML" if "kml" in inner else None)
    with ZipFile(tmp_path / name, "w") as archive:
        for path in (tmp_path / "fields").iterdir():
            archive.write(path, f"fields/{path.name}")
    mask = ts.read_mask(tmp_path / name, like=MAP)
    assert mask.sum() == mask[5:30, 10:40].sum() == 750


def test_a_map_may_count_longitudes_to_360(tmp_path):
    place = Georeference(Affine(4, 0, 0, 0, -1, 35), CRS.from_epsg(4326))
    like = ts.Picture(PLAIN.data, channel_axis=None, georeference=place)
    greenwich = ts.read_mask(save(tmp_path / "a.gpkg", [shapely.box(-8, 0, 12, 5)], "EPSG:4326"), like=like)
    assert np.flatnonzero(greenwich.any(axis=0)).tolist() == [0, 1, 2, 88, 89]
    labels = np.zeros((70, 90), int)
    labels[5:9, 40:50], labels[20:30, 70:80] = 1, 2
    ts.write_outlines(tmp_path / "a.geojson", labels, like=like)
    across, west = shapely.from_geojson((tmp_path / "a.geojson").read_text()).geoms
    assert across.equals(shapely.box(160, 26, 180, 30) | shapely.box(-180, 26, -160, 30))
    assert west.equals(shapely.box(-80, 5, -40, 15))
    np.testing.assert_array_equal(ts.read_labels(tmp_path / "a.geojson", like=like), labels)


def test_a_ragged_roi_is_filled_between_its_rings(tmp_path):
    noise = np.random.default_rng(0).random((70, 90)) > 0.4
    noise[10:30, 10:30] = np.maximum(*np.abs(np.indices((20, 20)) - 10)) % 2  # Islands within holes.
    ts.write_outlines(tmp_path / "a.zip", noise)
    np.testing.assert_array_equal(ts.read_mask(tmp_path / "a.zip", like=PLAIN), noise)
