"""Pictures whose pixels stay in their files."""

from collections.abc import Sequence

from tomato_seg.files.axes import ChannelAxis
from tomato_seg.files.decode import lazy_picture
from tomato_seg.files.picture import Picture
from tomato_seg.files.read import Files, open_with_axes


def read_lazily(
    path: Files,
    *,
    channels: Sequence[int] | None = None,
    axes: str | None = None,
    channel_axis: ChannelAxis = "auto",
    scene: int | str | None = None,
) -> Picture:
    """Open an image for `segment_tiled`, which then decodes it a tile at a time.

    Parameters
    ----------
    path : str, path or list of them
        TIFF, Zarr, `.npy`, a map in JPEG 2000, or most formats of microscopes and scanners. A file that cannot be
        decoded in parts is read whole.
    channels, axes, channel_axis, scene
        As for `read_image`.

    Returns
    -------
    Picture
        A slice of its `data` gives that part as `read_image` would, as a masked array where pixels are missing.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> import numpy as np, tifffile
    >>> tifffile.imwrite("slide.tif", np.zeros((600, 800, 3), np.uint8), tile=(256, 256))
    >>> slide = ts.read_lazily("slide.tif")
    >>> slide.shape, slide.data[:100, 700:].shape
    ((600, 800), (100, 100, 3))
    """
    with open_with_axes(path, axes, channel_axis, scene) as stored:
        return lazy_picture(stored, channels)
