"""One image, from its open file to its written results."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from tomato_seg import results
from tomato_seg.cli.plan import Plan
from tomato_seg.files import write
from tomato_seg.files.atomic import atomic_path
from tomato_seg.files.decode import decode_picture
from tomato_seg.files.header import Stored
from tomato_seg.files.masks import fit_mask
from tomato_seg.files.picture import Picture
from tomato_seg.files.zarr_output import is_zarr_target
from tomato_seg.render.false_color import false_color
from tomato_seg.run import memory
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.progress import Progress

_PLOTTING = Lock()  # matplotlib is not thread-safe.


class Frame(NamedTuple):
    """What is kept of one time point. Its hierarchy is large, so it is dropped unless a plot needs it."""

    labels: np.ndarray
    parameters: dict[str, Any]
    valid: int
    table: results.Table | None
    confidence: np.ndarray | None
    tree: Any


def segment_file(
    stored: Stored, paths: Mapping[str, Path], plan: Plan, workers: int, checkpoint: Callable[[], None]
) -> dict[str, Any]:
    """Write all results of an image or none, and return the facts for its summary.

    `checkpoint` is called between the steps; it raises an exception to abandon the image.
    """
    checkpoint()
    picture = replace(decode_picture(stored, plan.channels), **plan.tags)
    mask = None if plan.mask is None else np.asarray(fit_mask(plan.mask, picture))
    settings = Settings.of({**plan.options, "mask": mask, "workers": workers})
    frames: list[Frame] = []
    for frame in memory.segment_frames(picture, settings, Progress(lambda _: checkpoint())):
        frames.append(_keep(frame, paths.keys() - {"diagram"} if frames else paths, checkpoint))
    if mask is not None:  # Only now do the two merge, since for "peaks" the user's mask is the foreground.
        picture = replace(picture, mask=mask if picture.mask is None else mask & picture.mask)
    labels = _joined([frame.labels for frame in frames], picture)

    with ExitStack() as drafts:
        for kind, path in paths.items():
            overwrite = plan.targets.may_replace(kind)
            if kind == "labels":
                draft_whole_labels(drafts, path, labels, picture, workers, overwrite)
            else:
                draft = drafts.enter_context(atomic_path(path, overwrite=overwrite))
                _save(kind, draft, path.name, picture, frames, workers)
            checkpoint()

    counts, valid = [int(frame.labels.max()) for frame in frames], sum(frame.valid for frame in frames)
    labelled = int(np.count_nonzero(labels))
    return describe_run(frames[0].labels.shape, counts, valid, labelled, frames[0].parameters, paths, picture)


def describe_run(
    shape: tuple[int, ...],
    counts: list[int],
    valid: int,
    labelled: int,
    parameters: dict[str, Any],
    paths: Mapping[str, Path],
    picture: Picture,
) -> dict[str, Any]:
    """Return the facts for the summary, given the segments of each frame and the pixels of all."""
    return {
        "shape": shape,
        "frames": len(counts),
        "segments": sum(counts),
        **({"segments_per_frame": counts} if picture.is_series else {}),
        "discarded": 1 - labelled / valid if valid else 0.0,
        "masked": 1 - valid / (math.prod(shape) * len(counts)),
        "parameters": parameters,
        "outputs": {kind: str(path) for kind, path in paths.items()},
    }


def draft_whole_labels(
    drafts: ExitStack, path: Path, labels: np.ndarray, like: Picture, workers: int, overwrite: bool
) -> None:
    """Write labels that are in memory under a hidden name, until `drafts` closes."""
    if is_zarr_target(path):
        from tomato_seg.tiled.runner import Runner
        from tomato_seg.tiled.write import draft_labels

        draft_labels(drafts, path, labels, like, Runner(workers), overwrite=overwrite)
    else:
        write.check_labels(path, labels)
        write.save_labels(drafts.enter_context(atomic_path(path, overwrite=overwrite)), path.name, labels, like)


def _keep(frame: memory.Frame, wanted: Collection[str], checkpoint: Callable[[], None]) -> Frame:
    picture, settings, tree, cut = frame
    confidence = None
    if "confidence" in wanted:
        from tomato_seg.image.confidence import hierarchy_confidence

        confidence = hierarchy_confidence(tree, **settings.cut, progress=lambda _: checkpoint())
    return Frame(
        labels=cut.labels,
        parameters=frame.parameters,
        valid=int(tree.merges.size.sum()),
        table=results.region_table(cut.labels, picture, tree, mask=settings.layout["mask"])
        if "table" in wanted
        else None,
        confidence=confidence,
        tree=tree if "diagram" in wanted else None,
    )


def _joined(arrays: list[Any], picture: Picture) -> np.ndarray:
    return np.stack(arrays) if picture.is_series else arrays[0]


def _save(kind: str, draft: Path, name: str, picture: Picture, frames: list[Frame], workers: int) -> None:
    if kind == "table":
        tables = [frame.table for frame in frames if frame.table is not None]
        write.save_table(draft, results.join_frames(tables) if picture.is_series else tables[0])
    elif kind == "confidence":
        write.save_shares(draft, name, _joined([frame.confidence for frame in frames], picture), picture)
    elif kind == "diagram":
        _save_plot(draft, name, frames[0], "First time point" if picture.is_series else "")
    else:
        save_drawing(kind, draft, name, [frame.labels for frame in frames], picture, workers)


def save_drawing(kind: str, draft: Path, name: str, frames: list[np.ndarray], picture: Picture, workers: int) -> None:
    """Write one of the three pictures, given the labels of each time point."""
    if kind == "output":
        colors = [false_color(labels, workers=workers) for labels in frames]
        write.save_picture(draft, name, _joined(colors, picture), picture)
    else:
        draw: Any = {"overlay": results.overlay, "mean_color": results.mean_color}[kind]
        write.save_picture(draft, name, draw(_joined(frames, picture), picture, workers=workers), picture)


def _save_plot(draft: Path, name: str, frame: Frame, title: str) -> None:
    from tomato_seg.render.plots import plot_hierarchy

    suffix = Path(name).suffix.lower()[1:]
    with _PLOTTING:
        figure: Any = plot_hierarchy(frame.tree, frame.parameters["tau"])
        if title:
            figure.suptitle(title)
        figure.savefig(draft, format=suffix, metadata={"Software": write.SIGNATURE} if suffix == "png" else None)
