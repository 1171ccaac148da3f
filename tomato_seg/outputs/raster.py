"""Outputs that are an image: a plane or a volume for each time point, saved as one array."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tomato_seg.files.suffixes import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from tomato_seg.outputs.base import Flags, Job, Output

if TYPE_CHECKING:
    import numpy as np

    from tomato_seg.files.header import Header
    from tomato_seg.outputs.frame import Frame

HELD_BYTES = 1 << 24  # A series that is larger waits on disk.


class Raster(Output):
    """A subclass draws one time point. On tiles, that is a reduced copy."""

    suffixes: ClassVar[tuple[str, ...]] = (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES)
    is_rgb = True

    def __init__(self, path: Path, job: Job) -> None:
        from tomato_seg.files.video_output import check_video
        from tomato_seg.files.write import check_format

        shape = stored_shape(job.header)
        self._is_video = path.suffix.lower() in VIDEO_SUFFIXES
        if self._is_video:
            check_video(path, job.header.axes)
        else:
            check_format(path, self.suffixes, (1,) * len(shape) if job.is_tiled else shape)
        super().__init__(path, job)
        self._stack, self._step = Stack(job), 1
        self._add: Any = None if self._is_video else self._stack.add

    def draw(self, frame: Frame) -> np.ndarray:
        raise NotImplementedError

    def add(self, frame: Frame) -> None:
        if self._add is None:
            from tomato_seg.files.marks import SIGNATURE
            from tomato_seg.files.video_output import video_writer

            writer = video_writer(self.draft(), self.path.name, self.job.picture.frame_interval, software=SIGNATURE)
            self._add = self.job.exits.enter_context(writer)
        self._step = frame.step
        self._add(self.draw(frame.preview()))

    def finish(self) -> None:
        from tomato_seg.files.write import save_picture
        from tomato_seg.outputs.frame import reduced

        if not self._is_video:  # That is complete once the job has closed it.
            like = reduced(self.job.picture, self._step)
            save_picture(self.draft(), self.path, self._stack.take(), like, is_rgb=self.is_rgb)

    @classmethod
    def is_own(cls, path: Path, given: Flags) -> bool:
        from tomato_seg.files.marks import is_own_picture
        from tomato_seg.outputs.false_color import has_only_false_colors

        return is_own_picture(path) or has_only_false_colors(path)

    @classmethod
    def ending(cls, header: Header, given: Flags) -> str:
        needs_tiff = header.georeference or not set("TZ?").isdisjoint(header.axes)
        suffix = ".mp4" if header.is_video and cls.is_rgb else ".tif" if needs_tiff else ".png"
        return super().ending(header, given).replace(".png", suffix)


class Stack:
    """The arrays of an image's time points. Those of a long series wait on disk."""

    def __init__(self, job: Job) -> None:
        self._job, self._count = job, 0
        self._array: Any = None
        self._file: Any = None

    def add(self, array: np.ndarray) -> None:
        import tempfile

        import numpy as np

        from tomato_seg.files.windows import Windows

        if not self._job.picture.is_series:
            self._array = array
            return
        if self._array is None:
            shape, dtype = (len(self._job.picture.data), *array.shape), array.dtype
            if shape[0] * array.nbytes <= HELD_BYTES:
                self._array = np.empty(shape, dtype)
            else:  # Each read maps the file anew, since all that was read through one mapping would stay in memory.
                file = self._file = self._job.exits.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                self._array = Windows(shape, dtype, lambda part: np.memmap(file, dtype, "r", shape=shape)[part])
        if self._file:
            self._file.write(np.ascontiguousarray(array, self._array.dtype).data)
        else:
            self._array[self._count] = array
        self._count += 1

    def take(self) -> Any:
        """Return the whole array, which may be lazy, and let go of it."""
        array, self._array = self._array, None
        return array


def stored_shape(header: Header) -> tuple[int, ...]:
    """Return the shape of the labels, as far as a header tells it."""
    return tuple(length for length, axis in zip(header.shape, header.axes, strict=True) if axis in "TZYX")
