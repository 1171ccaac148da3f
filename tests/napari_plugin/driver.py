"""Works the widget as a user does."""

from functools import partial

import numpy as np
from napari.utils.notifications import notification_manager
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QLineEdit

from tomato_seg.methods import METHODS
from tomato_seg.napari_plugin.runner import Runner

PATIENCE_MS = 600_000  # Only a hang takes this long.
LEFT, NO_BUTTON, PLAIN = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


def _keep(visuals, kept):
    kept.extend(visuals.values())


class Driver:
    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.widget = viewer.window.add_plugin_dock_widget("tomato-seg")[1]
        with qtbot.waitExposed(self.widget, timeout=PATIENCE_MS):
            pass
        # With Mesa, napari 0.10 on its own can crash if it draws a new layer after freeing the visual of a removed one.
        visuals, self._kept = viewer.window._qt_viewer.canvas.layer_to_visual, []
        viewer.layers.events.removing.connect(partial(_keep, visuals, self._kept))

    @property
    def layer(self):
        return self.widget.bench.output.layer

    @property
    def tree(self):
        return self.widget.bench.segmentation.trees[self.widget.bench.frame]

    def until(self, condition):
        self.qtbot.waitUntil(condition, timeout=PATIENCE_MS)

    def wait(self):
        self.until(lambda: not self.widget.is_busy)
        QApplication.processEvents()

    def join_threads(self):
        """A cancelled job holds on to the window until its thread gets to run again."""
        for runner in self.widget.findChildren(Runner):
            runner.cancel()
            runner._pool.shutdown()

    def segment(self, data=None, method=None, **layer):
        if data is not None:
            self.viewer.add_image(data, **{"name": "image"} | layer)
        if method is not None:
            self.widget.options.method.setCurrentText(METHODS[method].title)
        self.qtbot.mouseClick(self.widget.segment, LEFT)
        self.wait()

    def press(self, name):
        self.qtbot.mouseClick(self.widget.buttons[name], LEFT)
        self.wait()

    def set(self, **values):
        for name, value in values.items():
            getattr(self.widget.sliders, name).box.setValue(value)
        self.wait()

    def errors(self):
        """Return the error notifications since the last call."""
        messages = [record.message for record in notification_manager.records if str(record.severity) == "error"]
        notification_manager.records.clear()
        return messages

    def on_canvas(self, pixel):
        canvas = self.viewer.window._qt_viewer.canvas
        self.viewer.reset_view()
        QApplication.processEvents()
        world = self.layer.data_to_world(pixel)[:-3:-1]
        x, y, *_ = canvas.view.transform.map(canvas.view.scene.transform.map(world))
        return QPoint(round(x), round(y))

    def drawn_at(self, pixel):
        point = self.on_canvas(pixel)
        return self.viewer.screenshot(flash=False)[point.y(), point.x(), :3]

    def click_pixel(self, pixel, modifier=PLAIN):
        self.qtbot.mouseClick(self.viewer.window._qt_viewer.canvas.native, LEFT, modifier, self.on_canvas(pixel))
        self.wait()

    def drag(self, pixels, modifier=PLAIN, meanwhile=lambda: None):
        """Return what `meanwhile` gives, which is called while the button is still down."""
        canvas, points = self.viewer.window._qt_viewer.canvas.native, [self.on_canvas(pixel) for pixel in pixels]
        self.qtbot.mousePress(canvas, LEFT, modifier, points[0])
        for point in points[1:]:
            self.qtbot.wait(20)  # napari drops the moves that come quicker.
            at = QPointF(point)
            QApplication.sendEvent(canvas, QMouseEvent(QEvent.Type.MouseMove, at, at, NO_BUTTON, LEFT, modifier))
        self.qtbot.wait(20)
        self.wait()
        seen = meanwhile()
        self.qtbot.mouseRelease(canvas, LEFT, modifier, points[-1])
        self.wait()
        return seen

    def save(self, button, path):
        self.press(button)
        dialog = self.widget.findChildren(QFileDialog)[-1]
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.wait()

    def press_key(self, key):
        self.qtbot.keyClick(self.viewer.window._qt_viewer.canvas.native, key)
        self.wait()

    def on_plot(self, axes, point):
        """Return where a point of the plot's data is on its canvas."""
        canvas = self.widget.plot.canvas
        x, y = axes.transData.transform(point) / canvas.device_pixel_ratio
        return QPoint(round(x), round(canvas.height() - y))

    def colors(self):
        return np.asarray(self.layer.colormap.map(self.layer.data))
