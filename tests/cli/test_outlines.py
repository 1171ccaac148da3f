import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import tifffile
from PIL import Image
from pycocotools.coco import COCO
from rasterio.features import rasterize

from tomato_seg.cli import memory

PLACE = rasterio.Affine(10, 0, 500_000, 0, -10, 5_200_000)


@pytest.fixture
def scene(photo):
    with rasterio.open("map.tif", "w", "GTiff", 60, 40, 3, "EPSG:32633", PLACE, "uint8") as file:
        file.write(np.moveaxis(photo, -1, 0))


@pytest.mark.parametrize("tiles", ["", "--tile-size 17"])
def test_a_map_gets_polygons_with_the_columns_of_its_table(command, scene, tiles):
    outcome = command(f"map.tif --outlines a.gpkg --labels a.tif --table a.csv --measure neighbors {tiles}")
    assert (outcome.status, outcome.errors) == (0, [])
    about, _, shapes, values = pyogrio.raw.read("a.gpkg")
    assert (about["crs"], ",".join(about["fields"])) == ("EPSG:32633", Path("a.csv").read_text().split()[0])
    painted = rasterize(zip(shapely.from_wkb(shapes), values[0], strict=True), (40, 60), transform=PLACE)
    np.testing.assert_array_equal(painted, tifffile.imread("a.tif"))


def test_a_folder_gets_one_coco_file(command, photo):
    for name, image in {"in/x/1.png": photo, "in/y/1.png": photo[:21]}.items():
        Path(name).parent.mkdir(parents=True)
        Image.fromarray(image).save(name)
    assert command("in --recursive --outlines all.json --tolerance 1").status == 0
    coco = COCO("all.json")
    assert [(image["file_name"], image["height"]) for image in coco.imgs.values()] == [("x/1.png", 40), ("y/1.png", 21)]
    assert [len(coco.getAnnIds(image)) for image in coco.imgs] == [3, 2]
    assert len(coco.anns) == 5


def test_the_format_in_a_folder_suits_each_image(command, scene):
    assert {"out/a.outlines.geojson", "out/map.outlines.gpkg"} <= command("a.png map.tif --outlines out/").created
    assert "out/a.outlines.json" in command("a.png --outlines out/ --outline-format json").created
    assert json.loads(Path("out/a.outlines.json").read_text())["images"][0]["file_name"] == "a.png"


@pytest.mark.parametrize("name", ["a.gpkg", "a.json"])
def test_outlines_are_replaced_only_on_request(command, name):
    Path(name).write_text("corrected")
    assert "overwrite" in command(f"a.png --outlines {name}").errors[0]
    assert Path(name).read_text() == "corrected"
    assert command(f"a.png --outlines {name} --overwrite").status == 0


def test_a_series_goes_into_rois_and_not_into_coco(command, photo):
    tifffile.imwrite("t.tif", np.stack([photo[..., 0]] * 2), imagej=True, metadata={"axes": "TYX"})
    assert command("t.tif --outlines t.zip").status == 0
    with ZipFile("t.zip") as archive:
        assert archive.namelist() == [f"t{frame}-{label}.roi" for frame in (1, 2) for label in (1, 2, 3)]
    refused = command("t.tif --outlines t.json")
    assert "no stack or series" in refused.errors[0]
    assert not refused.created


@pytest.mark.parametrize("tiles", ["", "--tile-size 17"])
def test_polygons_serve_as_a_mask(command, scene, tiles):
    area = shapely.box(500_100, 5_199_700, 500_400, 5_199_950)
    pyogrio.raw.write("area.shp", shapely.to_wkb([area]), [], [], geometry_type="Polygon", crs="EPSG:32633")
    assert command(f"map.tif --mask area.shp --min-size 1 --labels a.tif {tiles}").status == 0
    labels = tifffile.imread("a.tif")
    assert np.count_nonzero(labels) == np.count_nonzero(labels[5:30, 10:40]) == 750


def test_a_large_map_turns_to_tiles_with_an_object_size_and_keeps_its_polygons(command, scene, monkeypatch):
    def run_with(name):
        outcome = command(f"map.tif --method regions --object-size 160m --outlines {name} --json --no-picture")
        return json.loads(outcome.out[0])

    in_memory = run_with("a.geojson")
    monkeypatch.setattr(memory, "LARGE_BYTES", 1000)
    on_tiles = run_with("b.geojson")
    assert (in_memory["parameters"]["object_size"], in_memory["segments"]) == (16, 3)
    assert "tile_size" in on_tiles.keys() - in_memory.keys()
    assert Path("a.geojson").read_bytes() == Path("b.geojson").read_bytes()
