"""Each segment in a bright colour: the picture that the command writes unless it is told not to."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tomato_seg.outputs.base import Flags
from tomato_seg.outputs.raster import Raster

if TYPE_CHECKING:
    import numpy as np

    from tomato_seg.files.header import Header
    from tomato_seg.outputs.frame import Frame
    from tomato_seg.render.false_color import LastingColors


class FalseColor(Raster):
    name = "output"
    help = "False-colour picture. Default: NAME.segments.png here; .tif for a stack or a map, .mp4 for a video."
    _colors: LastingColors | None = None

    def draw(self, frame: Frame) -> np.ndarray:
        from tomato_seg.render.false_color import LastingColors, false_color

        if frame.parents:
            self._colors = self._colors or LastingColors()
            return self._colors.draw(frame.segments, frame.workers)
        return false_color(frame.labels, workers=frame.workers)

    @classmethod
    def ending(cls, header: Header, given: Flags) -> str:
        return super().ending(header, given).replace(cls.name, "segments")

    @classmethod
    def unasked(cls, given: Flags, shared: Mapping[str, Path]) -> str | None:
        return None if "no_picture" in given else "."


def has_only_false_colors(path: Path) -> bool:
    """Return whether a WebP, BMP or NumPy file has only colours of our palette. Release 0.2.0 left no tag in those."""
    import numpy as np

    from tomato_seg.files.read import read_image
    from tomato_seg.render.palette import palette

    with suppress(OSError, ValueError, MemoryError):
        if path.suffix.lower() in (".webp", ".bmp", ".npy"):
            rgb = (picture := read_image(path)).data
            if rgb.dtype == np.uint8 and rgb.shape[-1] == 3 and picture.mask is None and rgb.any():
                is_ours = np.zeros((256,) * 3, bool)
                is_ours[0, 0, 0] = is_ours[*palette().colors.T] = True
                has_first = (rgb == palette().colors[0]).all(axis=-1).any()  # The first segment to choose takes it.
                return bool(has_first and is_ours[*rgb.T].all())
    return False
