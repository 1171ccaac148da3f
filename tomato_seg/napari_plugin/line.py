"""A line that is dragged across a Labels layer."""

from collections.abc import Generator
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygon
from qtpy.QtWidgets import QApplication, QWidget


class Trail(QWidget):
    """Shows the mouse's path over the canvas until the button is released, so that no layer has to change."""

    def __init__(self, start: QPoint) -> None:
        super().__init__(canvas := QApplication.widgetAt(start))
        self._points = [self.mapFromGlobal(start)]
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self.setGeometry(canvas.rect())
        canvas.installEventFilter(self)
        self.show()

    def eventFilter(self, _: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.MouseMove:
            self._points.append(event.pos())
            self.update()
        elif event.type() == QEvent.Type.MouseButtonRelease:
            self.hide()
            self.deleteLater()
        return False

    def paintEvent(self, _: Any) -> None:
        painter = QPainter(self)
        for color, width in (("black", 4), ("white", 2)):
            painter.setPen(QPen(QColor(color), width))
            painter.drawPolyline(QPolygon(self._points))


def draw_line(viewer: Any, layer: Any, event: Any, axes: list[int]) -> Generator[None, None, list[tuple[int, int]]]:
    """Follow a drag, and return its corners along two `axes`; none if the view is not of that plane."""
    offset = viewer.dims.ndim - layer.ndim
    if sorted(viewer.dims.displayed) != sorted(axis + offset for axis in axes):
        return []
    Trail(event.native.globalPos())
    corners: list[tuple[int, int]] = []
    can_pan, layer.mouse_pan = layer.mouse_pan, False
    try:
        while True:
            corners.append(tuple(np.rint(layer.world_to_data(event.position))[axes].astype(int).tolist()))
            if event.type == "mouse_release":
                return corners
            yield
    finally:
        layer.mouse_pan = can_pan
