"""The method and its build options, with a field for each declaration."""

from collections.abc import Mapping
from typing import Any

from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QHBoxLayout, QLabel, QLineEdit, QPushButton, QWidget

from tomato_seg.image.options import COLOR_SPACE, OBJECT_SIZE, VALUE_RANGE
from tomato_seg.methods import BUILD, METHOD, METHODS
from tomato_seg.methods.peaks import FOREGROUND
from tomato_seg.methods.regions.features import FEATURES
from tomato_seg.runtime.options import Option

_FOR_EVERY_METHOD = (COLOR_SPACE, VALUE_RANGE)  # The layers say the rest of the layout.
_OPTIONS = {option.name: option for option in (*BUILD, *_FOR_EVERY_METHOD)}
_ON_THE_FRONT = (OBJECT_SIZE, FEATURES)  # The others fold away.


def tooltip(option: Option) -> str:
    """Return an option's name and help. As a paragraph, Qt wraps it."""
    return f"<p><code>{option.name}</code>: {option.help}</p>"


class OptionsForm(QWidget):
    """An option that is left alone is not passed on, so it is chosen anew for each image."""

    def __init__(self) -> None:
        super().__init__()
        self.method = QComboBox(toolTip=tooltip(METHOD))
        for method in METHODS.values():
            self.method.addItem(method.title, method.name)
        self.method.setCurrentIndex(self.method.findData(METHOD.default))
        self.advanced = QPushButton(checkable=True, toolTip="Options that are left empty are chosen from the image.")
        self.fields: dict[str, Any] = {}
        self._titles: dict[str, QLabel] = {}

        self._folded = QWidget()
        front, folded, top = QFormLayout(self), QFormLayout(self._folded), QHBoxLayout()
        top.addWidget(self.method, 1)
        top.addWidget(self.advanced)
        front.addRow("Find", top)
        for name, option in _OPTIONS.items():
            self.fields[name], self._titles[name] = _field(option), QLabel(name.replace("_", " ").capitalize())
            (front if option in _ON_THE_FRONT else folded).addRow(self._titles[name], self.fields[name])
            for part in (self.fields[name], self._titles[name]):
                part.setToolTip(tooltip(option))
        front.addRow(self._folded)
        for form in (front, folded):
            form.setContentsMargins(0, 0, 0, 0)
        self.advanced.toggled.connect(self._unfold)
        self._unfold(False)
        self.method.currentIndexChanged.connect(self._show_method)
        self._show_method()

    def options(self) -> dict[str, Any]:
        """Return the method, and those of its options that are not at their defaults."""
        values = {name: self._value(name) for name in _options_of(self.method.currentData())}
        changed = {name: value for name, value in values.items() if not _OPTIONS[name].is_default(value)}
        return {"method": self.method.currentData(), **changed}

    def show_used(self, parameters: Mapping[str, Any]) -> None:
        """Show what a build chose for the options that were left to it."""
        for name, field in self.fields.items():
            value = parameters.get(name) if self._value_is_automatic(name) else None
            text = "auto" if value is None else f"auto: {value:.4g}" if isinstance(value, float) else f"auto: {value}"
            if isinstance(field, QLineEdit):
                field.setPlaceholderText(text)
            elif isinstance(field, QComboBox) and _OPTIONS[name].default == "auto":
                field.setItemText(field.findData("auto"), text)

    def _value(self, name: str) -> Any:
        field = self.fields[name]
        if isinstance(field, QLineEdit):
            return _OPTIONS[name].from_text(text) if (text := field.text().strip()) else _OPTIONS[name].default
        if _OPTIONS[name] is FEATURES:
            return FEATURES.words[0] if field.isChecked() else None
        if isinstance(field, QCheckBox):
            return field.isChecked() or (False if _OPTIONS[name].is_switch else None)
        return field.currentData()

    def _value_is_automatic(self, name: str) -> bool:
        field = self.fields[name]
        return not field.text().strip() if isinstance(field, QLineEdit) else self._value(name) == "auto"

    def _show_method(self, *_: Any) -> None:
        for name, field in self.fields.items():
            for part in (field, self._titles[name]):
                part.setVisible(name in _options_of(self.method.currentData()))
        self.show_used({})

    def _unfold(self, is_open: bool) -> None:
        self.advanced.setText("Advanced ▾" if is_open else "Advanced ▸")
        self._folded.setVisible(is_open)


def _field(option: Option) -> QWidget:
    if option is FOREGROUND:
        return QCheckBox("is the mask")
    if option is FEATURES:
        return QCheckBox("DINOv2 (88 MB download)")
    if option.is_switch and option.default is not None:
        return QCheckBox(checked=option.default)
    if option.parse:
        return QLineEdit()
    field = QComboBox()
    choices = {"auto": None, "yes": True, "no": False} if option.is_switch else {word: word for word in option.words}
    for text, value in choices.items():
        field.addItem(text, value)
    field.setCurrentText(option.default or "")
    return field


def _options_of(method: str) -> list[str]:
    return [option.name for option in (*METHODS[method].options, *_FOR_EVERY_METHOD)]
