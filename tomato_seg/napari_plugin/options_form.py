"""The method and its build options. Names, defaults, choices and tooltips all come from the API."""

import inspect
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QHBoxLayout, QLineEdit, QPushButton, QWidget

from tomato_seg import api
from tomato_seg.image.options import METHOD_OPTIONS

_FOR_EVERY_METHOD = ("color_space", "value_range")


class Option(NamedTuple):
    """One parameter, as its docstring describes it."""

    choices: list[str]
    text: str


def documented(function: Any) -> dict[str, Option]:
    """Return the parameters in a numpydoc docstring."""
    entries = re.findall(r"^(\w+) : (.*)\n((?: {4}.*\n?)+)", inspect.getdoc(function) or "", re.MULTILINE)
    return {name: Option(re.findall(r'"(\w+)"', kind), " ".join(text.split())) for name, kind, text in entries}


def parse_numbers(name: str, text: str) -> Any:
    """Return the number in `text`, or a tuple if it holds several."""
    try:
        numbers = [int(word) if word.isdecimal() else float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"{name} must be a number, or empty to choose it from the image, not {text!r}") from None
    return numbers[0] if len(numbers) == 1 else tuple(numbers)


class OptionsForm(QWidget):
    """An option that is left alone is not passed on, so it is chosen anew for each image."""

    def __init__(self) -> None:
        super().__init__()
        self._docs = documented(api.build_hierarchy)
        self._defaults = {name: one.default for name, one in inspect.signature(api.build_hierarchy).parameters.items()}
        self.method = QComboBox(toolTip=self._docs["method"].text)
        self.method.addItems(api.METHODS)
        self.method.setCurrentText(self._defaults["method"])
        self.advanced = QPushButton(checkable=True, toolTip="Options that are left empty are chosen from the image.")
        self.fields: dict[str, Any] = {}

        self._folded = QWidget()
        self._form = QFormLayout(self._folded)
        self._form.setContentsMargins(0, 0, 0, 0)
        used = {name for method in api.METHODS for name in _options_of(method)}
        for name in filter(used.__contains__, self._defaults):
            self.fields[name] = self._field(name)
            self._form.addRow(name, self.fields[name])
            for part in (self.fields[name], self._form.labelForField(self.fields[name])):
                part.setToolTip(f"<p>{self._docs[name].text}</p>")  # As a paragraph, Qt wraps it.
        outer, top = QFormLayout(self), QHBoxLayout()
        top.addWidget(self.method, 1)
        top.addWidget(self.advanced)
        outer.setContentsMargins(0, 0, 0, 0)
        outer.addRow("Method", top)
        outer.addRow(self._folded)
        self.advanced.toggled.connect(self._unfold)
        self._unfold(False)
        self.method.currentTextChanged.connect(self._show_method)
        self._show_method(self.method.currentText())

    def options(self) -> dict[str, Any]:
        """Return the method, and those of its options that are not at their defaults."""
        values = {name: self._value(name) for name in _options_of(self.method.currentText())}
        changed = {name: value for name, value in values.items() if value != self._defaults[name]}
        return {"method": self.method.currentText(), **changed}

    def show_used(self, parameters: Mapping[str, Any]) -> None:
        """Show what a build chose for the options that were left to it."""
        for name, field in self.fields.items():
            value = parameters.get(name) if self._value_is_automatic(name) else None
            text = "auto" if value is None else f"auto: {value:.4g}" if isinstance(value, float) else f"auto: {value}"
            if isinstance(field, QLineEdit):
                field.setPlaceholderText(text)
            elif isinstance(field, QComboBox) and self._defaults[name] == "auto":
                field.setItemText(field.findData("auto"), text)

    def _field(self, name: str) -> QWidget:
        default = self._defaults[name]
        if isinstance(default, bool):
            return QCheckBox(checked=default)
        if not isinstance(default, str):
            return QLineEdit()
        field = QComboBox()
        for choice in self._docs[name].choices:
            field.addItem(choice, choice)
        field.setCurrentText(default)
        return field

    def _value(self, name: str) -> Any:
        field = self.fields[name]
        if isinstance(field, QLineEdit):
            return parse_numbers(name, field.text()) if field.text().strip() else self._defaults[name]
        return field.isChecked() if isinstance(field, QCheckBox) else field.currentData()

    def _value_is_automatic(self, name: str) -> bool:
        field = self.fields[name]
        return not field.text().strip() if isinstance(field, QLineEdit) else self._value(name) == "auto"

    def _show_method(self, method: str) -> None:
        for name, field in self.fields.items():
            for part in (field, self._form.labelForField(field)):
                part.setVisible(name in _options_of(method))
        self.show_used({})

    def _unfold(self, is_open: bool) -> None:
        self.advanced.setText("Advanced ▾" if is_open else "Advanced ▸")
        self._folded.setVisible(is_open)


def _options_of(method: str) -> tuple[str, ...]:
    return (*METHOD_OPTIONS[method], *_FOR_EVERY_METHOD)
