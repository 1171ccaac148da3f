"""Writing labels, pictures and tables so that they land on their input."""

import errno
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tomato_seg.files.atomic import atomic_path
from tomato_seg.files.csv_output import as_rows, save_rows
from tomato_seg.files.marks import SIGNATURE, is_own_picture
from tomato_seg.files.picture import Picture
from tomato_seg.files.png_output import save_png
from tomato_seg.files.position import keeps_position, on_grid
from tomato_seg.files.read import FilePath
from tomato_seg.files.suffixes import (
    ALPHA_SUFFIXES,
    LABEL_SUFFIXES,
    NIFTI_SUFFIXES,
    PICTURE_SUFFIXES,
    TABLE_SUFFIXES,
    TIFF_SUFFIXES,
    VIDEO_SUFFIXES,
)
from tomato_seg.files.video_output import check_video, video_writer
from tomato_seg.image.pixels import MOST_AUTO_CHANNELS
from tomato_seg.runtime.warn import warn

_LARGEST_PNG_LABEL = 65_535
_LONGEST_SIDES = {".jpg": 65_500, ".jpeg": 65_500, ".webp": 16_383, ".png": 1_000_000}
_JPEG = {"format": "jpeg", "quality": 95, "subsampling": 0, "comment": SIGNATURE}
_XMP = f'<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{SIGNATURE}"/>'.encode()
_WEBP = {"format": "webp", "lossless": True, "quality": 0, "method": 0, "xmp": _XMP}  # Both zeros set the effort.
_PILLOW_OPTIONS: dict[str, Any] = {".jpg": _JPEG, ".jpeg": _JPEG, ".webp": _WEBP, ".bmp": {"format": "bmp"}}


def write_labels(path: FilePath, labels: ArrayLike, *, like: Picture | None = None, overwrite: bool = False) -> None:
    """Write a label image, atomically.

    Parameters
    ----------
    path : str or path
        Ends in `.tif` (32 bits), `.ome.tif`, `.png` (16 bits, one plane), `.npy`, or `.nii` or `.nii.gz`.
    labels : ([T,] [Z,] Y, X) array of int
    like : Picture, optional
        The input. A TIFF file takes over its georeference, voxel size and axes, and a NIfTI file its grid.
    overwrite : bool
        Whether to replace an existing file, which someone may have corrected by hand, and remove its GIS sidecars.

    Raises
    ------
    ValueError
        If the format cannot hold these labels. Nothing is written.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> ts.write_labels("labels.tif", [[1, 1], [0, 2]])
    >>> ts.read_labels("labels.tif").tolist()
    [[1, 1], [0, 2]]
    """
    if isinstance(like, Picture):
        labels = on_grid("the label image", labels, like, like.shape)
    labels = checked_labels(path := Path(path), np.asarray(np.ma.filled(labels, 0)))
    check_like(like, labels.shape)
    with atomic_path(path, overwrite=overwrite, sidecars=True) as draft:
        save_labels(draft, path, labels, like)


def write_picture(path: FilePath, rgb: ArrayLike, *, like: Picture | None = None, overwrite: bool = False) -> None:
    """Write the result of `false_color`, `overlay`, `mean_color` or `cutout`, atomically.

    Parameters
    ----------
    path : str or path
        Ends in `.png`, `.tif`, `.jpg`, `.webp`, `.bmp` or `.npy`. A stack needs `.tif` or `.npy`; or for a video,
        `.mp4`, `.mov` or `.avi`.
    rgb : ([T,] [Z,] Y, X, 3 or 4) array of uint8
        With alpha, the path cannot end in `.jpg` or `.bmp`.
    like : Picture, optional
        The input. A TIFF file takes over its georeference, voxel size and axes.
    overwrite : bool
        Whether to replace a file that is no picture of this package's, such as the source image or labels.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> ts.write_picture("segments.png", ts.false_color([[1, 1], [0, 2]]))
    """
    path, rgb = Path(path), np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim < 3 or rgb.shape[-1] not in (3, 4):
        raise ValueError(
            f"a picture is uint8 with a last axis of 3, or 4 with alpha, not {rgb.dtype} of shape {rgb.shape}"
        )
    if not overwrite and path.is_file() and path.stat().st_size and not is_own_picture(path):
        cause = "it exists and is not a picture that this package wrote; overwrite replaces it"
        raise FileExistsError(errno.EEXIST, cause, str(path))
    if path.suffix.lower() in VIDEO_SUFFIXES and rgb.shape[-1] == 3:
        return _write_video(path, rgb, like)
    check_format(path, PICTURE_SUFFIXES if rgb.shape[-1] == 3 else ALPHA_SUFFIXES, rgb.shape[:-1])
    check_like(like, rgb.shape[:-1])
    with atomic_path(path) as draft:
        save_picture(draft, path, rgb, like)


def _write_video(path: Path, rgb: np.ndarray, like: Picture | None) -> None:
    check_video(path, "TYX" if rgb.ndim == 4 else "")
    check_like(like, rgb.shape[:-1])
    interval = like.frame_interval if like else None
    with atomic_path(path) as draft, video_writer(draft, path.name, interval, software=SIGNATURE) as add:
        for frame in rgb:
            add(frame)


def write_table(path: FilePath, table: Mapping[str, ArrayLike]) -> None:
    """Write the result of `region_table` as CSV, atomically.

    Parameters
    ----------
    path : str or path
        Ends in `.csv` or `.txt`.
    table : mapping of (n,) arrays
        NaN becomes an empty field. Text that a spreadsheet would run as a formula gets an apostrophe in front.

    Examples
    --------
    >>> import pathlib, tomato_seg as ts
    >>> ts.write_table("table.csv", {"label": [1, 2], "note": ["=1+1", "round"]})
    >>> pathlib.Path("table.csv").read_text().split()
    ['label,note', "1,'=1+1", '2,round']
    """
    check_format(Path(path), TABLE_SUFFIXES)
    rows = as_rows(table)
    with atomic_path(Path(path)) as draft:
        save_rows(draft, [rows])


def wrong_suffix(path: Path, suffixes: Sequence[str]) -> ValueError:
    *others, last = suffixes
    return ValueError(f"{path} must end in {', '.join(others)} or {last}")


def check_format(path: Path, suffixes: tuple[str, ...], shape: tuple[int, ...] = ()) -> None:
    """Raise ValueError unless `path` ends in one of `suffixes` and that format holds an image of this spatial shape."""
    suffix = path.suffix.lower()
    if not path.name.lower().endswith(suffixes):
        raise wrong_suffix(path, suffixes)
    if len(shape) > 2 and not path.name.lower().endswith((*TIFF_SUFFIXES, *NIFTI_SUFFIXES, ".npy")):
        raise ValueError(f"{path} cannot hold a stack of shape {shape}; use .tif")
    if suffix in _LONGEST_SIDES and max(shape, default=0) > _LONGEST_SIDES[suffix]:
        raise ValueError(f"{path} cannot hold a side longer than {_LONGEST_SIDES[suffix]:,} pixels; use .tif")


def check_label_layout(labels: Any) -> None:
    """Raise ValueError unless an array, which may be lazy, has the type and the shape of labels."""
    dtype, shape = np.dtype(labels.dtype), labels.shape
    if dtype.kind not in "biu" or not 2 <= len(shape) <= 4 or 0 in shape:
        raise ValueError(f"labels must be integers from 0 up, with 2 to 4 axes, not {dtype} of shape {shape}")
    if dtype == np.uint8 and shape[2:] == (3,) and min(shape[:2]) > MOST_AUTO_CHANNELS:
        raise ValueError(f"labels of shape {shape} are colours; read a label file with read_labels")


def checked_labels(path: Path, labels: np.ndarray) -> np.ndarray:
    """Return `labels` in the type of a file of this name, or raise ValueError unless that holds them exactly."""
    check_label_layout(labels)
    if labels.min() < 0:
        raise ValueError("labels must be integers from 0 up")
    check_format(path, LABEL_SUFFIXES, labels.shape)
    suffix, largest = path.suffix.lower(), int(labels.max())
    if suffix == ".png" and largest > _LARGEST_PNG_LABEL:
        raise ValueError(f"{path} cannot hold label {largest:,}, as PNG ends at {_LARGEST_PNG_LABEL:,}; use .tif")
    if suffix != ".npy" and largest > np.iinfo(np.int32).max:
        raise ValueError(f"{path} cannot hold label {largest:,} in 32 bits; use .npy")
    return labels if suffix == ".npy" else labels.astype(np.uint16 if suffix == ".png" else np.int32, copy=False)


def check_like(like: Picture | None, shape: tuple[int, ...]) -> None:
    if not isinstance(like, Picture | None):
        raise ValueError(f"like must be a Picture from read_image, not {type(like).__name__}")
    if like is not None and like.georeference and like.shape[-2:] != shape[-2:]:
        raise ValueError(f"a result of shape {shape} would lie in the wrong place on a map of shape {like.shape}")


def warn_of_lost_position(path: Path, like: Picture | None) -> None:
    """Say so if a result at `path` cannot hold the input's place on the map or in the scanner."""
    if like is not None and not keeps_position(path, like):
        place, suffix = ("on the map", ".tif") if like.georeference else ("in the scanner", ".nii.gz")
        warn(f"{path} cannot keep the position {place}; a {suffix} file does")


def save_labels(draft: Path, path: Path, labels: np.ndarray, like: Picture | None) -> None:
    """Write checked labels to `draft`, in the format that `path` asks for."""
    _save(draft, path, labels, like, is_rgb=False)


def save_picture(draft: Path, path: Path, array: np.ndarray, like: Picture | None, *, is_rgb: bool = True) -> None:
    """Write a checked picture to `draft`, in the format that `path` asks for, with our mark."""
    _save(draft, path, array, like, is_rgb=is_rgb)
    if path.suffix.lower() in (".bmp", ".npy"):  # These have no place for a note, but readers ignore what follows.
        with draft.open("ab") as file:
            file.write(SIGNATURE.encode())


def _save(draft: Path, path: Path, array: np.ndarray, like: Picture | None, *, is_rgb: bool) -> None:
    if not (is_rgb and like and like.scanner_grid):  # NIfTI is no format for pictures.
        warn_of_lost_position(path, like)
    suffix = path.suffix.lower()
    if suffix == ".png":
        save_png(draft, array, software=SIGNATURE)
    elif suffix in TIFF_SUFFIXES:
        from tomato_seg.files.tiff_output import save_tiff

        save_tiff(draft, path.name, array, like, is_rgb=is_rgb, software=SIGNATURE)
    elif path.name.lower().endswith(NIFTI_SUFFIXES):
        from tomato_seg.files.nifti_output import save_nifti

        save_nifti(draft, path.name, np.asarray(array), like, software=SIGNATURE)
    elif suffix == ".npy":
        with draft.open("wb") as file:
            np.save(file, array)
    else:
        from PIL import Image

        Image.fromarray(array).save(draft, **_PILLOW_OPTIONS[suffix])
