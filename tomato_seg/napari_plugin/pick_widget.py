"""The dock widget that annotates an image one object at a time."""

from typing import Any

from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QButtonGroup, QCheckBox, QGridLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from tomato_seg.napari_plugin.annotator import TOOLS, Annotator
from tomato_seg.napari_plugin.options_form import OptionsForm
from tomato_seg.napari_plugin.runner import notifying
from tomato_seg.napari_plugin.source_form import SourceForm

_TIPS = {
    "Click": "Dragging moves the image.",
    "Box": "Drag a box around the object.",
    "Scribble": "Drag over the object, or with Alt over the background.",
    "Undo": "Take back the last stroke, or else the last object. Or press Ctrl-Z.",
    "Clear": "Drop the strokes. Or press Escape.",
    "Commit": "Paint the object on the annotations with their current label. Or press Enter.",
}
_HELP = "Click to add, Alt-click or right-click to remove. Enter commits the object as label {}."


class _Source(SourceForm):
    """Picking follows the time point on show, and measures nothing."""

    def _show(self, row: QWidget, is_shown: bool) -> None:
        super()._show(row, is_shown and row not in (self.frames, self.track, self.measured))


class PickWidget(QWidget):
    """Press Start, click on an object, press Enter."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self.annotator: Annotator | None = None
        self.source, self.options = _Source(napari_viewer), OptionsForm()
        self.options.method.setCurrentIndex(self.options.method.findData("regions"))
        self.start = QPushButton("Start", toolTip="Objects go into the selected labels layer, or else into a new one.")
        self.buttons = {name: QPushButton(name, toolTip=tip, checkable=name in TOOLS) for name, tip in _TIPS.items()}
        self.counts_up = QCheckBox("A new label for each object", checked=True)
        self.status = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self._tools, self._controls = QButtonGroup(self), QWidget()
        self._lay_out()

        self.start.clicked.connect(self._start)
        self.counts_up.toggled.connect(self._take_mouse)
        for name, button in self.buttons.items():
            button.clicked.connect(self._take_mouse if name in TOOLS else self._on_button)
        events = napari_viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered, events.renamed):
            event.connect(self._on_layers)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:  # This is how napari closes a widget.
            self._stop()
        super().changeEvent(event)

    def _lay_out(self) -> None:
        grid, column = QGridLayout(self._controls), QVBoxLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for place, (name, button) in enumerate(self.buttons.items()):
            grid.addWidget(button, *divmod(place, 3))
            if name in TOOLS:
                self._tools.addButton(button, place)
        grid.addWidget(self.counts_up, 2, 0, 1, 3)
        grid.addWidget(self.status, 3, 0, 1, 3)
        for part in (self.source, self.options, self.start, self._controls):
            column.addWidget(part)
        column.addStretch()
        self.buttons[TOOLS[0]].setChecked(True)
        self._controls.hide()

    def _start(self) -> None:
        with notifying():
            selection, options = self.source.selection(), self.options.options()
            if self.annotator and self._viewer.layers.selection.active == self.annotator.preview:
                self._viewer.layers.selection.active = self.annotator.layer
            self._stop()
            self._image, self.annotator = selection.layers[0], Annotator(self._viewer, selection, options, self)
            self.annotator.runner.busy_changed.connect(self._describe)
            self.annotator.layer.events.selected_label.connect(self._describe)
            self._controls.show()
            self._take_mouse()
            self.annotator.count_up()
            self._describe()

    def _stop(self) -> None:
        annotator, self.annotator = self.annotator, None
        if annotator:
            annotator.layer.events.selected_label.disconnect(self._describe)
            annotator.close()
            annotator.deleteLater()
        self._controls.hide()

    def _on_layers(self) -> None:
        self.source.refresh()
        if self.annotator:
            needed = (self._image, self.annotator.layer, self.annotator.preview)
            if not all(layer in self._viewer.layers for layer in needed):
                self._stop()

    def _take_mouse(self) -> None:
        if self.annotator:
            self.annotator.counts_up = self.counts_up.isChecked()
            self.annotator.use(TOOLS[self._tools.checkedId()])

    def _on_button(self) -> None:
        getattr(self.annotator, self.sender().text().lower())()

    def _describe(self, *_: Any) -> None:
        if self.annotator:
            is_building = self.annotator.runner.is_busy and not self.annotator.is_ready
            self.status.setText(
                "Preparing the image…" if is_building else _HELP.format(self.annotator.layer.selected_label)
            )
