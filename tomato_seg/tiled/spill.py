"""Where tiles leave their work between passes: compressed, and on disk if nothing else would spill it."""

import os
import pickle
import shutil
import sys
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs


class SpillStore:
    """Holds values in memory, or in a private temporary folder that goes when the last of them has gone."""

    def __init__(self, *, on_disk: bool) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tomato-seg-")) if on_disk else None
        if self.folder:
            weakref.finalize(self, _remove, self.folder, os.getpid())

    def put(self, value: Any) -> "Packed":
        """Store `value`."""
        packed = imagecodecs.zstd_encode(pickle.dumps(value, protocol=5), level=1)
        if self.folder is None:
            return Packed(bytes(packed), self)
        path = self.folder / os.urandom(12).hex()
        try:
            path.write_bytes(packed)
        except OSError as error:
            cause = f"{error.strerror}; set TMPDIR to a folder with room for the tiles' work"
            raise OSError(error.errno, cause, str(self.folder.parent)) from error
        return Packed(path, self)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # Not in a forked child.
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Packed:
    """A value in a store."""

    content: bytes | Path
    store: SpillStore  # Keeps the folder alive.

    def __sizeof__(self) -> int:
        """dask weighs a waiting tile by this, to spill it and to place tasks."""
        return object.__sizeof__(self) + sys.getsizeof(self.content)

    def get(self) -> Any:
        packed = self.content.read_bytes() if isinstance(self.content, Path) else self.content
        return pickle.loads(imagecodecs.zstd_decode(packed))
