"""Images that are many files, and files that are many images."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import tomato_seg as ts
from tomato_seg.cli.pattern import Pattern

PLATE = 'plate --pattern "{well}_s{site}_w{c}.tif" --channels 0 --no-picture --table all.csv'


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def save(name, value, shape=(20, 30)):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(name, np.full(shape, value, np.uint16))


@pytest.fixture
def plate(photo):
    for well in ("A2", "A10", "=B1"):
        for site in (1, 2):
            for channel in (1, 2, 10):
                save(f"plate/{well}_s{site}_w{channel}.tif", 100 * site + channel)


def test_a_plate_is_one_table_with_its_fields_as_columns(command, plate):
    save("plate/overview.tif", 0)
    for _ in range(2):
        outcome = command(PLATE)
        assert (outcome.status, outcome.errors) == (0, ["passed over 1 file: not matching --pattern (1)"])
    table = rows("all.csv")
    assert list(table[0])[:4] == ["file", "well", "site", "label"]
    assert [(row["well"], row["site"]) for row in table] == [(w, s) for w in ("'=B1", "A2", "A10") for s in "12"]
    assert [table[3][name] for name in ("file", "mean_0", "mean_1", "mean_2")] == [
        "plate/A2_s2_w1.tif",
        "201",
        "202",
        "210",
    ]


def test_results_are_named_after_the_image_and_can_be_measured_again(command, plate):
    assert "plate/A10_s2.labels.tif" in command(f"{PLATE} --labels plate").created
    assert command(f"{PLATE} --from-labels plate --channel-names").status == 0
    assert rows("all.csv")[0]["mean_10"] == "110"


def test_channels_take_their_names_from_the_pattern(command):
    for stain, value in (("GFP", 2), ("DAPI", 1)):
        save(f"in/A1/{stain}.tif", value)
    line = 'in --pattern "{well}/{c}.tif" --table t.csv --channel-names'
    for _ in range(2):
        assert command(line).status == 0
    assert [rows("t.csv")[0][name] for name in ("well", "mean_DAPI", "mean_GFP")] == ["A1", "1", "2"]
    lines = [text.split(",") for text in Path("t.csv").read_text().splitlines()]
    edited = "".join(
        ",".join([*cells[:12], new, *cells[12:]]) + "\n" for cells, new in zip(lines, ("mean_ratio", "2"), strict=True)
    )
    Path("t.csv").write_text(edited)
    assert (command(line).status, Path("t.csv").read_text()) == (1, edited)


def test_a_missing_or_misshapen_plane_is_named_and_the_other_wells_go_on(command, plate):
    Path("plate/A2_s1_w1.tif").unlink()
    save("plate/A10_s2_w2.tif", 0, (20, 31))
    status, out, errors, _ = command(f"{PLATE} --workers 1")
    assert (status, len(out), len(rows("all.csv"))) == (1, 4, 4)
    assert "plate/A2_s1_w1.tif is missing" in errors[0]
    assert "A10_s2_w2.tif" in errors[1]
    assert [row["segments"] for row in rows("all.summary.csv")] == ["1", "1", "", "1", "1", ""]


def test_slices_and_time_points_make_one_series_of_volumes(command):
    for t, z in np.ndindex(2, 11):
        save(f"in/z{z}_t{t}.tif", 100 * t + z)
    np.save("layers.npy", np.broadcast_to(np.arange(1, 12)[:, None, None], (2, 11, 20, 30)))
    assert command('in --pattern "z{z}_t{t}.tif" --from-labels layers.npy --table t.csv -o o.tif').created == {
        "o.tif",
        "t.summary.csv",
        "t.csv",
    }
    assert [int(row["mean_0"]) for row in rows("t.csv")] == [*range(11), *range(100, 111)]


@pytest.mark.parametrize(
    ("stacks", "missing"),
    [
        (["0123", "012", "01234"], [None, None, None]),
        (["0123", "012", "0123"], [None, "1_3", None]),
        (["0123", "123"], [None, "1_0"]),
        (["0134"], ["0_2"]),
        (["0259"], [None]),
    ],
)
def test_a_gap_in_a_stack_is_told_from_a_shallower_stack(stacks, missing):
    paths = [Path(f"{well}_{z}") for well, slices in enumerate(stacks) for z in slices]
    errors = [image.error for image in Pattern("{well}_{z}").gather(paths)]
    assert errors == [name and f"{name} is missing" for name in missing]


def test_widths_and_stars_take_names_without_separators_apart():
    (image,) = Pattern("{row:1}{column}_w{c:1}*.tif").gather(map(Path, ["B07_w2F3A1.tif", "B07_w19C.tif"]))
    assert (image.fields, image.stem) == ({"row": "B", "column": "07"}, "B07")
    assert image.files == [Path("B07_w19C.tif"), Path("B07_w2F3A1.tif")]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("{well", "name in braces"),
        ("{a}{b}.tif", "separator"),
        ("{area}.png", "column area"),
        ("x{c}.png", "not matching"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused(command, pattern, cause):
    status, _, (error,), _ = command(f". --pattern {pattern}")
    assert status == 2
    assert cause in error


def test_a_set_of_files_counts_once(command):
    ids = [f"urn:uuid:00000000-0000-4000-8000-00000000000{c}" for c in (0, 1)]
    planes = "".join(f'<TiffData FirstC="{c}"><UUID FileName="c{c}.ome.tif">{ids[c]}</UUID></TiffData>' for c in (0, 1))
    sizes = 'DimensionOrder="XYCZT" Type="uint16" SizeX="30" SizeY="20" SizeC="2" SizeZ="1" SizeT="1"'
    Path("set").mkdir()
    for c in (0, 1):
        xml = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{ids[c]}"><Image ID="Image:0">'
        xml += f'<Pixels ID="Pixels:0" {sizes}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(f"set/c{c}.ome.tif", np.full((20, 30), c + 5, np.uint16), description=xml, metadata=None)
    assert command("set --table t.csv").status == 0
    assert [(row["mean_0"], row["mean_1"]) for row in rows("t.csv")] == [("5", "6")]
    assert "would replace the input" in command("set/c0.ome.tif --labels set/c1.ome.tif --overwrite").errors[0]


def test_every_scene_is_an_image_of_its_own(command):
    with tifffile.TiffWriter("wells.ome.tif") as file:
        for value, name in enumerate(("A/1", "B 2")):
            tags = {"Name": name, "axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
            file.write(np.full((2, 20, 30), value, np.uint16), metadata=tags)
    _, out, errors, created = command("wells.ome.tif --scene all --table t.csv --channel-names --channels 0 --json")
    assert (errors, created) == ([], {"wells.A_1.segments.png", "wells.B_2.segments.png", "t.csv", "t.summary.csv"})
    assert [(row["scene"], row["mean_GFP"]) for row in rows("t.csv")] == [("A/1", "0"), ("B 2", "1")]
    assert {json.loads(line)["fields"]["scene"] for line in out} == {"A/1", "B 2"}


def test_each_field_of_an_ome_zarr_plate_gains_its_labels(command, photo, ome_zarr):
    plate = zarr.open_group("plate.zarr", mode="w", zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "A/2"}]}
    for well, image in (("A/1", photo), ("A/2", photo[::-1])):
        plate.create_group(well).attrs["well"] = {"images": [{"path": "0"}]}
        ome_zarr(Path(f"plate.zarr/{well}/0"), image.transpose(2, 0, 1), "cyx")
    assert command("plate.zarr --scene all --labels plate.zarr --no-picture").errors == []
    assert np.array_equal(zarr.open_array("plate.zarr/A/2/0/labels/segments/0"), ts.segment(photo[::-1]))
