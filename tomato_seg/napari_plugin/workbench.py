"""What can be done with a built hierarchy: cut it, edit the cut, measure it, and take it elsewhere."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from napari.utils.notifications import show_info
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QApplication

from tomato_seg.files.write import write_table
from tomato_seg.image.editing import merge_segment, split_segment
from tomato_seg.napari_plugin.output import LiveLayer, segment_colormap
from tomato_seg.napari_plugin.runner import Runner, notifying
from tomato_seg.napari_plugin.script import Edit, Origin, reproduction
from tomato_seg.napari_plugin.segmentation import Cuts, Segmentation
from tomato_seg.napari_plugin.selection import Selection

SETTLE_MS = 250  # The table and the full plot wait until the labels have been still for this long.
_PLACING = ("scale", "translate", "rotate", "shear", "affine")


class Workbench(QObject):
    """One selection of pixels, its newest hierarchies, and the layer that shows them."""

    changed = Signal()  # There is a new cut, or another frame is on show.
    settled = Signal()
    selected = Signal()

    def __init__(self, viewer: Any, selection: Selection, jobs: Runner, parent: QObject) -> None:
        super().__init__(parent)
        self.segmentation: Segmentation
        self.cuts: Cuts
        self.selection, self.output = selection, LiveLayer(viewer, selection, self)
        self.frame = self.output.placement.frame_shown(viewer)
        self._viewer, self._jobs = viewer, jobs
        self._cutter, self._measurer = Runner(self), Runner(self)
        self._anchor: int | None = None  # a pixel of the selected segment
        self._recipes: dict[int, tuple[Edit, ...]] = {}  # by the checksum of their outcome, which survives an undo
        self._measured: int | None = None
        self._settling = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._settling.timeout.connect(self._on_settled)
        self.output.edited.connect(self._settling.start)
        self.output.selected.connect(self._on_selected)
        self.output.split_asked.connect(self.split)
        self.output.merge_asked.connect(self.merge)
        viewer.dims.events.point.connect(self._on_dims)
        for name in _PLACING:
            getattr(selection.layers[0].events, name).connect(self._on_source_moved)

    @property
    def is_busy(self) -> bool:
        return self._cutter.is_busy or self._measurer.is_busy or self._settling.isActive()

    @property
    def label(self) -> int:
        """The selected segment."""
        return int(self.output.layer.selected_label)

    def start(self, selection: Selection, segmentation: Segmentation, cuts: Cuts) -> None:
        """Take on new hierarchies of the same pixels."""
        self._cutter.cancel()
        self.selection, self.segmentation = selection, segmentation
        self._show(cuts)
        if self._anchor is None and len(cuts.ranks[self.frame]):
            self.select(int(cuts.ranks[self.frame].argmin()) + 1)
        self._settling.stop()
        self._on_settled()

    def cut(self, options: dict[str, Any]) -> None:
        self._settling.stop()
        self._cutter.submit(partial(self.segmentation.cut, options), self._show)

    def select(self, label: int) -> None:
        if self.output.is_shown:
            self.output.layer.selected_label = label
            self._on_selected()

    def split(self) -> None:
        self._edit(split_segment, min_size=self.cuts.min_size)

    def merge(self) -> None:
        self._edit(merge_segment)

    def add_confidence(self) -> None:
        look = {"colormap": "magma", "contrast_limits": (0, 1), "rgb": False}
        work = partial(self.segmentation.confidence, self.cuts.options)
        self._jobs.submit(work, lambda frames: self._add(Image, frames, "confidence", **look))

    def find_similar(self, scale_free: bool) -> None:
        frames, label = self.output.frames.copy(), self._chosen()

        def add(found: tuple[np.ndarray, Any]) -> None:
            self._add(Labels, found[0], f"like segment {label}", features=found[1], opacity=1.0)
            self.output.layer.visible = False  # Its colours would drown the few matches.

        self._jobs.submit(partial(self.segmentation.similar, frames, self.frame, label, scale_free), add)

    def save_table(self, path: str) -> None:
        segmentation, frames = self.segmentation, self.output.frames.copy()
        self._jobs.submit(
            lambda _: write_table(path, segmentation.table(frames)), lambda _: show_info("Saved the table.")
        )

    def copy_script(self) -> None:
        def copy(text: str) -> None:
            QApplication.clipboard().setText(text)
            show_info("Copied the Python call and the command line.")

        edits = self._edits_behind(self.output.frames) if self.output.is_shown else ()
        facts = (self.segmentation, Origin.of(self.selection), self.cuts.options, edits)
        self._jobs.submit(lambda _: reproduction(*facts), copy)

    def close(self) -> None:
        """Stop all work, and leave the layers as they are."""
        for runner in (self._cutter, self._measurer):
            runner.cancel()
        self._settling.stop()
        self._viewer.dims.events.point.disconnect(self._on_dims)
        self.selection.layers[0].events.disconnect(self)
        self.output.release()
        self.deleteLater()

    def _show(self, cuts: Cuts) -> None:
        self._measurer.cancel()
        self.cuts, self._recipes, self._measured = cuts, {}, None
        self.output.show(cuts, self.frame)
        self._follow_anchor(cuts.frames[self.frame])
        self.changed.emit()
        self._settling.start()

    def _follow_anchor(self, labels: np.ndarray) -> None:
        """Keep the selection on its segment, whatever number that has now."""
        if (anchor := self._anchor) is not None and not self.output.is_painted:  # It may be the brush's label.
            self.output.selected.disconnect(self._on_selected)
            self.output.layer.selected_label = int(labels.flat[anchor])
            self.output.selected.connect(self._on_selected)

    def _chosen(self) -> int:
        if not self.label:
            raise ValueError("no segment is selected; click one")
        return self.label

    def _edit(self, function: Callable[..., np.ndarray], **options: Any) -> None:
        with notifying():
            frames, label = self.output.frames, self._chosen()
            labels, earlier = frames[self.frame], self._edits_behind(frames)
            edited = function(self.segmentation.trees[self.frame], labels, label, **options)
            changed, pixel = edited != labels, self.segmentation.lineages[self.frame].anchor(labels, label)
            self._cutter.cancel()
            self.output.paint(self.frame, changed, int(edited[changed][0]))
            if earlier is not None:
                edit = Edit(function.__name__, self.frame, label, options)
                self._recipes[_checksum(self.output.frames)] = (*earlier, edit)
            self.select(int(edited.flat[pixel]))

    def _edits_behind(self, frames: np.ndarray) -> tuple[Edit, ...] | None:
        """Return the splits and merges that lead from the cut to `frames`, or None if the brush had a part."""
        return () if np.array_equal(frames, self.cuts.frames) else self._recipes.get(_checksum(frames))

    def _add(self, kind: Any, frames: np.ndarray, name: str, **look: Any) -> None:
        placement, name = self.output.placement, f"{self.selection.layers[0].name} {name}"
        self._viewer.add_layer(kind(placement.spread(frames), name=name, **look, **placement.transforms()))

    def _on_settled(self) -> None:
        if self._cutter.is_busy:
            return
        with notifying():
            if self.output.is_shown and (checksum := _checksum(frames := self.output.frames)) != self._measured:
                segmentation, snapshot, self._measured = self.segmentation, frames.copy(), checksum
                self._measurer.submit(
                    lambda _: segmentation.table(snapshot), lambda table: self.output.show_table(table, self.frame)
                )
            self.settled.emit()

    def _on_selected(self) -> None:
        with notifying():
            labels = self.output.frames[self.frame]
            pixel = self.segmentation.lineages[self.frame].anchor(labels, self.label)
            self._anchor = pixel if self.label and labels.flat[pixel] == self.label else None
            self.selected.emit()

    def _on_dims(self) -> None:
        if (frame := self.output.placement.frame_shown(self._viewer)) != self.frame:
            self.frame = frame
            self.output.show_frame(frame)
            if self.output.is_shown:
                self._follow_anchor(self.output.frames[frame])
            self.changed.emit()
            self._settling.start()

    def _on_source_moved(self) -> None:
        self.output.follow_source()

    def shown_labels(self) -> tuple[np.ndarray, Any]:
        """Return the labels of the frame on show, and their colormap."""
        if self.output.is_shown:
            return self.output.frames[self.frame], self.output.layer.colormap
        return self.cuts.frames[self.frame], segment_colormap(self.cuts.ranks[self.frame])


def _checksum(frames: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(frames).data)
