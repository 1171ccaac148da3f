"""Telling the pictures that this package wrote, in any release, from everybody else's."""

from contextlib import suppress
from pathlib import Path

from tomato_seg.files.suffixes import NIFTI_SUFFIXES, VIDEO_SUFFIXES
from tomato_seg.files.video_output import software_of
from tomato_seg.files.windows import unzipped_start
from tomato_seg.files.zarr_input import is_zarr_labels, ome_notes

SIGNATURE = "Result of tomato_seg"
_MARK = SIGNATURE.encode()
_NIFTI_HEADER_BYTES = 540
_PNG_DEPTH = 24  # The place of the byte that holds the bits per sample.


def is_result_file(path: Path) -> bool:
    """Return whether this package wrote the picture or the labels at `path`."""
    with suppress(AttributeError, TypeError):  # Zarr's notes may be any JSON.
        if is_zarr_labels(path):
            return SIGNATURE in str(ome_notes(path))
    return _marked_as(path) is not None


def is_own_picture(path: Path) -> bool:
    """Return whether this package wrote the file at `path`, and it holds no labels."""
    return _marked_as(path) == "picture"


def _marked_as(path: Path) -> str | None:
    """Look only where each format has the mark. Elsewhere, it may belong to a picture that a document embeds."""
    with suppress(Exception):  # A damaged TIFF file raises nearly every type, and is not ours.
        if not path.is_file():
            return None
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return "picture" if software_of(path) == SIGNATURE else None
        with path.open("rb") as file:
            head = file.read(1 << 16)
            file.seek(max(path.stat().st_size - 64, 0))
            tail = file.read()
        if path.name.lower().endswith(NIFTI_SUFFIXES):
            return "labels" if _MARK in unzipped_start(path, _NIFTI_HEADER_BYTES) else None
        if head.startswith(b"\x89PNG") and b"tEXtSoftware\0" + _MARK in head[:80]:
            return "labels" if head[_PNG_DEPTH] == 16 else "picture"
        if head.startswith(b"\xff\xd8") and _MARK in head[:48]:
            return "picture"
        if head.startswith((b"RIFF", b"BM", b"\x93NUMPY")) and _MARK in tail:
            return "picture"
        if head.startswith((b"II", b"MM")) and _MARK in head:
            import tifffile

            with tifffile.TiffFile(path) as tiff:
                if (page := tiff.pages.first).software == SIGNATURE:
                    return "picture" if page.samplesperpixel >= 3 or page.dtype.kind == "f" else "labels"
    return None
