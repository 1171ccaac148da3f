"""Writing lazy labels, a block at a time: as OME-Zarr with a pyramid, or as tiled BigTIFF."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask.array as da

from tomato_seg.files.atomic import atomic_path
from tomato_seg.files.picture import Picture
from tomato_seg.files.read import FilePath
from tomato_seg.files.write import TIFF_SUFFIXES, check_format, check_like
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
    labels : dask array of int
        Axes (T)(Z)YX.
    like : Picture, optional
        The input, whose georeference, voxel size and axes are taken over.
    overwrite : bool
        Whether to replace existing labels, which someone may have corrected by hand.
    workers, progress
        As for `segment_tiled`.
    """
    if has_several_scenes(Path(path)):
        raise ValueError(f"{path} holds several images; name the one that was segmented, such as {Path(path) / '0'}")
    with ExitStack() as drafts:
        draft_labels(drafts, Path(path), labels, like, Runner(workers, progress), overwrite=overwrite)


def draft_labels(
    drafts: ExitStack, path: Path, labels: Any, like: Picture | None, runner: Runner, *, overwrite: bool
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
        save_pyramid(drafts.enter_context(target.draft(overwrite=overwrite)), target, labels, letters, like, runner)
    else:
        check_format(path, (*TIFF_SUFFIXES, ".zarr"))
        save_bigtiff(drafts.enter_context(atomic_path(path, overwrite=overwrite)), path.name, labels, like, runner)
