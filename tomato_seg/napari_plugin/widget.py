"""The dock widget: lays out the controls, and connects them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_info
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from tomato_seg.files.suffixes import LABEL_SUFFIXES, TABLE_SUFFIXES
from tomato_seg.methods import METHODS
from tomato_seg.napari_plugin.cut_form import CutForm
from tomato_seg.napari_plugin.grow_form import GrowForm
from tomato_seg.napari_plugin.options_form import OptionsForm
from tomato_seg.napari_plugin.output import MERGE_KEY, SPLIT_KEY
from tomato_seg.napari_plugin.plot import HierarchyPlot
from tomato_seg.napari_plugin.runner import Runner, notifying
from tomato_seg.napari_plugin.segmentation import Cuts, Progress, Segmentation
from tomato_seg.napari_plugin.selection import Selection
from tomato_seg.napari_plugin.source_form import SourceForm
from tomato_seg.napari_plugin.status import describe
from tomato_seg.napari_plugin.workbench import Workbench

_TIPS = {
    "Split": f"Split the selected segment by one step. Or press {SPLIT_KEY}, or Shift-click a segment.",
    "Merge": f"Merge the selected segment by one step. Or press {MERGE_KEY}, or Ctrl-click a segment.",
    "Split by line": "Drag a line right across a segment, to split it there. Or drag with Alt held.",
    "Find similar": "Add a layer of the selected segment and the ten that are shaped most like it.",
    "Confidence": "Add a layer of how often each pixel keeps its segment under noise.",
    "Save labels": "Save the segments, or the cells if their layer is active, with the pixel size and position.",
    "Save CSV": "Save each segment's area, centroid, bounding box and means.",
    "Copy code": "Copy the Python call and the command line that reproduce this cut.",
}


class SegmentWidget(QScrollArea):
    """Segment once, then drag a slider."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self._building: Selection | None = None
        self.bench: Workbench | None = None
        self.jobs = Runner(self)

        self.source, self.options = SourceForm(napari_viewer), OptionsForm()
        self.sliders, self.plot = CutForm(), HierarchyPlot()
        self.segment, self.cancel, self.progress = QPushButton("Segment"), QPushButton("Cancel"), QProgressBar()
        self.status = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.buttons = {name: QPushButton(name, toolTip=tip) for name, tip in _TIPS.items()}
        self.any_size = QCheckBox("Any size", toolTip="Find similar ignores how large the segments are.")
        self.buttons["Split by line"].setCheckable(True)
        self.cells, self.results = GrowForm(), QWidget()
        self.diagram = QPushButton(checkable=True, checked=True, flat=True, toolTip="Show or hide the diagram.")
        self._lay_out()
        self._connect()
        self._on_busy(False)
        self._unfold_diagram(True)
        self.results.hide()

    @property
    def is_busy(self) -> bool:
        """Whether anything on show is still to be brought up to date."""
        return self.jobs.is_busy or (self.bench is not None and self.bench.is_busy)

    def sizeHint(self) -> QSize:
        return QSize(400, 700)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:  # This is how napari closes a widget.
            self._drop_results()
        super().changeEvent(event)

    def _lay_out(self) -> None:
        running, grid = QHBoxLayout(), QGridLayout()
        for control in (self.segment, self.progress, self.cancel):
            running.addWidget(control)
        for place, button in enumerate(self.buttons.values()):
            grid.addWidget(button, *divmod(place, 3))
        grid.addWidget(self.any_size, *divmod(len(self.buttons), 3))
        results = QVBoxLayout(self.results)
        results.setContentsMargins(0, 0, 0, 0)
        results.addWidget(self.sliders)
        results.addWidget(self.status)
        results.addLayout(grid)
        for part in (self.cells, self.diagram, self.plot):
            results.addWidget(part, stretch=int(part is self.plot))
        results.addStretch()

        self.setWidget(QWidget())
        self.setWidgetResizable(True)
        self.setMinimumWidth(370)
        column = QVBoxLayout(self.widget())
        column.addWidget(self.source)
        column.addWidget(self.options)
        column.addLayout(running)
        column.addWidget(self.results, stretch=1)
        column.addStretch()

    def _connect(self) -> None:
        self.segment.clicked.connect(self._segment)
        self.cancel.clicked.connect(self.jobs.cancel)
        self.jobs.busy_changed.connect(self._on_busy)
        self.jobs.progressed.connect(self._on_progress)
        self.sliders.changed.connect(self._cut)
        self.plot.tau_dragged.connect(self.sliders.set_tau)
        self.plot.peak_clicked.connect(self._on_peak)
        actions: dict[str, Callable[[Workbench], None]] = {
            "Split": Workbench.split,
            "Merge": Workbench.merge,
            "Confidence": Workbench.add_confidence,
            "Find similar": lambda bench: bench.find_similar(self.any_size.isChecked()),
            "Split by line": self._arm_line,
            "Save labels": partial(self._save, Workbench.save_labels, "labels", LABEL_SUFFIXES),
            "Save CSV": partial(self._save, Workbench.save_table, "table of segments", TABLE_SUFFIXES),
            "Copy code": Workbench.copy_script,
        }
        for name, action in actions.items():
            self.buttons[name].clicked.connect(partial(self._act, action))
        self.cells.grow.clicked.connect(partial(self._act, self._grow_cells))
        self.diagram.toggled.connect(self._unfold_diagram)
        events = self._viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered, events.renamed):
            event.connect(self._on_layers)
        self._viewer.events.theme.connect(self._draw_plot)

    def _act(self, action: Callable[[Workbench], None], *_: Any) -> None:
        if self.bench is not None:
            with notifying():
                action(self.bench)

    def _segment(self) -> None:
        with notifying():
            selection, options = self.source.selection(), self.options.options() | self.source.options()
            read, cut = selection.reader(), self.sliders.options() if self._sliders_apply(selection, options) else {}
            readers = selection.measured_readers()

            def build(progress: Progress) -> tuple[Segmentation, Cuts]:
                measured = {name: reader() for name, reader in readers.items()}
                segmentation = replace(Segmentation.build(read(), options, progress), measured=measured)
                return segmentation, segmentation.cut(cut, lambda _: progress(1.0))

            self.jobs.submit(build, lambda built: self._on_built(selection, *built))
            self._building = selection

    def _sliders_apply(self, selection: Selection, options: dict[str, Any]) -> bool:
        """Return whether `tau` and the sizes mean the same in the next build as in the last."""
        if self.bench is None:
            return False
        last, used = self.bench.selection, self.bench.segmentation.options
        is_same_image = (last.layers[0], last.axes, last.level) == (
            selection.layers[0],
            selection.axes,
            selection.level,
        )
        return is_same_image and all(
            used.get(name) == options.get(name) for name in ("method", "log_density", "height", "foreground")
        )

    def _on_built(self, selection: Selection, segmentation: Segmentation, cuts: Cuts) -> None:
        if self.bench is None or not self.bench.output.fits(selection):
            self._drop_results()
            self.bench = Workbench(self._viewer, selection, self.jobs, self)
            self.bench.changed.connect(self._on_changed)
            self.bench.settled.connect(self._draw_plot)
            self.bench.selected.connect(self._mark_selected)
            self.bench.output.line_drawn.connect(self._disarm_line)
        self.sliders.reset(segmentation.trees, cuts.options)
        self.cells.setVisible(METHODS[segmentation.trees[0].method].has_background)
        self.cells.offer(self._viewer.layers, selection)
        self.results.show()
        self.bench.start(selection, segmentation, cuts)
        self._draw_plot()

    def _cut(self) -> None:
        if self.bench is not None:
            self.bench.cut(self.sliders.options())
            self._move_threshold()

    def _on_changed(self) -> None:
        assert self.bench is not None
        cuts, frame = self.bench.cuts, self.bench.frame
        self.sliders.show_outcome(cuts.taus[frame], len(cuts.ranks[frame]), cuts.min_size)
        self.plot.forget_segments()
        self._move_threshold()
        self.status.setText(describe(self.bench))

    def _move_threshold(self) -> None:
        """The line goes with the slider, which may be ahead of the cut."""
        assert self.bench is not None
        self.plot.move_threshold(self.sliders.options().get("tau", self.bench.cuts.taus[self.bench.frame]))

    def _draw_plot(self) -> None:
        if (bench := self.bench) is None:
            return
        tree, output, frame = bench.segmentation.trees[bench.frame], bench.output, bench.frame
        if tree.method == self.options.method.currentData():
            self.options.show_used(tree.parameters)
        self.plot.show_tree(tree, self._viewer.theme)
        self._move_threshold()
        if output.is_shown and bench.measures is not None:
            with notifying():
                self.plot.show_segments(output.frames[frame], bench.measures.rows(frame), output.layer.colormap)
            self._mark_selected()

    def _mark_selected(self) -> None:
        assert self.bench is not None
        self.plot.mark_segment(self.bench.label)
        self.status.setText(describe(self.bench))

    def _on_peak(self, label: int) -> None:
        if not label:
            show_info("That peak's cluster is under the minimum size.")
        elif self.bench is not None:
            self.bench.select(label)

    def _unfold_diagram(self, is_open: bool) -> None:
        self.diagram.setText("Diagram ▾" if is_open else "Diagram ▸")
        self.plot.setVisible(is_open)

    def _arm_line(self, bench: Workbench) -> None:
        bench.output.is_drawing = self.buttons["Split by line"].isChecked()
        if bench.output.is_drawing and bench.output.is_shown:
            self._viewer.layers.selection.active, bench.output.layer.mode = bench.output.layer, "pan_zoom"

    def _disarm_line(self, *_: Any) -> None:
        self.buttons["Split by line"].setChecked(False)
        self._act(self._arm_line)

    def _grow_cells(self, bench: Workbench) -> None:
        bench.grow_cells(self.cells.reader(bench.selection), **self.cells.options())

    def _save(self, save: Callable[[Workbench, str], None], what: str, suffixes: Sequence[str], _: Workbench) -> None:
        # The dialog adds the suffix itself, so that it asks before it replaces the file that is really written.
        dialog = QFileDialog(self, f"Save the {what}", str(Path.cwd()), " ".join(f"*{suffix}" for suffix in suffixes))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffixes[0])
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.fileSelected.connect(lambda path: self._act(lambda bench: save(bench, path)))
        dialog.open()

    def _on_busy(self, is_busy: bool) -> None:
        self.segment.setVisible(not is_busy)
        self.progress.setVisible(is_busy)
        self.cancel.setVisible(is_busy)
        self.cells.grow.setEnabled(not is_busy)
        for name in ("Confidence", "Find similar", "Save labels", "Save CSV", "Copy code"):
            self.buttons[name].setEnabled(not is_busy)
        if not is_busy:
            self._building = None
            self.progress.reset()

    def _on_progress(self, share: float) -> None:
        self.progress.setValue(round(100 * share))

    def _on_layers(self) -> None:
        self.source.refresh()
        if self._building is not None and self._has_gone(self._building):
            self.jobs.cancel()
        if self.bench is not None and self._has_gone(self.bench.selection):
            self._drop_results(keep_jobs=self._building is not None)
        if self.bench is not None and self.bench.output.layer is not None:
            self.status.setText(describe(self.bench))
            self.cells.offer(self._viewer.layers, self.bench.selection)

    def _has_gone(self, selection: Selection) -> bool:
        return any(layer not in self._viewer.layers for layer in selection.layers)

    def _drop_results(self, *, keep_jobs: bool = False) -> None:
        if self.bench is not None:
            self.bench.close()
            self.bench = None
        if not keep_jobs:
            self.jobs.cancel()
        self._disarm_line()
        self.cells.stain.offer([None])
        self.plot.clear()
        self.options.show_used({})
        self.results.hide()
