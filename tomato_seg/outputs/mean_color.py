"""Each segment in its mean colour."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from tomato_seg.image.options import AXES, CHANNEL_AXIS, COLOR_SPACE, MASK, VALUE_RANGE, WORKERS
from tomato_seg.outputs.raster import Raster
from tomato_seg.runtime.options import public

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from tomato_seg.files.picture import Picture
    from tomato_seg.outputs.frame import Frame


class MeanColor(Raster):
    name = "mean_color"
    help = "Each segment in its mean colour."
    needs = ("pixels",)

    def draw(self, frame: Frame) -> np.ndarray:
        return _draw(frame)


@public(AXES, COLOR_SPACE, CHANNEL_AXIS, MASK, VALUE_RANGE, WORKERS)
def mean_color(
    labels: ArrayLike,
    image: ArrayLike | Picture,
    *,
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    mask: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
) -> np.ndarray:
    """Paint each segment in its mean colour.

    Parameters
    ----------
    labels : ([T,] [Z,] Y, X) array of int
    image : ([Z,] Y, X[, C]) array, or Picture
        It is shown as in `overlay`.

    Returns
    -------
    ([T,] [Z,] Y, X, 3) ndarray of uint8
        Label 0 is black.

    Examples
    --------
    >>> import numpy as np, tomato_seg as ts
    >>> ts.mean_color([[1, 1, 0]], np.uint8([[10, 30, 90]]))[0].tolist()
    [[20, 20, 20], [20, 20, 20], [0, 0, 0]]
    """
    from tomato_seg.files.arrays import with_axes
    from tomato_seg.outputs.frame import frames_of
    from tomato_seg.run.series import joined

    image = with_axes(image, axes)
    return joined([_draw(frame) for frame in frames_of(labels, image, locals())], image)


def _draw(frame: Frame) -> np.ndarray:
    from tomato_seg.render.on_image import paint_means

    with frame.team() as team:
        return paint_means(frame.segments, frame.shown_pixels(), team)
