import json
import sqlite3
import struct
from contextlib import closing
from zipfile import ZipFile

import dask.array as da
import numpy as np
import pyogrio
import pytest
import shapely
from pycocotools.coco import COCO
from rasterio import CRS, Affine
from rasterio.control import GroundControlPoint
from rasterio.features import rasterize
from rasterio.warp import transform_geom
from skimage.measure import points_in_poly

import tomato_seg as ts
from tomato_seg.files.georeference import Georeference

UTM = Georeference(Affine(10, 0, 500_000, 0, -10, 5_200_000), CRS.from_epsg(32633))
SUFFIXES = [".gpkg", ".geojson", ".json", ".zip"]
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # in pycocotools


def picture_of(labels, georeference=None, **facts):
    return ts.Picture(np.asarray(labels, np.float32), channel_axis=None, georeference=georeference, **facts)


def read_geopackage(path):
    """Read with SQLite alone, as the standard describes the file."""
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        [system] = database.execute("select * from gpkg_geometry_columns natural join gpkg_spatial_ref_sys")
        rows = list(map(dict, database.execute(f"select * from {system['table_name']}")))
    for row in rows:
        blob = row[system["column_name"]]
        row["shape"] = shapely.from_wkb(blob[8 + [0, 32, 48, 48, 64][blob[3] >> 1 & 7] :])
    return rows, system["organization_coordsys_id"]


def read_geojson(path):
    """Read with GDAL."""
    about, _, shapes, values = pyogrio.raw.read(path)
    return shapely.from_wkb(shapes), dict(zip(about["fields"], values, strict=True))


def read_rois(path, shape):
    """Yield each ROI's name, (position, slice, frame) and pixels, by the layout that ImageJ's RoiDecoder describes."""
    centers = np.indices(shape).reshape(2, -1).T[:, ::-1] + 0.5
    with ZipFile(path) as archive:
        for name in archive.namelist():
            data = archive.read(name)
            magic, kind, top, left, count, steps, position, second = struct.unpack_from(">4s2xBxhh4xH18xi16xii", data)
            assert (magic, kind) == (b"Iout", 1 if steps else 0)
            rings = (
                [] if steps else [np.frombuffer(data, ">i2", 2 * count, 64).reshape(2, -1).T + np.array([left, top])]
            )
            values = iter(np.frombuffer(data, ">f4", steps, 64))
            for step in values:
                rings += [[]] * int(step == 0)
                if step != 4:
                    rings[-1].append((next(values), next(values)))
            inside = sum(points_in_poly(centers, np.array(ring, float)) for ring in rings) % 2 == 1
            yield name, (position, *struct.unpack_from(">ii", data, second + 8)), inside.reshape(shape)


def test_a_geopackage_has_the_system_the_table_and_the_pixels(patches, tmp_path, small_blocks):
    like = picture_of(patches, UTM)
    table = ts.region_table(patches, like)
    ts.write_outlines(tmp_path / "a.gpkg", patches, like=like, table=table)
    rows, code = read_geopackage(tmp_path / "a.gpkg")
    rows.sort(key=lambda row: row["label"])
    assert code == 32633
    for name, values in table.items():
        assert [row[name] for row in rows] == values.tolist()
    assert [row["shape"].area for row in rows] == (100 * table["area"]).tolist()
    shapes = [(row["shape"], row["label"]) for row in rows]
    np.testing.assert_array_equal(rasterize(shapes, patches.shape, transform=UTM.transform), patches)
    assert [path.name for path in tmp_path.iterdir()] == ["a.gpkg"]


def test_a_geopackage_of_a_plain_image_is_in_pixels_and_claims_no_system(tmp_path, recwarn):
    ts.write_outlines(tmp_path / "a.gpkg", [[0, 0, 3]])
    [row], code = read_geopackage(tmp_path / "a.gpkg")
    assert (row["shape"].bounds, code, list(recwarn)) == ((2, 0, 3, 1), -1, [])


@pytest.mark.parametrize(
    "place",
    [
        UTM,
        Georeference(Affine(0.004, 0.001, 500_000, 0.001, -0.004, 5_200_000), UTM.crs),
        Georeference(Affine(0.01, 0, 20, 0, 0.01, -30), CRS.from_epsg(4326)),
        Georeference(Affine(100, 0, 815_000, 0, -100, 8_150_000), CRS.from_epsg(32760)),
    ],
    ids=["utm", "drone", "degrees", "antimeridian"],
)
def test_geojson_is_in_degrees_and_follows_the_right_hand_rule(patches, place, tmp_path):
    ts.write_outlines(tmp_path / "a.geojson", patches, like=picture_of(patches, place))
    shapes, columns = read_geojson(tmp_path / "a.geojson")
    parts = shapely.get_parts(shapes)
    assert shapely.is_valid(shapes).all()
    assert shapely.is_ccw(shapely.get_exterior_ring(parts)).all()
    assert np.ptp(shapely.bounds(parts)[:, ::2], axis=1).max() < 1
    back = zip(transform_geom("EPSG:4326", place.crs, list(shapes)), columns["label"], strict=True)
    np.testing.assert_array_equal(rasterize(back, patches.shape, transform=place.transform), patches)


def test_a_long_edge_keeps_its_course_in_degrees(tmp_path):
    labels, place = np.ones((2, 4000), int), Georeference(Affine(30, 0, 400_000, 0, -30, 7e6), UTM.crs)
    ts.write_outlines(tmp_path / "a.geojson", labels, like=picture_of(labels, place))
    middle = transform_geom(UTM.crs, "EPSG:4326", shapely.Point(place.to_map(0, 2100)))
    assert read_geojson(tmp_path / "a.geojson")[0][0].contains(shapely.geometry.shape(middle))


def test_control_points_place_the_outlines(tmp_path):
    points = tuple(GroundControlPoint(y, x, 1000 + 2 * x, 9000 - 2 * y) for y, x in [(0, 0), (0, 9), (9, 0), (9, 9)])
    labels = np.pad([[1]], (3, 5))
    ts.write_outlines(tmp_path / "a.gpkg", labels, like=picture_of(labels, Georeference(None, UTM.crs, points)))
    [row], code = read_geopackage(tmp_path / "a.gpkg")
    assert (row["shape"].bounds, code) == (pytest.approx((1006, 8992, 1008, 8994)), 32633)


def test_geojson_without_a_georeference_is_for_qupath(patches, tmp_path):
    stack = np.stack([patches * 0, patches])
    table = ts.region_table(stack) | {"score": np.full(len(np.unique(patches)) - 1, np.nan)}
    ts.write_outlines(tmp_path / "a.geojson", stack, table=table)
    shapes, columns = read_geojson(tmp_path / "a.geojson")
    np.testing.assert_array_equal(rasterize(zip(shapes, columns["label"], strict=True), patches.shape), patches)
    first = json.loads((tmp_path / "a.geojson").read_text())["features"][0]
    assert first["geometry"]["plane"] == {"c": -1, "z": 1, "t": 0}
    properties = first["properties"]
    assert (properties["name"], properties["score"], properties["slice"]) == ("1", None, 1)
    assert properties["measurements"]["area"] == (patches == 1).sum()
    assert "score" not in properties["measurements"]


@pytest.mark.parametrize("tolerance", [0, 1.5])
def test_pycocotools_agrees_with_areas_boxes_and_holes(patches, tolerance, tmp_path):
    ts.write_outlines(tmp_path / "a.json", patches, image_name="Öl 1.jpg", tolerance=tolerance)
    coco = COCO(tmp_path / "a.json")
    assert list(coco.imgs.values()) == [{"id": 1, "file_name": "Öl 1.jpg", "height": 70, "width": 90}]
    painted = np.zeros_like(patches)
    for annotation in coco.anns.values():
        y, x = np.nonzero(coco.annToMask(annotation))
        assert annotation["area"] == len(x)
        assert annotation["bbox"] == [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1]
        painted[y, x] += annotation["attributes"]["label"]
    assert (painted != patches).mean() <= 0.04 * tolerance


@pytest.mark.parametrize(
    ("axes", "is_series", "name", "place"),
    [
        ((), False, "7.roi", (0, 0, 0)),
        ((3,), False, "z3-7.roi", (3, 3, 1)),
        ((3,), True, "t3-7.roi", (3, 1, 3)),
        ((2, 3), True, "t2-z3-7.roi", (0, 3, 2)),
    ],
)
def test_rois_have_their_pixels_and_their_plane(patches, axes, is_series, name, place, tmp_path):
    labels = np.zeros((*axes, *patches.shape), np.int32)
    labels[(-1,) * len(axes)] = patches
    ts.write_outlines(tmp_path / "a.zip", labels, like=picture_of(labels, is_series=is_series))
    rois = {name: rest for name, *rest in read_rois(tmp_path / "a.zip", patches.shape)}
    assert rois[name][0] == place
    painted = sum(int(name[:-4].split("-")[-1]) * inside for name, (_, inside) in rois.items())
    np.testing.assert_array_equal(painted, patches)


def test_a_roi_beyond_16_bits_stays_in_its_place(tmp_path):
    labels = np.zeros((1, 70_000), np.uint8)
    labels[0, 69_000:69_005] = 1
    ts.write_outlines(tmp_path / "a.zip", labels)
    [(_, _, inside)] = read_rois(tmp_path / "a.zip", labels.shape)
    np.testing.assert_array_equal(inside, labels)


def test_each_frame_takes_its_own_rows(tmp_path):
    labels = np.array([[[0, 0, 0]], [[1, 0, 2]], [[1, 1, 0]]])
    ts.write_outlines(tmp_path / "a.gpkg", labels, table={"frame": [2, 1, 1], "label": [1, 2, 1], "age": [5, 6, 7]})
    rows, _ = read_geopackage(tmp_path / "a.gpkg")
    assert [(row["frame"], row["label"], row["age"]) for row in rows] == [(1, 1, 7), (1, 2, 6), (2, 1, 5)]


def test_names_stay_text(tmp_path):
    names = ["007", "1E3", '=A1 "é"; DROP TABLE segments', "2024-01-02", "nan"]
    table = {"label": np.arange(1, 6), "name": np.array(names), "fid": names, "geom": names, 'a "b"': names}
    for suffix in (".gpkg", ".geojson"):
        ts.write_outlines(tmp_path / f"a{suffix}", [np.arange(6)], table=table)
    features = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    for rows in (read_geopackage(tmp_path / "a.gpkg")[0], [feature["properties"] for feature in features]):
        for column in table.keys() - {"label"}:
            assert [row[column] for row in rows] == names


@pytest.mark.parametrize("tolerance", [0, 1])
@pytest.mark.parametrize("chunks", [(1, 7, 50), (2, 32, 32)])
def test_tiles_give_the_file_that_memory_does(patches, chunks, tolerance, tmp_path, small_blocks):
    labels, shares = np.stack([patches, patches[::-1], patches // 2]), []
    ts.write_outlines(tmp_path / "a.geojson", labels, tolerance=tolerance)
    ts.write_outlines(
        tmp_path / "b.geojson", da.from_array(labels, chunks), tolerance=tolerance, progress=shares.append
    )
    assert (tmp_path / "a.geojson").read_bytes() == (tmp_path / "b.geojson").read_bytes()
    assert shares[-1] == 1


def test_no_segments_give_files_without_features(tmp_path):
    labels = np.zeros((4, 5), int)
    for suffix in SUFFIXES:
        ts.write_outlines(tmp_path / f"a{suffix}", labels, like=picture_of(labels, UTM), table=ts.region_table(labels))
    assert read_geopackage(tmp_path / "a.gpkg") == ([], 32633)
    assert json.loads((tmp_path / "a.geojson").read_text())["features"] == []
    assert COCO(tmp_path / "a.json").anns == {}
    assert list(read_rois(tmp_path / "a.zip", labels.shape)) == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    path.write_text("corrected")
    with pytest.raises(FileExistsError, match="overwrite"):
        ts.write_outlines(path, [[1, 2]])
    with pytest.raises(ValueError, match="0 rows for label 2"):
        ts.write_outlines(path, [[1, 2]], table={"label": [1]}, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "corrected")
    ts.write_outlines(path, [[1, 2]], overwrite=True)
    assert path.read_bytes() != b"corrected"


def test_a_geopackage_that_another_program_has_open_is_kept(tmp_path):
    ts.write_outlines(tmp_path / "a.gpkg", [[1]])
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as database:
        database.executescript("pragma journal_mode=wal; create table notes(text)")
        with pytest.raises(OSError, match="has it open"):
            ts.write_outlines(tmp_path / "a.gpkg", [[2]], overwrite=True)


@pytest.mark.parametrize(
    ("name", "labels", "options", "cause"),
    [
        ("a.shp", [[1]], {}, "must end in .gpkg"),
        ("a.json", [[[1]], [[1]]], {}, "no stack or series"),
        ("a.gpkg", [[0.5]], {}, "integers"),
        ("a.gpkg", [[-1]], {}, "from 0 up"),
        ("a.gpkg", [[1]], {"tolerance": -1}, "tolerance"),
        ("a.gpkg", [[1]], {"table": {"area": [1]}}, "`label`"),
        ("a.gpkg", [[1]], {"like": picture_of([[1, 1]], UTM)}, "wrong place"),
        ("a.geojson", [[1]], {"like": picture_of([[1]], Georeference(UTM.transform))}, "use .gpkg"),
    ],
)
def test_what_cannot_be_written_is_refused(name, labels, options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        ts.write_outlines(tmp_path / name, labels, **options)
    assert not list(tmp_path.iterdir())
