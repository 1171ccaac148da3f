"""Whole cells around the nuclei."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import tomato_seg as ts

RUN = "s.tif --from-labels nuclei.npy --no-picture"


@pytest.fixture
def field(photo):
    """Two nuclei, in cells of 30 by 20 and 30 by 30 pixels that touch; and a stain for each, and for the walls."""
    nuclei, stains = np.zeros((40, 60), np.int32), np.zeros((3, 40, 60), np.uint16)
    nuclei[15:25, 10:18], nuclei[15:25, 35:45] = 1, 2
    stains[0], stains[1, 5:35, 5:55], stains[2, :, 25] = 900 * (nuclei > 0), 500, 700
    stains[1, 5:35, 25] = 300
    tifffile.imwrite("s.tif", stains, imagej=True, resolution=(2, 2), metadata={"axes": "CYX", "unit": "um"})
    np.save("nuclei.npy", nuclei)
    return nuclei, stains


@pytest.mark.parametrize(
    ("flags", "channel", "options"),
    [
        ("--cell-channel 1 --channels 0", 1, {}),
        ("--membrane-channel 2 --max-distance 12", 2, {"membrane": True, "max_distance": 12}),
        ("--max-distance 3", None, {"max_distance": 3}),
    ],
)
def test_cells_are_those_that_grow_gives(command, field, flags, channel, options):
    nuclei, stains = field
    assert command(f"{RUN} --cells . {flags}").created == {"s.cells.tif"}
    assert_array_equal(tifffile.imread("s.cells.tif"), ts.grow(nuclei, channel and stains[channel], **options))


def test_the_table_and_the_overlay_show_the_cells(command, field):
    for _ in range(2):
        assert (
            command(
                f"{RUN} --channels 0 --cell-channel 1 --measure shape,intensity --table t.csv --overlay o.png"
            ).status
            == 0
        )
    areas = np.bincount(ts.grow(field[0], field[1][1]).ravel())[1:]
    for row, area in zip(csv.DictReader(Path("t.csv").read_text("utf-8").splitlines()), areas, strict=True):
        assert int(row["cell_area"]) == int(row["area"]) + int(row["cytoplasm_area"]) == area
        assert (row["mean_0"], row["cytoplasm_max_0"], row["cytoplasm_median_1"]) == ("900", "0", "500")
        assert float(row["cell_physical_area"]) == int(row["cell_area"]) / 4
    colors = set(map(tuple, np.asarray(Image.open("o.png"))[20].tolist()))
    assert colors >= {(255, 255, 0), (0, 255, 255), (0, 255, 0)}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--cells c.tif --cell-channel 3", "--cell-channel must be one of the image's channels, 0 to 2"),
        ("--cells c.tif --cell-channel 1 --membrane-channel 2", "not both"),
        ("--table t.csv --cell-channel 1 --tile-size 20", "cannot work on tiles"),
        ("--cell-channel 1", "--cell-channel needs --cells or --overlay or --table"),
    ],
)
def test_cells_that_cannot_be_grown_are_refused(command, field, flags, cause):
    status, _, (error,), created = command(f"{RUN} {flags}")
    assert (status != 0, created) == (True, set())
    assert cause in error
