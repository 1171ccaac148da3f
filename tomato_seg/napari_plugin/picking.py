"""The strokes of one object, and the mask that they lead to. Nothing here needs a window."""

import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from tomato_seg.files.picture import Picture
from tomato_seg.image.box import Box
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.napari_plugin.segmentation import Segmentation

MASK, ON, OFF, BOX = 1, 2, 3, 4  # The values of the preview.


class Stroke(NamedTuple):
    """A click, a scribble or the two corners of a box."""

    kind: Literal["on", "off", "box"]
    path: np.ndarray  # (n, ndim) pixels, which may lie outside the image
    radius: int  # in which it is drawn, so that it shows at the zoom of the moment


class Prompts(NamedTuple):
    """Strokes as `select` takes them. Where two disagree, the later one holds."""

    points: np.ndarray
    background: np.ndarray
    box: Box | None

    @classmethod
    def of(cls, strokes: Sequence[Stroke], shape: tuple[int, ...]) -> "Prompts":
        sides: dict[tuple[int, ...], bool] = {}
        corners = None
        for kind, path, _ in strokes:
            if kind == "box":
                low, high = corners = path.min(axis=0), path.max(axis=0)
                sides = {at: on for at, on in sides.items() if not on or ((low <= at) & (at <= high)).all()}
                continue
            line = _line(path, shape)
            sides |= dict.fromkeys(map(tuple, line.tolist()), kind == "on")
            if corners is not None and kind == "on":
                both = np.vstack([*corners, line])
                corners = both.min(axis=0), both.max(axis=0)
        on, off = (np.array([at for at in sides if sides[at] == side], int).reshape(-1, len(shape)) for side in (1, 0))
        box = None if corners is None else Box(tuple(corners[0]), tuple(corners[1] + 1), shape).grown(0)
        return cls(on, off, box if box and min(box.shape) > 0 else None)


def _line(path: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the pixels of the image that a path runs through."""
    legs = (np.linspace(start, end, np.abs(end - start).max() + 1) for start, end in pairwise(path))
    line = np.vstack([path[:1], *legs]).round().astype(int)
    return line[((line >= 0) & (line < shape)).all(axis=1)]


class Subject:
    """One time point of an image. Its hierarchy is built at the first call, on whichever thread makes it."""

    def __init__(self, read: Callable[[], Picture], options: Mapping[str, Any]) -> None:
        self._read, self._options, self._lock = read, options, threading.Lock()
        self.tree: ImageHierarchy | None = None

    def mask(self, strokes: Sequence[Stroke], progress: Callable[[float], None] | None = None) -> np.ndarray:
        with self._lock:
            if self.tree is None:
                (self.tree,) = Segmentation.build(self._read(), self._options, progress or (lambda _: None)).trees
            tree = self.tree
            points, background, box = Prompts.of(strokes, tree.grid.shape)
            if (valid := tree.picker.pixels.valid) is not None:
                points = points[valid[tuple(points.T)]]
            return tree.select(points=points, background=background, box=box.start + box.stop if box else None)

    def preview(self, strokes: Sequence[Stroke], progress: Callable[[float], None] | None = None) -> np.ndarray:
        """Return the uint8 picture of the mask with the strokes on it."""
        picture = self.mask(strokes, progress).view(np.uint8)
        box = Prompts.of(strokes, picture.shape).box
        for kind, path, radius in strokes:
            if kind != "box":
                for *plane, y, x in _line(path, picture.shape)[:: max(radius // 2, 1)].tolist():
                    dot = (slice(max(at - radius, 0), at + radius + 1) for at in (y, x))
                    picture[(*plane, *dot)] = ON if kind == "on" else OFF
            elif box:
                inside, width = picture[box.slices], max(radius // 2, 1)
                inside[..., :width] = inside[..., -width:] = inside[..., :width, :] = inside[..., -width:, :] = BOX
        return picture
