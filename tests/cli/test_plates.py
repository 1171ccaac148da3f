"""Folders as microscopes write them."""

from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import tifffile

SPLIT = "--method peaks --height distance --no-picture --table all.csv"


def square(side, value=200):
    plane = np.zeros((40, 40), np.uint16)
    plane[10 : 10 + side, 10 : 10 + side] = value
    return plane


@pytest.fixture(autouse=True)
def plate():
    Path("plate").mkdir()


def test_thumbnails_are_passed_over_though_each_file_has_its_own_id(command):
    for channel in (1, 2):
        tifffile.imwrite(f"plate/My_plate_A01_s1_w{channel}{UUID(int=channel)}.tif", square(10, 100 * channel))
        tifffile.imwrite(f"plate/My_plate_A01_s1_w{channel}_thumb{UUID(int=9 + channel)}.tif", square(10)[::4, ::4])
    outcome = command(f"plate --pattern *_{{well:3}}_s{{site}}_w{{c:1}}*.tif --channels 0 {SPLIT}")
    assert outcome.errors == ["passed over 2 files: thumbnails (2)"]
    assert pd.read_csv("all.csv")[["well", "area", "mean_0", "mean_1"]].to_numpy().tolist() == [["A01", 100, 100, 200]]


def test_a_thumb_is_no_thumbnail(command):
    tifffile.imwrite("plate/left_thumb.tif", square(10))
    assert command(f"plate {SPLIT}").status == 0


@pytest.mark.parametrize("source", ["plate --pattern {well}_{c}.tif", "both.tif"])
def test_channels_are_picked_by_name(command, source):
    planes = {"Actin": square(20), "DAPI": square(10)}
    for name, plane in planes.items():
        tifffile.imwrite(f"plate/A01_{name}.tif", plane)
    tifffile.imwrite("both.tif", np.array([*planes.values()]), imagej=True, metadata={"Labels": [*planes]})
    assert command(f"{source} --channels dapi --cell-channel Actin {SPLIT}").status == 0
    (row,) = pd.read_csv("all.csv").itertuples()
    assert row.area == 100
    assert row.cell_area == pytest.approx(400, rel=0.2)
    assert command(f"{source} --channels GFP {SPLIT}").errors[0].endswith("'GFP'; 0 is Actin, 1 is DAPI")


def test_a_spacing_takes_a_unit(command):
    tifffile.imwrite("plate/a.tif", square(10), resolution=(300, 300), resolutionunit="inch")
    assert command(f"plate --spacing 0.5,0.5 --unit um --object-size 5um {SPLIT}").status == 0
    assert pd.read_csv("all.csv")[["physical_area", "unit"]].to_numpy().tolist() == [[25, "µm"]]
    assert command(f"plate --unit um {SPLIT}").status == command(f"plate --spacing 1,1 --unit s {SPLIT}").status == 2


def test_slices_without_a_step_are_not_measured_in_silence(command):
    for z in (1, 2, 3):
        tifffile.imwrite(f"plate/z{z}.tif", square(10), imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    assert "no step between the slices" in command(f"plate --pattern z{{z}}.tif {SPLIT}").errors[0]
    assert not command(f"plate --pattern z{{z}}.tif --spacing 2,0.5,0.5 {SPLIT}").errors
    assert pd.read_csv("all.csv").physical_area.tolist() == [150]


def test_one_numbered_slice_is_a_plane_with_an_area(command):
    tifffile.imwrite("plate/r01p01-ch1sk1.tif", square(10), resolution=(20_000, 20_000), resolutionunit="centimeter")
    line = "plate --pattern r{row}p{z}-ch{c}sk{t}.tif"
    assert not command(f"{line} {SPLIT} --labels l/").errors
    table = pd.read_csv("all.csv")
    assert (table.physical_area.tolist(), {"frame", "centroid_z"} & set(table)) == ([25], set())
    assert command(f"{line} --from-labels l --no-picture --table again.csv").status == 0


@pytest.mark.parametrize("places", ["-1.5 -0.5 0.25 0.5 10", "-1 -2 -10"])
def test_time_points_and_slices_go_by_the_size_of_their_numbers(command, places):
    for number, place in enumerate(places.split()):
        tifffile.imwrite(f"plate/t{place}.tif", square(10, number))
    tifffile.imwrite("l.tif", square(10))
    assert command("plate --pattern t{t}.tif --from-labels l.tif --no-picture --table all.csv").status == 0
    assert pd.read_csv("all.csv").mean_0.tolist() == list(range(len(places.split())))
