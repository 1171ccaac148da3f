"""The two layers of picking, with the mouse and the keys: a preview of the object, and the annotations."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap
from qtpy.QtCore import QObject

from tomato_seg.napari_plugin.output import paint
from tomato_seg.napari_plugin.picking import BOX, MASK, OFF, ON, Stroke, Subject
from tomato_seg.napari_plugin.placement import Placement, index_shown
from tomato_seg.napari_plugin.runner import Runner, notifying
from tomato_seg.napari_plugin.selection import Selection

TOOLS = ("Click", "Box", "Scribble")
_COLORS = {None: (0, 0, 0, 0), MASK: (1, 0.2, 0.8, 0.5), ON: (0, 1, 0, 1), OFF: (1, 0, 0, 1), BOX: (1, 1, 0, 1)}
_SLACK, _DOT = 4, 3  # Screen pixels: how far the mouse may slip during a click, and the radius of a mark.
_RIGHT_BUTTON = 2


class Annotator(QObject):
    """Listens while the annotations are the selected layer and in pan mode, so napari's brush works on them as ever."""

    def __init__(self, viewer: Any, selection: Selection, options: Mapping[str, Any], parent: QObject) -> None:
        super().__init__(parent)
        self.runner, self.tool, self.counts_up = Runner(self), TOOLS[0], True
        self.strokes: tuple[Stroke, ...] = ()
        self._viewer, self._options, self._whole = viewer, options, replace(selection, frame=None)
        self._spatial, self._placement = selection.spatial, Placement(self._whole)
        self._shape = tuple(selection.shape[axis] for axis in self._spatial)
        self._frame = -1
        self.preview: Any = None
        self.layer = self._annotations()
        self._keys = {"Enter": self.commit, "Escape": self.clear, "Control-Z": self.undo}
        for key, action in self._keys.items():
            self.layer.bind_key(key, lambda _, action=action: action(), overwrite=True)
        self.layer.mouse_drag_callbacks.append(self._on_mouse)
        self.layer.events.mode.connect(self._hold_camera)
        viewer.dims.events.point.connect(self._follow_frame)
        self._follow_frame()

    def _annotations(self) -> Any:
        """Return the selected labels if they lie on the image's pixels, and otherwise new ones."""
        whole, layer = self._whole, self._viewer.layers.selection.active
        count = whole.shape[whole.axes.index("T")] if "T" in whole.axes else 1
        data = self._placement.spread(np.zeros((count, *self._shape), np.int32))
        if not (isinstance(layer, Labels) and layer.editable and layer.data.shape == data.shape) or layer == whole.mask:
            layer = self._viewer.add_labels(data, name="annotations", **self._placement.transforms())
        layer.mode = "pan_zoom"
        return layer

    def _follow_frame(self) -> None:
        """Each time point has a hierarchy of its own, and strokes do not carry over."""
        whole = self._whole
        if (frame := index_shown(self._viewer, whole.layers[0], whole.axes, "T")) == self._frame:
            return
        self._frame, self._selection = frame, replace(whole, frame=frame) if "T" in whole.axes else whole
        self._subject, placement = Subject(self._selection.reader(), self._options), Placement(self._selection)
        self.strokes = ()
        self.runner.cancel()
        blank = placement.spread(np.zeros((1, *self._shape), np.uint8))
        if self.preview is None:
            colors = DirectLabelColormap(color_dict=_COLORS)
            self.preview = self._viewer.add_labels(
                blank, name="picked", colormap=colors, opacity=1, **placement.transforms()
            )
            self._viewer.layers.selection.active = self.layer
            self.runner.submit(partial(self._subject.mask, ()), lambda _: None)
        else:
            self.preview.data, self.preview.translate = blank, placement.transforms()["translate"]

    @property
    def is_ready(self) -> bool:
        return self._subject.tree is not None

    def use(self, tool: str) -> None:
        """Choose what dragging does, and take the mouse."""
        self.tool, self.layer.mode, self._viewer.layers.selection.active = tool, "pan_zoom", self.layer
        self._hold_camera()

    def undo(self) -> None:
        """Take back the last stroke or, if there is none, the last change to the annotations."""
        if self.strokes:
            self.show(self.strokes[:-1])
        else:
            self.layer.undo()

    def clear(self) -> None:
        self.show(())

    def commit(self) -> None:
        """Paint the object on the annotations with their current label, as a step that undo takes back."""
        with notifying():
            if self.strokes and (mask := self._subject.mask(self.strokes)).any():
                indices = self._placement.indices(self._frame, mask)
                if self.layer.preserve_labels:
                    is_free = np.asarray(self.layer.data[indices]) == 0
                    indices = tuple(index[is_free] for index in indices)
                paint(self.layer, indices, self.layer.selected_label)
                self.clear()
                self.count_up()

    def count_up(self) -> None:
        """If each object is to have its own label, go on to one above all that the annotations hold."""
        if self.counts_up and 0 < self.layer.selected_label <= (highest := int(np.max(self.layer.data))):
            self.layer.selected_label = highest + 1

    def close(self) -> None:
        """Remove the preview, and leave the annotations as an ordinary layer."""
        self.runner.cancel()
        self._viewer.dims.events.point.disconnect(self._follow_frame)
        self.layer.events.mode.disconnect(self._hold_camera)
        self.layer.mouse_drag_callbacks.remove(self._on_mouse)
        self.layer.mouse_pan = self.layer.mode == "pan_zoom"
        for key in self._keys:
            self.layer.bind_key(key, None, overwrite=True)
        if self.preview in self._viewer.layers:
            self._viewer.layers.remove(self.preview)

    def _hold_camera(self) -> None:
        if self.layer.mode == "pan_zoom":
            self.layer.mouse_pan = self.tool == "Click"

    def show(self, strokes: tuple[Stroke, ...], *, is_draft: bool = False) -> None:
        """Bring the preview up to these strokes. Those of a draft are still being drawn, and are not kept."""
        if not is_draft:
            self.strokes = strokes
        self.runner.submit(partial(self._subject.preview, strokes), self._draw)

    def _draw(self, picture: np.ndarray) -> None:
        self.preview.data = Placement(self._selection).spread(picture[None])

    def _pixel(self, event: Any) -> np.ndarray:
        place = self.preview.world_to_data(event.position)
        return np.floor(np.take(place, np.subtract(self._spatial, len(self._whole.axes))) + 0.5).astype(int)

    def _on_mouse(self, _: Any, event: Any) -> Iterator[None]:
        if self.layer.mode != "pan_zoom" or self._viewer.dims.ndisplay != 2:
            return
        is_off = "Alt" in event.modifiers or event.button == _RIGHT_BUTTON
        start, path, is_drag = np.array(event.pos), [self._pixel(event)], False
        yield
        while event.type == "mouse_move":
            is_drag |= np.abs(event.pos - start).max() > _SLACK
            # With the space bar held, napari pans whatever the tool.
            if is_drag and not self.layer.mouse_pan:
                path.append(self._pixel(event))
                self.show((*self.strokes, self._stroke(path, is_off)), is_draft=True)
            yield
        if not is_drag or len(path) > 1:
            self.show((*self.strokes, self._stroke(path, is_off)))

    def _stroke(self, path: list[np.ndarray], is_off: bool) -> Stroke:
        sizes = np.abs(self.preview.scale[np.subtract(self._spatial, len(self._whole.axes))])
        radius = int(_DOT / (self._viewer.scene.camera.zoom * sizes[-1]))
        if self.tool != "Box" or len(path) == 1:
            return Stroke("off" if is_off else "on", np.array(path), radius)
        corners = np.sort([path[0], path[-1]], axis=0)
        if len(sizes) == 3:  # A box in a volume is as deep as its longer side.
            sides = np.ptp(corners, axis=0) * sizes
            axis = sides.argmin()
            corners[:, axis] += np.array([-1, 1]) * round(sides.max() / 2 / sizes[axis])
        return Stroke("box", corners, radius)
