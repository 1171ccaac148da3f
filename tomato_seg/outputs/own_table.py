"""Telling a table of ours from one that somebody has worked on. CSV has no room for a mark, so its layout must do."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from tomato_seg.outputs.base import KEEPING_IDS, Flags
from tomato_seg.outputs.columns import header_pattern

TEXT = r'(?:"(?:[^"]|"")*+"|[^,"\r\n]*+)'
_NUMBERS = re.compile(r"(?:[-+.,0-9e]++|inf|True|False)*+")


def name_pattern(given: Flags) -> str:
    """Return a regular expression for the columns that name the image, each before a comma."""
    fields = given["pattern"].fields if "pattern" in given else ()
    return "".join(f"(?:{re.escape(name)},)?" for name in ("file", *fields, "scene"))


def is_column(name: str) -> bool:
    """Return whether our tables may have a column of this name."""
    return name in ("file", "scene", "frame", "label", "segments", "error") or column_rank(name) >= 0


def column_rank(name: str) -> int:
    """Return a column's place in the order of our tables; -1 for those up to `label`."""
    known = enumerate(re.findall(r",(\w+)", header_pattern("")))  # Those of a channel end in an underscore.
    return next((at for at, own in known if name == own or (own.endswith("_") and name.startswith(own))), -1)


def read_header(path: Path) -> list[str]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return file.readline(1 << 20).removesuffix("\n").split(",")


def is_own_table(path: Path, given: Flags) -> bool:
    """Return whether a file has our columns in our order, our way of writing numbers, and all of its rows."""
    columns, channel = read_header(path), r"[^,\r]+" if "channel_names" in given else r"\d+"
    if not re.fullmatch(f"{name_pattern(given)}(frame,)?label{header_pattern(channel)}", ",".join(columns)):
        return False
    first = columns.index("label")
    measures, may_skip = columns[first + 1 :], not given.keys().isdisjoint(KEEPING_IDS)
    row = re.compile(rf"((?:{TEXT},){{{first}}})(\d+),(.*)\n")
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        file.readline()
        image, label = "", 0
        for match in map(row.fullmatch, _rows(file)):
            if not match or not _are_ours(match[3].split(","), measures):
                return False
            step = int(match[2]) - (label if match[1] == image else 0)  # Each image and time point counts anew.
            if step < 1 or (step > 1 and not may_skip):
                return False
            image, label = match[1], int(match[2])
    return True


def _rows(lines: Iterable[str]) -> Iterator[str]:
    """Join the lines of a row whose quoted text, such as a file's name, holds a line break."""
    parts, quotes = [], 0
    for line in lines:
        parts.append(line)
        if (quotes := quotes + line.count('"')) % 2 == 0:
            yield "".join(parts)
            parts.clear()
    yield from parts


def had_rows_deleted(old: Path, new: Path) -> bool:
    """Return whether an image has the same segments in both tables, but for some that `old` leaves out.

    Where ids may have gaps, only the new table can tell. Segments that were added after the last do not count.
    """
    before = dict(_segments(old))
    return any(
        image in before and before[image] < now and min(now - before[image]) < max(before[image])
        for image, now in _segments(new)
    )


def _segments(path: Path) -> Iterator[tuple[tuple[str, ...], set[tuple[int, ...]]]]:
    """Yield what names each image of a table, and the time point, label and area of its segments."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.reader(file)
        columns = next(rows)
        places = [columns.index(name) for name in ("frame", "label", "area") if name in columns]
        for image, own in groupby(rows, lambda row: tuple(row[: places[0]])):
            yield image, {tuple(int(row[place] or 0) for place in places) for row in own}


def _are_ours(cells: list[str], columns: list[str]) -> bool:
    if len(cells) != len(columns):
        return False
    if "unit" in columns:
        del cells[columns.index("unit")]
    text = ",".join(cells) + ","
    return bool(_NUMBERS.fullmatch(text)) and ".0," not in text  # Other programs write 30.0 for our 30.
