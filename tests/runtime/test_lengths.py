import pytest

from tomato_seg.runtime.lengths import check_length, in_pixels, spelled


@pytest.mark.parametrize(
    "text", ["160m", " 160 m ", "160 meters", "160 Metres", "0.16 kilometres", "1.6e8 microns", "16000cm", ".16km"]
)
def test_a_length_may_be_typed_in_any_usual_way(text):
    assert in_pixels("size", check_length("size", text), (10, 10), "metre") == 16


@pytest.mark.parametrize("text", ["16", "16px", "16 pixels", "1.6e1 Pixel"])
def test_a_length_in_pixels_needs_no_calibration(text):
    assert in_pixels("size", check_length("size", text), None, None) == 16


@pytest.mark.parametrize("text", ["16 Mm", "16 ms", "16 s", "1,5 m", "m", "", "16 m m", "-16", "0px"])
def test_what_is_no_length_is_refused(text):
    with pytest.raises(ValueError, match="size must be"):
        check_length("size", text)


def test_the_units_of_files_get_one_spelling():
    assert {spelled(unit) for unit in ("um", "\\u00B5m", "\u03bcm", "Microns", "micrometre", "micrometers")} == {"µm"}
    assert [spelled(unit) for unit in ("pixels", None, "ms", "s", "feet")] == [None, None, "ms", "s", "ft"]
