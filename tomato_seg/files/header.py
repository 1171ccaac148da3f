"""What a file says about its image, which is known before any pixel is decoded."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tomato_seg.files.picture import TiffTag
from tomato_seg.files.samples import Encoding
from tomato_seg.files.windows import Windows


class UnreadableImageError(ValueError):
    """The file holds no image that can be read; the message says why."""


@dataclass(frozen=True, eq=False)
class Header:
    """The layout and tags of a stored image.

    Attributes
    ----------
    shape, dtype
        Of the array as it is stored.
    axes : str
        A letter per stored axis: T, Z, Y, X, C (channels), S (the samples of one pixel, which `encoding` describes) or
        ? (not known).
    encoding : Encoding
        How the samples turn into colours and a mask.
    orientation : int
        The EXIF code of the turn that a viewer applies; 1 is none.
    voxel_size, origin : mapping
        Size of a voxel, and place of the first, in `unit`, by axis letter.
    unit, frame_interval, georeference
        As in `Picture`.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    encoding: Encoding = field(default_factory=Encoding)
    orientation: int = 1
    voxel_size: Mapping[str, float] = field(default_factory=dict)
    origin: Mapping[str, float] = field(default_factory=dict)
    unit: str | None = None
    frame_interval: float | None = None
    georeference: tuple[TiffTag, ...] = ()

    def count(self, letters: str) -> int:
        """Return the product of the lengths of the axes with these letters."""
        return math.prod(length for length, axis in zip(self.shape, self.axes, strict=True) if axis in letters)

    @property
    def nbytes(self) -> int:
        """Size of the decoded array."""
        return math.prod(self.shape) * self.dtype.itemsize


class Stored(NamedTuple):
    """An open file of any format: its header, and calls that decode it once."""

    header: Header
    decode: Callable[[], np.ndarray]
    decode_mask: Callable[[], np.ndarray] | None = None  # A YX plane kept apart from the samples; 0 is no data.
    windows: Windows | None = None  # The same two, if parts of them can be decoded alone.
    mask_windows: Windows | None = None
