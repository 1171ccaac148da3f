"""Splits and merges: worked out on a thread, made in the order asked, and noted for the copied script."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QObject, Signal

from tomato_seg.napari_plugin.output import LiveLayer
from tomato_seg.napari_plugin.runner import Runner, notifying
from tomato_seg.napari_plugin.script import Edit
from tomato_seg.napari_plugin.segmentation import Cuts, Progress, checksum


class PendingEdit(NamedTuple):
    """An edit that is still to be made."""

    function: Callable[..., np.ndarray]
    tree: Any
    frame: int
    pixel: int  # Names the segment, whose label an earlier edit may yet change.
    options: dict[str, Any]


class _Outcome(NamedTuple):
    before: int  # the checksum of the frame
    edited: int  # the segment's label
    indices: tuple[np.ndarray, ...]  # in the layer, of the pixels that change
    label: int  # which they all get


class Editor(QObject):
    """Edits the cut that a `LiveLayer` shows."""

    made = Signal()

    def __init__(self, output: LiveLayer, parent: QObject) -> None:
        super().__init__(parent)
        self._output, self._runner = output, Runner(self)
        self._pending: deque[PendingEdit] = deque()
        self._recipes: dict[int, tuple[Edit, ...]] = {}  # by the checksum of their outcome, which survives an undo
        self._is_tracked = False
        self._runner.busy_changed.connect(self._go_on)

    @property
    def is_busy(self) -> bool:
        return self._runner.is_busy

    def ask(self, asked: PendingEdit) -> None:
        self._pending.append(asked)
        self._go_on()

    def start(self, cuts: Cuts) -> None:
        """Forget the edits of the former cut, made or not."""
        self.cancel()
        self._recipes, self._is_tracked = {cuts.checksum: ()}, cuts.parents is not None

    def cancel(self) -> None:
        self._pending.clear()
        self._runner.cancel()

    def recipe(self) -> tuple[Edit, ...] | None:
        """Return the splits and merges that lead from the cut to the layer, or None if the brush had a part."""
        return self._recipes.get(checksum(self._output.frames))

    def _go_on(self) -> None:
        while self._pending and not self.is_busy:
            asked = self._pending.popleft()
            with notifying():
                work = partial(self._work_out, asked, self._output.frames[asked.frame])
                self._runner.submit(work, partial(self._make, asked))

    def _work_out(self, asked: PendingEdit, labels: np.ndarray, _: Progress) -> _Outcome:
        before = labels.copy()
        label = int(before.flat[asked.pixel])
        after = asked.function(asked.tree, before, label, **asked.options)
        changed = after != before
        indices = self._output.placement.indices(asked.frame, changed)
        return _Outcome(checksum(before), label, indices, int(after.flat[changed.argmax()]))

    def _make(self, asked: PendingEdit, outcome: _Outcome) -> None:
        if checksum(self._output.frames[asked.frame]) != outcome.before:  # A stroke or an undo came between.
            self._pending.appendleft(asked)
            return
        earlier, label, frames = self.recipe(), outcome.label, self._output.frames
        if self._is_tracked and frames[asked.frame].max() < label <= frames.max():  # A later track has that id.
            earlier, label = None, int(frames.max()) + 1
        self._output.paint(outcome.indices, label)
        if earlier is not None:
            edit = Edit(asked.function.__name__, asked.frame, outcome.edited, asked.options)
            self._recipes[checksum(self._output.frames)] = (*earlier, edit)
        self.made.emit()
