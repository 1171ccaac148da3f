"""Tracks in the layout of the Cell Tracking Challenge. They may have been corrected, so none are replaced unasked."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tomato_seg.outputs.base import Flags, Output

if TYPE_CHECKING:
    from tomato_seg.outputs.frame import Frame
    from tomato_seg.tracking.ctc import Layout


class CellTrackingChallenge(Output):
    name = "ctc"
    help = "With --track: a new folder for the tracks, in the layout of the Cell Tracking Challenge."
    suffixes = ("",)
    needs = ("tracks",)
    is_folder = True
    _layout: Layout | None = None

    def add(self, frame: Frame) -> None:
        from tomato_seg.tracking.ctc import Layout

        self._layout = self._layout or Layout(self.draft(), len(self.job.picture.data))
        self._layout.add(frame.labels, frame.parents)

    def finish(self) -> None:
        if self._layout:
            self._layout.finish()

    @classmethod
    def check_place(cls, path: Path, given: Flags) -> None:
        from tomato_seg.tracking.ctc import check_place

        check_place(path, overwrite="overwrite" in given)
