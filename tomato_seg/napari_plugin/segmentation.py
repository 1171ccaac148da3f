"""The hierarchies behind one press of Segment, and all that is computed from them. Nothing here needs a window."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib

from tomato_seg.core.request import missed_cuts_ignored
from tomato_seg.files.picture import Picture
from tomato_seg.image.confidence import hierarchy_confidence
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.lineage import Lineage
from tomato_seg.image.measure.tile import Table
from tomato_seg.methods import METHODS
from tomato_seg.outputs.table import region_table
from tomato_seg.run.memory import Frame, build_tree
from tomato_seg.run.series import each_steady_frame
from tomato_seg.run.settings import Settings
from tomato_seg.run.tracked import with_tracks
from tomato_seg.runtime.progress import Progress as Shares

Progress = Callable[[float], None]


class Cuts(NamedTuple):
    """One cut of every frame."""

    options: dict[str, Any]  # as they were asked for
    frames: np.ndarray  # the labels, with a first axis for time; the layer holds this very array, paint and all
    checksum: int  # of the labels as they were cut
    ranks: list[np.ndarray]  # of each frame's segments, which choose their colours; of tracks, their ids less 1
    taus: list[float | None]
    min_size: int
    parents: np.ndarray | None = None  # of the ids from 1, if the labels are tracked


class Measures(NamedTuple):
    """What is known of the labels in the layer."""

    checksum: int
    table: Table

    def rows(self, frame: int) -> Table:
        own = self.table["frame"] == frame if "frame" in self.table else slice(None)
        return {name: column[own] for name, column in self.table.items()}


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A hierarchy for each frame of a picture."""

    picture: Picture
    options: Mapping[str, Any]  # the build options that the user chose; `foreground` is True for the mask
    trees: list[ImageHierarchy]
    lineages: list[Lineage]
    measured: Mapping[str, Picture] = field(default_factory=dict)  # further layers for the table, by name

    @classmethod
    def build(cls, picture: Picture, options: Mapping[str, Any], progress: Progress) -> "Segmentation":
        if options.get("foreground") and picture.mask is None:
            raise ValueError("the foreground is to be the mask, but no mask is chosen")
        given = {**options, "foreground": picture.mask} if options.get("foreground") else options
        trees, lineages, done = [], [], Shares(progress)
        for frame, settings in each_steady_frame(picture, Settings.of(given), done):
            tree = build_tree(frame, settings, done)
            _ = tree.diagram, tree.peaks, tree.levels  # These sort on first use, which must not hold up the window.
            trees.append(tree)
            lineages.append(Lineage.of(tree))
        return cls(picture, options, trees, lineages)

    def cut(self, options: Mapping[str, Any], progress: Progress) -> Cuts:
        each, parents = self._cut_each(options, progress), None
        if self.options.get("track"):
            results = list(with_tracks(each, METHODS[self.trees[0].method], {**self.options, **options}))
            cuts, parents = [one.cut for one in results], results[0].lineage.table()["parent"]
            ranks = [np.flatnonzero(np.bincount(cut.labels.ravel())[1:]) for cut in cuts]
        else:
            cuts = [one.cut for one in each]
            pairs = zip(self.lineages, cuts, strict=True)
            ranks = [lineage.segment_ranks(cut.labels, int(cut.labels.max())) for lineage, cut in pairs]
        frames = np.stack([cut.labels for cut in cuts]) if len(cuts) > 1 else cuts[0].labels[None]
        taus = [cut.tau for cut in cuts]
        return Cuts(dict(options), frames, checksum(frames), ranks, taus, cuts[0].min_size, parents)

    def _cut_each(self, options: Mapping[str, Any], progress: Progress) -> Iterator[Frame]:
        settings = Settings.of({name: self.options[name] for name in ("color_space",) if name in self.options})
        for index, (frame, tree) in enumerate(zip(self.picture.frames(), self.trees, strict=True)):
            progress(index / len(self.trees))
            # A slider passes many counts that cannot be reached. The status line says so, not a pop-up for each.
            with missed_cuts_ignored():
                cut = tree.partition(**options)
            yield Frame(frame, settings, tree, cut)

    def as_image(self, frames: np.ndarray) -> np.ndarray:
        """Return frames with the axes of the picture."""
        return frames if self.picture.is_series else frames[0]

    def table(self, frames: np.ndarray, parents: np.ndarray | None = None) -> Table:
        labels, trees = self.as_image(frames), self.trees if self.picture.is_series else self.trees[0]
        lineage = None
        if parents is not None:  # The ids that the user has added have no parent.
            ids = np.union1d(np.arange(1, len(parents) + 1), frames[frames > len(parents)])
            lineage = {"id": ids, "parent": np.pad(parents, (0, len(ids) - len(parents)))}
        table = region_table(labels, self.picture, trees, lineage=lineage)
        for layer, picture in self.measured.items():
            means = [values for name, values in region_table(labels, picture).items() if name.startswith("mean_")]
            for channel, values in enumerate(means):
                is_clear = len(means) == 1 and f"mean_{layer}" not in table
                table[f"mean_{layer}" if is_clear else f"mean_{layer}_{channel}"] = values
        return table

    def measure(self, frames: np.ndarray, parents: np.ndarray | None, known: Measures | None, _: Progress) -> Measures:
        """Return `known` if it still holds for `frames`, which may be painted on meanwhile; else new measures."""
        if known is not None and known.checksum == checksum(frames):
            return known
        frames = frames.copy()
        return Measures(checksum(frames), self.table(frames, parents))

    def confidence(self, options: Mapping[str, Any], progress: Progress) -> np.ndarray:
        parts = ((tree, _part(progress, index, len(self.trees))) for index, tree in enumerate(self.trees))
        return np.stack([hierarchy_confidence(tree, progress=part, **options) for tree, part in parts])

    def similar(
        self, frames: np.ndarray, frame: int, label: int, scale_free: bool, progress: Progress
    ) -> tuple[np.ndarray, Table]:
        """Return labels in which the segment is 1 and its likenesses in that frame follow, and a row for each."""
        from tomato_seg.compare import similar_segments

        labels = frames[frame]
        matches = similar_segments(
            labels, label, scale_free=scale_free, spacing=self.picture.spacing, progress=progress
        )
        if not matches:
            raise ValueError(f"there is no other segment to compare segment {label} with")
        found, distances = np.array([label, *(match.label for match in matches)]), [match.distance for match in matches]
        ranks, ranked = np.zeros(labels.max() + 1, np.int32), np.zeros(frames.shape, np.int32)
        ranks[found] = np.arange(1, len(found) + 1)
        ranked[frame] = ranks[labels]
        return ranked, {"index": ranks[found], "label": found, "distance": np.array([0, *distances])}


def checksum(frames: np.ndarray) -> int:
    """Return a number by which to know the same labels again."""
    return isal_zlib.crc32(np.ascontiguousarray(frames).data)


def _part(progress: Progress, index: int, count: int) -> Progress:
    return lambda share: progress((index + share) / count)
