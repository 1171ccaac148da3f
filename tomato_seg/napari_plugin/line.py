"""A line that is dragged across a Labels layer."""

from collections.abc import Generator
from typing import Any

import numpy as np

from tomato_seg.image.editing import line_pixels


def draw_line(viewer: Any, layer: Any, event: Any, axes: list[int]) -> Generator[None, None, list[tuple[int, int]]]:
    """Follow a drag, and return its corners along two `axes`; none if the view is not of that plane.

    Meanwhile the line shows as a gap in the labels, which is closed again at the end.
    """
    offset = viewer.dims.ndim - layer.ndim
    if sorted(viewer.dims.displayed) != sorted(axis + offset for axis in axes):
        return []
    corners: list[tuple[int, int]] = []
    erased, shape = [], tuple(layer.data.shape[axis] for axis in axes)
    can_pan, layer.mouse_pan = layer.mouse_pan, False
    try:
        while True:
            place = np.rint(layer.world_to_data(event.position)).astype(int)
            corners.append(tuple(place[axes].tolist()))
            index = list(place.clip(0, np.subtract(layer.data.shape, 1)))
            index[axes[0]], index[axes[1]] = np.nonzero(line_pixels(corners[-2:], shape))
            erased.append((tuple(index), layer.data[tuple(index)]))
            layer.data[tuple(index)] = 0
            layer.refresh()
            if event.type == "mouse_release":
                return corners
            yield
    finally:
        for pixels, labels in reversed(erased):
            layer.data[pixels] = labels
        layer.mouse_pan = can_pan
        layer.refresh()
