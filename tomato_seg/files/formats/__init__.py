"""The formats that can be read. Each is a module here and a line in `FORMATS`.

A module has `open_file(path)`, a context manager that yields the file's scenes. If one image can span several files,
it also has `files_of_image` and `is_one_image`, and `open_file` takes all of those files.
"""

import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.header import Scene, Stored, scene_number
from tomato_seg.files.messages import UnreadableImageError, decoding, warn
from tomato_seg.files.windows import Slices, Windows
from tomato_seg.files.zarr_input import is_zarr
from tomato_seg.runtime.extras import needs_extra


class Format(NamedTuple):
    """How to tell a format, and where its reader is."""

    name: str
    module: str
    signature: bytes  # A regular expression for the start of the file.
    suffixes: str  # A file with one of these claims to be an image.
    arguments: tuple[str, ...] = ()  # For `open_file`, after the path.
    extra: str | None = None
    has_sets: bool = False

    def reader(self) -> Any:
        """Import the format's module."""
        try:
            with needs_extra(self.extra) if self.extra else nullcontext():
                return import_module(f"{__name__}.{self.module}")
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(f"it is a {self.name} file, for which {error}", name=error.name) from error


_BMP = rb"BM....\0\0\0\0|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"
ZARR = Format("Zarr", "zarr", rb"(?!)", "")  # A folder.
FORMATS = (  # The first that matches counts.
    Format("JPEG", "pillow", rb"\xff\xd8\xff", ".jpg .jpeg", ("Jpeg",)),
    Format("PNG", "pillow", rb"\x89PNG", ".png", ("Png",)),
    Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]|(\xef\xbb\xbf)?<.*\bOME\b", ".tif .tiff", has_sets=True),
    Format("WebP", "pillow", rb"RIFF....WEBP", ".webp", ("WebP",)),
    Format("GIF", "pillow", rb"GIF8[79]a", ".gif", ("Gif",)),
    Format("BMP", "pillow", _BMP, ".bmp", ("Bmp",)),
    Format("AVIF", "pillow", rb"....ftypavi[fs]", ".avif", ("Avif",)),
    Format("PNM", "pillow", rb"P[1-6f]\s", ".pbm .pgm .ppm", ("Ppm",)),
    Format("JPEG 2000", "jpeg2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", ".jp2"),
    Format("NumPy", "npy", rb"\x93NUMPY", ".npy"),
    ZARR,
)
_START_BYTES = 1024
_IMAGE_SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.suffixes.split())
# No images of their own: GDAL's masks and overviews, the raw twins of a camera's JPEG files, and OME's companions.
_SIDECAR_SUFFIXES = (".msk", ".ovr", ".arw", ".cr2", ".dng", ".nef", ".ome", ".xml")


def format_of(path: Path) -> Format:
    """Tell a file's format from its first bytes, whatever its extension."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode) and is_zarr(path):
        return ZARR
    if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
        kind = "a folder" if stat.S_ISDIR(mode) else "a device or a pipe"
        raise UnreadableImageError(f"it is {kind}, not an image file")
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise UnreadableImageError("the file is empty")
    for each in FORMATS:
        if re.match(each.signature, start, re.DOTALL):
            return each
    raise UnreadableImageError(f"not an image in a known format ({', '.join(each.name for each in FORMATS)})")


def is_image_file(path: Path) -> bool:
    """Return whether a file is an image by its content, or claims to be one by its name."""
    if (name := path.name.lower()).endswith(_IMAGE_SUFFIXES + _SIDECAR_SUFFIXES):
        return name.endswith(_IMAGE_SUFFIXES)
    with suppress(OSError, UnreadableImageError):
        return bool(format_of(path))
    return False


def files_of_image(path: Path) -> list[Path]:
    """Return all files of the OME-TIFF set or DICOM series that a file belongs to, or else just that file.

    `open_image` takes the list. This never fails: what is wrong with a file is told when it is opened.
    """
    with suppress(OSError, UnreadableImageError, ImportError), decoding():
        if (kind := format_of(path)).has_sets:
            return kind.reader().files_of_image(path)
    return [path]


def is_one_image(paths: list[Path], along: str | None) -> bool:
    """Return whether a list is one file, or files that their format joins, whatever axes it runs `along`."""
    if len(paths) == 1:
        return along is None
    with suppress(UnreadableImageError), decoding():
        return (kind := format_of(paths[0])).has_sets and kind.reader().is_one_image(paths, along)
    return False


@contextmanager
def open_scenes(path: Path, *others: Path) -> Iterator[list[Scene]]:
    """Open a file of any format, or the files of one set. A scene with no name of its own gets its number."""
    kind = format_of(path)
    with ExitStack() as stack:
        with decoding():
            scenes = stack.enter_context(kind.reader().open_file(path, *kind.arguments, *others))
        counts = Counter(scene.name for scene in scenes)
        yield [
            scene if scene.name and counts[scene.name] == 1 else scene._replace(name=f"{scene.name} {number}".lstrip())
            for number, scene in enumerate(scenes)
        ]


def open_scene(scenes: list[Scene], scene: int | str | None) -> Stored:
    """Open one of a file's images, so that any failure to decode it is an UnreadableImageError."""
    number = scene_number([each.name for each in scenes], scene)
    if scene is None and len(scenes) > 1:
        warn(f"this is the first of {len(scenes)} images in the file; scene picks another")
    with decoding():
        header, decode, windows, mask, decode_indices = scenes[number].open()
    if min(header.shape) < 1:
        raise UnreadableImageError(f"an image of shape {header.shape} has no pixels")
    if header.dtype.kind not in "biuf":
        raise UnreadableImageError(f"its samples are {header.dtype}, not real numbers")
    windows = windows and replace(windows, read=partial(_read_window, windows))
    return Stored(header, decoding()(decode), windows, mask, decode_indices and decoding()(decode_indices))


def _read_window(windows: Windows, slices: Slices) -> np.ndarray:
    with decoding():
        return windows.read(slices)
