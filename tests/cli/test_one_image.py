import csv
import inspect
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import tomato_seg as ts
from tomato_seg.cli import flags
from tomato_seg.files import csv_output


def test_a_photograph_gives_a_picture_and_one_line(command, photo):
    status, (line,), errors, created = command("a.png")
    assert (status, errors, created) == (0, [], {"a.segments.png"})
    assert re.fullmatch(
        r"a.png: 60x40, 3 segments, 0.0% discarded; modes, bandwidth [\d.]+, color-threshold [\d.]+, "
        r"tau [\d.]+, min-size 100; [\d.]+ s -> a.segments.png",
        line,
    )
    assert_array_equal(Image.open("a.segments.png"), ts.false_color(ts.segment(photo)))


def test_every_result_is_what_its_function_gives(command, photo):
    outcome = command(
        "a.png -o r/o.png --labels l.tif --overlay v.png --mean-color m.png --table t.csv --diagram d.png"
    )
    assert outcome.created == {"r/o.png", "l.tif", "v.png", "m.png", "t.csv", "d.png"}
    labels = ts.segment(photo)
    assert_array_equal(tifffile.imread("l.tif"), labels)
    assert_array_equal(Image.open("v.png"), ts.overlay(labels, photo))
    assert_array_equal(Image.open("m.png"), photo)
    rows = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert {(row["area"], row["mean_0"]) for row in rows} == {("1700", "30"), ("300", "220"), ("400", "240")}
    assert Image.open("d.png").width > 500


def test_every_option_of_the_api_is_a_flag():
    options = set(inspect.signature(ts.segment).parameters) - {"image", "progress"}
    assert options <= {flag.name for flag in flags.ALL}


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--n-segments 4 --min-size 20", {"n_segments": 4, "min_size": 20}),
        ("--tau 0.2 --small merge --connected", {"tau": 0.2, "small": "merge", "connected": True}),
        ("--no-log-density --sigma 0 --density exact", {"log_density": False, "sigma": 0, "density": "exact"}),
        ("--color-threshold inf --window 3 --bandwidth 3", {"color_threshold": np.inf, "window": 3, "bandwidth": 3}),
        ("--color-space raw --value-range -5 200", {"color_space": "raw", "value_range": (-5, 200)}),
        ("--tau gap --spacing 3,1", {"tau": "gap", "spacing": (3, 1)}),
    ],
)
def test_flags_reach_the_api(command, words, options):
    image = np.asarray(Image.fromarray(np.random.default_rng(0).integers(0, 255, (4, 5, 3), np.uint8)).resize((60, 50)))
    Image.fromarray(image).save("b.png")
    assert command(f"{words} b.png --labels l.npy").status == 0
    assert_array_equal(np.load("l.npy"), ts.segment(image, **options))
    assert not np.array_equal(np.load("l.npy"), ts.segment(image))


def test_files_give_a_mask_and_heights(command, photo):
    mask, heights = np.indices((40, 60))[1] < 45, np.cos(np.indices((40, 60))[1] / 3) * 9
    Image.fromarray(mask).save("mask.png")
    np.save("heights.npy", heights)
    (line,) = command("a.png --mask mask.png --density heights.npy --channels 0 2 --min-size 1 --labels l.npy").out
    assert_array_equal(np.load("l.npy"), ts.segment(photo[..., [0, 2]], mask=mask, density=heights, min_size=1))
    assert "0.0% discarded, 25.0% masked" in line


@pytest.mark.parametrize("tiles", ["", "--tile-size 32"])
def test_a_foreground_file_is_only_split(command, tiles):
    y, x = np.indices((60, 80))
    discs = np.minimum(np.hypot(y - 30, x - 28), np.hypot(y - 30, x - 52)) < 15
    np.save("flat.npy", np.ones(discs.shape))
    Image.fromarray(discs).save("mask.png")
    (line,) = command(f"flat.npy --method peaks --foreground mask.png --labels l.tif {tiles}").out
    assert f"2 segments, 0.0% discarded, {1 - discs.mean():.1%} background" in line
    assert_array_equal(ts.read_labels("l.tif") > 0, discs)


def test_one_mask_plane_serves_every_slice_and_time_point(command):
    mask = np.indices((20, 30))[1] < 11
    np.save("mask.npy", mask)
    tifffile.imwrite("s.tif", np.ones((2, 5, 20, 30), np.uint8), imagej=True, metadata={"axes": "TZYX"})
    assert command("s.tif --mask mask.npy --labels l.npy --table t.csv --overlay v.tif").status == 0
    assert_array_equal(np.load("l.npy"), [[mask] * 5] * 2)
    assert "the mask has shape (20, 30), and the image (40, 60)" in command("a.png --mask mask.npy").errors[0]


def test_json_is_strict_and_holds_the_values_used(command):
    (line,) = command("a.png --json --no-picture --color-threshold inf --min-size 350").out
    record = json.loads(line, parse_constant=pytest.fail)
    assert (record["input"], record["shape"], record["outputs"]) == ("a.png", [40, 60], {})
    assert (record["parameters"]["color_threshold"], record["parameters"]["min_size"]) == ("inf", 350)


def test_quiet_keeps_only_warnings_which_name_flags(command):
    status, out, (warning,), _ = command("a.png --quiet --min-size 99999")
    assert (status, out) == (0, [])
    assert re.match(r"warning: a.png: .*--min-size 99999", warning)


def test_a_series_of_volumes_keeps_its_axes_and_voxel_size(command, photo):
    series = np.stack([[photo[..., 0]] * 5, [photo[::-1, :, 0]] * 5])
    tifffile.imwrite(
        "s.tif", series, imagej=True, resolution=(2, 2), metadata={"axes": "TZYX", "spacing": 3, "unit": "um"}
    )
    outcome = command("s.tif --labels l.tif --table t.csv --overlay . --diagram d.svg")
    assert outcome.created == {"s.segments.tif", "l.tif", "t.csv", "s.overlay.tif", "d.svg"}
    labels = ts.read_image("l.tif")
    assert_array_equal(labels.data, [ts.segment(frame, channel_axis=None, spacing=(3, 0.5, 0.5)) for frame in series])
    assert (labels.is_series, labels.spacing, labels.unit) == (True, (3, 0.5, 0.5), "µm")
    assert {row["frame"] for row in csv.DictReader(Path("t.csv").read_text().splitlines())} == {"0", "1"}


def test_a_map_gives_a_georeferenced_picture(command, photo):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
    with rasterio.open("m.tif", "w", "GTiff", 60, 40, 3, dtype="uint8", **place) as scene:
        scene.write(np.moveaxis(photo, -1, 0))
    assert command("m.tif").created == {"m.segments.tif"}
    with rasterio.open("m.segments.tif") as result:
        assert (result.crs, result.transform, result.count) == (place["crs"], place["transform"], 3)


def test_confidence_is_that_of_the_same_cut_and_lies_on_the_map(command):
    image = np.asarray(Image.fromarray(np.random.default_rng(0).integers(0, 255, (4, 5), np.uint8)).resize((60, 50)))
    transform = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
    with rasterio.open("m.tif", "w", "GTiff", 60, 50, 1, dtype="uint8", transform=transform) as scene:
        scene.write(image, 1)
    expected = ts.confidence(image, tau=0.2, min_size=20)
    assert len(np.unique(expected)) > 3
    for target in (".", "c.png"):
        assert command(f"m.tif --tau 0.2 --min-size 20 --confidence {target}").status == 0
    with rasterio.open("m.confidence.tif") as result:
        assert (result.transform, result.nodata, result.dtypes) == (transform, None, ("float32",))
        assert_array_equal(result.read(1), expected)
    assert_array_equal(Image.open("c.png"), np.rint(expected * 255))


def test_regions_give_every_other_result(command):
    outcome = command("a.png --method regions --n-segments 3 --max-segments 9 --table t.csv --diagram d.png")
    assert (outcome.errors, outcome.created) == ([], {"a.segments.png", "t.csv", "d.png"})
    assert [row["prominence"] for row in csv.DictReader(Path("t.csv").read_text().splitlines())] == [""] * 3


def test_an_ambiguous_array_asks_for_its_channel_axis(command, photo):
    np.save("b.npy", np.moveaxis(photo, -1, 0))
    assert "--channel-axis" in command("b.npy").errors[0]
    assert command("b.npy --channel-axis 0").created == {"b.segments.png"}
    assert command("b.npy --channel-axis none").created == {"b.segments.tif"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gone.jpg", "gone.jpg: no such file"),
        ("empty.jpg", "empty.jpg: the file is empty"),
        ("half.png", "half.png: the file is truncated"),
        ("text.png", "text.png: not an image"),
        ("'two\nlines.png'", r"two\nlines.png"),
        ("a.png --tau -1", "--tau"),
        ("a.png --tau nan", "--tau"),
        ("a.png --tau 1 --n-segments 2", "not both"),
        ("a.png stack.tif --window 4", "--window must be odd"),
        ("a.png --method watershed", "--method"),
        ("a.png --density fast", "--density must be"),
        ("a.png --spacing 1,2,3", "spacing"),
        ("a.png --channels 5", "there is no 5"),
        ("a.png --mask gone.png", "--mask gone.png: no such file"),
        ("a.png --taus 1", "--taus"),
        ("a.png --labels l.jpg", "--labels l.jpg must end in .tif"),
        ("a.png -o out", "must end in"),
        ("a.png --table t.parquet", "--table t.parquet must end in .csv"),
        ("a.png stack.tif --labels out.json", "--labels out.json must end in .tif"),
        ("a.png --measure shape", "--measure needs --table"),
        ("a.png --table t.csv --measure size", "'shape', 'intensity', 'neighbors', not 'size'"),
        ("a.png -o x.png --labels ./x.png", "same file"),
        ("a.png -o text.png/x.png", "is not a folder"),
        ("stack.tif -o x.png", "cannot hold a stack"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(command, line, cause):
    Path("empty.jpg").touch()
    Path("half.png").write_bytes(Path("a.png").read_bytes()[:100])
    Path("text.png").write_text("words")
    tifffile.imwrite("stack.tif", np.zeros((5, 20, 20), np.uint8))
    status, out, (error,), created = command(line)
    assert status in (1, 2)
    assert cause in error
    assert not out
    assert not created


@pytest.mark.parametrize("target", ["a.png", "./new/../a.png", "soft.png", "hard.png", "here/a.png", "mask.png"])
@pytest.mark.parametrize("flag", ["-o", "--labels", "--diagram"])
def test_an_input_is_never_replaced_by_any_name(command, target, flag):
    Path("soft.png").symlink_to("a.png")
    Path("here").symlink_to(".")
    os.link("a.png", "hard.png")
    Image.new("L", (60, 40), 255).save("mask.png")
    before = Path("a.png").read_bytes(), Path("mask.png").read_bytes()
    assert "would replace the input" in command(f"a.png --mask mask.png {flag} {target} --overwrite").errors[0]
    assert (Path("a.png").read_bytes(), Path("mask.png").read_bytes()) == before


def test_corrected_labels_survive_a_second_run(command):
    Path("l.npy").write_text("corrected")
    status, _, (error,), created = command("a.png --labels l.npy")
    assert (status, created, Path("l.npy").read_text()) == (1, set(), "corrected")
    assert "--overwrite" in error
    assert command("a.png --labels l.npy --overwrite").status == 0
    assert np.load("l.npy").max() == 3


def test_too_many_labels_for_png_write_nothing_at_all(command):
    np.save("noise.npy", np.random.default_rng(0).random((300, 300)))
    outcome = command("noise.npy --labels l.png --sigma 0 --color-threshold 1e-6 --min-size 1")
    assert "65,535" in outcome.errors[0]
    assert not outcome.created


@pytest.mark.parametrize(("error", "status"), [(OSError(28, "No space left on device"), 1), (KeyboardInterrupt(), 130)])
def test_a_failure_in_the_last_result_leaves_none(command, monkeypatch, error, status):
    def fail(draft, *_):
        draft.write_text("half")
        raise error

    monkeypatch.setattr(csv_output, "save_rows", fail)
    outcome = command("a.png --labels l.tif --table t.csv")
    assert (outcome.status, outcome.created) == (status, set())
    assert ("t.csv: no space left" if status == 1 else "interrupted") in outcome.errors[-1]


def test_an_image_beyond_the_memory_is_refused_with_its_need(command):
    Path("huge.ppm").write_bytes(b"P6 1000000 1000000 255 " + bytes(99))  # This format cannot be read in tiles.
    (error,) = command("huge.ppm").errors
    assert re.search(r"needs about [\d,.]+ GB of memory", error)


@pytest.mark.parametrize(("bands", "shown"), [(2, "0.3333,1.333"), (9, "0.3333 to 8.333")])
def test_the_summary_rounds_the_values_of_bands(command, photo, bands, shown):
    np.save("b.npy", photo[..., :1].repeat(bands, axis=-1))
    widths = ",".join(str(band + 1 / 3) for band in range(bands))
    assert f"bandwidth {shown}, " in command(f"b.npy --bandwidth {widths}").out[0]
