"""Writing files so that they appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
        raise FileExistsError(errno.EEXIST, "it exists and may hold corrections; overwrite replaces it", str(path))
    elif not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` if the block ends well and is removed if not.

    Missing folders are made, and a symbolic link is written through. Nest several in an `ExitStack`, and none of them
    appears unless all were written.
    """
    check_target(path, overwrite=overwrite)
    target = path.resolve()
    draft = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        check_target(path, overwrite=overwrite)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename is None or Path(error.filename) == draft:  # The user has never heard of the draft.
            raise OSError(error.errno, error.strerror or f"writing failed ({error})", str(path)) from error
        raise
    finally:
        if draft.exists():
            draft.unlink()
