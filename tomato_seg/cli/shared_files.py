"""Files that hold all images of a run. Each image's part waits on disk, so that memory stays flat."""

import errno
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from threading import Lock
from typing import IO, Any

from tomato_seg.cli.targets import output_for
from tomato_seg.files.atomic import Drafts, writing
from tomato_seg.outputs.base import Flags


class Parts:
    """Objects that arrive in any order and from any thread, and are read in the order of their numbers."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, Lock()
        self._places: dict[int, int] = {}

    def add(self, number: int, part: Any) -> None:
        with self._lock:
            place = self._file.seek(0, 2)
            pickle.dump(part, self._file)
            self._file.flush()
            self._places[number] = place

    def __iter__(self) -> Iterator[Any]:
        for _, place in sorted(self._places.items()):
            self._file.seek(place)
            yield pickle.load(self._file)


class SharedFiles:
    """Collects the parts of the `Joint` outputs at `paths`, and writes them together at the end."""

    def __init__(self, paths: Mapping[str, Path], given: Flags) -> None:
        self._paths, self._given = paths, given
        self._outputs: dict[str, Any] = {name: output_for(name, path) for name, path in paths.items()}
        self._files = [tempfile.TemporaryFile() for _ in paths]  # noqa: SIM115 (`close` closes them.)
        self._parts = dict(zip(paths, map(Parts, self._files), strict=True))
        self._has_finished = self._has_earlier_results = False

    def add(self, number: int, parts: Mapping[str, Any]) -> None:
        """Take the parts of a finished image."""
        self._has_finished = True
        for name, part in parts.items():
            self._parts[name].add(number, part)

    def add_failure(self, number: int, names: Mapping[str, str], error: Exception, cause: str) -> None:
        self._has_earlier_results |= isinstance(error, FileExistsError)
        for name, output in self._outputs.items():
            if (part := output.failed_part(names, cause)) is not None:
                self._parts[name].add(number, part)

    def save(self) -> None:
        """Write the files, unless no image was finished."""
        if not self._has_finished:
            return
        with Drafts() as drafts:
            for name, path in self._paths.items():
                if self._has_earlier_results and path.exists():
                    cause = "it is kept as it was, since it may hold the images whose results exist already"
                    raise FileExistsError(errno.EEXIST, cause, str(path))
                output = self._outputs[name]
                with writing(path):
                    draft = drafts.add(path, partial(output.check_place, path, self._given))
                    output.save(draft, path, self._parts[name], self._given)

    def close(self) -> None:
        for file in self._files:
            file.close()
