"""The Labels layer that follows the sliders."""

from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import CyclicLabelColormap
from napari.utils.notifications import show_info
from qtpy.QtCore import QObject, QSignalBlocker, Signal

from tomato_seg.image.measure.tile import Table
from tomato_seg.napari_plugin.line import draw_line
from tomato_seg.napari_plugin.placement import Placement
from tomato_seg.napari_plugin.segmentation import Cuts, checksum
from tomato_seg.napari_plugin.selection import Selection
from tomato_seg.render.palette import palette

SPLIT_KEY, MERGE_KEY = "S", "J"
_SPARE_COLORS = 256  # For the labels that splits and the brush add.
_MOST_COLORS = 65_535  # napari's limit; beyond it, colours repeat by label.
_CLICK_SLACK = 4  # Screen pixels that the mouse may slip during a click.
_PLACING = ("scale", "translate", "rotate", "shear", "affine", "units")
_LOOKS = ("opacity", "blending", "contour", "rendering")


def _segment_colormap(cuts: Cuts, frame: int) -> CyclicLabelColormap:
    """Colour each label by its rank. The palette's first colours differ the most, and go to the largest segments."""
    colors, ranks = palette().colors / 255, cuts.ranks[frame]
    if cuts.parents is None:
        entries = np.arange(-1, max(map(len, cuts.ranks)) + _SPARE_COLORS)  # As many in each frame.
        entries[1 : len(ranks) + 1] = ranks
    else:  # A track's colour follows its id.
        entries = np.arange(-1, len(cuts.parents) + _SPARE_COLORS)
    entries = entries[:_MOST_COLORS]
    rgba = np.ones((len(entries), 4), np.float32)
    rgba[:, :3], rgba[0] = colors[entries % len(colors)], 0
    return CyclicLabelColormap(colors=rgba)


def paint(layer: Any, indices: tuple[np.ndarray, ...], label: int) -> None:
    """Change pixels as a brush would, so that napari's undo takes it back."""
    try:
        layer.data_setitem(indices, label)
    except IndexError:  # napari has written them, and then failed to patch a slice that is empty or out of date.
        layer.refresh()


class LiveLayer(QObject):
    """Shows each cut in one layer. A layer that was changed by hand is left as it is, and a new one takes over."""

    touched = Signal()  # The labels may have changed.
    selected = Signal()
    split_asked = Signal()
    merge_asked = Signal()
    line_drawn = Signal(list)  # the rows and columns of its corners

    def __init__(self, viewer: Any, selection: Selection, parent: QObject) -> None:
        super().__init__(parent)
        self.selection, self.placement = selection, Placement(selection)
        self.layer: Any = None
        self.is_drawing = False  # whether a drag draws a line, instead of panning
        self._viewer = viewer
        self._cuts: Cuts | None = None
        self._data: np.ndarray | None = None
        self._table: Table | None = None
        self._colormap: Any = None
        self._has_history = False
        for name in _PLACING:
            getattr(selection.layers[0].events, name).connect(self._follow_source)

    @property
    def is_shown(self) -> bool:
        return self.layer is not None and self.layer in self._viewer.layers

    @property
    def frames(self) -> np.ndarray:
        """The labels as they are now, edits and all, with a first axis for time."""
        if not self.is_shown:
            raise ValueError("the layer of segments was removed; move a slider to get a new one")
        return self.placement.gather(self.layer.data)

    def fits(self, selection: Selection) -> bool:
        """Return whether results of `selection` would lie on the same pixels, and so can take this layer."""
        own = self.selection
        is_alike = (own.axes, own.level, own.frame) == (selection.axes, selection.level, selection.frame)
        is_own_mask = selection.mask is not None and selection.mask == self.layer
        return is_alike and own.layers[0] == selection.layers[0] and own.shape == selection.shape and not is_own_mask

    def show(self, cuts: Cuts, frame: int) -> None:
        self._table, data, colormap = None, self.placement.spread(cuts.frames), _segment_colormap(cuts, frame)
        if self.is_shown and self._is_as_cut():
            if self._has_history:  # All was undone, and a redo must not paint on another cut.
                mode, self.layer.editable = self.layer.mode, False
                self.layer.editable, self.layer.mode, self._has_history = True, mode, False
            if len(self.layer.features):
                self.layer.features = {}
            self._recolor(colormap)
            self.layer.data = data
        else:
            self._add_layer(data, colormap)
        self._cuts, self._data = cuts, data

    def show_frame(self, frame: int) -> None:
        """Labels start again at 1 in each frame, so their colours and rows are those of the frame on show."""
        if self._cuts is not None:
            self._recolor(_segment_colormap(self._cuts, frame))
            if self._table is not None:
                self.show_table(self._table, frame)

    def show_table(self, table: Table, frame: int) -> None:
        if self.is_shown:
            # napari finds a label's row by the column "index".
            self.layer.features = {**table, "index": np.where(table.get("frame", frame) == frame, table["label"], -1)}
            self._table = table

    def paint(self, indices: tuple[np.ndarray, ...], label: int) -> None:
        paint(self.layer, indices, label)

    def close(self) -> None:
        self.selection.layers[0].events.disconnect(self)
        self._release()

    def _is_as_cut(self) -> bool:
        """Look at the pixels, since scripts and other plugins write into the array without an event."""
        cuts = self._cuts
        return cuts is not None and self.layer.data is self._data and checksum(cuts.frames) == cuts.checksum

    def _follow_source(self) -> None:
        if self.is_shown:
            for name, value in self.placement.transforms().items():
                setattr(self.layer, name, value)

    def _release(self) -> None:
        """Leave the layer as an ordinary one."""
        if self.layer is not None:
            self.layer.events.disconnect(self)
            self.layer.mouse_drag_callbacks.remove(self._on_mouse)
            for key in (SPLIT_KEY, MERGE_KEY):
                self.layer.bind_key(key, None, overwrite=True)
        self.layer = self._cuts = self._data = self._table = None

    def _recolor(self, colormap: CyclicLabelColormap) -> None:
        if self.layer.colormap is self._colormap:  # A new colormap would make napari slice all labels once more.
            self._colormap.colors, self._colormap.controls = colormap.colors, colormap.controls
            self.layer.events.colormap()
            return
        colormap.use_selection, colormap.selection = self.layer.show_selected_label, self.layer.selected_label
        with QSignalBlocker(self):  # The user has shuffled or replaced the colours.
            self.layer.colormap = self._colormap = colormap

    def _add_layer(self, data: np.ndarray, colormap: CyclicLabelColormap) -> None:
        name, looks = f"{self.selection.layers[0].name} segments", {}
        if self.selection.frame is not None:
            name += f" t={self.selection.frame}"
        if self.is_shown:
            looks = {look: getattr(self.layer, look) for look in _LOOKS}
            self.layer.name, self.layer.visible = f"{self.layer.name} (edited)", False
            show_info("Your edits are kept in a hidden layer. The sliders go on in a new one.")
        self._release()
        layer = Labels(data, name=name, colormap=colormap, **self.placement.transforms())
        for look, value in looks.items():
            setattr(layer, look, value)
        layer.events.paint.connect(self._on_paint)
        layer.events.set_data.connect(self._on_redraw)  # Undo, redo and scripts have no event of their own.
        layer.events.selected_label.connect(self._on_selected)
        layer.mouse_drag_callbacks.append(self._on_mouse)
        layer.bind_key(SPLIT_KEY, lambda _: self.split_asked.emit())
        layer.bind_key(MERGE_KEY, lambda _: self.merge_asked.emit())
        self.layer, self._colormap, self._has_history = layer, layer.colormap, False
        self._viewer.add_layer(layer)

    def _on_paint(self) -> None:
        self._has_history = True
        self.touched.emit()

    def _on_redraw(self) -> None:
        self.touched.emit()

    def _on_selected(self) -> None:
        self.selected.emit()

    def _on_mouse(self, layer: Any, event: Any) -> Any:
        """A click selects; with Shift it splits, and with Control or Command it merges. A drag still pans."""
        if event.button == 1 and layer.mode == "pan_zoom" and (self.is_drawing or "Alt" in event.modifiers):
            self.line_drawn.emit((yield from draw_line(self._viewer, layer, event, self.placement.plane_axes)))
            return
        start, is_click = np.array(event.pos), event.button == 1 and layer.mode == "pan_zoom"
        yield
        while event.type == "mouse_move":
            is_click &= np.abs(event.pos - start).max() <= _CLICK_SLACK
            yield
        view = {"view_direction": event.view_direction, "dims_displayed": event.dims_displayed}
        if is_click and (label := layer.get_value(event.position, **view, world=True)):
            layer.selected_label = int(label)
            if "Shift" in event.modifiers:
                self.split_asked.emit()
            elif "Control" in event.modifiers or "Meta" in event.modifiers:
                self.merge_asked.emit()
