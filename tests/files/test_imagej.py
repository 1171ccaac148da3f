"""ImageJ's files give the values that ImageJ measures."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import tomato_seg as ts

STORED = np.array([[0, 10], [100, 255]], np.uint8)


def write(path, values, notes="", **options):
    tifffile.imwrite(path, values, description=f"ImageJ=1.54f\n{notes}".replace(" ", "\n"), metadata=None, **options)
    return path


def test_an_inverting_table_leaves_the_values(tmp_path):
    assert_array_equal(ts.read_image(write(tmp_path / "a", STORED, photometric="miniswhite")).data, STORED)


def test_signed_values_are_shifted_back(tmp_path, read):
    path = write(tmp_path / "a", np.array([[0, 31_768, 65_535]], np.uint16), "cf=0 c0=-32768.0 c1=1.0")
    assert_array_equal(read(path).data, np.array([[-32_768, -1000, 32_767]], np.int16), strict=True)


# As ImageJ 1.52 gives them.
@pytest.mark.parametrize(
    ("notes", "measured"),
    [
        ("cf=0 c0=-5 c1=0.5", [-5, 0, 45, 122.5]),
        ("cf=0 c0=-20 c1=0.5 zeroclip=true", [0, 0, 30, 107.5]),
        ("cf=2 c0=1 c1=2 c2=0.1 c3=0.001", [1, 32, 2201, 23594.88]),
        ("cf=4 c0=2 c1=0.01", [2, 2.210342, 5.436564, 25.61421]),
        ("cf=5 c0=2 c1=0.5", [0, 6.324555, 20, 31.93744]),
        ("cf=6 c0=2 c1=3", [-2000, 6.802395, 11.40756, 13.27975]),
        ("cf=7 c0=1 c1=2 c2=50 c3=9", [1, 1.307692, 7.4, 8.703814]),
        ("cf=8 c0=5 c1=2 c2=1.5 c3=40", [0, 19.73323, 172.2527, 15.26158]),
        ("cf=9 c0=1 c1=2 c2=-3", [3.197225, 6.129899, 10.26946, 12.10592]),
        ("cf=10 c0=5 c1=2 c2=3 c3=200", [0, 0.4866643, 2.924038, 0]),
        ("cf=11 c0=5 c1=0.01 c2=3", [8, 7.524187, 4.839397, 3.390408]),
        ("cf=12 c0=1 c1=9 c2=90 c3=30", [1.088872, 1.228524, 8.567676, 1.000002]),
        ("cf=13 c0=5 c1=0.01 c2=3", [3, 3.475813, 6.160603, 7.609591]),
        ("cf=21", [2.70757, 1.40654, 0.4065402, 0]),
    ],
)
def test_a_calibration_function_is_applied(tmp_path, read, notes, measured):
    assert_allclose(read(write(tmp_path / "a", STORED, notes)).data.ravel(), measured, rtol=1e-5, atol=1e-6)


def test_labels_that_every_slice_repeats_name_the_channels(tmp_path):
    for labels, names in (["DAPI", "GFP"] * 3, ("DAPI", "GFP")), (list("abcdef"), None):
        notes = {"axes": "ZCYX", "Labels": labels}
        tifffile.imwrite(tmp_path / "a", np.zeros((3, 2, 6, 8), np.uint8), imagej=True, metadata=notes)
        assert ts.read_image(tmp_path / "a").channel_names == names


def test_a_unit_that_was_escaped_twice_is_understood(tmp_path):
    assert ts.read_image(write(tmp_path / "a", STORED, r"unit=\\u00B5m ", resolution=(2, 2))).unit == "µm"


def test_a_pixel_too_small_for_tiffs_fractions_changes_its_unit(tmp_path):
    ts.write_labels(tmp_path / "a.tif", STORED, like=ts.Picture(STORED, spacing=(2e-10, 1e-10), unit="m"))
    picture = ts.read_image(tmp_path / "a.tif")
    assert (picture.spacing, picture.unit) == (pytest.approx((0.2, 0.1)), "nm")
