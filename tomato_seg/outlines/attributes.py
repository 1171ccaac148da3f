"""A table's rows as the attributes of outlines."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

Table = Mapping[str, np.ndarray]


def as_table(table: Any) -> Table:
    """Return the columns of a mapping or a data frame as numbers, truth values or text, sorted by label."""
    if "label" not in getattr(table, "keys", tuple)():
        raise ValueError("table must be the result of region_table, or other columns among which is `label`")
    columns = {_as_text(name): np.asarray(table[name]) for name in table}
    if any(values.shape != (columns["label"].size,) for values in columns.values()):
        raise ValueError("each column of the table must have one value for each row")
    order = np.argsort(columns["label"], kind="stable")
    return {name: _plain(values)[order] for name, values in columns.items()}


def rows_of(table: Table, labels: np.ndarray) -> Table:
    """Return the rows of these labels."""
    rows = np.searchsorted(table["label"], labels)
    counts = np.searchsorted(table["label"], labels, "right") - rows
    if len(wrong := np.flatnonzero(counts != 1)):
        raise ValueError(f"the table has {counts[wrong[0]]} rows for label {labels[wrong[0]]}; it needs one")
    return {name: values[rows] for name, values in table.items()}


def _plain(values: np.ndarray) -> np.ndarray:
    """Return a column of numbers as it is, and any other as floats or as text, with NaN or None for what is missing."""
    if values.dtype.kind in "biuf":
        return values
    items = [
        item if isinstance(item, str) or str(item) not in ("None", "nan", "<NA>", "NaT") else None for item in values
    ]
    if {isinstance(item, Real) for item in items if item is not None} == {True}:
        return np.array(items, np.float64)
    return np.array([None if item is None else _as_text(item) for item in items], object)


def _as_text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()  # A file's name may have bytes that are no UTF-8.
