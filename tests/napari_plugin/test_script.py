"""The copied code is run, and must give the labels on show."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from tomato_seg.cli import command as cli
from tomato_seg.methods import METHODS


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def open_file(app, name, **keywords):
    """Open a file as napari's own reader does; the tests' plugin manager does not hold that reader."""
    from imageio.v3 import imread
    from napari.layers._source import layer_source

    with layer_source(path=str(Path(name).resolve())):
        app.viewer.add_image(imread(name), **keywords)


def copied(app):
    from qtpy.QtWidgets import QApplication

    app.press("Copy code")
    return QApplication.clipboard().text()


def run(text, viewer):
    """Return the labels of the Python call, and those of the command line."""
    names = {"viewer": viewer}
    exec(text, names)
    *_, note, command = text.splitlines()
    exec(note.partition("after: ")[2], names)
    program, *arguments = shlex.split(command.removeprefix("# "))
    assert program == "segment-image"
    Path("labels.tif").unlink(missing_ok=True)
    assert cli.run(arguments) == 0
    return np.asarray(names["labels"]), tifffile.imread("labels.tif")


def check(app, *, from_file):
    text = copied(app)
    assert ("read_image" in text) == from_file
    for labels in run(text, None if from_file else app.viewer):
        assert_array_equal(labels, app.layer.data.squeeze())


@pytest.mark.filterwarnings("ignore:n_segments=")
@pytest.mark.parametrize("method", METHODS)
def test_every_method_and_cut_is_reproduced_from_the_file(app, photo, method):
    name = "it's a $(photo); #1.png"
    Image.fromarray(photo).save(name)
    open_file(app, name)
    app.segment(method=method)
    check(app, from_file=True)
    app.widget.sliders.tau.slider.setValue(333)
    app.set(min_size=17)
    check(app, from_file=True)
    app.set(count=9)
    check(app, from_file=True)
    for box in (app.widget.sliders.connected, app.widget.sliders.merge_small):
        if box.isVisible():
            box.click()
    app.set(count=5000)
    check(app, from_file=True)


def test_advanced_options_are_reproduced(app):
    app.viewer.open_sample("tomato-seg", "coffee")
    fields = app.widget.options.fields
    fields["color_threshold"].setText("inf")
    fields["value_range"].setText("-5, 200")
    fields["log_density"].setChecked(False)
    fields["color_space"].setCurrentText("bgr")
    app.segment()
    check(app, from_file=True)


@pytest.mark.parametrize("axes", ["ZYX", "TYX", "CYX"])
def test_a_stack_is_reproduced_with_the_axes_and_scale_chosen_in_napari(app, photo, axes):
    stack = np.stack([photo[shift : shift + 50, :60, shift % 3] for shift in range(5)])
    tifffile.imwrite("stack.tif", stack, imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "spacing": 7})
    open_file(app, "stack.tif", scale=(2, 1, 1))
    app.widget.source.axes.setCurrentText(axes)
    app.widget.source.frames.setCurrentText("all")
    app.segment()
    check(app, from_file=True)


def test_a_file_that_napari_shows_differently_is_not_named(app, photo):
    turned = Image.Exif()
    turned[0x0112] = 3
    Image.fromarray(photo).save("turned.jpg", exif=turned)
    open_file(app, "turned.jpg")
    app.segment()
    check(app, from_file=False)


@pytest.mark.parametrize(("frames", "method"), [("current", "peaks"), ("all", "modes")])
def test_layers_in_memory_are_reproduced_with_mask_and_alpha(app, photo, frames, method):
    series = np.stack([np.dstack([frame, 255 * (frame[..., 0] > 40)]) for frame in (photo, photo[::-1])]).astype("u1")
    app.viewer.add_image(series, name="a'\nb\"", scale=(1, 1, 2))
    app.viewer.add_labels(np.tri(*photo.shape[:2], 60, dtype=int), name="mask")
    app.widget.source.axes.setCurrentText("TYX")
    app.widget.source.frames.setCurrentText(frames)
    app.widget.source.mask.setCurrentText("mask")
    app.segment(method=method)
    check(app, from_file=False)
    assert "have changed" not in copied(app)
    app.viewer.layers["mask"].paint((100, 5), 0)
    assert "have changed" in copied(app)
    app.viewer.layers.remove("mask")
    assert "mask's layer was removed" in copied(app)


def test_splits_and_merges_are_reproduced_but_not_those_undone(app, photo):
    app.segment(photo)
    cut = app.layer.data.copy()
    app.press("Split")
    app.press("Split")
    app.layer.undo()
    app.layer.selected_label = app.layer.selected_label % int(cut.max()) + 1
    app.press("Merge")
    text = copied(app)
    assert text.count("= ts.split_segment(") == text.count("= ts.merge_segment(") == 1
    from_python, from_shell = run(text, app.viewer)
    assert_array_equal(from_python, app.layer.data)
    assert_array_equal(from_shell, cut)
    assert "without the splits and merges" in text
    app.layer.paint((5, 5), 999)
    assert "before it was edited by hand" in copied(app)


def test_a_mask_as_the_foreground_and_a_drawn_line_are_reproduced(app, blocks):
    from qtpy.QtCore import Qt

    app.viewer.add_image(blocks)
    app.viewer.add_labels((blocks > 100).astype(int), name="mask")
    app.widget.options.fields["foreground"].setChecked(True)
    app.segment(method="peaks")
    assert app.errors() == ["ToMATo: the foreground is to be the mask, but no mask is chosen"]
    app.widget.source.mask.setCurrentText("mask")
    app.segment()
    assert_array_equal(app.layer.data > 0, blocks > 100)
    check(app, from_file=False)
    app.drag([(2, 60), (15, 61), (28, 60)], Qt.KeyboardModifier.AltModifier)
    assert app.layer.data.max() == 4
    assert_array_equal(run(copied(app), app.viewer)[0], app.layer.data)
