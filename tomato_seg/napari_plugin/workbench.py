"""What can be done with a built hierarchy: cut it, edit the cut, measure it, and take it elsewhere."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np
from napari.layers import Image, Labels
from napari.utils.colormaps import CyclicLabelColormap
from napari.utils.notifications import show_info
from qtpy.QtCore import QObject, QSignalBlocker, QTimer, Signal
from qtpy.QtWidgets import QApplication

from tomato_seg.cells.growing import grow
from tomato_seg.files.picture import Picture
from tomato_seg.files.write import write_labels, write_table
from tomato_seg.image.editing import line_pixels, merge_segment, split_segment
from tomato_seg.methods import METHODS
from tomato_seg.napari_plugin.editor import Editor, PendingEdit
from tomato_seg.napari_plugin.output import LiveLayer
from tomato_seg.napari_plugin.runner import Runner, notifying
from tomato_seg.napari_plugin.script import Origin, reproduction
from tomato_seg.napari_plugin.segmentation import Cuts, Measures, Segmentation
from tomato_seg.napari_plugin.selection import Selection
from tomato_seg.napari_plugin.tracks import TracksLayer

SETTLE_MS = 250  # The table and the plot's colours wait until the labels have been still for this long.


class Workbench(QObject):
    """One selection of pixels, its newest hierarchies, and the layer that shows them."""

    changed = Signal()  # There is a new cut, or another frame is on show.
    settled = Signal()  # `measures` is up to date.
    selected = Signal()

    def __init__(self, viewer: Any, selection: Selection, jobs: Runner, parent: QObject) -> None:
        super().__init__(parent)
        self.segmentation: Segmentation
        self.cuts: Cuts
        self.measures: Measures | None = None
        self.selection, self.output = selection, LiveLayer(viewer, selection, self)
        self.frame = self.output.placement.frame_shown(viewer)
        self._viewer, self._jobs = viewer, jobs
        self._cutter, self._measurer, self._editor = Runner(self), Runner(self), Editor(self.output, self)
        self.anchor: int | None = None  # a pixel of the selected segment
        self._has_outlines = False  # Objects on a ground are outlined, so that they stay in sight.
        self._covers: list[Any] = []  # layers that were made from the labels, and lie over them
        self._added: WeakSet[Any] = WeakSet()  # those, and the ones that were hidden since
        self._tracks = TracksLayer(viewer)
        self._settling = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._settling.timeout.connect(self._measure)
        self._editor.made.connect(self._on_edit)
        self.output.touched.connect(self._settling.start)
        self.output.selected.connect(self._on_selected)
        self.output.split_asked.connect(self.split)
        self.output.merge_asked.connect(self.merge)
        self.output.line_drawn.connect(self._split_along)
        viewer.dims.events.point.connect(self._on_dims)

    @property
    def is_busy(self) -> bool:
        return any(part.is_busy for part in (self._cutter, self._measurer, self._editor)) or self._settling.isActive()

    @property
    def label(self) -> int:
        """The selected segment."""
        return int(self.output.layer.selected_label)

    def start(self, selection: Selection, segmentation: Segmentation, cuts: Cuts) -> None:
        """Take on new hierarchies of the same pixels."""
        self._cutter.cancel()
        self.selection, self.segmentation = selection, segmentation
        self._show(cuts)
        if (has_outlines := METHODS[segmentation.trees[0].method].has_background) != self._has_outlines:
            self._has_outlines, self.output.layer.contour = has_outlines, int(has_outlines)
        if self.anchor is None and len(cuts.ranks[self.frame]):
            ranks = cuts.ranks[self.frame]
            self.select(int(ranks.argmin() if cuts.parents is None else ranks[0]) + 1)

    def cut(self, options: dict[str, Any]) -> None:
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
        self._jobs.submit(work, lambda frames: self._cover(Image, frames, "confidence", **look))

    def find_similar(self, scale_free: bool) -> None:
        frames, label = self.output.frames.copy(), self._chosen()

        def add(found: tuple[np.ndarray, Any]) -> None:
            self._cover(Labels, found[0], f"like segment {label}", features=found[1], opacity=1.0)
            self.output.layer.visible = False  # Its colours would drown the few matches.

        self._jobs.submit(partial(self.segmentation.similar, frames, self.frame, label, scale_free), add)

    def grow_cells(self, read_stain: Callable[[], Picture] | None, **options: Any) -> None:
        nuclei, picture = self.segmentation.as_image(self.output.frames.copy()), self.segmentation.picture

        def work(_: Any) -> np.ndarray:
            if read_stain is not None:
                return grow(nuclei, read_stain(), **options)
            frames = zip(picture.frames(), nuclei if picture.is_series else [nuclei], strict=True)
            return np.stack([grow(own, mask=one.mask, spacing=one.spacing, **options) for one, own in frames])

        def add(cells: np.ndarray) -> None:
            colors = CyclicLabelColormap(colors=self.output.layer.colormap.colors.copy())
            self._cover(Labels, cells.reshape(self.cuts.frames.shape), "cells", colormap=colors, opacity=0.35)

        self._jobs.submit(work, add)

    def save_labels(self, path: str) -> None:
        """Save the cells if their layer is the active one, and else the segments."""
        active, frames = self._viewer.layers.selection.active, self.output.frames
        is_cover = isinstance(active, Labels) and active in self._added
        labels = self.segmentation.as_image(self.output.placement.gather(active.data) if is_cover else frames).copy()
        name, like = (active if is_cover else self.output.layer).name, self.segmentation.picture
        self._jobs.submit(
            lambda _: write_labels(path, labels, like=like, overwrite=True), lambda _: show_info(f"Saved {name}.")
        )

    def save_table(self, path: str) -> None:
        segmentation, frames, parents = self.segmentation, self.output.frames.copy(), self.cuts.parents
        self._jobs.submit(
            lambda _: write_table(path, segmentation.table(frames, parents)), lambda _: show_info("Saved the table.")
        )

    def copy_script(self) -> None:
        def copy(text: str) -> None:
            QApplication.clipboard().setText(text)
            show_info("Copied the Python call and the command line.")

        edits = self._editor.recipe() if self.output.is_shown else ()
        facts = (self.segmentation, Origin.of(self.selection, self._viewer.layers), self.cuts.options, edits)
        self._jobs.submit(lambda _: reproduction(*facts), copy)

    def close(self) -> None:
        """Stop all work, and leave the layers as they are."""
        for part in (self._cutter, self._measurer, self._editor):
            part.cancel()
        self._settling.stop()
        self._viewer.dims.events.point.disconnect(self._on_dims)
        self.output.close()
        self.deleteLater()

    def _show(self, cuts: Cuts) -> None:
        self._measurer.cancel()
        self._editor.start(cuts)
        self.cuts, self.measures = cuts, None
        self.output.show(cuts, self.frame)
        self._uncover()
        self._follow_anchor()
        self.changed.emit()
        self._settling.start()

    def _follow_anchor(self) -> None:
        """Keep the selection on its segment, whatever number that has now."""
        if self.anchor is not None:
            with QSignalBlocker(self.output):
                self.output.layer.selected_label = int(self.output.frames[self.frame].flat[self.anchor])

    def _chosen(self) -> int:
        if not self.label:
            raise ValueError("no segment is selected; click one")
        return self.label

    def _edit(self, function: Callable[..., np.ndarray], **options: Any) -> None:
        with notifying():
            if (pixel := self._find_anchor()) is None:
                raise ValueError(f"there is no segment {self._chosen()}; click one")
            self.anchor = pixel
            self._editor.ask(PendingEdit(function, self.segmentation.trees[self.frame], self.frame, pixel, options))

    def _split_along(self, line: list[tuple[int, int]]) -> None:
        """Split the segment that holds most of a drawn line."""
        with notifying():
            labels = self.output.frames[self.frame]
            plane = labels if labels.ndim == 2 else labels[self.output.placement.slice_shown(self._viewer)]
            crossed = plane[line_pixels(line, plane.shape) & (plane > 0)]
            if not len(crossed):
                raise ValueError("the line crosses no segment; drag across one, in a 2-D view of Y and X")
            self.select(int(np.bincount(crossed).argmax()))
            self._edit(split_segment, min_size=self.cuts.min_size, line=line)

    def _on_edit(self) -> None:
        self._uncover()
        self._follow_anchor()

    def _cover(self, kind: Any, frames: np.ndarray, name: str, **look: Any) -> None:
        self._hide_covers()
        placement, name = self.output.placement, f"{self.selection.layers[0].name} {name}"
        self._covers.append(kind(placement.spread(frames), name=name, **look, **placement.transforms()))
        self._added.add(self._covers[-1])
        self._viewer.add_layer(self._covers[-1])

    def _hide_covers(self) -> None:
        while self._covers:
            self._covers.pop().visible = False

    def _uncover(self) -> None:
        """Bring the labels back into sight, now that they have changed."""
        if self._viewer.layers.selection.active in self._covers:
            self._viewer.layers.selection.active = self.output.layer
        self._hide_covers()
        if not self.output.layer.visible:
            self.output.layer.visible = True

    def _measure(self) -> None:
        if self.output.is_shown and not self._cutter.is_busy:
            with notifying():
                work = partial(self.segmentation.measure, self.output.frames, self.cuts.parents, self.measures)
                self._measurer.submit(work, self._on_measured)

    def _on_measured(self, measures: Measures) -> None:
        if measures is not self.measures:
            self.measures = measures
            self.output.show_table(measures.table, self.frame)
            self._tracks.show(measures.table, self.output)
        self.settled.emit()

    def _find_anchor(self) -> int | None:
        return self.segmentation.lineages[self.frame].anchor(self.output.frames[self.frame], self.label)

    def _on_selected(self) -> None:
        with notifying():
            self.anchor = self._find_anchor()
            self.selected.emit()

    def _on_dims(self) -> None:
        if (frame := self.output.placement.frame_shown(self._viewer)) != self.frame:
            self.frame = frame
            if self.output.is_shown:
                self.output.show_frame(frame)
                if self.cuts.parents is not None:  # The selection stays on its track.
                    self.anchor = self._find_anchor()
                elif self.output.layer.mode == "pan_zoom":  # Else the label is the brush's.
                    self._follow_anchor()
            self.changed.emit()
            self._settling.start()
