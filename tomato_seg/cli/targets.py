"""Where each result goes, and the checks that keep it from destroying an input."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tomato_seg.files.atomic import check_folder
from tomato_seg.files.write import wrong_suffix
from tomato_seg.files.zarr_input import is_zarr
from tomato_seg.outputs import BY_NAME
from tomato_seg.outputs.base import Flags, Job, Joint, Output
from tomato_seg.runtime.options import as_flag

# `out.json` is meant as a file; `tau0.5` and `out.v2` are not.
_FILE_TYPE = re.compile(r"\.(?!v\d+$)[a-z][a-z0-9]{0,7}")


@dataclass(frozen=True)
class Targets:
    """The result flags of a run, by name."""

    files: Mapping[str, Path]  # of the only image
    folders: Mapping[str, Path]
    shared: Mapping[str, Path]  # files that hold all images
    protected: Mapping[tuple[int, int], Path]  # The inputs, by device and inode: no link or spelling gets around that.

    @property
    def needs(self) -> set[str]:
        """What any of the outputs needs."""
        return {need for name in (*self.files, *self.folders, *self.shared) for need in BY_NAME[name][0].needs}

    def open(self, name: str, job: Job) -> list[Output]:
        """Return the outputs of one image, or raise an error if any of them cannot be written."""
        paths = {**self.files, **self.shared}
        for flag, folder in self.folders.items():
            paths[flag] = folder / f"{name}{BY_NAME[flag][0].ending(job.header, job.given)}"
        self.check_apart(list(paths.values()))
        outputs = [output_for(flag, paths[flag])(paths[flag], job) for flag in BY_NAME if flag in paths]
        for folder in (output.path.resolve() for output in outputs if output.is_folder and output.path.exists()):
            for source in self.protected.values():
                if source.resolve().is_relative_to(folder):
                    raise ValueError(f"{folder} would replace the input {source}; choose another name")
        return outputs

    def check_apart(self, paths: Sequence[Path]) -> None:
        """Raise ValueError if a result would replace another, or an input file."""
        if len(set(map(os.path.realpath, paths))) < len(paths):
            raise ValueError("two results would go to the same file; give each its own name")
        for path in paths:
            if (source := self.protected.get(_identity(path))) and not path.is_dir():
                raise ValueError(f"{path} would replace the input {source}; choose another name")


def output_for(name: str, path: Path) -> type[Output]:
    """Return the output of a flag that writes this format, or raise ValueError."""
    for output in BY_NAME[name]:
        if output.claims(path):
            return output
    raise wrong_suffix(path, [suffix for output in BY_NAME[name] for suffix in output.suffixes])


def find_targets(given: Flags, inputs: Sequence[Path], *, is_batch: bool, is_alone: bool) -> Targets:
    """Sort the result flags into files and folders. A batch, such as a folder, may turn out to be one image alone."""
    places: dict[str, dict[str, Path]] = {"files": {}, "folders": {}, "shared": {}}
    for name, outputs in BY_NAME.items():
        if (text := given.get(name, outputs[0].unasked(given, places["shared"]))) is not None:
            try:
                places[_place(name, text, inputs, is_batch, is_alone)][name] = Path(text)
            except ValueError as error:
                raise ValueError(f"{as_flag(name)} {error}") from None
    _check_options_are_used(given, places["folders"])
    targets = Targets(**places, protected={identity: path for path in inputs if any(identity := _identity(path))})
    targets.check_apart(list(targets.shared.values()))
    for name, path in targets.shared.items():
        output_for(name, path).check_place(path, given)
    return targets


def _check_options_are_used(given: Flags, folders: Mapping[str, Path]) -> None:
    """Raise ValueError for an option of outputs, such as `--measure`, that none of this run's would heed."""
    takers: dict[str, list[str]] = {}
    for name, outputs in BY_NAME.items():
        for option in outputs[0].options:
            takers.setdefault(option.name, []).append(name)
    for flag, names in takers.items():
        is_format = flag.endswith("_format")  # The name of a file tells its format itself.
        if flag in given and not any(name in (folders if is_format else given) for name in names):
            raise ValueError(f"{as_flag(flag)} needs {' or '.join(map(as_flag, names))}{' with a folder' * is_format}")


def _place(name: str, text: str, inputs: Sequence[Path], is_batch: bool, is_alone: bool) -> str:
    """Return the field of `Targets` in which the path of a result flag belongs."""
    path = Path(text)
    output = next((output for output in BY_NAME[name] if output.claims(path)), None)
    is_host = len(inputs) == 1 and _identity(inputs[0]) == _identity(path)  # Each field of a plate takes its labels.
    if output and output.is_folder and (is_alone or is_host):
        return "files"
    if is_zarr(path) and text != ".":
        raise ValueError(f"{path} is a Zarr folder, which takes only the labels of one image")
    if path.is_dir() or text.endswith(("/", os.sep)) or (is_batch and not _FILE_TYPE.fullmatch(path.suffix.lower())):
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path} is not a folder")
        check_folder(path)
        return "folders"
    try:
        output = output_for(name, path)
    except ValueError as error:
        raise ValueError(f"{error}, or in / for a folder") from None
    if is_batch and issubclass(output, Joint):
        return "shared"
    if not is_alone:
        raise ValueError(f"names a folder when there are several images, not a file such as {path}")
    return "files"


def _identity(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        status = Path(os.path.realpath(path)).stat()  # Also `new-folder/../input.png`, before the folder is made.
        return status.st_dev, status.st_ino
    return 0, 0
