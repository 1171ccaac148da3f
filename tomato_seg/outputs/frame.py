"""One segmented time point, as outputs see it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tomato_seg.files.masks import fit_labels
from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.measure import Segments, as_segments
from tomato_seg.image.pixels import Pixels
from tomato_seg.run.memory import interpret
from tomato_seg.run.series import each_frame, frame_count, is_series
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.progress import Progress
from tomato_seg.runtime.threads import Team

if TYPE_CHECKING:
    from tomato_seg.image.measure.groups import Measuring
    from tomato_seg.image.measure.tile import Totals


@dataclass(eq=False)
class Frame:
    """Labels in memory, with their image. `TiledFrame` answers the same questions tile by tile."""

    labels: Any
    image: Any  # an array, a Picture or None
    settings: Settings
    tree: Any = None
    parameters: dict[str, Any] = field(default_factory=dict)  # the values really used; none for existing labels
    valid: int = 0  # pixels that took part
    count: int = 0  # segments
    all_channels: Picture | None = None  # what the table measures, if `image` has only some of the file's channels
    nodata: Any = None  # of `all_channels`
    channel_names: Sequence[str] | None = None  # of the channels that the table measures
    cells: Any = None  # labels of whole cells, if `labels` are their nuclei
    stain: Any = None  # the channel that the cells were grown along
    parents: Any = None  # a function from labels to their mothers, if they are the ids of tracks
    step: int = 1  # `preview` has every so many pixels along each axis
    table: Any = field(default=None, init=False)  # the command's table, kept so that it is measured once
    _segments: Segments | None = field(default=None, init=False)

    @property
    def workers(self) -> int | None:
        return self.settings.workers

    def team(self) -> Team:
        return Team(self.workers)

    @property
    def segments(self) -> Segments:
        self._segments = self._segments or as_segments(self.labels)
        return self._segments

    def pixels(self) -> Pixels:
        """Interpret the image as `segment` does, except that the labels tell whether it has channels."""
        image, layout, shape = without_pillow(self.image), self.settings.layout, self.segments.shape
        own = np.shape(image.data if isinstance(image, Picture) else image)
        if layout["channel_axis"] == "auto":
            layout = layout | {"channel_axis": None if len(own) == len(shape) else -1}
        if (pixels := interpret(image, **layout)).shape != shape:
            raise ValueError(
                f"the labels have shape {shape}, and the image {own}; labels come first, or check channel_axis"
            )
        return pixels

    def shown_pixels(self) -> Pixels:
        """Return the pixels to draw on. A map's deep colours lie far below white, so they are stretched like bands."""
        pixels, is_map = self.pixels(), isinstance(self.image, Picture) and self.image.georeference
        if not is_map or pixels.data.dtype == np.uint8 or pixels.value_range is not None:
            return pixels
        return replace(pixels, data=pixels.data[..., :: -1 if pixels.color_space == "bgr" else 1], color_space="raw")

    def preview(self) -> "Frame":
        """Return a copy that is small enough to draw."""
        return self

    def totals(self, measuring: "Measuring") -> "Totals":
        """Return the measures of the segments, in `all_channels` if there are such."""
        from tomato_seg.image.measure.tile import Totals

        pixels: Pixels | None
        if self.all_channels:
            pixels = interpret(self.all_channels, mask=self.settings.layout["mask"])
        else:
            pixels = None if self.image is None else self.pixels()
        with self.team() as team:
            return Totals.of([measuring.parts(self.segments, pixels, team)], self.segments.shape)

    def peaks(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns that the hierarchy adds for these labels."""
        from tomato_seg.image.measure.peaks import peak_columns

        if not isinstance(self.tree, ImageHierarchy | None):
            raise ValueError(f"tree must be a hierarchy from build_hierarchy, not {type(self.tree).__name__}")
        return {} if self.tree is None else peak_columns(self.segments, labels, self.tree)

    def labelled(self) -> int:
        """Return how many pixels are in a segment."""
        return int(np.count_nonzero(self.labels))

    def facts(self) -> dict[str, Any]:
        """Return what else the summary says of how the image was processed."""
        return {}


def frames_of(labels: Any, image: Any, options: Mapping[str, Any]) -> Iterator[Frame]:
    """Yield the time points of the arguments of a public function."""
    count, given = frame_count(image), {"labels": labels, "tree": options.get("tree"), "cells": options.get("cells")}
    if isinstance(image, Picture):
        given |= {name: fit_labels(given[name], image) for name in ("labels", "cells")}
    for name, values in given.items():
        if not is_series(image) or values is None:
            given[name] = [values] * count
        elif not hasattr(values, "__len__") or len(values) != count:
            raise ValueError(f"the image has {count} time points, so {name} must have one entry for each")
    names = getattr(image, "channel_names", None)
    for index, (frame, settings) in enumerate(each_frame(image, Settings.of(options), Progress())):
        own = {name: values[index] for name, values in given.items()}
        yield Frame(image=frame, settings=settings, channel_names=names, **own)


def reduced(picture: Picture, step: int) -> Picture:
    """Return the picture with the calibration of a copy that has every `step`th pixel."""
    if step == 1:
        return picture
    spacing = picture.spacing and tuple(size * step for size in picture.spacing)
    return replace(picture, spacing=spacing, georeference=picture.georeference and picture.georeference.coarser(step))
