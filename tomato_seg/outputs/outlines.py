"""The segments as polygons. They may have been corrected by hand, so none are replaced unasked."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tomato_seg.outlines.formats import TOLERANCE, check_place, load_format
from tomato_seg.outputs.base import Flags, Job, Joint, Output
from tomato_seg.outputs.raster import stored_shape
from tomato_seg.outputs.table import CHANNEL_NAMES, MEASURE
from tomato_seg.runtime.options import choice
from tomato_seg.runtime.progress import Progress

if TYPE_CHECKING:
    from tomato_seg.files.header import Header
    from tomato_seg.outlines.features import Canvas, Features
    from tomato_seg.outputs.frame import Frame

OUTLINE_FORMAT = choice(
    "outline_format",
    ("gpkg", "geojson", "json", "zip"),
    "Format of outlines that go into a folder; by default gpkg for a map, and else geojson.",
    default=None,
)


class Outlines(Output):
    name = "outlines"
    help = "Polygons with the table's columns, as .gpkg, .geojson, .zip (ImageJ) or .json (COCO; one for all images)."
    suffixes: ClassVar[tuple[str, ...]] = (".geojson", ".gpkg", ".zip")
    options = (TOLERANCE, OUTLINE_FORMAT, MEASURE, CHANNEL_NAMES)
    needs = ("channels",)

    def __init__(self, path: Path, job: Job) -> None:
        super().__init__(path, job)
        self._format = load_format(path, stored_shape(job.header), job.header.georeference)
        self._frames = 0

    def add(self, frame: Frame) -> None:
        if not self._frames:
            self._write = self.job.exits.enter_context(self._format.writer(self.draft(), self.canvas(frame)))
        for features in self.features(frame):
            self._write(features)

    def finish(self) -> None:
        """The file is complete once the job has closed it."""

    def canvas(self, frame: Frame) -> Canvas:
        from tomato_seg.outlines.features import Canvas

        picture = self.job.picture
        shape = (len(picture.data),) * picture.is_series + frame.labels.shape
        return Canvas(self.job.path.name, shape, picture.is_series, picture.georeference)

    def features(self, frame: Frame) -> Iterator[Features]:
        from tomato_seg.outlines.attributes import as_table
        from tomato_seg.outlines.write import outline
        from tomato_seg.outputs.columns import flagged_table

        job, self._frames = self.job, self._frames + 1
        table = as_table(flagged_table(frame, job))
        still = Progress(lambda _: job.progress(0))  # Only so that the run can be abandoned.
        tolerance = job.given.get("tolerance")
        return outline(frame.labels, self.canvas(frame), self._frames - 1, table, tolerance, job.workers, still)

    @classmethod
    def check_place(cls, path: Path, given: Flags) -> None:
        check_place(path, overwrite="overwrite" in given)

    @classmethod
    def ending(cls, header: Header, given: Flags) -> str:
        return f".{cls.name}.{given.get(OUTLINE_FORMAT.name, 'gpkg' if header.georeference else 'geojson')}"


class CocoOutlines(Outlines, Joint):
    suffixes = (".json",)

    def add(self, frame: Frame) -> None:
        canvas = self.canvas(frame)._replace(name=os.path.abspath(self.job.path), georeference=None)  # noqa: PTH100
        load_format(self.path, canvas.shape, None)  # The header may not have told a stack from channels.
        self._part = canvas, [one for own in self.features(frame) for one in self._format.annotations(own, canvas)]

    def part(self) -> Any:
        return self._part

    def finish(self) -> None:
        Joint.finish(self)

    @classmethod
    def save(cls, draft: Path, path: Path, parts: Iterable[Any], given: Flags) -> None:
        """Name the images from the nearest folder that holds them all, as annotation tools look them up."""
        from tomato_seg.outlines.coco import collection

        canvases = [canvas for canvas, _ in parts]
        root = os.path.commonpath([Path(canvas.name).parent for canvas in canvases])
        named = [canvas._replace(name=Path(canvas.name).relative_to(root).as_posix()) for canvas in canvases]
        with collection(draft, named) as extend:
            for place, (_, own) in enumerate(parts):
                extend(place, own)
