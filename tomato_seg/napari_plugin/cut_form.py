"""The sliders that cut a hierarchy."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QFormLayout, QHBoxLayout, QSlider, QWidget

from tomato_seg.core.request import MIN_SIZE, N_SEGMENTS, TAU
from tomato_seg.image.options import CONNECTED, MIN_SCORE, SMALL
from tomato_seg.methods import METHODS
from tomato_seg.napari_plugin.options_form import tooltip

_NOTCHES = 1000
_LARGEST = 1e15


class Dial(QWidget):
    """A slider that is finest at its low end, and a box for an exact value, which may lie beyond the slider's."""

    moved = Signal()  # by the user, and not by `show_value`

    def __init__(self, least: float, power: float) -> None:
        super().__init__()
        self._least, self._most, self._power = least, least + 1, power
        self.slider = QSlider(Qt.Orientation.Horizontal, maximum=_NOTCHES, singleStep=5, pageStep=50)
        self.box = QDoubleSpinBox(decimals=0, minimum=least, maximum=_LARGEST, keyboardTracking=False)
        self.box.setFixedWidth(110)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.slider)
        layout.addWidget(self.box)
        self.slider.valueChanged.connect(self._on_slide)
        self.box.valueChanged.connect(self._on_type)

    @property
    def value(self) -> float:
        return self.box.value()

    def set_span(self, most: float, decimals: int = 0) -> None:
        self._most = max(most, self._least + 10.0**-decimals)
        with QSignalBlocker(self.box):
            self.box.setDecimals(decimals)
            self.box.setSingleStep(10.0 ** (2 - decimals) if decimals else 1)

    def show_value(self, value: float) -> None:
        with QSignalBlocker(self.box), QSignalBlocker(self.slider):
            self.box.setValue(value if math.isfinite(value) else self._most)
            share = (self.value - self._least) / (self._most - self._least)
            self.slider.setValue(round(_NOTCHES * min(share, 1) ** (1 / self._power)))

    def _on_slide(self, notch: int) -> None:
        before = self.value
        with QSignalBlocker(self.box):
            self.box.setValue(self._least + (self._most - self._least) * (notch / _NOTCHES) ** self._power)
        if self.value != before:
            self.moved.emit()

    def _on_type(self, value: float) -> None:
        self.show_value(value)
        self.moved.emit()


class CutForm(QWidget):
    """Whichever of `tau` and the count was moved last decides the cut, and the other shows the outcome."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tau, self.count, self.min_size, self.min_score = Dial(0, 2), Dial(1, 3), Dial(1, 4), Dial(0, 1)
        self.min_score.set_span(1, decimals=3)
        self.min_score.box.setMaximum(1)
        self.merge_small, self.connected = QCheckBox("Merge small ones"), QCheckBox("Connected")
        self._options: dict[str, Any] = {}

        self._form, boxes = QFormLayout(self), QHBoxLayout()
        self._form.setContentsMargins(0, 0, 0, 0)
        for name, dial, option in (
            ("Merging", self.tau, TAU),
            ("Segments", self.count, N_SEGMENTS),
            ("Min. size", self.min_size, MIN_SIZE),
            ("Sureness", self.min_score, MIN_SCORE),
        ):
            self._form.addRow(name, dial)
            for part in (dial, self._form.labelForField(dial)):
                part.setToolTip(tooltip(option))
        for box, option in ((self.merge_small, SMALL), (self.connected, CONNECTED)):
            box.setToolTip(tooltip(option))
            boxes.addWidget(box)
        self._form.addRow(boxes)
        self.tau.moved.connect(self._on_tau)
        self.count.moved.connect(self._on_count)
        self.min_size.moved.connect(self._on_min_size)
        self.min_score.moved.connect(self._on_min_score)
        self.merge_small.clicked.connect(self._on_small)
        self.connected.clicked.connect(self._on_connected)

    def options(self) -> dict[str, Any]:
        """Return the cut options that the user has set."""
        return dict(self._options)

    def reset(self, trees: Sequence[Any], options: Mapping[str, Any]) -> None:
        """Fit the sliders to new hierarchies, and set them to `options`, or else to the defaults."""
        self._options = dict(options)
        top = 1.05 * max(tree.levels.max(initial=tree.default_tau) for tree in trees) or 1.0
        self.tau.set_span(top, decimals=max(3 - math.floor(math.log10(top)), 0))
        self.count.set_span(min(max(len(tree.nodes) for tree in trees), trees[0].basins.size // 50 + 20))
        self.min_size.set_span(max(trees[0].basins.size // 20, 4 * trees[0].default_min_size))
        self.merge_small.setChecked(options.get("small", trees[0].default_small) == "merge")
        self.connected.setChecked(options.get("connected", trees[0].default_connected))
        for box in (self.merge_small, self.connected):
            box.setVisible(METHODS[trees[0].method].takes("small", "discard"))  # Or else it always does both.
        for name, dial in {"tau": self.tau, "n_segments": self.count, "min_size": self.min_size}.items():
            dial.show_value(options.get(name, 0))
        self.min_score.show_value(options.get("min_score", trees[0].default_min_score or 0))
        for part in (self.min_score, self._form.labelForField(self.min_score)):
            part.setVisible(trees[0].default_min_score is not None)

    def show_outcome(self, tau: float | None, count: int, min_size: int) -> None:
        if "tau" not in self._options and tau is not None:
            self.tau.show_value(tau)
        if "n_segments" not in self._options:
            self.count.show_value(count)
        if "min_size" not in self._options:
            self.min_size.show_value(min_size)

    def set_tau(self, tau: float) -> None:
        self.tau.show_value(tau)
        self._on_tau()

    def _on_tau(self) -> None:
        self._options.pop("n_segments", None)
        self._set(tau=self.tau.value)

    def _on_count(self) -> None:
        self._options.pop("tau", None)
        self._set(n_segments=int(self.count.value))

    def _on_min_size(self) -> None:
        self._set(min_size=int(self.min_size.value))

    def _on_min_score(self) -> None:
        self._set(min_score=self.min_score.value)

    def _on_small(self) -> None:
        self._set(small="merge" if self.merge_small.isChecked() else "discard")

    def _on_connected(self) -> None:
        self._set(connected=self.connected.isChecked())

    def _set(self, **options: Any) -> None:
        self._options |= options
        self.changed.emit()
