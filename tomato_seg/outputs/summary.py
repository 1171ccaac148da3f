"""A row for each image with its count of segments, so that an empty image or a failed one does not go unseen."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tomato_seg.files.suffixes import TABLE_SUFFIXES
from tomato_seg.outputs.base import Flags, Job, Joint

if TYPE_CHECKING:
    from tomato_seg.outputs.frame import Frame


class Summary(Joint):
    name = "summary"
    help = "CSV with the count of segments in each image. Default: beside a table of several images."
    suffixes = TABLE_SUFFIXES

    def __init__(self, path: Path, job: Job) -> None:
        super().__init__(path, job)
        self._counts: list[int] = []

    def add(self, frame: Frame) -> None:
        self._counts.append(frame.count)

    def part(self) -> Any:
        names = {"file": self.job.path.as_posix(), **self.job.names}
        return _rows(names, self._counts, "", is_series=self.job.picture.is_series)

    @classmethod
    def failed_part(cls, names: Mapping[str, str], cause: str) -> Any:
        return _rows(names, [None], cause, is_series=False)

    @classmethod
    def save(cls, draft: Path, path: Path, parts: Iterable[Any], given: Flags) -> None:
        from tomato_seg.files.csv_output import save_rows

        save_rows(draft, parts)

    @classmethod
    def is_own(cls, path: Path, given: Flags) -> bool:
        from tomato_seg.outputs.own_table import TEXT, name_pattern

        names = name_pattern(given)
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            header = file.readline(1 << 12)
            if not (header.startswith("file,") and re.fullmatch(f"{names}(frame,)?segments,error\n", header)):
                return False
            row = rf"(?:{TEXT},){{{header.count(',') - 1}}}(?:\d+,|,{TEXT})\n"
            return bool(re.fullmatch(f"(?:{row})*+", file.read()))

    @classmethod
    def unasked(cls, given: Flags, shared: Mapping[str, Path]) -> str | None:
        return str(shared["table"].with_suffix(".summary.csv")) if "table" in shared else None


def _rows(names: Mapping[str, str], counts: list[Any], error: str, *, is_series: bool) -> Any:
    from tomato_seg.files.csv_output import as_rows

    table: dict[str, Any] = {name: [text] * len(counts) for name, text in names.items()}
    frames = {"frame": range(len(counts))} if is_series else {}
    return as_rows(table | frames | {"segments": counts, "error": [error] * len(counts)})
