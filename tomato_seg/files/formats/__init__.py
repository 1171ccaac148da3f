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
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.header import Scene, Stored, scene_number
from tomato_seg.files.messages import UnreadableImageError, decoding
from tomato_seg.files.windows import GZIP_START, Slices, Windows, unzipped_start
from tomato_seg.files.zarr_input import is_zarr
from tomato_seg.runtime.extras import needs_extra
from tomato_seg.runtime.warn import warn


class Format(NamedTuple):
    """How to tell a format, and where its reader is."""

    name: str
    module: str
    signature: bytes  # A regular expression for the start of the file.
    suffixes: str  # A file with one of these claims to be an image.
    arguments: tuple[str, ...] = ()  # For `open_file`, after the path.
    extra: str | None = None
    has_sets: bool = False
    may_be_gzipped: bool = False

    def reader(self) -> Any:
        """Import the format's module."""
        try:
            with needs_extra(self.extra) if self.extra else nullcontext():
                return import_module(f"{__name__}.{self.module}")
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(f"to read {self.name}, {error}", name=error.name) from error


_TIFF = rb"II[*+]\0|MM\0[*+]|(\xef\xbb\xbf)?(<[?!][^>]*>\s*)*<(\w+:)?OME\s"  # Or the companion of OME-TIFF files.
# The first 128 bytes are often a TIFF header that leads nowhere. In a slide it is real, and TIFF knows the tiles.
_DICOM = rb"(?!(II|MM).*1\.2\.840\.10008\.5\.1\.4\.1\.1\.77\.1\.6).{128}DICM"
_BARE_DICOM = rb"[\x02\x08]\0[\0-\x18]\0(UL|OB|CS|UI|DA|.\0\0\0).{0,512}1\.2\.840\.10008\."  # As older programs write.
# An old file lacks "MAP", and is known by its mode and the usual order of its axes.
_MRC = rb".{208}MAP[ \0]|.{12}[\0-\x06]\0{3}.{48}\x01\0{3}\x02\0{3}\x03\0{3}"
_BMP = rb"BM....\0\0\0\0|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"
_MTS = rb"G[\x40-\x5f].{186}(G.{187}){4}|....G[\x40-\x5f].{186}(....G.{187}){4}"  # Packets that start with "G".
ZARR = Format("Zarr", "zarr", rb"(?!)", "")  # A folder.
DICOM = Format("DICOM", "dicom", _DICOM + b"|" + _BARE_DICOM, ".dcm", extra="formats", has_sets=True)
_ANALYZE = rb"(\x5c\x01\0\0|\0\0\x01\x5c).{344}"  # Just the header's size, so it is tried last.
ENVI = Format("ENVI", "rasters", rb"(?!)", "", ("ENVI",))  # Bare pixels, beside a header.
FORMATS = (  # The first that matches counts.
    Format("JPEG", "pillow", rb"\xff\xd8\xff", ".jpg .jpeg", ("Jpeg",)),
    Format("PNG", "png", rb"\x89PNG", ".png"),
    DICOM,
    Format("TIFF", "tiff", _TIFF, ".tif .tiff", has_sets=True),
    Format("WebP", "pillow", rb"RIFF....WEBP", ".webp", ("WebP",)),
    Format("GIF", "pillow", rb"GIF8[79]a", ".gif", ("Gif",)),
    Format("BMP", "pillow", _BMP, ".bmp", ("Bmp",)),
    Format("AVIF", "pillow", rb"....ftyp(avi[fs]|mif1.{4,24}avif)", ".avif", ("Avif",)),
    Format("PNM", "pillow", rb"P[1-6f]\s", ".pbm .pgm .ppm", ("Ppm",)),
    Format("JPEG 2000", "jpeg2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", ".jp2"),
    Format("VRT", "rasters", rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<VRTDataset", ".vrt", ("VRT",)),
    Format("Erdas Imagine", "rasters", rb"EHFA_HEADER_TAG", "", ("HFA",)),
    ENVI,
    Format("NumPy", "npy", rb"\x93NUMPY", ".npy"),
    ZARR,
    Format("HEIC", "heic", rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", ".heic .heif", extra="formats"),
    Format("ND2", "nd2", rb"\xda\xce\xbe\x0a", ".nd2", extra="formats"),
    Format("CZI", "czi", rb"ZISRAWFILE", ".czi", extra="formats"),
    Format("LIF", "lif", rb"\x70\0\0\0....\x2a", ".lif", extra="formats"),
    Format("NIfTI", "nifti", rb".{344}n\+1\0|....n\+2\0", ".nii .nii.gz", extra="formats", may_be_gzipped=True),
    Format("NRRD", "nrrd", rb"NRRD000\d", ".nrrd", extra="formats"),
    Format("MRC", "mrc", _MRC, ".mrc .mrcs", extra="formats", may_be_gzipped=True),
    Format("MP4 or MOV", "video", rb"....ftyp|\0...(moov|mdat|wide)", "", ("mov",), extra="formats"),
    Format("AVI", "video", rb"RIFF....AVI ", "", ("avi",), extra="formats"),
    Format("MKV or WebM", "video", rb"\x1a\x45\xdf\xa3", "", ("matroska",), extra="formats"),
    Format("WMV", "video", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11", "", ("asf",), extra="formats"),
    Format("FLV", "video", rb"FLV\x01", "", ("flv",), extra="formats"),
    Format("MPG", "video", rb"\0\0\x01\xba", "", ("mpeg",), extra="formats"),
    Format("MTS", "video", _MTS, "", ("mpegts",), extra="formats"),
    Format("Analyze", "nifti", _ANALYZE, "", extra="formats"),
)
_START_BYTES = 4096
_IMAGE_SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.suffixes.split())
# No images of their own: GDAL's masks and overviews, the raw twins of a camera's JPEG files, and lists of files.
_SIDECAR_SUFFIXES = (".msk", ".ovr", ".aux", ".rrd", ".arw", ".cr2", ".cr3", ".dng", ".nef", ".ome", ".xml", "dicomdir")
_ENVI_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")


def format_of(path: Path) -> Format:
    """Tell a file's format from its first bytes, whatever its extension."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode) and is_zarr(path):
        return ZARR
    if stat.S_ISDIR(mode) and any(map(is_dicom, path.iterdir())):
        return DICOM
    if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
        kind = "a folder" if stat.S_ISDIR(mode) else "a device or a pipe"
        raise UnreadableImageError(f"it is {kind}, not an image file")
    if not (start := _start(path)):
        raise UnreadableImageError("the file is empty")
    if _is_envi(path):
        return ENVI
    if is_gzipped := start.startswith(GZIP_START):
        with decoding():
            start = unzipped_start(path, _START_BYTES)
    for each in FORMATS:
        if re.match(each.signature, start, re.DOTALL) and (each.may_be_gzipped or not is_gzipped):
            return each
    raise UnreadableImageError(f"not an image in a known format ({', '.join(each.name for each in FORMATS)})")


def other_of_pair(path: Path) -> Path:
    """Return the `.img` file that goes with a `.hdr` file, or the other way round."""
    suffix = ".hdr" if path.suffix.lower() == ".img" else ".img"
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def _is_envi(path: Path) -> bool:
    headers = (path.with_suffix(".hdr"), Path(f"{path}.hdr")) if path.suffix.lower() in _ENVI_SUFFIXES else ()
    return any(header.is_file() and _start(header).startswith(b"ENVI") for header in headers)


def is_dicom(path: Path) -> bool:
    """Return whether `path` is a DICOM file that can be opened."""
    with suppress(OSError):
        return path.is_file() and bool(re.match(DICOM.signature, _start(path), re.DOTALL))
    return False


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def is_image_file(path: Path) -> bool:
    """Return whether a file is an image or a video by its content, or claims to be an image by its name."""
    if (name := path.name.lower()).endswith(_IMAGE_SUFFIXES + _SIDECAR_SUFFIXES):
        return name.endswith(_IMAGE_SUFFIXES)
    with suppress(OSError, UnreadableImageError):
        return format_of(path).module != "video" or find_spec("av") is not None
    return False


def files_of_image(path: Path) -> list[Path]:
    """Return all files of the OME-TIFF set or DICOM series that a file belongs to, or else just that file.

    `open_image` takes the list. This never fails: what is wrong with a file is told when it is opened.
    """
    with suppress(OSError, UnreadableImageError, ImportError), decoding():
        if (kind := format_of(path)).has_sets:
            return kind.reader().files_of_image(path)
    return [path]


def sources_of(path: Path) -> set[Path]:
    """Return the files that a virtual raster refers to; for any other file, none. This never fails either."""
    found: set[Path] = set()
    with suppress(OSError, UnreadableImageError), decoding():
        if path.suffix.lower() == ".vrt":
            format_of(path).reader().find_sources(path.resolve(), found)
    return found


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
    if path.suffix.lower() == ".img" and (header := other_of_pair(path)).is_file() and not _is_envi(path):
        path = header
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
    whole = decoding()(lambda: decode().reshape(header.shape))  # A damaged file may hold another size than it claims.
    return Stored(header, whole, windows, mask, decode_indices and decoding()(decode_indices))


def _read_window(windows: Windows, slices: Slices) -> np.ndarray:
    with decoding():
        return windows.read(slices)
