import numpy as np
import pytest
from qtpy.QtCore import Qt

from tests.napari_plugin.driver import LEFT, Driver
from tomato_seg.napari_plugin.picking import Prompts, Stroke

ALT, CONTROL = Qt.KeyboardModifier.AltModifier, Qt.KeyboardModifier.ControlModifier


def test_the_later_of_two_strokes_holds():
    def prompts(*strokes):
        on, off, box = Prompts.of([Stroke(kind, np.array(path), 0) for kind, *path in strokes], (9, 9))
        return on.tolist(), off.tolist(), box and box.start + box.stop

    assert prompts(("on", (1, 7), (1, 12)), ("off", (1, 8))) == ([[1, 7]], [[1, 8]], None)
    assert prompts(("on", (8, 8)), ("box", (4, 4), (-3, 2))) == ([], [], (0, 2, 5, 5))
    assert prompts(("box", (4, 4), (2, 2)), ("on", (8, 3))) == ([[8, 3]], [], (2, 2, 9, 5))


class Picking(Driver):
    """Works the second widget."""

    def __init__(self, app, data, **layer):
        self.viewer, self.qtbot = app.viewer, app.qtbot
        app.viewer.window.remove_dock_widget(app.widget)
        self.viewer.add_image(data, **layer)
        self.widget = self.viewer.window.add_plugin_dock_widget("tomato-seg", "Pick objects")[1]
        self.canvas = self.viewer.window._qt_viewer.canvas.native

    def start(self):
        self.qtbot.mouseClick(self.widget.start, LEFT)
        self.wait()

    @property
    def layer(self):
        return self.widget.annotator.layer

    @property
    def picked(self):
        return np.isin(self.widget.annotator.preview.data, (1, 2))

    def wait(self):
        self.until(lambda: not self.widget.annotator.runner.is_busy)

    def picked_in_drag(self, start, end):
        return self.drag([start, np.add(start, end) / 2, end], meanwhile=lambda: self.picked)


@pytest.fixture
def picking(app):
    made = []
    yield lambda data, **layer: made.append(Picking(app, data, **layer)) or made[0]
    made[0].join_threads()
    vars(made[0]).clear()


def is_about(mask, truth):
    return np.count_nonzero(mask != truth) < 0.03 * truth.sum()


def test_clicks_boxes_and_scribbles_become_annotations(picking, blocks):
    user = picking(blocks, scale=(2, 2), translate=(30, -7))
    user.start()
    user.click_pixel((15, 15))
    user.click_pixel((15, 55))
    assert is_about(user.picked, blocks >= 190)
    user.click_pixel((15, 55), ALT)
    assert is_about(user.picked, blocks == 250)
    user.qtbot.keyClick(user.canvas, Qt.Key.Key_Z, CONTROL)
    user.wait()
    assert is_about(user.picked, blocks >= 190)
    user.press("Undo")
    user.layer.selected_label = 7
    user.press_key(Qt.Key.Key_Return)
    assert np.array_equal(user.layer.data, 7 * (blocks == 250))
    assert not user.picked.any()

    user.press("Box")
    assert is_about(user.picked_in_drag((32, 2), (58, 23)), blocks == 130)
    user.press("Commit")
    user.press("Scribble")
    assert is_about(user.picked_in_drag((45, 45), (45, 70)), blocks == 70)
    user.press_key(Qt.Key.Key_Escape)
    assert not user.picked.any()
    assert np.array_equal(user.layer.data, 7 * (blocks == 250) + 8 * (blocks == 130))
    user.press("Undo")
    assert np.array_equal(user.layer.data, 7 * (blocks == 250))

    annotations = user.layer
    user.start()
    assert user.layer == annotations
    user.viewer.layers.remove("picked")
    assert user.widget.annotator is None
    assert (annotations.mouse_pan, len(user.viewer.layers)) == (True, 2)


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_an_object_lands_on_the_time_point_on_show_or_fills_the_volume(picking, blocks, axes):
    user = picking(np.stack([blocks] * 6), axis_labels=list(axes))
    assert user.widget.source.track.isHidden()
    user.start()
    user.viewer.dims.set_point(0, 4)
    user.click_pixel((4, 15, 15))
    user.press("Commit")
    expected = (blocks == 250) & ((np.arange(6) == 4) | (axes == "ZYX"))[:, None, None]
    assert is_about(user.layer.data == 1, expected)


def test_an_object_joins_none_that_the_annotations_already_hold(picking, blocks):
    user = picking(blocks)
    user.viewer.add_labels(np.uint8(1 * (blocks == 70) + 4 * (blocks == 130)))
    user.start()
    user.click_pixel((15, 15))
    user.press("Commit")
    assert is_about(user.layer.data == 5, blocks == 250)
