"""The command's table: all channels, many images, and labels that exist already."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import tomato_seg as ts

ON_TILES = pytest.mark.parametrize("tiles", ["", "--tile-size 25"])


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def copy_to(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("a.png", name)


@ON_TILES
def test_every_channel_is_measured_under_its_own_number(command, tiles):
    assert command(f"a.png --channels 2 --table t.csv --measure intensity {tiles}").status == 0
    colors = {tuple(row[f"{name}_{at}"] for at, name in enumerate(("mean", "max", "median"))) for row in rows("t.csv")}
    assert colors == {("30", "90", "200"), ("220", "40", "30"), ("240", "220", "60")}


@ON_TILES
@pytest.mark.parametrize("gap", [np.nan, -9999])
def test_a_gap_in_one_band_hides_no_other_band(command, tiles, gap):
    bands = np.ones((3, 40, 60), np.float32)
    bands[1], bands[2], bands[1, :10], bands[2, :10] = 5, 0, gap, 4
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000), "nodata": gap}
    with rasterio.open("m.tif", "w", "GTiff", 60, 40, 3, dtype="float32", **place) as scene:
        scene.write(bands)
    assert command(f"m.tif --channels 0 --table t.csv --measure intensity {tiles}").status == 0
    (row,) = rows("t.csv")
    assert [row[name] for name in ("sum_0", "mean_1", "min_1", "mean_2")] == ["2400", "5", "5", "1"]


def test_many_images_make_one_table_in_natural_order_and_a_summary(command):
    copy_to("in/s10.png", "in/s2.png", "=1.png")
    tifffile.imwrite("in/s3.tif", np.ones((40, 60), np.uint8), imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    np.save("in/s4.npy", np.full((40, 60), np.nan))
    Path("in/s5.png").write_text("words")
    for _ in range(2):
        assert command("in =1.png --table all.csv --no-picture --workers 4").errors[-1] == "1 of 6 images failed"
    table, summary = rows("all.csv"), rows("all.summary.csv")
    assert [row["file"] for row in table] == [*["in/s2.png"] * 3, "in/s3.tif", *["in/s10.png"] * 3, *["'=1.png"] * 3]
    assert [(row["mean_2"] == "", row["physical_area"], row["unit"]) for row in table[2:4]] == [
        (False, "", ""),
        (True, "600", "µm"),
    ]
    assert [row["segments"] for row in summary] == ["3", "1", "0", "", "3", "3"]
    assert "not an image" in summary[3]["error"]


@pytest.mark.parametrize("inputs", ["a.png stack.tif", "stack.tif a.png"])
def test_planes_and_volumes_share_a_table_that_can_be_replaced(command, photo, inputs):
    tifffile.imwrite(
        "stack.tif", np.stack([photo[..., 0]] * 5), imagej=True, metadata={"axes": "ZYX", "unit": "um", "spacing": 2}
    )
    for _ in range(2):
        assert command(f"{inputs} --table all.csv --measure shape,intensity --max-distance 2").errors == []
    assert "mean_0,mean_1,mean_2,peak_z,peak_y" in Path("all.csv").read_text("utf-8")


def test_a_table_of_many_images_is_not_replaced_by_a_part_of_it(command):
    copy_to("in/a.png")
    assert command("in --labels out --table all.csv").status == 0
    copy_to("in/b.png")
    status, _, errors, _ = command("in --labels out --table all.csv")
    assert (status, {row["file"] for row in rows("all.csv")}) == (1, {"in/a.png"})
    assert any("all.csv: it is kept" in line for line in errors)


def test_an_old_table_is_not_read_again_for_each_image(command, monkeypatch):
    copy_to(*(f"in/{index}.png" for index in range(5)))
    command("in --table all.csv")
    looks = []
    monkeypatch.setattr("tomato_seg.outputs.own_table.is_own_table", lambda path, _: looks.append(path) or True)
    assert (command("in --table all.csv").status, len(looks)) == (0, 2)


def test_a_users_table_is_refused_before_any_image_is_read(command):
    copy_to("in/a.png")
    Path("notes.csv").write_text("file,notes\n")
    outcome = command("in --table notes.csv")
    assert (outcome.status, outcome.created, Path("notes.csv").read_text()) == (2, set(), "file,notes\n")


@ON_TILES
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_corrected_labels_are_measured_drawn_and_exported(command, photo, tiles, dtype):
    labels = np.zeros((40, 60), dtype)
    labels[3:30, 10:40], labels[35:] = 7, 300
    tifffile.imwrite("fixed.tif", labels)
    for _ in range(2):
        line = f"a.png --from-labels fixed.tif --table t.csv --measure shape --overlay o.png --labels l.npy {tiles}"
        Path("l.npy").unlink(missing_ok=True)
        assert "60x40, 2 segments" in command(line).out[0]
    ts.write_table("expected.csv", ts.region_table(labels, photo, measure="shape"))
    assert rows("t.csv") == rows("expected.csv")
    assert_array_equal(Image.open("o.png"), ts.overlay(labels, photo))
    assert_array_equal(np.load("l.npy"), labels)


def test_a_folder_of_labels_is_matched_to_its_images_by_name(command):
    copy_to("in/a.png", "in/b.png", "in/c.png")
    Path("masks").mkdir()
    np.save("masks/a.labels.npy", np.full((40, 60), 4))
    palette = Image.new("P", (60, 40), 2)
    palette.putpalette([0, 0, 0, 9, 9, 9, 200, 0, 50])
    palette.save("masks/b.png")
    status, _, errors, _ = command("in --from-labels masks --table all.csv")
    assert (status, errors[0]) == (1, "error: in/c.png: masks has no labels for it, such as c.labels.tif")
    assert [(row["file"], row["label"]) for row in rows("all.csv")] == [("in/a.png", "4"), ("in/b.png", "2")]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("l.npy --tau 2", "--tau has no effect"),
        ("l.npy --diagram d.png", "--diagram needs a hierarchy"),
        ("l.npy --labels l.npy --overwrite", "would replace the input"),
        ("small.npy", "have shape (4, 6), and the image (40, 60)"),
        ("gone.npy", "gone.npy: no such file"),
    ],
)
def test_existing_labels_that_cannot_work_are_refused(command, flags, cause):
    np.save("l.npy", np.ones((40, 60), int))
    np.save("small.npy", np.ones((4, 6), int))
    status, _, (error,), created = command(f"a.png --from-labels {flags}")
    assert (status != 0, created) == (True, set())
    assert cause in error


@ON_TILES
def test_a_map_in_degrees_is_measured_in_metres(command, tiles):
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, -180, 0, -1, 90)}
    with rasterio.open("earth.tif", "w", "GTiff", 360, 180, 1, dtype="uint8", **place) as scene:
        scene.write(np.ones((1, 180, 360), np.uint8))
    labels = np.ones((180, 360), int)
    labels[29:31, :11] = 2  # At 60 degrees north, where a degree is 55.8 km wide and 111.4 km high.
    np.save("l.npy", labels)
    assert command(f"earth.tif --from-labels l.npy --table t.csv --measure shape {tiles}").status == 0
    rest, strip = rows("t.csv")
    assert float(rest["physical_area"]) + float(strip["physical_area"]) == pytest.approx(5.100656e14, rel=1e-4)
    assert (float(strip["physical_perimeter"]), strip["unit"]) == (
        pytest.approx(20 * 55_800 + 2 * 111_412, rel=1e-4),
        "m",
    )


@ON_TILES
def test_a_mask_limits_what_existing_labels_measure_in_every_channel(command, photo, tiles):
    np.save("l.npy", np.ones((40, 60), int))
    np.save("mask.npy", photo[..., 0] == 220)
    assert command(f"a.png --from-labels l.npy --mask mask.npy --channels 0 --table t.csv {tiles}").status == 0
    assert [(row["area"], row["mean_1"]) for row in rows("t.csv")] == [("2400", "40")]
