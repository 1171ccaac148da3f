import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tomato_seg as ts
from tests.napari_plugin.landmarks import by_size, middle_of
from tomato_seg.methods import METHODS
from tomato_seg.napari_plugin import segmentation
from tomato_seg.run.memory import build_tree


@pytest.fixture
def endless_build(monkeypatch):
    """A build that reports 40% until it is cancelled."""
    started, ended, test_over = threading.Event(), threading.Event(), threading.Event()

    def build(image, settings, progress):
        started.set()
        try:
            while not test_over.wait(0.001):
                progress(0.4)
        finally:
            ended.set()

    monkeypatch.setattr(segmentation, "build_tree", build)
    yield started, ended
    test_over.set()


@pytest.mark.parametrize("method", METHODS)
def test_segment_gives_the_labels_of_the_api_and_shows_its_method_options(app, photo, method):
    app.segment(photo, method)
    assert_array_equal(app.layer.data, ts.segment(photo, method=method))
    options = app.widget.options
    on_the_front = {name for name, field in options.fields.items() if field.isVisible()}
    assert ("object_size" in on_the_front) == (method != "modes")
    assert not on_the_front & {"sigma", "color_space", "value_range", "bandwidth", "max_segments", "dark_objects"}
    options.advanced.click()
    shown = {name for name, field in options.fields.items() if field.isVisible() and len(field.toolTip()) > 20}
    assert {"sigma", "color_space", "value_range"} <= shown
    for name, owner in {"bandwidth": "modes", "max_segments": "regions", "dark_objects": "peaks"}.items():
        assert (name in shown) == (method == owner)


def test_the_box_for_features_is_off_until_it_is_ticked(app, photo, tiny_hub):
    app.segment(photo, method="regions")
    box = app.widget.options.fields["features"]
    assert box.isVisible()
    assert "features" not in app.widget.options.options()
    box.click()
    app.segment(method="regions")
    assert app.widget.options.options()["features"] == "dinov2"
    assert_array_equal(app.layer.data, ts.segment(photo, method="regions", features="dinov2"))


def test_the_sample_opens_and_its_segments_are_drawn(app):
    app.viewer.open_sample("tomato-seg", "coffee")
    app.segment()
    app.layer.opacity = 1
    for options in ({}, {"tau": 0.8}, {"min_size": 1}, {"min_size": 100}, {"tau": 0.7}):
        if options == {"tau": 0.7}:
            app.layer.new_colormap()
        app.set(**options)
        for label in by_size(app.layer.data)[:4]:
            drawn = app.drawn_at(middle_of(app.layer.data, label))
            assert drawn == pytest.approx(255 * app.layer.get_color(label)[:3], abs=1)


def test_advanced_options_show_what_was_chosen_and_pass_on_what_is_typed(app, photo):
    app.segment(photo)
    fields = app.widget.options.fields
    assert fields["bandwidth"].placeholderText() == f"auto: {ts.build_hierarchy(photo).bandwidth:.4g}"
    app.set(min_size=30)
    fields["bandwidth"].setText("4.5")
    fields["window"].setText("3")
    app.segment()
    assert len(app.viewer.layers) == 2
    assert_array_equal(app.layer.data, ts.segment(photo, bandwidth=4.5, window=3, min_size=30))


@pytest.mark.parametrize(("text", "cause"), [("4", "window must be odd"), ("wide", "window must be a whole number")])
def test_a_bad_option_is_a_notification_that_names_it(app, photo, text, cause):
    app.widget.options.fields["window"].setText(text)
    app.segment(photo)
    (message,) = app.errors()
    assert cause in message
    assert len(app.viewer.layers) == 1
    assert app.widget.segment.isVisible()


def test_segment_without_an_image_says_so(app):
    app.segment()
    (message,) = app.errors()
    assert "no image layer" in message


def test_sliders_recut_one_layer_without_a_new_build(app, photo, monkeypatch):
    app.segment(photo)
    layer, tree, sliders = app.layer, ts.build_hierarchy(photo), app.widget.sliders
    monkeypatch.setattr(segmentation, "build_tree", None)
    sliders.tau.slider.setValue(250)
    app.wait()
    assert_array_equal(layer.data, tree.cut(tau=sliders.tau.value))
    assert sliders.count.value == layer.data.max()
    app.set(count=25, min_size=20)
    cut = tree.partition(n_segments=25, min_size=20)
    assert_array_equal(layer.data, cut.labels)
    assert sliders.tau.value == pytest.approx(cut.tau, abs=1e-3)
    sliders.merge_small.click()
    sliders.connected.click()
    app.wait()
    assert_array_equal(layer.data, tree.cut(n_segments=25, min_size=20, small="merge", connected=True))
    assert list(app.viewer.layers)[1:] == [layer]


@pytest.mark.filterwarnings("ignore:n_segments=")
def test_a_count_out_of_reach_is_explained(app, blocks):
    app.segment(blocks)
    app.set(count=500)
    assert "5 segments, the nearest to 500" in app.widget.status.text()


def test_a_rapid_drag_skips_stale_values_and_ends_on_the_last(app, photo, hold):
    app.segment(photo)
    updates, cut = [], hold(segmentation, "missed_cuts_ignored")
    app.layer.events.data.connect(lambda: updates.append(1))
    for notch in range(100, 400, 30):
        app.widget.sliders.tau.slider.setValue(notch)
        app.until(lambda: bool(cut.calls))
        app.qtbot.wait(1)
    cut.opened.set()
    app.wait()
    assert len(updates) == len(cut.calls) == 2  # The one that had started, and the last.
    assert_array_equal(app.layer.data, ts.segment(photo, tau=app.widget.sliders.tau.value))


def test_the_largest_segment_keeps_its_colour_and_the_selection_as_labels_change(app, photo):
    app.segment(photo)
    app.set(tau=0.3)
    labels, colors = app.layer.data, app.colors()
    largest = app.layer.selected_label = int(np.bincount(labels.ravel())[1:].argmax()) + 1
    app.set(tau=0.5)
    (now,) = np.unique(app.layer.data[labels == largest])
    assert now != largest
    assert app.layer.selected_label == now
    assert_array_equal(app.colors()[labels == largest], colors[labels == largest])
    app.set(tau=0.3)
    assert_array_equal(app.colors(), colors)


@pytest.mark.parametrize("how", ["brush", "in place", "new array"])
def test_a_layer_changed_by_hand_is_never_overwritten(app, photo, how):
    app.segment(photo)
    painted = app.layer
    if how == "brush":
        painted.paint((40, 40), 999)
    elif how == "in place":
        painted.data[40, 40] = 999
    else:
        painted.data = painted.data * 2
    kept = painted.data.copy()
    app.set(tau=0.4)
    app.segment()
    assert_array_equal(painted.data, kept)
    assert [layer.name for layer in app.viewer.layers] == ["image", "image segments (edited)", "image segments"]
    assert_array_equal(app.layer.data, ts.segment(photo, tau=0.4))


def test_a_layer_whose_edits_were_all_undone_is_cut_again_and_cannot_redo_them(app, photo):
    app.segment(photo)
    layer, count = app.layer, app.layer.data.max()
    app.press("Split")
    assert f"{count} segments; {count + 1} after your edits" in app.widget.status.text()
    layer.undo()
    layer.mode = "paint"
    app.wait()
    assert "edits" not in app.widget.status.text()
    app.set(tau=0.4)
    layer.redo()
    assert list(app.viewer.layers)[1:] == [layer]
    assert layer.mode == "paint"
    assert_array_equal(layer.data, ts.segment(photo, tau=0.4))


def test_a_removed_result_comes_back_with_the_next_cut(app, photo):
    app.segment(photo)
    app.viewer.layers.remove(app.layer)
    assert "was removed" in app.widget.status.text()
    app.press("Split")
    (message,) = app.errors()
    assert "was removed" in message
    app.set(tau=0.4)
    assert_array_equal(app.viewer.layers[-1].data, ts.segment(photo, tau=0.4))


def test_a_build_shows_progress_and_can_be_cancelled(app, photo, endless_build, monkeypatch):
    app.viewer.add_image(photo)
    app.widget.segment.click()
    app.until(lambda: app.widget.progress.value() == 40)
    assert app.widget.cancel.isVisible()
    app.widget.cancel.click()
    app.until(endless_build[1].is_set)
    app.wait()
    assert len(app.viewer.layers) == 1
    monkeypatch.setattr(segmentation, "build_tree", build_tree)
    app.segment()
    assert len(app.viewer.layers) == 2


@pytest.mark.parametrize("gone", ["source", "widget"])
def test_a_build_stops_when_its_source_or_the_widget_goes(app, photo, endless_build, gone):
    app.viewer.add_image(photo)
    app.widget.segment.click()
    app.until(endless_build[0].is_set)
    if gone == "source":
        app.viewer.layers.pop()
    else:
        app.viewer.window.remove_dock_widget(app.widget)
    app.until(endless_build[1].is_set)
    app.wait()
    assert len(app.viewer.layers) == (gone == "widget")


def test_removing_the_source_frees_the_hierarchy_and_leaves_an_ordinary_labels_layer(app, photo):
    app.segment(photo)
    layer, tree = app.layer, weakref.ref(app.tree)
    app.viewer.layers.remove("image")
    app.until(lambda: gc.collect() >= 0 and tree() is None)
    assert not app.widget.results.isVisible()
    assert list(app.viewer.layers) == [layer]
    assert not any(callback.__module__.startswith("tomato_seg") for callback in layer.mouse_drag_callbacks)
    assert not layer.keymap


def test_the_choice_of_layers_follows_renames_and_moves(app, photo, blocks):
    first, second = app.viewer.add_image(photo), app.viewer.add_image(blocks)
    app.widget.source.image.setCurrentIndex(1)
    second.name = "renamed"
    app.viewer.layers.move(1, 0)
    app.viewer.layers.remove(first)
    assert app.widget.source.image.currentText() == "renamed"
    app.segment()
    assert_array_equal(app.layer.data, ts.segment(blocks))


@pytest.mark.filterwarnings("ignore:every cluster")
@pytest.mark.parametrize("method", METHODS)
def test_flat_and_wholly_masked_images_do_no_harm(app, method):
    flat = np.full((20, 30), 7, np.uint8)
    app.segment(flat, method)
    assert_array_equal(app.layer.data, ts.segment(flat, method=method))
    app.viewer.add_labels(np.zeros((20, 30), np.uint8), name="mask")
    app.widget.source.mask.setCurrentText("mask")
    app.segment()
    app.set(tau=0.5)
    app.set(count=3)
    assert not app.layer.data.any()
    assert app.widget.status.text() == "0 segments: nothing was found."
