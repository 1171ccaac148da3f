"""Writing labels, pictures and tables so that they land on their input."""

import csv
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tomato_seg.files.atomic import atomic_path
from tomato_seg.files.picture import Picture
from tomato_seg.files.png_output import save_png
from tomato_seg.files.read import FilePath
from tomato_seg.files.zarr_input import is_zarr_labels, ome_notes

SIGNATURE = "Result of tomato_seg"  # In every picture and label image, so that a folder run can pass over them.
TIFF_SUFFIXES = (".tif", ".tiff")
LABEL_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".npy")
PICTURE_SUFFIXES = (".png", *TIFF_SUFFIXES, ".jpg", ".jpeg", ".webp", ".bmp", ".npy")

_LARGEST_PNG_LABEL = 65_535
_LONGEST_SIDES = {".jpg": 65_500, ".jpeg": 65_500, ".webp": 16_383, ".png": 1_000_000}
_JPEG = {"format": "jpeg", "quality": 95, "subsampling": 0, "comment": SIGNATURE}
_WEBP = {"format": "webp", "lossless": True, "quality": 0, "method": 0}  # For lossless WebP, both set the effort.
_PILLOW_OPTIONS: dict[str, Any] = {".jpg": _JPEG, ".jpeg": _JPEG, ".webp": _WEBP, ".bmp": {"format": "bmp"}}


def write_labels(path: FilePath, labels: np.ndarray, *, like: Picture | None = None, overwrite: bool = False) -> None:
    """Write a label image, atomically.

    Parameters
    ----------
    path : str or path
        Ends in `.tif` (32 bits), `.ome.tif`, `.png` (16 bits, one plane) or `.npy`.
    labels : ndarray of int
        Axes (T)(Z)YX.
    like : Picture, optional
        The input. A TIFF file takes over its georeference, voxel size and axes.
    overwrite : bool
        Whether to replace an existing file, which someone may have corrected by hand.

    Raises
    ------
    ValueError
        If the format cannot hold these labels. Nothing is written.
    """
    path, labels = Path(path), np.asarray(labels)
    check_labels(path, labels)
    check_like(like, labels.shape)
    with atomic_path(path, overwrite=overwrite) as draft:
        save_labels(draft, path.name, labels, like)


def write_picture(path: FilePath, rgb: np.ndarray, *, like: Picture | None = None) -> None:
    """Write the result of `false_color`, `overlay` or `mean_color`, atomically.

    Parameters
    ----------
    path : str or path
        Ends in `.png`, `.tif`, `.jpg`, `.webp`, `.bmp` or `.npy`. A stack needs `.tif` or `.npy`.
    rgb : ndarray of uint8
        Axes (T)(Z)YX, then red, green and blue.
    like : Picture, optional
        The input. A TIFF file takes over its georeference, voxel size and axes.
    """
    path, rgb = Path(path), np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim < 3 or rgb.shape[-1] != 3:
        raise ValueError(f"a picture is uint8 with a last axis of 3, not {rgb.dtype} of shape {rgb.shape}")
    check_format(path, PICTURE_SUFFIXES, rgb.shape[:-1])
    check_like(like, rgb.shape[:-1])
    with atomic_path(path) as draft:
        save_picture(draft, path.name, rgb, like)


def write_table(path: FilePath, table: Mapping[str, np.ndarray]) -> None:
    """Write the result of `region_table` as CSV, atomically. NaN becomes an empty field."""
    with atomic_path(Path(path)) as draft:
        save_table(draft, table)


def is_result_file(path: Path) -> bool:
    """Return whether this package wrote the image at `path`."""
    if is_zarr_labels(path):
        return SIGNATURE in str(ome_notes(path))
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return SIGNATURE.encode() in file.read(1 << 16)
    return False


def check_format(path: Path, suffixes: tuple[str, ...], shape: tuple[int, ...] = ()) -> None:
    """Raise ValueError unless `path` ends in one of `suffixes` and that format holds an image of this spatial shape."""
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise ValueError(f"{path} must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}")
    if len(shape) > 2 and suffix not in (*TIFF_SUFFIXES, ".npy"):
        raise ValueError(f"{path} cannot hold a stack of shape {shape}; use .tif")
    if suffix in _LONGEST_SIDES and max(shape, default=0) > _LONGEST_SIDES[suffix]:
        raise ValueError(f"{path} cannot hold a side longer than {_LONGEST_SIDES[suffix]:,} pixels; use .tif")


def check_labels(path: Path, labels: np.ndarray) -> None:
    """Raise ValueError unless a file of this name holds `labels` exactly."""
    if labels.dtype.kind not in "biu" or not 2 <= labels.ndim <= 4 or not labels.size or labels.min() < 0:
        raise ValueError("labels must be an array of integers from 0 up, with 2 to 4 axes")
    check_format(path, LABEL_SUFFIXES, labels.shape)
    suffix, largest = path.suffix.lower(), int(labels.max())
    if suffix == ".png" and largest > _LARGEST_PNG_LABEL:
        raise ValueError(f"{path} cannot hold label {largest:,}, as PNG ends at {_LARGEST_PNG_LABEL:,}; use .tif")
    if suffix in TIFF_SUFFIXES and largest > np.iinfo(np.int32).max:
        raise ValueError(f"{path} cannot hold label {largest:,} in 32 bits; use .npy")


def check_like(like: Picture | None, shape: tuple[int, ...]) -> None:
    if not isinstance(like, Picture | None):
        raise ValueError(f"like must be a Picture from read_image, not {type(like).__name__}")
    if like is not None and like.georeference and like.shape[-2:] != shape[-2:]:
        raise ValueError(f"a result of shape {shape} would lie in the wrong place on a map of shape {like.shape}")


def save_labels(draft: Path, name: str, labels: np.ndarray, like: Picture | None) -> None:
    """Write checked labels to `draft`, in the format that `name` asks for."""
    suffix = Path(name).suffix.lower()
    dtype = labels.dtype if suffix == ".npy" else np.uint16 if suffix == ".png" else np.int32
    _save(draft, name, labels.astype(dtype, copy=False), like, is_rgb=False)


def save_picture(draft: Path, name: str, rgb: np.ndarray, like: Picture | None) -> None:
    """Write a checked picture to `draft`, in the format that `name` asks for."""
    _save(draft, name, rgb, like, is_rgb=True)


def save_shares(draft: Path, name: str, shares: np.ndarray, like: Picture | None) -> None:
    """Write values from 0 to 1 to `draft`: as they are, or as 8-bit grey if `name` asks for PNG."""
    is_png = Path(name).suffix.lower() == ".png"
    _save(draft, name, np.rint(shares * 255).astype(np.uint8) if is_png else shares, like, is_rgb=False)


def save_table(draft: Path, table: Mapping[str, np.ndarray]) -> None:
    """Write columns to `draft` as CSV."""
    with draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table)
        writer.writerows(zip(*map(_fields, table.values()), strict=True))


def _fields(values: Any) -> list[Any]:
    column = np.asarray(values)
    if column.dtype.kind != "f":
        return column.tolist()
    return ["" if value != value else f"{value:.12g}" for value in column.tolist()]


def _save(draft: Path, name: str, array: np.ndarray, like: Picture | None, *, is_rgb: bool) -> None:
    suffix = Path(name).suffix.lower()
    if suffix == ".png":
        save_png(draft, array, software=SIGNATURE)
    elif suffix in TIFF_SUFFIXES:
        from tomato_seg.files.tiff_output import save_tiff

        save_tiff(draft, name, array, like, is_rgb=is_rgb, software=SIGNATURE)
    elif suffix == ".npy":
        with draft.open("wb") as file:
            np.save(file, array)
    else:
        from PIL import Image

        Image.fromarray(array).save(draft, **_PILLOW_OPTIONS[suffix])
