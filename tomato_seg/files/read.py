"""Reading an image as a viewer shows it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeAlias

from tomato_seg.files.axes import ChannelAxis, name_axes
from tomato_seg.files.decode import decode_picture, lazy_picture
from tomato_seg.files.file_lists import Opening, as_grid, gather
from tomato_seg.files.formats import is_one_image, open_scene, open_scenes
from tomato_seg.files.header import Stored
from tomato_seg.files.picture import Picture

FilePath: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = FilePath | Sequence["Files"]


def read_image(
    path: Files,
    *,
    channels: Sequence[int] | None = None,
    axes: str | None = None,
    channel_axis: ChannelAxis = "auto",
    scene: int | str | None = None,
) -> Picture:
    """Read an image file as a viewer shows it: upright, in sRGB if it is in colour, and at full depth.

    Parameters
    ----------
    path : str, path or list of them
        JPEG, PNG, TIFF (GeoTIFF, ImageJ, OME), WebP, GIF, BMP, AVIF, JPEG 2000, PNM, VRT, ENVI, Erdas Imagine,
        `.npy`, Zarr or OME-Zarr. With the extra `formats`: ND2, CZI, LIF, NIfTI, Analyze, DICOM (a file or a folder),
        NRRD, MRC, HEIC and video. The content decides the format. The files of a list are the first axis, and nested
        lists give more axes.
    channels : sequence of int, optional
        The bands to keep, counted from 0.
    axes : str, optional
        A letter from T, Z, Y, X and C for each axis of the stored array, if the file names them wrongly or not at all.
        For a list, a letter for each of its levels comes first; by default grey files are Z, colour files T,
        and the bands of a map C.
    channel_axis : int or None, optional
        Instead of `axes`: which stored axis of a file holds the channels, or None if none does.
    scene : int or str, optional
        Which image to read from a file that holds several: its number, counted from 0, or one of `scene_names`.

    Returns
    -------
    Picture
        The pixels, with axes (T)(Z)YX(C), and their mask, voxel size and georeference. `segment` takes it as it is.
        A video stays in its file, and `frames()` decodes one frame at a time.

    Raises
    ------
    OSError
        If a file cannot be opened.
    ValueError
        If it is empty, damaged or no image, or an option does not fit it.
    ModuleNotFoundError
        If its format needs an extra that is not installed.
    MemoryError
        Before decoding, if the image is larger than the available memory.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> import numpy as np, tifffile
    >>> for name in ("dapi.tif", "gfp.tif"):
    ...     tifffile.imwrite(name, np.zeros((30, 40), np.uint16))
    >>> ts.read_image("dapi.tif").data.shape
    (30, 40)
    >>> ts.read_image(["dapi.tif", "gfp.tif"], axes="CYX").data.shape
    (30, 40, 2)
    """
    with _open_with_axes(path, axes, channel_axis, scene) as stored:
        return decode_picture(stored, channels)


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
    with _open_with_axes(path, axes, channel_axis, scene) as stored:
        return lazy_picture(stored, channels)


def scene_names(path: FilePath) -> list[str]:
    """Return a name for each image in a file, in the order in which `scene` counts them.

    Parameters
    ----------
    path : str or path
        In any format that `read_image` takes.

    Returns
    -------
    list of str
        The file's own names for its positions or series, such as "A/1/0" in a plate; else their numbers. No two are
        the same.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> import numpy as np, tifffile
    >>> with tifffile.TiffWriter("wells.ome.tif") as file:
    ...     for well in ("A1", "A2"):
    ...         file.write(np.zeros((30, 40), np.uint16), metadata={"Name": well})
    >>> ts.scene_names("wells.ome.tif")
    ['A1', 'A2']
    >>> ts.read_image("wells.ome.tif", scene="A2").shape
    (30, 40)
    """
    with open_scenes(Path(path)) as scenes:
        return [scene.name for scene in scenes]


@contextmanager
def open_image(
    path: Files,
    *,
    along: str | None = None,
    axes: str | None = None,
    channel_axis: ChannelAxis = "auto",
    scene: int | str | None = None,
) -> Iterator[Stored]:
    """Open an image and read only its header; `decode_picture` does the rest.

    `along` has a letter for each level of a list of files, and `axes` names the axes within a file.
    """
    if isinstance(path, str | os.PathLike):
        paths = [Path(path)]
    else:
        files = as_grid(path)
        paths = list(files.flat)
        if not is_one_image(paths, along):
            yield gather(files, along, Opening(axes, channel_axis, scene))
            return
    with open_scenes(*paths) as scenes:
        yield name_axes(open_scene(scenes, scene), axes, channel_axis)


def _open_with_axes(
    path: Files, axes: str | None, channel_axis: ChannelAxis, scene: int | str | None
) -> AbstractContextManager[Stored]:
    """Open an image for the public readers, whose `axes` name the levels of a list too."""
    if isinstance(path, str | os.PathLike) or axes is None:
        return open_image(path, axes=axes, channel_axis=channel_axis, scene=scene)
    files, axes = as_grid(path), axes.upper()
    along, rest = axes[: files.ndim], axes[files.ndim :]
    within = None if is_one_image(list(files.flat), along) else rest or None  # A set knows its own axes.
    return open_image(files.tolist(), along=along, axes=within, channel_axis=channel_axis, scene=scene)
