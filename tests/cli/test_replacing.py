"""Which existing files a result may take the place of."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from matplotlib.figure import Figure
from PIL import Image

import tomato_seg as ts

OLD_RESULTS = sorted(Path(__file__).with_name("release_0_2_0").iterdir())  # Each is named after its flag.
PICTURES = ("png", "tif", "jpg", "webp", "bmp", "npy")
TARGETS = [
    *(("overlay", suffix) for suffix in PICTURES),
    *(("diagram", suffix) for suffix in ("png", "svg", "pdf", "jpg")),
    *(("confidence", suffix) for suffix in ("png", "tif", "npy")),
    *(("table", "csv"), ("summary", "csv")),
]


def assert_kept(command, line, path):
    before = Path(path).read_bytes()
    status, _, errors, created = command(line)
    assert (status != 0, created, Path(path).read_bytes()) == (True, set(), before)
    assert "--overwrite replaces it" in errors[0]


def save_own_work(path, photo):
    if path.suffix == ".csv":
        path.write_text("label,area\n1,1700\n")
    elif path.suffix in (".svg", ".pdf"):
        Figure(figsize=(10, 4.2)).add_subplot(title="My own plot").figure.savefig(path)
    elif path.suffix == ".npy":
        np.save(path, photo)
    else:
        Image.fromarray(photo).save(path)


@pytest.mark.parametrize(("flag", "suffix"), TARGETS)
def test_a_users_file_is_kept_and_our_own_is_replaced(command, photo, flag, suffix):
    path, line = Path(f"b.{suffix}"), f"a.png --{flag} b.{suffix}"
    save_own_work(path, photo)
    assert_kept(command, line, path)
    assert command(f"{line} --overwrite").status == 0
    first = path.read_bytes()
    assert command(f"{line} --min-size 2000 --tau 0.7").status == 0
    assert path.read_bytes() != first


@pytest.mark.parametrize("old", OLD_RESULTS, ids=lambda path: path.name)
def test_results_of_release_0_2_0_are_known_as_ours(command, old):
    shutil.copy(old, old.name)
    assert command(f"a.png --{old.stem} {old.name}").status == 0
    assert Path(old.name).read_bytes() != old.read_bytes()


def test_false_colours_without_a_mark_are_known_as_ours(command, photo):
    colors = ts.false_color(ts.segment(photo))
    np.save("b.npy", colors)
    Image.fromarray(colors).save("b.bmp")
    assert command("a.png -o b.npy --overlay b.bmp").status == 0


@pytest.mark.parametrize("suffix", ["pdf", "tif"])
def test_a_document_that_embeds_our_picture_is_not_ours(command, photo, suffix):
    command("a.png -o ours.jpg")
    if suffix == "pdf":
        Path("b.pdf").write_bytes(b"%PDF-1.4\nstream\n" + Path("ours.jpg").read_bytes() + b"%%EOF")
    else:
        tifffile.imwrite("b.tif", photo, description="Drawn over a Result of tomato_seg")
    assert_kept(command, f"a.png --{'diagram' if suffix == 'pdf' else 'overlay'} b.{suffix}", f"b.{suffix}")


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: [f"{lines[0]},notes", *(f"{line},1" for line in lines[1:])],
        lambda lines: [f"{lines[0]},solidity", *(f"{line},1" for line in lines[1:])],
        lambda lines: [f"well,{lines[0]}", *(f"1,{line}" for line in lines[1:])],
        lambda lines: [lines[0], *lines[2:]],
        lambda lines: [lines[0], *lines[:0:-1]],
        lambda lines: [*lines, "checked by me"],
        lambda lines: [line.replace("inf", "odd") for line in lines],
        lambda lines: [line.replace(",30,90,", ",30.0,90.0,") for line in lines],
        lambda lines: [f"{line}\r" for line in lines],
    ],
    ids=[
        "column",
        "known column",
        "first column",
        "deleted row",
        "sorted",
        "note",
        "cell",
        "pandas",
        "saved by a spreadsheet",
    ],
)
def test_a_table_that_was_worked_on_is_kept(command, edit):
    command("a.png --table t.csv")
    Path("t.csv").write_bytes("".join(f"{line}\n" for line in edit(Path("t.csv").read_text().splitlines())).encode())
    assert_kept(command, "a.png --table t.csv", "t.csv")


@pytest.mark.parametrize("shape", [(40, 60), (2, 5, 20, 30)])
def test_a_table_with_every_column_is_known_as_ours(command, shape):
    data, tags = np.indices(shape)[-1] // 15 * 50, {"axes": "TZYX"[-len(shape) :], "unit": "um"}
    tifffile.imwrite("s.tif", data.astype(np.uint8), imagej=True, resolution=(2, 3), metadata=tags)
    assert command("s.tif --table t.csv --measure shape,intensity,neighbors").status == 0
    assert "physical_axis_minor_length,sum_0" in Path("t.csv").read_text()
    assert command("s.tif --table t.csv").status == 0


def test_a_result_that_cannot_keep_the_position_says_so(command, photo):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
    with rasterio.open("m.tif", "w", "GTiff", 60, 40, 3, dtype="uint8", **place) as scene:
        scene.write(np.moveaxis(photo, -1, 0))
    assert command("m.tif --labels l.tif --table t.csv --diagram d.png").errors == []
    for flags in ("--labels l.png", "--labels l.zarr", "--overlay o.jpg"):
        (warning,) = command(f"m.tif {flags}").errors
        assert f"{flags.split()[1]} cannot keep the position" in warning


@pytest.mark.parametrize("flags", ["--from-labels l.tif", "--from-labels l.tif --track", "--min-size 1 --track"])
def test_a_deleted_row_is_noticed_where_ids_may_have_gaps(command, flags):
    stripes = np.tile(np.repeat(np.uint8([20, 90, 200]), 10), (2, 20, 1))
    for name in ("s.tif", "l.tif"):
        tifffile.imwrite(name, stripes, imagej=True, metadata={"axes": "TYX"})
    line = f"s.tif {flags} --no-picture --table t.csv"
    assert command(line).status == command(line).status == 0
    rows = Path("t.csv").read_bytes().splitlines(keepends=True)
    Path("t.csv").write_bytes(b"".join(rows[:2] + rows[3:]))
    assert_kept(command, f"{line} --measure shape", "t.csv")


def test_corrected_labels_are_measured_again_into_the_same_table(command):
    for ids in ([2, 5, 0], [2, 5, 9], [2, 0, 9], [2, 3, 3]):
        tifffile.imwrite("l.tif", np.tile(np.repeat(np.uint8(ids), 20), (40, 1)))
        assert command("a.png --from-labels l.tif --table t.csv").status == 0


@pytest.mark.parametrize("name", ["b\n.png", "b\r.png", 'b"\n,.png', "=b;.png"])
def test_a_table_with_an_odd_file_name_is_known_as_ours(command, name):
    Path(name).write_bytes(Path("a.png").read_bytes())
    assert command(". --no-picture --table t.csv").status == command(". --no-picture --table t.csv").status == 0


def test_the_source_of_a_virtual_raster_is_an_input(command):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
    with rasterio.open("band.tif", "w", "GTiff", 30, 20, 1, dtype="uint8", **place) as band:
        band.write(np.eye(20, 30, dtype=np.uint8), 1)
    rasterio.shutil.copy("band.tif", "scene.vrt", driver="VRT")
    before = Path("band.tif").read_bytes()
    assert command("scene.vrt --no-picture --labels labels.tif").status == 0
    assert command("scene.vrt --no-picture --labels band.tif --overwrite").status != 0
    assert Path("band.tif").read_bytes() == before
