"""Telling a file's format from its first bytes, and opening it with the right reader."""

import re
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tomato_seg.files.axes import bare_axes
from tomato_seg.files.georeference import add_sidecars
from tomato_seg.files.header import Header, Stored, UnreadableImageError
from tomato_seg.files.samples import Encoding
from tomato_seg.files.windows import Slices, Windows, mapped
from tomato_seg.files.zarr_input import is_zarr, open_zarr

_SIGNATURES = {  # Apart from the first three, the names are those of Pillow's plugins.
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "npy": rb"\x93NUMPY",
    "jp2": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "Jpeg": rb"\xff\xd8\xff",
    "Png": rb"\x89PNG",
    "Gif": rb"GIF8[79]a",
    "WebP": rb"RIFF....WEBP",
    "Bmp": rb"BM....\0\0\0\0|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "Avif": rb"....ftypavi[fs]",
    "Ppm": rb"P[1-6f]\s",
}
_IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".jp2", ".jpeg", ".jpg", ".npy"),
    *(".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
}
# TIFF inside, but no pictures of their own: GDAL's masks and overviews, and the raw twins of a camera's JPEG files.
_SIDECAR_SUFFIXES = {".msk", ".ovr", ".arw", ".cr2", ".dng", ".nef"}


@contextmanager
def open_stored(path: Path, scene: int | None = None) -> Iterator[Stored]:
    """Open an image of any format, whatever its extension."""
    name = _format(path)
    if scene and name not in ("tiff", "zarr"):
        raise UnreadableImageError(f"scene must be 0 for this file, not {scene}")
    with ExitStack() as stack:
        with _blaming_the_file():
            stored = add_sidecars(path, stack.enter_context(_reader(path, name, scene)))
        if 0 in stored.header.shape:
            raise UnreadableImageError(f"an image of shape {stored.header.shape} has no pixels")
        decode_mask = stored.decode_mask and _blaming_the_file()(stored.decode_mask)
        windows = [
            each and replace(each, read=partial(_read_window, each)) for each in (stored.windows, stored.mask_windows)
        ]
        yield Stored(stored.header, _blaming_the_file()(stored.decode), decode_mask, *windows)


def _read_window(windows: Windows, slices: Slices) -> np.ndarray:
    with _blaming_the_file():
        return windows.read(slices)


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (UnreadableImageError, MemoryError, PermissionError, ImportError):
        raise
    except NotImplementedError as error:
        raise UnreadableImageError(f"this kind of file is not supported ({error})") from error
    except Exception as error:  # Decoders raise nearly every type on a damaged file.
        raise UnreadableImageError(f"the file is truncated or damaged ({error})") from error


def is_image_file(path: Path) -> bool:
    """Return whether a file is an image by its content, or claims to be one by its name."""
    suffix = path.suffix.lower()
    if suffix in _IMAGE_SUFFIXES or suffix in _SIDECAR_SUFFIXES:
        return suffix in _IMAGE_SUFFIXES
    with suppress(OSError, UnreadableImageError):
        return bool(_format(path))
    return False


def _format(path: Path) -> str:
    mode = path.stat().st_mode
    if is_zarr(path):
        return "zarr"
    if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
        raise UnreadableImageError(
            f"it is {'a folder' if stat.S_ISDIR(mode) else 'a device or a pipe'}, not an image file"
        )
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise UnreadableImageError("the file is empty")
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return name
    if re.match(rb"....ftyp(hei[cx]|mif1)", start, re.DOTALL):
        raise UnreadableImageError("HEIC is not supported; export the photograph as JPEG")
    raise UnreadableImageError(
        "not an image in a known format (JPEG, PNG, TIFF, WebP, GIF, BMP, AVIF, JPEG 2000, PNM or .npy)"
    )


def _reader(path: Path, name: str, scene: int | None) -> AbstractContextManager[Stored]:
    if name == "tiff":
        from tomato_seg.files.tiff import open_tiff

        return open_tiff(path, scene)
    if name == "zarr":
        return nullcontext(open_zarr(path, scene))
    if name == "jp2":
        from tomato_seg.files.jpeg2000 import open_jpeg_2000

        return nullcontext(open_jpeg_2000(path))
    if name == "npy":
        return nullcontext(_open_npy(path))
    from tomato_seg.files.pillow_formats import open_with_pillow

    return open_with_pillow(path, name)


def _open_npy(path: Path) -> Stored:
    with path.open("rb") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        offset = file.tell()
    if dtype.kind not in "biuf" or len(shape) < 2:
        raise UnreadableImageError(f"an array of shape {shape} and type {dtype} is not an image")
    header = Header(shape, dtype, bare_axes(shape), Encoding(model="unknown"))
    windows = mapped(path.absolute(), offset, shape, dtype, "F" if is_fortran else "C")
    return Stored(header, lambda: np.load(path, allow_pickle=False), None, windows)
