"""The selected object on a transparent ground."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from tomato_seg.files.suffixes import ALPHA_SUFFIXES
from tomato_seg.image.options import AXES, CHANNEL_AXIS, COLOR_SPACE, VALUE_RANGE, WORKERS
from tomato_seg.outputs.base import Flags
from tomato_seg.outputs.raster import Raster
from tomato_seg.runtime.options import public

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from tomato_seg.files.header import Header
    from tomato_seg.files.picture import Picture
    from tomato_seg.outputs.frame import Frame


class Cutout(Raster):
    name = "cutout"
    help = "The selected object on a transparent ground, as .png, .webp, .tif or .npy."
    suffixes = ALPHA_SUFFIXES
    needs = ("pixels", "background")

    def draw(self, frame: Frame) -> np.ndarray:
        import numpy as np

        ground = 0
        if "markers" in self.job.given:  # The background is the id that has most of the image's frame.
            rim = np.concatenate([frame.labels.take([0, -1], axis).ravel() for axis in (-2, -1)])
            ids, counts = np.unique(rim, return_counts=True)
            ground = ids[np.argmax(counts * (ids > 0))]
        return _draw(frame, ground)

    @classmethod
    def ending(cls, header: Header, given: Flags) -> str:
        return super().ending(header, given).replace(".mp4", ".tif")  # A video has no alpha.


@public(AXES, COLOR_SPACE, CHANNEL_AXIS, VALUE_RANGE, WORKERS)
def cutout(
    mask: ArrayLike,
    image: ArrayLike | Picture,
    *,
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
) -> np.ndarray:
    """Cut an object out of an image, with an edge as soft as the image's own and without the background's colour in it.

    Parameters
    ----------
    mask : ([T,] [Z,] Y, X) array of bool or int
        The object is what is not 0, such as the result of `select`.
    image : ([Z,] Y, X[, C]) array, or Picture
        It is shown as in `overlay`.

    Returns
    -------
    ([T,] [Z,] Y, X, 4) ndarray of uint8
        Red, green, blue and alpha. The colours are not multiplied by alpha.

    Examples
    --------
    >>> import numpy as np, tomato_seg as ts
    >>> image = np.uint8([[200] * 5 + [100] + [0] * 5])
    >>> ts.cutout(image > 50, image)[0, 4:7].tolist()
    [[200, 200, 200, 255], [200, 200, 200, 128], [200, 200, 200, 0]]
    """
    from tomato_seg.files.arrays import with_axes
    from tomato_seg.outputs.frame import frames_of
    from tomato_seg.run.series import joined

    image = with_axes(image, axes)
    options = locals() | {"mask": None}  # The option of that name is something else.
    return joined([_draw(frame) for frame in frames_of(mask, image, options)], image)


def _draw(frame: Frame, ground: int = 0) -> np.ndarray:
    import numpy as np

    from tomato_seg.render.display import find_display
    from tomato_seg.render.matting import cut_out

    pixels, labels = frame.pixels(), np.ma.filled(frame.labels, 0)
    valid = True if pixels.valid is None else pixels.valid
    with frame.team() as team:
        rgba = cut_out((labels != 0) & (labels != ground) & valid, find_display(pixels, team).to_rgb(pixels.data), team)
    rgba[..., 3] *= valid
    return rgba
