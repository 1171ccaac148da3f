"""One large image, tile by tile, from its file to its written results."""

import ctypes
import platform
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from tomato_seg import results
from tomato_seg.cli.checks import check_results_on_tiles
from tomato_seg.cli.job import describe_run, draft_whole_labels, save_drawing
from tomato_seg.cli.plan import Plan
from tomato_seg.files import write
from tomato_seg.files.atomic import atomic_path
from tomato_seg.files.decode import lazy_picture
from tomato_seg.files.header import Stored
from tomato_seg.files.masks import fit_mask
from tomato_seg.files.memory import check_memory
from tomato_seg.files.picture import Picture
from tomato_seg.files.zarr_output import is_zarr_target
from tomato_seg.run.settings import Settings
from tomato_seg.run.tiled import segment_frames
from tomato_seg.runtime.progress import Callback
from tomato_seg.tiled.measure import Digest, digest, preview_step
from tomato_seg.tiled.runner import Runner
from tomato_seg.tiled.write import draft_labels


def segment_in_tiles(stored: Stored, paths: Mapping[str, Path], plan: Plan, progress: Callback) -> dict[str, Any]:
    """Write all results of an image or none, and return the facts for its summary. Pictures may be reduced."""
    _check_results(paths, stored)
    _reuse_freed_memory()
    picture = replace(lazy_picture(stored, plan.channels), **plan.tags)
    runner = Runner(plan.given_workers, progress)
    options = {**plan.options, "mask": None if plan.mask is None else fit_mask(plan.mask, picture)}
    with runner.part(0, 0.8):
        frames = segment_frames(picture, Settings.of(options, on_tiles=True), plan.tile_size, runner)
    shape = frames[0][0].shape
    step = preview_step(shape, len(frames))

    digests = []
    wanted = {"with_pixels": not paths.keys().isdisjoint(("overlay", "mean_color")), "with_table": "table" in paths}
    for index, (source, result) in enumerate(frames):
        with runner.part(0.8 + 0.08 * index / len(frames), 0.8 + 0.08 * (index + 1) / len(frames)):
            digests.append(digest(result, source, step, runner, **wanted))

    with ExitStack() as drafts:
        for kind, path in paths.items():
            overwrite = plan.targets.may_replace(kind)
            if kind == "labels":
                labels = da.stack([result.labels for _, result in frames]) if picture.is_series else frames[0][1].labels
                with runner.part(0.88, 1):
                    _draft_labels(drafts, path, labels, picture, runner, overwrite)
                continue
            draft = drafts.enter_context(atomic_path(path, overwrite=overwrite))
            if kind == "table":
                tables = [results.with_units(each.table or {}, picture.spacing, picture) for each in digests]
                write.save_table(draft, results.join_frames(tables) if picture.is_series else tables[0])
            else:
                small = [each.labels for each in digests]
                save_drawing(kind, draft, path.name, small, _reduced(picture, digests, step), runner.workers)

    counts, valid = [result.segments for _, result in frames], sum(result.valid for _, result in frames)
    labelled, (source, first) = sum(each.labelled for each in digests), frames[0]
    return describe_run(shape, counts, valid, labelled, first.parameters, paths, picture) | {
        "tile_size": source.tiling.size,
        "picture_step": step,
        "stitched_bytes": sum(result.received for _, result in frames),
    }


def _reuse_freed_memory() -> None:
    """glibc would hand each tile's arrays back, for the system to zero them for the next: a sixth of the whole run."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for parameter, value in {trim_threshold: 1 << 30, mmap_threshold: 1 << 27, arena_max: 1}.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def _is_streamed(path: Path) -> bool:
    return is_zarr_target(path) or path.suffix.lower() in write.TIFF_SUFFIXES


def _check_results(paths: Mapping[str, Path], stored: Stored) -> None:
    check_results_on_tiles(paths)
    if "labels" in paths and not _is_streamed(paths["labels"]):
        try:
            check_memory(8 * stored.header.count("TZYX?"), stored.header)
        except MemoryError:
            raise ValueError(f"{paths['labels']} would not fit in memory; use .tif or .zarr") from None


def _draft_labels(
    drafts: ExitStack, path: Path, labels: da.Array, like: Picture, runner: Runner, overwrite: bool
) -> None:
    if _is_streamed(path):
        draft_labels(drafts, path, labels, like, runner, overwrite=overwrite)
    else:
        draft_whole_labels(drafts, path, labels.compute(), like, runner.workers, overwrite)


def _reduced(picture: Picture, digests: list[Digest], step: int) -> Picture:
    """Return the picture that the reduced labels belong to; it has pixels only if they were asked for."""
    spacing = picture.spacing and tuple(size * step for size in picture.spacing)
    small = replace(picture, spacing=spacing, georeference=picture.georeference and picture.georeference.coarser(step))
    if not (frames := [each.pixels for each in digests if each.pixels]):
        return small
    data, mask = np.stack([each.data for each in frames]), np.stack([each.valid for each in frames])  # type: ignore[misc]
    data, mask = (data, mask) if picture.is_series else (data[0], mask[0])
    return replace(small, data=data, mask=mask, channel_axis=-1, color_space=frames[0].color_space)
