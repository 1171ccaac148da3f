"""What a file says about its image, which is known before any pixel is decoded."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tomato_seg.files.georeference import Georeference
from tomato_seg.files.messages import UnreadableImageError
from tomato_seg.files.position import ScannerGrid
from tomato_seg.files.samples import Encoding
from tomato_seg.files.windows import Slices, Windows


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
    unit, frame_interval, georeference, scanner_grid, channel_names
        As in `Picture`.
    is_video : bool
        Whether the time points are decoded one at a time, and never held together.
    is_streamed : bool
        Likewise, for a series that is no video but is too long to hold.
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
    georeference: Georeference | None = None
    scanner_grid: ScannerGrid | None = None
    channel_names: Sequence[str | None] = ()
    is_video: bool = False
    is_streamed: bool = False

    def count(self, letters: str) -> int:
        """Return the product of the lengths of the axes with these letters."""
        return math.prod(length for length, axis in zip(self.shape, self.axes, strict=True) if axis in letters)

    @property
    def nbytes(self) -> int:
        """Size of the decoded array."""
        return math.prod(self.shape) * self.dtype.itemsize


class Stored(NamedTuple):
    """An open image of any format: its header, and the ways to decode it."""

    header: Header
    decode: Callable[[], np.ndarray]  # Works once, while the file is open.
    windows: Windows | None = None  # The same array, if parts of it can be decoded alone.
    mask: Windows | None = None  # A YX plane that is kept apart from the samples; False is no data.
    decode_indices: Callable[[], np.ndarray] | None = None  # If `decode` has looked a palette's colours up.


def with_values(stored: Stored, convert: Callable[[np.ndarray], np.ndarray], dtype: np.dtype) -> Stored:
    """Return an open image whose samples pass through `convert`, which must be picklable and give `dtype`."""
    windows = stored.windows
    return stored._replace(
        header=replace(stored.header, dtype=dtype),
        decode=lambda: convert(stored.decode()),
        windows=windows and replace(windows, dtype=dtype, read=partial(_read_converted, convert, windows)),
    )


def _read_converted(convert: Callable[[np.ndarray], np.ndarray], windows: Windows, slices: Slices) -> np.ndarray:
    return convert(windows.read(slices))


class Scene(NamedTuple):
    """One of the images in a file, such as a stage position or a well."""

    name: str
    open: Callable[[], Stored]


def only_scene(stored: Stored) -> list[Scene]:
    """Return the scenes of a file that holds just this image."""
    return [Scene("", lambda: stored)]


def scene_number(names: Sequence[str], scene: int | str | None) -> int:
    """Return the place of a scene that is given by its number or its name; by default the first."""
    if not names:
        raise UnreadableImageError("the file holds no image")
    if scene is None or (isinstance(scene, int | np.integer) and 0 <= scene < len(names)):
        return int(scene or 0)
    if scene in names:
        return names.index(scene)
    choices = f"from 0 to {len(names) - 1}, or a name such as {names[0]!r}," if len(names) > 1 else "0"
    raise UnreadableImageError(f"scene must be {choices} for this file, not {scene!r}")
