"""Tracks in the layout of the Cell Tracking Challenge: a TIFF file for each time point, and `res_track.txt`."""

import errno
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tomato_seg.files.atomic import MAY_HOLD_CORRECTIONS, Drafts, check_folder, writing
from tomato_seg.files.marks import SIGNATURE
from tomato_seg.files.read import FilePath
from tomato_seg.files.tiff_output import save_tiff
from tomato_seg.image.measure import as_segments
from tomato_seg.tracking.labels import Tracks
from tomato_seg.tracking.lineage import parents_in


def write_ctc(folder: FilePath, tracks: Tracks, *, overwrite: bool = False) -> None:
    """Write tracks in the layout of the Cell Tracking Challenge, atomically.

    That layout has no gaps, so a track that was missed goes on as its own only child, and tracks are numbered anew.

    Parameters
    ----------
    folder : str or path
        A new or empty one. It gets `mask000.tif` and so on, and `res_track.txt`.
    tracks : what `track` returns
    overwrite : bool
        Whether to replace a folder that holds only such files.

    Examples
    --------
    >>> import pathlib, tomato_seg as ts
    >>> ts.write_ctc("01_RES", ts.track([[[0, 7, 7]], [[0, 3, 3]]]))
    >>> pathlib.Path("01_RES/res_track.txt").read_text().split()
    ['1', '0', '1', '0']
    """
    if not isinstance(tracks, tuple) or len(tracks) != 2:
        raise ValueError(f"tracks must be what track returns, not {type(tracks).__name__}")
    path, (labels, lineage) = Path(folder), tracks
    check_place(path, overwrite=overwrite)
    with writing(path), Drafts() as drafts:
        layout = Layout(drafts.add(path, lambda: check_place(path, overwrite=overwrite)), len(labels))
        for frame in labels:
            layout.add(frame, lambda ids: parents_in(lineage, ids))
        layout.finish()


def check_place(path: Path, *, overwrite: bool) -> None:
    """Raise OSError unless this folder may be made or replaced."""
    check_folder(path)
    names = [file.name for file in path.iterdir()] if path.exists() else []
    if path.resolve() == Path.cwd() or not all(re.fullmatch(r"mask\d+\.tif|res_track\.txt", name) for name in names):
        raise FileExistsError(errno.EEXIST, "the tracks need a folder of their own; name a new one", str(path))
    if names and not overwrite:
        raise FileExistsError(errno.EEXIST, MAY_HOLD_CORRECTIONS, str(path))


class Layout:
    """Makes a folder, and fills it with `count` time points."""

    def __init__(self, folder: Path, count: int) -> None:
        folder.mkdir()
        self._folder, self._digits, self._time = folder, max(len(str(count)), 3), 0
        self._rows: list[list[int]] = []  # label, first, last, parent
        self._latest: dict[int, list[int]] = {}  # the row of each track since its last gap

    def add(self, labels: np.ndarray, parents: Callable[[np.ndarray], np.ndarray]) -> None:
        segments = as_segments(labels)
        present = np.flatnonzero(np.bincount(segments.volume.ravel())[1:]) + 1
        ids, table = segments.ids[present], np.zeros(len(segments.ids), np.uint32)
        for index, id, parent in zip(present, ids.tolist(), parents(ids).tolist(), strict=True):
            row = self._latest.get(id)
            if row is None or row[2] < self._time - 1:
                before = row or self._latest.get(parent, [0])
                row = self._latest[id] = [len(self._rows) + 1, self._time, self._time, before[0]]
                self._rows.append(row)
            table[index], row[2] = row[0], self._time
        mask = table.astype(np.uint16 if len(self._rows) < 1 << 16 else np.uint32)[segments.volume]
        path = self._folder / f"mask{self._time:0{self._digits}}.tif"
        save_tiff(path, path.name, mask.reshape(segments.shape), None, is_rgb=False, software=SIGNATURE)
        self._time += 1

    def finish(self) -> None:
        (self._folder / "res_track.txt").write_text("".join("{} {} {} {}\n".format(*row) for row in self._rows))
