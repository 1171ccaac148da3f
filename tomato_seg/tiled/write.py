"""Writing lazy labels, a block at a time: as OME-Zarr with a pyramid, or as tiled BigTIFF."""

from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da

from tomato_seg.files.atomic import Drafts, check_target, writing
from tomato_seg.files.picture import Picture
from tomato_seg.files.read import FilePath
from tomato_seg.files.suffixes import TIFF_SUFFIXES
from tomato_seg.files.write import check_format, check_like, warn_of_lost_position
from tomato_seg.files.zarr_input import has_several_scenes
from tomato_seg.files.zarr_output import Target, is_zarr_target
from tomato_seg.runtime.progress import Callback
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.source import Lazy
from tomato_seg.tiled.write_tiff import save_bigtiff
from tomato_seg.tiled.write_zarr import save_pyramid


def write_tiled(
    path: FilePath,
    labels: Any,
    *,
    like: Picture | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Callback | None = None,
) -> None:
    """Write the result of `segment_tiled`, atomically, without holding it in memory.

    Parameters
    ----------
    path : str or path
        `NAME.tif` is a tiled BigTIFF, and a new `NAME.zarr` an OME-Zarr label image with a pyramid. An existing
        OME-Zarr image gains the labels `segments`; `IMAGE.zarr/labels/NAME` gives them another name.
    labels : ([T,] [Z,] Y, X) dask array of int
    like : Picture, optional
        The input, whose georeference, voxel size and axes are taken over.
    overwrite : bool
        Whether to replace existing labels, which someone may have corrected by hand.
    workers, progress
        As for `segment_tiled`.

    Examples
    --------
    >>> import dask.array as da, tomato_seg as ts
    >>> ts.write_tiled("labels.zarr", da.ones((600, 600), dtype="int32", chunks=300))
    >>> ts.read_lazily("labels.zarr").shape
    (600, 600)
    """
    if has_several_scenes(Path(path)):
        raise ValueError(f"{path} holds several images; name the one that was segmented, such as {Path(path) / '0'}")
    with writing(Path(path)), Drafts() as drafts:
        draft_labels(drafts, Path(path), labels, like, Runner(workers, progress), overwrite=overwrite)


def draft_labels(
    drafts: Drafts, path: Path, labels: Any, like: Picture | None, runner: Runner, *, overwrite: bool
) -> None:
    """Write labels under a hidden name. They take their place when `drafts` closes without an error."""
    labels = Lazy(labels).array  # Refuses an unknown shape.
    labels = labels if isinstance(labels, da.Array) else da.from_array(labels, name=False)
    if labels.dtype.kind not in "iu" or not 2 <= labels.ndim <= 4 or not labels.size:
        raise ValueError("labels must be an array of integers with 2 to 4 axes")
    check_like(like, labels.shape)
    labels = labels.astype(labels.dtype.newbyteorder("="))
    if is_zarr_target(path):
        letters = "TYX" if labels.ndim == 3 and like and like.is_series else "TZYX"[-labels.ndim :]
        target = Target.find(path, dict(zip(letters, labels.shape, strict=True)), overwrite=overwrite)
        warn_of_lost_position(path, like)
        draft = drafts.add(
            target.folder,
            partial(target.check, overwrite),
            then=target.register,
            beside=target.host and target.host.path,
        )
        save_pyramid(draft, target, labels, letters, like, runner)
    else:
        check_format(path, (*TIFF_SUFFIXES, ".zarr"))
        (check := partial(check_target, path, overwrite=overwrite))()
        save_bigtiff(drafts.add(path, check, sidecars=True), path.name, labels, like, runner)
