"""The time points of one image with their labels: segmented, or read from a file."""

import ctypes
import math
import platform
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

from tomato_seg.cli.companions import read_companion
from tomato_seg.cli.plan import Plan
from tomato_seg.cli.sources import Input
from tomato_seg.files.decode import decode_picture, lazy_picture
from tomato_seg.files.header import Stored
from tomato_seg.files.masks import fit_mask
from tomato_seg.files.picture import Picture
from tomato_seg.image.contacts import distinct
from tomato_seg.outputs.base import KEEPING_IDS, Job
from tomato_seg.outputs.cells import cell_flags, grow_cells
from tomato_seg.outputs.frame import Frame, frames_of
from tomato_seg.run import memory
from tomato_seg.run.series import check_trackable, frame_count
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.warn import warn


def read_frames(image: Input, stored: Stored, plan: Plan, job: Job) -> Iterator[Frame]:
    """Decode the image into `job.picture`, and yield its time points."""
    job.picture, whole = _pictures(stored, plan, job.is_tiled)
    header = stored.header
    if "Z" in header.axes and "Z" not in header.voxel_size and job.picture.spacing and "spacing" not in plan.tags:
        warn("no step between the slices is known, so the pixel's width stands in; --spacing gives the true one")
    arrays = {name: fit_mask(mask, job.picture) for name, mask in plan.masks.items()}
    arrays |= {name: read_companion(path, name, job.picture) for name, path in image.companions.items()}
    arrays = {
        name: each if job.is_tiled and name != "foreground" else np.asarray(each) for name, each in arrays.items()
    }
    labels = arrays.pop("labels", None)
    options = {**plan.options, **arrays, "spacing": plan.tags.get("spacing"), "workers": job.workers}
    others = whole.frames() if whole else repeat(None)
    for frame in (_on_tiles if job.is_tiled else _in_memory)(labels, options, plan, job):
        frame.all_channels, frame.nodata = next(others), header.encoding.nodata
        frame.channel_names = (whole or job.picture).channel_names or image.channel_names
        if cell_flags(plan.given):
            grow_cells(frame, plan.given)
        yield frame
        del frame  # Its hierarchy is large.


def _pictures(stored: Stored, plan: Plan, is_tiled: bool) -> tuple[Picture, Picture | None]:
    """Return the channels to segment; and all of the file's, if those are others and an output needs them."""
    read, channels = lazy_picture if is_tiled else decode_picture, plan.given.get("channels")
    if channels is None or not ("channels" in plan.targets.needs or cell_flags(plan.given)):
        return replace(read(stored, channels), **plan.tags), None
    stored = stored._replace(decode=cache(stored.decode))
    picked, alpha = read(stored, channels), stored.header.encoding.alpha
    whole = read(stored, range(stored.header.count("CS")) if alpha in channels else None)  # Picked alpha is data.
    return replace(picked, **plan.tags), replace(whole, color_space="raw")


def _in_memory(labels: Any, options: dict[str, Any], plan: Plan, job: Job) -> Iterator[Frame]:
    if labels is not None:
        frames = frames_of(labels, job.picture, options)
        for frame in _linked(frames, labels, job.picture) if "track" in plan.given else frames:
            frame.count, frame.valid = _count(frame.labels), frame.labels.size
            yield frame
        return
    for one in memory.segment_frames(job.picture, Settings.of(options), job.progress):
        labels, valid = one.cut.labels, int(one.tree.merges.size.sum())
        count = int(labels.max()) if plan.given.keys().isdisjoint(KEEPING_IDS) else _count(labels)
        yield Frame(
            labels,
            one.image,
            one.settings,
            None if one.settings.prompts else one.tree,  # A selection is no cut, so it has no peaks.
            one.parameters,
            valid,
            count,
            parents=one.lineage and one.lineage.parents,
        )
        del one


def _linked(frames: Iterator[Frame], labels: Any, picture: Picture) -> Iterator[Frame]:
    from tomato_seg.tracking.labels import tracked
    from tomato_seg.tracking.object_tracker import ObjectTracker

    check_trackable(picture)
    tracker = ObjectTracker(picture.spacing)
    for frame, ids in zip(frames, tracked(labels, tracker), strict=True):
        yield replace(frame, labels=ids, parents=tracker.lineage.parents)


def _count(labels: np.ndarray) -> int:
    """Return how many ids there are besides 0. Only the first pixel of each run is sorted."""
    flat = labels.ravel()
    return int(np.count_nonzero(distinct(flat[np.append(True, flat[1:] != flat[:-1])])))


def _on_tiles(labels: Any, options: dict[str, Any], plan: Plan, job: Job) -> Iterator[Frame]:
    from tomato_seg.outputs.tiled_frame import TiledFrame
    from tomato_seg.run.tiled import segment_frames
    from tomato_seg.tiled.measure import as_tiles, count_segments, preview_step
    from tomato_seg.tiled.runner import Runner
    from tomato_seg.tiled.source import Source

    _reuse_freed_memory()
    runner, count = Runner(plan.given.get("workers"), job.progress), frame_count(job.picture)
    results = None
    if labels is None:
        with runner.part(0, 0.9):
            results = segment_frames(job.picture, Settings.of(options, on_tiles=True), plan.tile_size, runner)
    job.workers = runner.workers
    for index, frame in enumerate(frames_of(labels, job.picture, options)):
        with runner.part(0.9 + 0.1 * index / count, 0.9 + 0.1 * (index + 1) / count):
            facts: dict[str, Any]
            if results:
                source, result = results[index]
                facts = {"parameters": result.parameters, "valid": result.valid, "count": result.segments}
                facts |= {"labels": result.labels, "result": result}
            else:
                source = Source.open(frame.image, plan.tile_size, **frame.settings.layout).with_color_space(runner)
                tiles = as_tiles(frame.labels, source)
                facts = {"labels": tiles, "valid": math.prod(source.shape), "count": count_segments(tiles, runner)}
            facts |= {"step": preview_step(source.shape, count), "with_pixels": "pixels" in plan.targets.needs}
            yield TiledFrame(image=frame.image, settings=frame.settings, source=source, runner=runner, **facts)


def _reuse_freed_memory() -> None:
    """Make glibc keep the memory of one tile for the next. Getting fresh pages each time takes a sixth of the run."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for parameter, value in {trim_threshold: 1 << 30, mmap_threshold: 1 << 27, arena_max: 1}.items():
            ctypes.CDLL(None).mallopt(parameter, value)
