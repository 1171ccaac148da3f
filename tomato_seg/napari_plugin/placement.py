"""Where a result lies in the viewer: exactly on the pixels that it came from."""

from typing import Any

import numpy as np
from napari.utils.transforms import CompositeAffine
from numpy.lib.stride_tricks import as_strided

from tomato_seg.napari_plugin.selection import Selection


class Placement:
    """Turns frames of shape (T)(Z)YX into the data and transforms of a layer that lines up with the source.

    napari matches the last axes of its layers, so only a leading channel axis can be left out. Along any other, the
    result repeats without a copy, and a stroke painted on one channel shows on all.
    """

    def __init__(self, selection: Selection) -> None:
        self._selection, self.shape = selection, selection.shape
        self._first = int(selection.axes.startswith("C"))

    @property
    def axes(self) -> str:
        """Those of the result's layer."""
        return self._selection.axes[self._first :]

    @property
    def plane_axes(self) -> list[int]:
        """The result's axes that are Y and X."""
        return [axis - self._first for axis in self._selection.spatial[-2:]]

    def spread(self, frames: np.ndarray) -> np.ndarray:
        """Return a view of `frames`, whose first axis is time even if there is none, with the source's axes."""
        axes = self.axes
        layout = dict(zip("T" + "ZYX"[1 - frames.ndim :], zip(frames.shape, frames.strides, strict=True), strict=True))
        layout["C"] = (self._size("C"), 0)
        return as_strided(frames, [layout[axis][0] for axis in axes], [layout[axis][1] for axis in axes])

    def gather(self, data: Any) -> np.ndarray:
        """Undo `spread`."""
        axes, array = self.axes, np.asarray(data)
        if array.shape != self.shape[self._first :]:
            raise ValueError("the labels no longer have the shape of the image; move a slider to cut again")
        if "C" in axes:
            array, axes = array[(slice(None),) * axes.index("C") + (0,)], axes.replace("C", "")
        array = array.transpose([axes.index(axis) for axis in "TZYX" if axis in axes])
        return array if "T" in axes else array[None]

    def indices(self, frame: int, where: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the layer's indices of the pixels of one frame that are marked in `where`, on every channel."""
        axes = self.axes
        found = dict(zip("ZYX"[-where.ndim :], np.nonzero(where), strict=True))
        found["T"] = np.array(frame)
        found["C"] = np.arange(self._size("C") if "C" in axes else 1)[:, None]
        return tuple(index.ravel() for index in np.broadcast_arrays(*(found[axis] for axis in axes)))

    def frame_shown(self, viewer: Any) -> int:
        """Return which of the result's frames the viewer is on."""
        return min(index_shown(viewer, self._selection.layers[0], self._selection.axes, "T"), self._size("T") - 1)

    def slice_shown(self, viewer: Any) -> int:
        """Return which slice of the result's volume the viewer is on."""
        selection = self._selection
        return int(
            index_shown(viewer, selection.layers[0], selection.axes, "Z") / selection.shrink[selection.spatial[0]]
        )

    def transforms(self) -> dict[str, Any]:
        """Return the keywords that put a layer where the source is now."""
        selection, source = self._selection, self._selection.layers[0]
        start = (selection.shrink - 1) / 2  # The centre of the first pixel, in full-size pixels.
        if selection.frame is not None:
            start[selection.axes.index("T")] += selection.frame
        parts = {"rotate": source.rotate, "shear": source.shear}
        translate = CompositeAffine(source.scale, source.translate, **parts)(start)
        kept = list(range(self._first, source.ndim))
        own = CompositeAffine(source.scale * selection.shrink * selection.steps, translate, **parts).set_slice(kept)
        return {
            **{name: getattr(own, name) for name in ("scale", "translate", "rotate", "shear")},
            "affine": source.affine.affine_matrix[self._first :, self._first :].copy(),
            "units": source.units[self._first :],
            "axis_labels": source.axis_labels[self._first :],
        }

    def _size(self, axis: str) -> int:
        return dict(zip(self._selection.axes, self.shape, strict=True)).get(axis, 1)


def index_shown(viewer: Any, layer: Any, axes: str, letter: str) -> int:
    """Return the place along one axis of `layer` that is nearest to the viewer's sliders."""
    if letter not in axes:
        return 0
    axis = axes.index(letter)
    return int(np.clip(np.rint(layer.world_to_data(viewer.dims.point)[axis]), 0, layer.data.shape[axis] - 1))
