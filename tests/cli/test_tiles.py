"""The command on tiles, against the command in memory."""

import csv
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tomato_seg as ts
from tomato_seg.cli import memory
from tomato_seg.tiled import measure

ROOT = Path(__file__).parents[2]


@pytest.fixture
def scene(photo):
    """A photograph, saved as the tiled GeoTIFF `scene.tif` with a gap in its data."""
    rgb = np.array(Image.open(ROOT / "images/coffee.jpg").reduce(2)).clip(1)
    rgb[40:70, 90:160] = 0
    profile = {
        "height": len(rgb),
        "width": rgb.shape[1],
        "count": 3,
        "dtype": "uint8",
        "nodata": 0,
        "crs": "EPSG:32633",
    }
    profile |= {"tiled": True, "blockxsize": 32, "blockysize": 32, "compress": "deflate"}
    with rasterio.open("scene.tif", "w", transform=rasterio.Affine(10, 0, 5e5, 0, -10, 4e6), **profile) as file:
        file.write(rgb.transpose(2, 0, 1))
    return rgb


def columns(path):
    with Path(path).open() as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array([[float(value or "nan") for value in row] for row in rows]).T, strict=True))


@pytest.mark.parametrize("options", ["", "--small merge", "--method peaks --channels 0", "--connected --mask mask.png"])
def test_every_result_is_the_same_as_in_memory(command, scene, options):
    Image.fromarray(scene[..., 0] > 60).save("mask.png")
    facts = {}
    for folder, flags in {"whole/": "", "tiled/": "--tile-size 70,90"}.items():
        outputs = " ".join(f"--{kind} {folder}" for kind in ("output", "labels", "overlay", "mean-color", "table"))
        outcome = command(f"scene.tif {outputs} {options} {flags} --json")
        assert (outcome.status, outcome.errors) == (0, [])
        facts[folder] = json.loads(outcome.out[0])
    for name in ("segments", "discarded", "masked", "parameters"):
        assert facts["tiled/"][name] == facts["whole/"][name]
    for kind in ("segments", "labels", "overlay", "mean-color"):
        assert_array_equal(tifffile.imread(f"tiled/scene.{kind}.tif"), tifffile.imread(f"whole/scene.{kind}.tif"))
    tiled, whole = columns("tiled/scene.table.csv"), columns("whole/scene.table.csv")
    assert list(tiled) == list(whole)
    if "--connected" in options:  # A piece whose peak was merged away has no prominence on tiles.
        whole["prominence"][whole["prominence"] < facts["whole/"]["parameters"]["tau"]] = np.nan
    for name in whole:
        assert_allclose(tiled[name], whole[name], rtol=1e-10, err_msg=name)


def test_labels_are_a_tiled_bigtiff_and_the_preview_covers_the_same_ground(command, scene, monkeypatch):
    monkeypatch.setattr(measure, "PREVIEW_PIXELS", scene[::4, ::4, 0].size)
    monkeypatch.setattr("tomato_seg.tiled.write_tiff.TIFF_TILE", 48)
    monkeypatch.setattr("tomato_seg.tiled.write_tiff.BLOCKS_AT_ONCE", 1)
    outcome = command("scene.tif --tile-size 70 --labels l.tif --overlay o.tif")
    assert "tiles of 70x70, pictures at 1/4 size" in outcome.out[0]
    with tifffile.TiffFile("l.tif") as tiff:
        assert tiff.is_bigtiff
        assert tiff.pages.first.is_tiled
    with rasterio.open("scene.tif") as image, rasterio.open("l.tif") as labels, rasterio.open("o.tif") as overlay:
        assert (labels.transform, labels.crs, labels.nodata) == (image.transform, image.crs, 0)
        assert (overlay.transform, overlay.crs) == (rasterio.Affine(40, 0, 5e5, 0, -40, 4e6), image.crs)
        expected = ts.segment(ts.read_image("scene.tif"))
        assert_array_equal(labels.read(1), expected)
    assert_array_equal(tifffile.imread("scene.segments.tif"), ts.false_color(expected[::4, ::4]))


def test_an_image_that_does_not_fit_is_tiled_by_itself(command, scene, monkeypatch):
    assert "tiles" not in command("scene.tif --labels whole.npy").out[0]
    monkeypatch.setattr(memory, "TRIFLE", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: scene.nbytes)
    assert "tiles" in command("scene.tif --labels tiled.npy").out[0]
    assert_array_equal(np.load("tiled.npy"), np.load("whole.npy"))
    assert "--n-segments needs" in command("scene.tif --n-segments 5").errors[0]


@pytest.mark.parametrize("flags", ["", "--cells c.tif", "--max-distance 3 --table t.csv", "--diagram d.png"])
def test_a_large_image_that_fits_is_tiled_only_if_no_result_is_lost(command, scene, monkeypatch, flags):
    monkeypatch.setattr(memory, "LARGE_BYTES", 0)
    outcome = command(f"scene.tif --method regions --object-size 30 {flags}")
    assert (outcome.status, "tiles" in outcome.out[0]) == (0, not flags)


@pytest.mark.parametrize(
    "flags", ["--n-segments 5", "--tau gap", "--density exact", "--diagram d.png", "--confidence c.tif"]
)
def test_what_cannot_work_on_tiles_is_refused_by_name(command, flags):
    outcome = command(f"a.png --tile-size 30 {flags}")
    assert (outcome.status, outcome.created) == (2, set())
    assert flags.split()[0].removeprefix("--") in outcome.errors[0]


@pytest.mark.parametrize("name", ["l.tif", "l.ome.tif", "l.zarr"])
def test_a_series_of_volumes_is_written_with_its_axes(command, name):
    stack = np.zeros((2, 12, 40, 50), np.uint8)
    stack[0, 2:9, 5:20, 5:30] = stack[1, 4:, 20:, 10:45] = 200
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "TZYX", "spacing": 3.0, "unit": "um"})
    assert command(f"stack.tif --tile-size 7,16,32 --labels {name} --table t.csv").status == 0
    labels = ts.read_image(name)
    assert_array_equal(labels.data, ts.segment(ts.read_image("stack.tif")))
    assert (labels.is_series, labels.spacing) == (True, (3, 1, 1))
    assert columns("t.csv")["frame"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("flags", ["", "--tile-size 25"])
def test_labels_go_into_the_ome_zarr_that_was_segmented(command, photo, ome_zarr, flags):
    ome_zarr(Path("b.ome.zarr"), photo.transpose(2, 0, 1), "cyx")
    outcome = command(f"b.ome.zarr --labels b.ome.zarr {flags}")
    assert outcome.out[0].endswith("b.segments.png, b.ome.zarr/labels/segments")
    assert_array_equal(zarr.open_array("b.ome.zarr/labels/segments/0"), ts.segment(photo))
    assert "--overwrite replaces it" in command(f"b.ome.zarr --labels b.ome.zarr {flags}").errors[0]
    assert command(f"b.ome.zarr --labels b.ome.zarr --overwrite {flags}").status == 0
    assert "would replace the input" in command("b.ome.zarr/labels/segments --labels b.ome.zarr --overwrite").errors[0]


def test_a_folder_run_takes_zarr_images_and_passes_over_zarr_results(command, photo, ome_zarr):
    ome_zarr(Path("b.zarr"), photo.transpose(2, 0, 1), "cyx")
    for _ in range(2):
        outcome = command(". --labels . --label-format zarr --no-picture --overwrite")
        assert sorted(line.split(":")[0] for line in outcome.out) == ["a.png", "b.zarr"]
    assert_array_equal(ts.read_image("b.labels.zarr").data, ts.segment(photo))


@pytest.mark.parametrize(("name", "step"), [("l.tif", "write_tiff._deflate"), ("l.zarr", "write_zarr._put")])
def test_an_interrupted_run_leaves_nothing(command, monkeypatch, name, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"tomato_seg.tiled.{step}", interrupt)
    assert command(f"a.png --tile-size 20 --labels {name} --table t.csv").status == 130
    assert list(Path().iterdir()) == [Path("a.png")]


def test_a_terminal_shows_a_progress_bar(photo):
    reader, terminal = pty.openpty()
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm"}
    line = [sys.executable, "-m", "tomato_seg.cli", "a.png", "--tile-size", "20"]
    with subprocess.Popen(line, stderr=terminal, stdout=subprocess.DEVNULL, env=environment) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # That is how a terminal ends.
            while chunk := os.read(reader, 1 << 16):
                shown += chunk
    os.close(reader)
    assert process.returncode == 0
    assert b"a.png" in shown
    assert b"%" in shown
