import json
import sys

import numpy as np
import pytest
import tifffile

import tomato_seg as ts


def test_the_flag_takes_the_word_or_a_folder(command, photo, tiny_dinov2, tiny_hub):
    for number, source in enumerate(["dinov2", str(tiny_dinov2)]):
        outcome = command(f"a.png --method regions --features {source} --labels {number}.tif --no-picture --json")
        assert json.loads(outcome.out[0])["parameters"]["features"] == source
        assert np.array_equal(ts.read_labels(f"{number}.tif"), ts.segment(photo, method="regions", features=source))


@pytest.mark.parametrize(("name", "channels"), [("depth.tif", ()), ("flow.npy", (2,)), ("tokens.npy", (48,))])
def test_the_flag_takes_a_file(command, photo, name, channels):
    array = np.zeros((20, 30, *channels), np.float32)
    array[:, 21:] = 3
    np.save(name, array) if channels else tifffile.imwrite(name, array)
    assert command(f"a.png --method regions --features {name} --labels labels.tif").status == 0
    labels = ts.read_labels("labels.tif")
    assert labels[30, 35] != labels[30, 50]
    assert np.array_equal(labels, ts.segment(photo, method="regions", features=array))


def test_a_wrong_folder_or_a_missing_extra_is_one_line_before_any_work(command, monkeypatch):
    outcome = command("a.png --method regions --features .")
    assert (outcome.status, outcome.created, len(outcome.errors)) == (2, set(), 1)
    assert "has no config.json" in outcome.errors[0]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    outcome = command("a.png --method regions --features dinov2")
    assert (outcome.status, outcome.created, len(outcome.errors)) == (2, set(), 1)
    assert 'pip install ".[deep]"' in outcome.errors[0]
