"""What an output is: it is opened for an image, fed each time point, and finished."""

from __future__ import annotations

import errno
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tomato_seg.files.atomic import Drafts, check_target
from tomato_seg.runtime.options import Option
from tomato_seg.runtime.progress import Progress

if TYPE_CHECKING:
    from tomato_seg.files.header import Header
    from tomato_seg.files.picture import Picture
    from tomato_seg.outputs.frame import Frame

Flags = Mapping[str, Any]  # Those that were given, by name.
KEEPING_IDS = ("from_labels", "markers", "track")  # With these flags, labels need not run from 1 without gaps.


@dataclass
class Job:
    """One image, as its outputs see it."""

    path: Path
    scene: int | str | None
    header: Header
    names: Mapping[str, str]  # The columns that tell it from the other images of the run, such as `file` and `well`.
    given: Flags
    is_tiled: bool
    shared: Collection[str] = ()  # The outputs whose file holds all images; the run checks and writes those.
    drafts: Drafts = field(default_factory=Drafts)
    exits: ExitStack = field(default_factory=ExitStack)  # For open files; it closes before the drafts are committed.
    picture: Picture = field(init=False)  # It is decoded only once every output has been opened.
    workers: int = field(init=False)
    progress: Progress = field(init=False)


class Output:
    """A subclass declares one kind of result, and an instance writes it for one image."""

    name: ClassVar[str]  # of its flag
    help: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]  # The first is the one used in a folder.
    options: ClassVar[tuple[Option, ...]] = ()  # Flags that only mean something with this output.
    # Any of "pixels" (the image in `Frame.preview`), "channels" (all of the file's), "hierarchy" (`Frame.tree`),
    # "tracks" (`Frame.parents`) and "background" (labels that tell objects from their ground).
    needs: ClassVar[tuple[str, ...]] = ()
    is_folder: ClassVar[bool] = False  # whether the result itself is a folder

    def __init__(self, path: Path, job: Job) -> None:
        """Raise an error now if the result could not be written."""
        self.path, self.job = path, job
        if self.name not in job.shared:
            self.check()

    def add(self, frame: Frame) -> None:
        """Take the next time point. Keep no more of it than is needed."""
        raise NotImplementedError

    def finish(self) -> None:
        """Complete the draft."""
        raise NotImplementedError

    def draft(self) -> Path:
        """Return the hidden path to write to. It becomes `path` once all results of the image are complete."""
        return self.job.drafts.add(self.path, self.check)

    def check(self) -> None:
        """Raise OSError if the result may not take its place."""
        self.check_place(self.path, self.job.given)

    @classmethod
    def check_place(cls, path: Path, given: Flags) -> None:
        check_target(path)
        if path.exists() and "overwrite" not in given and not cls.is_own(path, given):
            raise not_ours(path)

    @classmethod
    def is_own(cls, path: Path, given: Flags) -> bool:
        """Return whether this file is surely a result of ours that nobody has worked on, and so may be replaced."""
        return False

    @classmethod
    def claims(cls, path: Path) -> bool:
        """Return whether `path` names a result in one of this output's formats."""
        return path.name.lower().endswith(cls.suffixes)

    @classmethod
    def ending(cls, header: Header, given: Flags) -> str:
        """Return what follows the image's name in a folder."""
        return f".{cls.name.replace('_', '-')}{cls.suffixes[0]}"

    @classmethod
    def unasked(cls, given: Flags, shared: Mapping[str, Path]) -> str | None:
        """Return where the result goes without its flag, if anywhere, given the files that all images share."""
        return None


class Joint(Output):
    """An output of which one file can hold all images of a run."""

    def part(self) -> Any:
        """Return this image's share of the file, which must be picklable."""
        raise NotImplementedError

    @classmethod
    def failed_part(cls, names: Mapping[str, str], cause: str) -> Any:
        """Return the share of an image that failed, or None."""
        return None

    @classmethod
    def save(cls, draft: Path, path: Path, parts: Iterable[Any], given: Flags) -> None:
        """Write the file. `parts` are in the order of the inputs, and can be read more than once."""
        raise NotImplementedError

    def finish(self) -> None:
        self.save(self.draft(), self.path, [self.part()], self.job.given)


def not_ours(path: Path) -> FileExistsError:
    cause = "it exists and is not surely an untouched result of this program; overwrite replaces it"
    return FileExistsError(errno.EEXIST, cause, str(path))
