"""The embedded plots: drag the threshold, or click a peak."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.utils.theme import get_theme
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from tomato_seg.image.measure.tile import Table
from tomato_seg.render.plots import MERGED, diagram_points, plot_counts, plot_diagram, plot_prominences

_REACH = 8  # Screen pixels within which a click hits a point.
_SLACK = 3  # Screen pixels that the mouse may slip during a click.
_MOST_DOTS = 2000  # Segments whose peaks are drawn in their own colours.
_FONT = 7


class _Segments(NamedTuple):
    """The labels on show, and the point of each segment's highest peak, smallest segment first."""

    image: np.ndarray
    labels: np.ndarray
    points: np.ndarray


class HierarchyPlot(QWidget):
    """Drawn in three passes: the hierarchy, the segments' coloured peaks, and the threshold with the mark.

    The picture is stored after each, so that a change redraws only its own pass and the later ones.
    """

    tau_dragged = Signal(float)
    peak_clicked = Signal(int)  # with the label of its segment; 0 if that was discarded

    def __init__(self) -> None:
        super().__init__()
        self.canvas = FigureCanvasQTAgg(Figure(figsize=(3.6, 3.0)))
        self.canvas.setMinimumSize(300, 280)
        self.canvas.setToolTip("Drag to move the threshold. Click a point of the diagram to select its segment.")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.canvas)
        self.canvas.mpl_connect("draw_event", self._on_draw)
        self.canvas.mpl_connect("resize_event", self._fit_margins)
        self.canvas.mpl_connect("button_press_event", self._on_press)
        self.canvas.mpl_connect("motion_notify_event", self._on_move)
        self.canvas.mpl_connect("button_release_event", self._on_release)
        self._pressed: Any = None
        self._is_dragging = False
        self.clear()

    def clear(self) -> None:
        self.canvas.figure.clear()
        self.diagram: Any = None  # the axes of the diagram
        self.levels: Any = None  # the axes of the histogram, or of the counts
        self.dots: Any = None
        self.mark: Any = None
        self._lines: list[Any] = []
        self._tau: float | None = None
        self._tree: Any = None
        self._theme = ""
        self._bare: Any = None  # the picture after the first pass
        self._background: Any = None  # and after the second
        self._points, self._never = np.zeros((0, 2)), 0.0
        self._segments: _Segments | None = None

    def show_tree(self, tree: Any, theme: str) -> None:
        if (tree, theme) == (self._tree, self._theme):
            return
        self.clear()
        self._tree, self._theme, figure = tree, theme, self.canvas.figure
        if tree.diagram is None:
            self.levels = figure.add_subplot(label="levels")
            self._lines = [plot_counts(self.levels, tree.levels)]
        else:
            self.diagram, self.levels = figure.subplots(2, height_ratios=(5, 2))
            self._lines = [plot_prominences(self.levels, tree.levels), plot_diagram(self.diagram, tree.diagram)]
            for dots in set(self.diagram.lines) - set(self._lines):
                dots.set_color(MERGED)  # Here, colour stands for a segment.
            self._points, self._never = diagram_points(tree.diagram)
            self.dots = self.diagram.scatter([], [], s=18, lw=0, animated=True)
            (self.mark,) = self.diagram.plot([], [], "o", ms=10, mew=1.5, mfc="none", animated=True, clip_on=False)
        for line in self._lines:
            line.set_animated(True)
        self._apply_theme(get_theme(theme))
        self._fit_margins()
        self.canvas.draw_idle()

    def show_segments(self, image: np.ndarray, table: Table, colormap: Any) -> None:
        """Give the peak of each segment of a label image, with this region table, the segment's colour."""
        if self.dots is None:
            return
        rows = np.argsort(table["area"])
        rows = rows[~np.isnan(table["prominence"][rows])]  # A stray piece has no peak.
        heights = self._tree.density[tuple(table[f"peak_{axis}"][rows] for axis in "zyx"[-image.ndim :])]
        points = np.stack([heights, np.maximum(heights - table["prominence"][rows], self._never)], axis=1)
        self._segments = _Segments(image, labels := table["label"][rows], points)
        self.dots.set(offsets=points[-_MOST_DOTS:], facecolor=colormap.map(labels[-_MOST_DOTS:]))
        if self._bare is not None:
            self.canvas.restore_region(self._bare)
            self._draw_from_peaks_on()
            self.canvas.update()

    def forget_segments(self) -> None:
        """The labels have new numbers. The colours and the mark stay until `show_segments`."""
        self._segments = None

    def move_threshold(self, tau: float | None) -> None:
        if tau == self._tau:
            return
        self._tau = tau
        level = tau if tau is not None and math.isfinite(tau) else math.nan
        for line in self._lines:
            if line.axes is self.diagram:
                line.set_ydata(line.get_xdata() - level)
            else:
                line.set_xdata([level, level])
        self._blit()

    def mark_segment(self, label: int) -> None:
        """Ring the highest peak of a segment."""
        if self._segments is not None:
            self.mark.set_data(*self._segments.points[self._segments.labels == label].T)
            self._blit()

    def _apply_theme(self, theme: Any) -> None:
        text, frame, ground = (color.as_hex() for color in (theme.text, theme.secondary, theme.background))
        self.canvas.figure.set_facecolor(ground)
        for axes in self.canvas.figure.axes:
            axes.set_facecolor(ground)
            axes.minorticks_off()
            axes.locator_params(axis="x", nbins=4)
            axes.tick_params(color=frame, labelcolor=text, labelsize=_FONT, length=2, pad=2)
            axes.spines[:].set_color(frame)
            axes.xaxis.labelpad = axes.yaxis.labelpad = 1
            axes.set_title("")
            for words in (axes.xaxis.label, axes.yaxis.label):
                words.set(color=text, fontsize=_FONT)
        if self.mark is not None:
            self.mark.set_color(text)

    def _fit_margins(self, _: Any = None) -> None:
        """Fixed margins, in inches: a layout engine would double the cost of a redraw."""
        width, height = np.maximum(self.canvas.figure.get_size_inches(), 1.5)
        margins = {"left": 0.55 / width, "right": 1 - 0.08 / width, "bottom": 0.33 / height, "top": 1 - 0.08 / height}
        self.canvas.figure.subplots_adjust(**margins, hspace=0.76 / (height - 0.79))
        self._bare = self._background = None

    def _on_draw(self, _: Any) -> None:
        self._bare = self.canvas.copy_from_bbox(self.canvas.figure.bbox)
        self._draw_from_peaks_on()

    def _draw_from_peaks_on(self) -> None:
        if self.dots is not None:
            self.canvas.figure.draw_artist(self.dots)
        self._background = self.canvas.copy_from_bbox(self.canvas.figure.bbox)
        self._draw_moving_parts()

    def _draw_moving_parts(self) -> None:
        for artist in filter(None, [*self._lines, self.mark]):
            self.canvas.figure.draw_artist(artist)

    def _blit(self) -> None:
        if self._background is not None:
            self.canvas.restore_region(self._background)
            self._draw_moving_parts()
            self.canvas.update()

    def _on_press(self, event: Any) -> None:
        if event.inaxes is not None and event.button == 1:
            self._pressed, self._is_dragging = (event.inaxes is self.diagram, event.x, event.y), False

    def _on_move(self, event: Any) -> None:
        if self._pressed is not None:
            self._is_dragging |= math.dist(self._pressed[1:], (event.x, event.y)) > _SLACK
            if self._is_dragging:
                self._drag_to(event)

    def _on_release(self, event: Any) -> None:
        if self._pressed is not None and not self._is_dragging:
            click = self._pick if self._pressed[0] else self._drag_to
            click(event)
        self._pressed = None

    def _drag_to(self, event: Any) -> None:
        in_diagram = self._pressed[0]
        if (axes := self.diagram if in_diagram else self.levels) is not None:
            x, y = axes.transData.inverted().transform((event.x, event.y))
            self.tau_dragged.emit(max(float(x - y if in_diagram else x), 0.0))

    def _pick(self, event: Any) -> None:
        """Where points crowd, a segment's own peak wins over those that it absorbed, and they over discarded ones."""
        if self._segments is None:
            return
        if len(own := self._near(self._segments.points, event)):
            self.peak_clicked.emit(int(self._segments.labels[own[0]]))
        elif len(rows := self._near(self._points, event)):
            labels = self._segments.image[tuple(self._tree.peaks[rows].T)]
            self.peak_clicked.emit(int(labels[np.argmax(labels > 0)]))

    def _near(self, points: np.ndarray, event: Any) -> np.ndarray:
        """Return which of the diagram's `points` a click hits, nearest first."""
        distances = np.hypot(*(self.diagram.transData.transform(points) - (event.x, event.y)).T)
        near = np.flatnonzero(distances <= _REACH * self.canvas.device_pixel_ratio)
        return near[np.argsort(distances[near])]
