"""Measurements of a label image. Each module has one group of the table's columns, and `tile` joins their parts."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.pixels import MOST_AUTO_CHANNELS

VALUES_AT_ONCE = 1 << 16  # Converted a few rows at a time: few types for the kernels, and no big copy.
SPARSE = 16  # A table has a row for each id, so there may be one id for this many pixels before they are renumbered.


class Segments(NamedTuple):
    """A label image in the one form that kernels take."""

    volume: np.ndarray  # (planes, rows, columns) int32, C-contiguous; indices into `ids`
    ids: np.ndarray  # the label that each index stands for; the first is 0
    shape: tuple[int, ...]

    @property
    def rows(self) -> np.ndarray:
        """The rows of all planes."""
        return self.volume.reshape(-1, self.volume.shape[-1])


def as_segments(labels: Any) -> Segments:
    """Check a label image of whole numbers. Huge ids are renumbered, so that no table is as long as they are."""
    array = np.ma.filled(labels, 0)
    if array.dtype.kind == "f" and ((np.abs(array) < np.float64(2**63)) & (array == np.rint(array))).all():
        array = array.astype(np.int64)  # ImageJ saves corrected labels as floats.
    if array.dtype.kind not in "biu" or not 1 <= array.ndim <= 3 or not array.size:
        raise ValueError(f"labels must be integers with 1 to 3 axes, not {array.dtype} of shape {array.shape}")
    if array.dtype == np.uint8 and array.shape[2:] == (3,) and min(array.shape[:2]) > MOST_AUTO_CHANNELS:
        raise ValueError(f"labels of shape {array.shape} are colours; read a label file with read_labels")
    if array.dtype == np.int32:  # One pass for both bounds: seen as unsigned, a negative label is huge.
        largest = int(array.view(np.uint32).max())
    else:
        largest = int(array.max()) if array.min() >= 0 else 1 << 63
    if largest <= min(array.size, max(array.size // SPARSE, 1 << 16)):
        ids = np.arange(largest + 1)
    else:
        ids, array = _renumbered(array)
    volume = np.require(array, np.int32, ["C", "W"]).reshape((1, 1, *array.shape)[-3:])
    return Segments(volume, ids, array.shape)


def _renumbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids that occur, after 0, and each pixel's index among them. Only one pixel of a run is looked up."""
    flat = labels.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    ids = np.union1d(flat[starts], np.zeros(1, flat.dtype))
    if ids[0] < 0:
        raise ValueError(f"labels must not be negative, and {ids[0]} is; 0 means not segmented")
    indices = np.searchsorted(ids, flat[starts]).astype(np.int32)
    return ids, indices.repeat(np.diff(starts, append=len(flat))).reshape(labels.shape)
