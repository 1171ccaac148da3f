"""Writing files so that they appear together and whole, or not at all."""

import atexit
import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

MAY_HOLD_CORRECTIONS = "it exists and may hold corrections; overwrite replaces it"

_leftovers: dict[Path, int] = {}  # Hidden names that may still be on the disk, and the process that made each.


def check_folder(path: Path) -> None:
    """Raise OSError unless files can be made in this folder, once it is made itself."""
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, "it is not a folder", str(nearest))
    if not os.access(nearest, os.W_OK):
        raise PermissionError(errno.EACCES, "the folder is read-only", str(nearest.absolute()))


def check_target(path: Path, *, overwrite: bool = True) -> None:
    """Raise OSError if a finished file could not, or may not, take the place of `path`."""
    if not path.exists():
        check_folder(path.parent)
    elif not path.is_file():
        raise FileExistsError(errno.EEXIST, "it exists and is not an ordinary file", str(path))
    elif not overwrite:
        raise FileExistsError(errno.EEXIST, MAY_HOLD_CORRECTIONS, str(path))
    elif not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))


class _Draft(NamedTuple):
    hidden: Path
    target: Path
    check: Callable[[], object]
    then: Callable[[], object] | None
    sidecars: list[Path]


class Drafts:
    """Files and folders under hidden names, as a context manager. If the block ends well, all take their places."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []

    def __enter__(self) -> Self:
        return self

    def add(
        self,
        path: Path,
        check: Callable[[], object],
        *,
        then: Callable[[], object] | None = None,
        sidecars: bool = False,
        beside: Path | None = None,
    ) -> Path:
        """Return the hidden path to write to. Missing folders are made, and a symbolic link is written through.

        `check` raises an error if `path` may not be replaced. It is called last thing, while other runs wait, and
        `then` is called once all drafts are in place. The overviews of an older image are always removed, and its other
        `sidecars` on request, since a user may have made those. The draft lies in the folder `beside`, if one is given.
        """
        target = Path(os.path.realpath(path))
        folder = beside or target.parent
        folder.mkdir(parents=True, exist_ok=True)
        stale = {file for name in {path.absolute(), target} for file in _sidecars(name, sidecars)}
        draft = _Draft(_hidden(folder), target, check, then, sorted(stale))
        _leftovers[draft.hidden] = os.getpid()
        self._drafts.append(draft)
        return draft.hidden

    def __exit__(self, error: object, *_: object) -> None:
        drafts, self._drafts = self._drafts, []
        try:
            if drafts and not error:
                with _locked({draft.hidden.parent for draft in drafts}):
                    _commit(drafts)
        finally:
            _remove(draft.hidden for draft in drafts)


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = True, sidecars: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` if the block ends well and is removed if not."""
    check_target(path, overwrite=overwrite)
    with writing(path), Drafts() as drafts:
        yield drafts.add(path, partial(check_target, path, overwrite=overwrite), sidecars=sidecars)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Let an error in the block name `path`, since the user has never heard of its draft."""
    try:
        yield
    except OSError as error:
        if error.filename is None or str(error.filename).endswith(".part"):
            raise OSError(error.errno, error.strerror or f"writing failed ({error})", str(path)) from error
        raise


def _hidden(folder: Path) -> Path:
    return folder / f".{os.urandom(6).hex()}.part"


def _sidecars(path: Path, every: bool) -> list[Path]:
    """Return where GIS programs keep the overviews of an image; with `every`, also its mask and position."""
    endings, suffix = [".ovr", ".ovr.aux.xml"], path.suffix.lower()
    if not (every and path.is_file()):
        return [path.with_name(path.name + ending) for ending in endings]
    endings += [".aux.xml", ".msk", ".msk.ovr", ".vat.dbf", ".vat.cpg", "w"]
    has_twin = suffix.startswith(".tif") and path.with_suffix(".tif" if suffix == ".tiff" else ".tiff").exists()
    world_files = [] if has_twin else [path.with_suffix(f"{suffix[:2]}{suffix[-1]}w")]  # The twin would share it.
    return [*world_files, *(path.with_name(path.name + ending) for ending in endings)]


@contextmanager
def _locked(folders: Iterable[Path]) -> Iterator[None]:
    """Make other runs wait that finish in the same folders. A lock on a folder leaves no file behind."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            opened = {}
            for folder in folders:
                with suppress(OSError):  # A folder may be writable and not readable.
                    stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
                    opened[os.fstat(handle)[1:3]] = handle
            for _, handle in sorted(opened.items()):  # In the order of the inodes, so that no two runs deadlock.
                with suppress(OSError):  # Some network drives have no locks.
                    fcntl.flock(handle, fcntl.LOCK_EX)
                    stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # A forked child shares the handle.
        yield


def _commit(drafts: list[_Draft]) -> None:
    """Move what is replaced aside and the drafts in, or put everything back."""
    old: list[Path] = []
    for draft in drafts:
        draft.check()
        draft.target.parent.mkdir(exist_ok=True)
        old += filter(os.path.isfile, draft.sidecars)
        if draft.target.exists():
            shutil.copymode(draft.target, draft.hidden)
            if draft is not drafts[-1] or draft.target.is_dir():  # The last rename is the one that decides.
                old.append(draft.target)
    aside = {path: _hidden(path.parent) for path in old}
    moves = [*aside.items(), *((draft.hidden, draft.target) for draft in drafts)]
    tried = []
    try:
        for source, target in moves:
            tried.append((source, target))
            with writing(target):
                source.replace(target)
    finally:
        if len(tried) == len(moves) and not drafts[-1].hidden.exists():
            _leftovers.update(dict.fromkeys(aside.values(), os.getpid()))
            _remove(aside.values())
            for then in filter(None, (draft.then for draft in drafts)):
                then()
        else:
            for source, target in reversed(tried):
                if os.path.lexists(target) and not os.path.lexists(source):
                    target.replace(source)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)  # It stays listed: a thread of zarr may still write into it.
        else:
            path.unlink(missing_ok=True)
            _leftovers.pop(path, None)


@atexit.register
def _remove_leftovers() -> None:
    """Finish a clean-up that a signal has cut short. By now, all other threads have stopped."""
    _remove([path for path, process in _leftovers.items() if process == os.getpid()])
