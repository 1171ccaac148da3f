"""Tables as CSV, in which text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[-=+@]|[\t\r])")
_ROWS_AT_ONCE = 1 << 14


class Rows(NamedTuple):
    """A table as text."""

    columns: list[str]
    lines: str


def as_rows(table: Mapping[str, Any]) -> Rows:
    """Return columns as lines of CSV. NaN and None become empty fields."""
    columns = [np.asarray(column) for column in table.values()]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("the columns of a table must be of one length")
    lines: list[str] = []
    for start in range(0, len(columns[0]) if columns else 0, _ROWS_AT_ONCE):
        formats, values = zip(*(_formatted(column[start : start + _ROWS_AT_ONCE]) for column in columns), strict=True)
        lines.append("".join(map((",".join(formats) + "\n").__mod__, zip(*values, strict=True))))
    return Rows(list(map(str, table)), "".join(lines))


def save_rows(draft: Path, tables: Iterable[Rows], rank: Callable[[str], int] | None = None) -> None:
    """Write tables one below the other, each with empty fields for the columns that it lacks. Iterates twice.

    `rank` sorts the columns. Where it ties, a column follows the one that it first came after.
    """
    columns: list[str] = []
    for table in tables:
        for before, name in pairwise([None, *table.columns] if table.columns != columns else ()):
            if name not in columns:
                columns.insert(0 if before is None else columns.index(before) + 1, str(name))
    if rank:
        columns.sort(key=rank)
    with draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        file.write(",".join(map(_field, columns)) + "\n")
        for table in tables:
            if table.columns == columns:
                file.write(table.lines)
                continue
            for row in csv.DictReader(io.StringIO(table.lines, newline=""), table.columns):
                file.write(",".join(_quoted(row.get(name, "")) for name in columns) + "\n")


def _formatted(column: np.ndarray) -> tuple[str, list[Any]]:
    values = column.tolist()
    if column.dtype.kind in "biu":
        return "%s", values
    if column.dtype.kind == "f":
        if np.isnan(column).any():
            return "%s", ["" if value != value else f"{value:.12g}" for value in values]
        return "%.12g", values
    if column.dtype.kind == "U":
        fields = {text: _field(text) for text in set(values)}
        return "%s", [fields[text] for text in values]
    return "%s", [_field(value) for value in values]


def _field(value: Any) -> str:
    if isinstance(value, str) and _FORMULA.match(value):
        value = f"'{value}"
    return "" if value is None or (isinstance(value, float) and value != value) else _quoted(str(value))


def _quoted(text: str) -> str:
    # Some spreadsheets also split at a semicolon or a tab.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
