"""The controls that say which pixels to segment."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QScrollArea, QVBoxLayout, QWidget

from tomato_seg.image.options import TRACK
from tomato_seg.napari_plugin.layers import axes_choices, extent_of, is_lazy, levels_of
from tomato_seg.napari_plugin.placement import index_shown
from tomato_seg.napari_plugin.reader import is_mask_of
from tomato_seg.napari_plugin.selection import HUGE, Selection

COMFORTABLE = 1 << 24  # A pyramid opens on its finest level with at most this many values.
_TALLEST_LIST = 100


class LayerBox(QComboBox):
    """A choice of layers that stays on its layer while others come, go, move and are renamed."""

    def __init__(self, tip: str) -> None:
        super().__init__()
        self._layers: list[Any] = []
        self.setToolTip(tip)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    @property
    def layer(self) -> Any:
        return self._layers[self.currentIndex()] if self._layers else None

    def offer(self, layers: Sequence[Any]) -> None:
        chosen, self._layers = self.layer, list(layers)
        with QSignalBlocker(self):
            self.clear()
            self.addItems(["none" if layer is None else layer.name for layer in layers])
            self.setCurrentIndex(layers.index(chosen) if chosen in layers else 0)


class LayerTicks(QScrollArea):
    """A box to tick for each of some layers."""

    changed = Signal()

    def __init__(self, tip: str) -> None:
        super().__init__(widgetResizable=True, toolTip=tip)
        self._layers: list[Any] = []
        self.boxes: list[QCheckBox] = []

    @property
    def ticked(self) -> list[Any]:
        return [layer for layer, box in zip(self._layers, self.boxes, strict=True) if box.isChecked()]

    def offer(self, layers: Sequence[Any]) -> None:
        ticked, self._layers, inner = self.ticked, list(layers), QWidget()
        self.boxes = [QCheckBox(layer.name.replace("&", "&&"), checked=layer in ticked) for layer in layers]
        column = QVBoxLayout(inner)
        column.setContentsMargins(0, 2, 0, 2)
        for box in self.boxes:
            column.addWidget(box)
            box.toggled.connect(self.changed)
        self.setWidget(inner)
        self.setFixedHeight(min(inner.sizeHint().height() + 2 * self.frameWidth(), _TALLEST_LIST))


class SourceForm(QWidget):
    """Rows that do not apply to the chosen layer are hidden."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._described: Any = None  # the layer and the shape that the rows below were filled for
        self._own_mask: Any = None
        self.image = LayerBox("The layer to segment.")
        self.mask = LayerBox("A layer of the image's shape that is 0 where pixels are to be left out.")
        self.channels = LayerTicks("Tick other layers to use as further channels.")
        self.measured = LayerTicks("Tick other layers to measure in the table, without segmenting on them.")
        self.axes = QComboBox(editable=True, toolTip="What the layer's axes are: Time, Z, Y, X and Channel.")
        self.frames = QComboBox(toolTip="The time points to segment.")
        self.frames.addItems(["current", "all"])
        self.track = QCheckBox("Track", toolTip=TRACK.help)
        self.level = QComboBox(toolTip="The resolution to load.")
        self.load = QCheckBox(toolTip="This much is fetched only if you tick the box.")

        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        rows = {"Image": self.image, "Channels": self.channels, "Measure": self.measured, "Axes": self.axes}
        for name, row in (
            rows | {"Frames": self.frames, "  ": self.track, "Level": self.level, "": self.load, "Mask": self.mask}
        ).items():
            self._form.addRow(name or " ", row)
        self.track.toggled.connect(self._on_track)
        self.image.currentIndexChanged.connect(self.refresh)
        for changed in (self.axes.currentTextChanged, self.frames.currentIndexChanged):
            changed.connect(self._choose_level)
        for changed in (self.level.currentIndexChanged, self.channels.changed, self.measured.changed):
            changed.connect(self._ask_if_huge)
        self.refresh()

    def refresh(self, *_: Any) -> None:
        """Follow the viewer's layers."""
        layers = list(self._viewer.layers)
        images = [layer for layer in layers if isinstance(layer, Image)]
        self.image.offer(images)
        image = self.image.layer
        masks = [layer for layer in layers if isinstance(layer, Image | Labels) and layer != image]
        self.mask.offer([None, *masks])
        own = next((mask for mask in masks if is_mask_of(mask, image)), None)
        if own is not self._own_mask:  # The gaps in a file are left out until the user says otherwise.
            self.mask.setCurrentIndex([None, *masks].index(own))
            self._own_mask = own
        for ticks in (self.channels, self.measured):
            ticks.offer([other for other in images if other != image and extent_of(other) == extent_of(image)])
            self._show(ticks, bool(ticks.boxes))
        if (described := (image, extent_of(image))) != self._described:
            self._described = described
            self._describe(image)

    def options(self) -> dict[str, Any]:
        return {"track": True} if self.track.isChecked() and not self.track.isHidden() else {}

    def selection(self) -> Selection:
        """Return what is chosen, or raise an error that says what is missing."""
        self.refresh()
        selection = self._chosen(self.level.currentIndex())
        selection.check_memory()
        if selection.is_huge and not self.load.isChecked():
            raise ValueError(
                f"{selection.layers[0].name} is not in memory, and is large: "
                f'choose a coarser level or a single frame, or tick "{self.load.text()}"'
            )
        return selection

    def _chosen(self, level: int) -> Selection:
        image, axes = self.image.layer, self.axes.currentText().strip().upper()
        if image is None:
            raise ValueError("there is no image layer; open one, or try File > Open Sample > Coffee")
        is_single = "T" in axes[: image.ndim] and self.frames.currentText() == "current"
        frame = index_shown(self._viewer, image, axes, "T") if is_single else None
        return Selection(
            (image, *self.channels.ticked), axes, level, frame, self.mask.layer, tuple(self.measured.ticked)
        )

    def _describe(self, image: Any) -> None:
        with QSignalBlocker(self.axes), QSignalBlocker(self.level):
            self.axes.clear()
            self.level.clear()
            if image is not None:
                self.axes.addItems(axes_choices(image))
                for index, (array, step) in enumerate(levels_of(image)):
                    size = " x ".join(map(str, array.shape[: image.ndim]))
                    self.level.addItem(f"{index}: {size}" if step == 1 else f"{index}: 1 in {step} rows and columns")
        self._show(self.axes, image is not None and image.ndim > 2)
        self._show(self.level, image is not None and is_lazy(image))
        self.load.setChecked(False)
        self._choose_level()

    def _on_track(self, is_on: bool) -> None:
        self.frames.setEnabled(not is_on)
        if is_on:
            self.frames.setCurrentText("all")

    def _choose_level(self, *_: Any) -> None:
        for row in (self.frames, self.track):
            self._show(row, "T" in self.axes.currentText().upper())
        with suppress(ValueError):  # The axes are still being typed.
            sizes = [math.prod(self._chosen(level).shape) for level in range(self.level.count())]
            most = COMFORTABLE if sizes and self.image.layer.multiscale else HUGE  # Skipping rows loses thin things.
            self.level.setCurrentIndex(min(sum(size > most for size in sizes), len(sizes) - 1))
        self._ask_if_huge()

    def _ask_if_huge(self, *_: Any) -> None:
        question = ""
        with suppress(ValueError):
            if (selection := self._chosen(self.level.currentIndex())).is_huge:
                question = f"Read {selection.values_fetched / 1e6:,.0f} million values"
        if question != self.load.text():  # Consent to one size is not consent to another.
            self.load.setText(question)
            self.load.setChecked(False)
        self._show(self.load, bool(question))

    def _show(self, row: QWidget, is_shown: bool) -> None:
        for part in (row, self._form.labelForField(row)):
            part.setVisible(is_shown)
