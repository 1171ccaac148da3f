import numpy as np
import pytest
from PIL import Image

import tomato_seg as ts


@pytest.mark.parametrize(
    "flags",
    [
        "--point 10,20",
        "--method regions --point 10 20 --point 12,8 --background-point 30,40",
        "--box 2,2,23,28",
        "--markers m.png",
    ],
)
def test_the_red_shape_is_cut_out(command, photo, flags):
    red, markers = photo[..., 0] == 220, np.zeros((40, 60), np.uint8)
    markers[10, 8:20], markers[30, 2:50] = 3, 7
    Image.fromarray(markers).save("m.png")
    outcome = command(f"a.png {flags} --cutout c.png --labels l.tif --table t.csv")
    assert (outcome.status, outcome.errors) == (0, [])
    assert np.array_equal(ts.read_labels("l.tif"), np.where(red, 3, 7) if "markers" in flags else red)
    rgba = np.asarray(Image.open("c.png"))
    assert np.array_equal(rgba[..., 3] > 127, red)
    assert np.array_equal(rgba[red][:, :3], photo[red])
    assert command("a.png --from-labels l.tif --cutout c.png").status == 0


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--point 50,10", 1, "(row, column)"),
        ("--point 5", 2, "ROW,COLUMN"),
        ("--box 1,2,3", 2, "TOP,LEFT"),
        ("--background-point 5,5", 2, "needs --point or --box"),
        ("--point 5,5 --n-segments 3", 2, "--point or --n-segments"),
        ("--point 5,5 --markers a.png", 2, "--point or --markers"),
        ("--point 5,5 --tile-size 32", 2, "--point needs the whole image"),
        ("--point 5,5 --confidence c.tif", 2, "--point makes none"),
        ("--cutout c.png", 2, "needs an object"),
        ("--point 5,5 --cutout c.jpg", 2, ".png"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(command, flags, status, message):
    outcome = command(f"a.png {flags}")
    assert (outcome.status, outcome.created) == (status, set())
    assert message in outcome.errors[0]
