import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tomato_seg as ts
from tests.napari_plugin.landmarks import by_size, middle_of
from tomato_seg.compare import similar_segments
from tomato_seg.image.confidence import hierarchy_confidence
from tomato_seg.image.editing import merge_segment, split_segment


def test_keys_split_and_merge_the_clicked_segment_and_undo_takes_it_back(app, photo):
    app.segment(photo)
    cut = app.layer.data.copy()
    label = by_size(cut)[1]
    app.click_pixel(middle_of(cut, label))
    assert app.layer.selected_label == label
    app.press_key("s")
    assert_array_equal(app.layer.data, split_segment(app.tree, cut, label))
    app.layer.undo()
    app.layer.selected_label = label
    app.press_key("j")
    assert_array_equal(app.layer.data, merge_segment(app.tree, cut, label))
    assert app.layer.selected_label == app.layer.data[middle_of(cut, label)]


def test_modified_clicks_split_and_merge_and_a_recut_keeps_that_work(app, photo):
    from qtpy.QtCore import Qt

    app.segment(photo, scale=(2, 3), translate=(10, -5))
    layer, cut = app.layer, app.layer.data.copy()
    first, _, third = by_size(cut)[:3]
    app.click_pixel(middle_of(cut, first), Qt.KeyboardModifier.ShiftModifier)
    app.click_pixel(middle_of(cut, third), Qt.KeyboardModifier.ControlModifier)
    app.set(tau=0.4)
    assert_array_equal(layer.data, merge_segment(app.tree, split_segment(app.tree, cut, first), third))


def test_edits_leave_the_window_free_and_none_is_lost_or_made_on_stale_labels(app, photo, hold):
    from tomato_seg.napari_plugin import workbench

    app.segment(photo)
    split, layer = hold(workbench, "split_segment"), app.layer
    first, second, third = by_size(layer.data)[:3]
    for label in (first, second, third):
        layer.selected_label = label
        app.widget.buttons["Split"].click()
    app.until(lambda: bool(split.calls))
    layer.paint(middle_of(layer.data, first), 500)
    expected = layer.data.copy()
    split.opened.set()
    app.wait()
    for label in (first, second, third):
        expected = split_segment(app.tree, expected, label)
    assert_array_equal(layer.data, expected)


def test_an_edit_of_a_former_cut_is_dropped(app, photo, hold):
    from tomato_seg.napari_plugin import workbench

    app.segment(photo)
    merge = hold(workbench, "merge_segment")
    app.widget.buttons["Merge"].click()
    app.until(lambda: bool(merge.calls))
    app.set(tau=0.4)
    merge.opened.set()
    app.press("Split")
    assert np.count_nonzero(np.unique(app.layer.data)) == ts.segment(photo, tau=0.4).max() + 1


@pytest.mark.parametrize("sight", ["hidden", "off the slice"])
def test_a_volume_that_is_out_of_sight_can_be_edited_and_undone(app, blocks, sight):
    app.segment(np.stack([blocks] * 3))
    cut, label = app.layer.data.copy(), app.layer.selected_label
    if sight == "hidden":
        app.viewer.dims.order = (1, 0, 2)
        app.layer.visible = False
        app.viewer.dims.order = (0, 1, 2)
    else:
        app.layer.translate = (50, 0, 0)
    app.press("Merge")
    assert_array_equal(app.layer.data, merge_segment(app.tree, cut, label))
    app.layer.undo()
    assert_array_equal(app.layer.data, cut)


def test_a_segment_that_cannot_split_says_so(app, blocks):
    app.segment(blocks)
    app.layer.selected_label = int(app.layer.data[10, 10])
    app.press("Split")
    (message,) = app.errors()
    assert "holds no two parts" in message


@pytest.mark.parametrize("plot", ["diagram", "levels"])
def test_dragging_the_threshold_recuts(app, photo, plot):
    from tests.napari_plugin.driver import LEFT, PLAIN

    app.segment(photo)
    axes, canvas, top = getattr(app.widget.plot, plot), app.widget.plot.canvas, app.tree.diagram[0, 0] - 1
    start, end = (app.on_plot(axes, (top, top - tau) if plot == "diagram" else (tau, 2)) for tau in (1.25, 0.6))
    app.qtbot.mousePress(canvas, LEFT, PLAIN, start)
    app.qtbot.mouseMove(canvas, end)
    app.qtbot.mouseRelease(canvas, LEFT, PLAIN, end)
    app.wait()
    tau = app.widget.sliders.tau.value
    assert tau == pytest.approx(0.6, abs=0.1)
    assert_array_equal(app.layer.data, ts.segment(photo, tau=tau))
    assert app.widget.plot.levels.lines[-1].get_xdata()[0] == tau


def test_a_point_selects_its_segment_and_a_segment_marks_its_point(app, photo):
    from tests.napari_plugin.driver import LEFT, PLAIN

    app.segment(photo)
    plot, tree, labels = app.widget.plot, app.tree, app.layer.data
    owners = labels[tuple(tree.peaks.T)]
    rows = np.flatnonzero(np.isfinite(tree.diagram[:, 1]) & (owners > 0) & (owners != app.layer.selected_label))
    app.qtbot.mouseClick(plot.canvas, LEFT, PLAIN, app.on_plot(plot.diagram, tree.diagram[rows[0]]))
    assert app.layer.selected_label == owners[rows[0]]
    app.click_pixel(middle_of(labels, owners[rows[1]]))
    assert_array_equal(plot.mark.get_xydata(), tree.diagram[rows[1:2]])


def test_merged_specks_do_not_take_a_segments_point(app, photo):
    app.segment(photo)
    app.widget.sliders.merge_small.click()
    app.wait()
    for label in by_size(app.layer.data)[:5]:
        app.layer.selected_label = label
        assert app.widget.plot.mark.get_xdata() == [app.tree.density[app.layer.data == label].max()]


def test_a_cut_recolours_the_peaks_without_plotting_again(app, photo):
    app.segment(photo)
    plot, axes = app.widget.plot, app.widget.plot.diagram
    before = np.array(plot.canvas.buffer_rgba())
    app.set(count=5)
    assert plot.diagram is axes
    assert {*map(tuple, plot.dots.get_facecolor())} == {tuple(app.layer.get_color(label)) for label in range(1, 6)}
    blitted = np.array(plot.canvas.buffer_rgba())
    plot.canvas.draw()
    assert_array_equal(blitted, plot.canvas.buffer_rgba())
    assert not np.array_equal(blitted, before)


def test_the_plot_follows_the_theme(app, blocks):
    from napari.utils.theme import get_theme

    app.segment(blocks)
    for theme in ("light", "dark"):
        app.viewer.theme = theme
        app.widget.plot.canvas.draw()
        corner = np.asarray(app.widget.plot.canvas.buffer_rgba())[0, 0, :3]
        assert tuple(corner) == get_theme(theme).background.as_rgb_tuple()


def test_features_and_csv_measure_the_layer_as_it_is(app, blocks, tmp_path):
    app.segment(blocks)
    assert sorted(app.layer.features["area"]) == [300, 400, 600, 700, 2800]
    assert "mean_0: 250" in app.layer.get_status((10, 10))["coordinates"]
    app.layer.fill((10, 10), int(app.layer.data[40, 10]))
    app.wait()
    assert sorted(app.layer.features["area"]) == [600, 700, 700, 2800]
    app.save("Save CSV", tmp_path / "table")
    with (tmp_path / "table.csv").open() as file:
        assert sorted(int(row["area"]) for row in csv.DictReader(file)) == [600, 700, 700, 2800]
    app.layer.undo()
    app.wait()
    assert len(app.layer.features) == 5


@pytest.mark.parametrize("how", ["in place", "new array"])
def test_features_follow_what_a_script_does(app, blocks, how):
    app.segment(blocks)
    if how == "in place":
        app.layer.data[blocks == 0] = 0
        app.layer.refresh()
    else:
        app.layer.data = app.layer.data * (blocks > 0)
    app.wait()
    assert sorted(app.layer.features["area"]) == [300, 400, 600, 700]


@pytest.mark.parametrize("button", ["Confidence", "Find similar"])
def test_the_next_cut_or_edit_is_not_hidden_under_a_layer_made_from_the_last(app, blocks, button):
    app.segment(blocks)
    for change in (lambda: app.set(min_size=350), lambda: app.press("Merge")):
        app.press(button)
        change()
        assert [layer.name for layer in app.viewer.layers if layer.visible] == ["image", "image segments"]
        assert app.viewer.layers.selection.active is app.layer


def test_confidence_is_a_layer_on_the_same_pixels(app, photo):
    app.segment(photo, scale=(2, 2), translate=(3, 4))
    app.set(tau=0.8)
    app.press("Confidence")
    layer = app.viewer.layers["image confidence"]
    assert_array_equal(layer.data, hierarchy_confidence(app.tree, tau=0.8))
    assert layer.data_to_world((5, 5)) == (13, 14)


def test_find_similar_ranks_the_like_shapes(app, blocks):
    app.segment(blocks)
    labels = app.layer.data
    app.layer.selected_label = label = int(labels[10, 50])
    app.press("Find similar")
    found = app.viewer.layers[f"image like segment {label}"]
    assert_array_equal(found.data == 1, blocks == 190)
    assert_array_equal(found.data == 2, blocks == 70)
    assert list(found.features["label"][1:]) == [match.label for match in similar_segments(labels, label)]
