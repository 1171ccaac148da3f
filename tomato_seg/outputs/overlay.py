"""The image with the boundaries of the segments drawn on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from tomato_seg.image.options import AXES, CHANNEL_AXIS, COLOR_SPACE, MASK, VALUE_RANGE, WORKERS
from tomato_seg.outputs.cells import GROWING
from tomato_seg.outputs.raster import Raster
from tomato_seg.runtime.checks import check_count
from tomato_seg.runtime.options import public

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from tomato_seg.files.picture import Picture
    from tomato_seg.outputs.frame import Frame

YELLOW, CYAN = (255, 255, 0), (0, 255, 255)


class Overlay(Raster):
    name = "overlay"
    help = "The image with the boundaries drawn on it."
    options = GROWING
    needs = ("pixels",)

    def draw(self, frame: Frame) -> np.ndarray:
        return _draw(frame, YELLOW, None) if frame.cells is None else _draw_with_cells(frame)


@public(AXES, COLOR_SPACE, CHANNEL_AXIS, MASK, VALUE_RANGE, WORKERS)
def overlay(
    labels: ArrayLike,
    image: ArrayLike | Picture,
    *,
    color: Sequence[int] = YELLOW,
    width: int | None = None,
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    mask: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
) -> np.ndarray:
    """Draw the boundaries of the segments on the image; in a volume, plane by plane.

    Parameters
    ----------
    labels : ([T,] [Z,] Y, X) array of int
    image : ([Z,] Y, X[, C]) array, or Picture
        Colours and 8-bit grey are shown as they are. Other data is stretched: one band as grey, two as green and
        magenta, and the first three of more as red, green and blue.
    color : three ints
        Red, green and blue of the lines, from 0 to 255.
    width : int, optional
        Of the lines, in pixels. By default 1, and one more for each 1,500 pixels of the longer side.

    Returns
    -------
    ([T,] [Z,] Y, X, 3) ndarray of uint8

    Examples
    --------
    >>> import numpy as np, tomato_seg as ts
    >>> ts.overlay([[1, 1, 2]], np.uint8([[7, 8, 9]]))[0].tolist()
    [[7, 7, 7], [255, 255, 0], [9, 9, 9]]
    """
    import numpy as np

    from tomato_seg.files.arrays import with_axes
    from tomato_seg.outputs.frame import frames_of
    from tomato_seg.run.series import joined

    rgb = np.asarray(color)
    if rgb.shape != (3,) or rgb.dtype.kind not in "iu" or rgb.min() < 0 or rgb.max() > 255:
        raise ValueError(f"color must be three whole numbers from 0 to 255, not {color!r}")
    width = None if width is None else check_count("width", width)
    image = with_axes(image, axes)
    return joined([_draw(frame, color, width) for frame in frames_of(labels, image, locals())], image)


def _draw(frame: Frame, color: Sequence[int], width: int | None) -> np.ndarray:
    from tomato_seg.render.on_image import draw_boundaries

    with frame.team() as team:
        return draw_boundaries(frame.segments, frame.shown_pixels(), color, width, team)


def _draw_with_cells(frame: Frame) -> np.ndarray:
    """Show the cells' stain in green and the nuclei's in magenta, with both kinds of boundary."""
    import numpy as np

    from tomato_seg.outputs.frame import Frame
    from tomato_seg.run.settings import Settings

    cells = replace(frame, labels=frame.cells)
    if frame.stain is not None:
        pixels = frame.pixels()
        both = np.stack([frame.stain, pixels.data.mean(axis=-1, dtype=np.float32)], axis=-1)
        cells = Frame(frame.cells, both, Settings.of({"mask": pixels.valid, "workers": frame.workers}))
    return _draw(Frame(frame.labels, _draw(cells, CYAN, None), Settings.of({"workers": frame.workers})), YELLOW, None)
