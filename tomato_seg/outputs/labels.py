"""The integer labels. They may have been corrected by hand, so none are replaced unasked."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tomato_seg.files.atomic import check_target
from tomato_seg.files.suffixes import LABEL_SUFFIXES, TIFF_SUFFIXES
from tomato_seg.outputs.base import Flags, Job, Output
from tomato_seg.outputs.raster import Stack, stored_shape
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.options import Option, choice

if TYPE_CHECKING:
    from tomato_seg.files.header import Header
    from tomato_seg.outputs.frame import Frame

LABEL_FORMAT = choice(
    "label_format", ("tif", "png", "npy", "nii.gz", "zarr"), "Format of labels that go into a folder.", default="tif"
)


class Labels(Output):
    name = "labels"
    help = "Integer labels, as .tif, .png, .npy, .nii.gz or .zarr; 0 is not segmented."
    suffixes: ClassVar[tuple[str, ...]] = LABEL_SUFFIXES
    options: ClassVar[tuple[Option, ...]] = (LABEL_FORMAT,)

    def __init__(self, path: Path, job: Job) -> None:
        super().__init__(self.place(path, job), job)
        self._stack = Stack(job)
        self._lazy: list[Any] = []

    def place(self, path: Path, job: Job) -> Path:
        """Return the result's path, or raise an error if its format cannot hold the labels."""
        from tomato_seg.files.memory import check_memory
        from tomato_seg.files.write import check_format

        check_format(path, self.suffixes, stored_shape(job.header))
        self._is_streamed = job.is_tiled and path.suffix.lower() in TIFF_SUFFIXES
        if job.is_tiled and not self._is_streamed:
            try:
                check_memory(8 * job.header.count("TZYX?"), job.header)
            except MemoryError:
                raise ValueError(f"{path} would not fit in memory; use .tif or .zarr") from None
        return path

    def labels_of(self, frame: Frame) -> Any:
        return frame.labels

    def add(self, frame: Frame) -> None:
        import numpy as np

        from tomato_seg.files.write import checked_labels

        if self.job.is_tiled:
            self._lazy.append(self.labels_of(frame))
        elif self._is_streamed:
            self._stack.add(self.labels_of(frame))
        else:
            self._stack.add(checked_labels(self.path, np.asarray(self.labels_of(frame))))

    def finish(self) -> None:
        import numpy as np

        from tomato_seg.files.write import checked_labels, save_labels
        from tomato_seg.run.series import joined

        job, overwrite = self.job, "overwrite" in self.job.given
        labels = joined(self._lazy, job.picture) if job.is_tiled else self._stack.take()
        if self._is_streamed:
            from tomato_seg.tiled.runner import Runner
            from tomato_seg.tiled.write import draft_labels

            runner = Runner(job.workers, job.progress)
            draft_labels(job.drafts, self.path, labels, job.picture, runner, overwrite=overwrite)
        else:
            labels = checked_labels(self.path, np.asarray(labels)) if job.is_tiled else labels
            save_labels(job.drafts.add(self.path, self.check, sidecars=True), self.path, labels, job.picture)

    @classmethod
    def check_place(cls, path: Path, given: Flags) -> None:
        check_target(path, overwrite="overwrite" in given)

    @classmethod
    def ending(cls, header: Header, given: Flags) -> str:
        return f".{cls.name}.{given.get(LABEL_FORMAT.name, LABEL_FORMAT.default)}"


class ZarrLabels(Labels):
    suffixes = (".zarr",)
    is_folder = True

    def place(self, path: Path, job: Job) -> Path:
        from importlib import import_module

        from tomato_seg.files.axes import swaps_sides
        from tomato_seg.files.zarr_output import Target

        with needs_extra("tiled"):
            import_module("zarr")
        self._is_streamed, sizes = True, {axis: job.header.count(axis) for axis in "TZYX"}
        if swaps_sides(job.header.orientation):
            sizes["Y"], sizes["X"] = sizes["X"], sizes["Y"]
        folder = Target.find(path, sizes, overwrite="overwrite" in job.given, scene=job.scene).folder
        return path / folder.relative_to(path.resolve())

    def check(self) -> None:
        """Its `Target` does that."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        from tomato_seg.files.zarr_output import is_zarr_target

        return is_zarr_target(path)
