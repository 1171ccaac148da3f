"""Whether two images lie in the same place, and whether a result can keep the place of its input."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from tomato_seg.files.georeference import Georeference
from tomato_seg.files.suffixes import NIFTI_SUFFIXES, TIFF_SUFFIXES
from tomato_seg.files.windows import Slices, Windows

_LARGEST_SHIFT = 0.1  # In pixels: more than the rounding of coordinates, less than a confused centre and corner.


@dataclass(frozen=True, eq=False)
class ScannerGrid:
    """Where the voxels of a medical image lie, as NIfTI states it. It holds nothing about the patient."""

    shape: tuple[int, ...]  # NIfTI's three axes in space.
    affine: np.ndarray  # 4x4, from indices along those axes to right, anterior and superior.
    qform: tuple[np.ndarray | None, int]  # NIfTI's two transforms, each with its code.
    sform: tuple[np.ndarray | None, int]
    axes: str = "XYZT"  # The picture's letters for NIfTI's axes, in NIfTI's order.


class Placed(Protocol):
    """A picture, a header, or a mask from a file."""

    @property
    def georeference(self) -> Georeference | None: ...

    @property
    def scanner_grid(self) -> ScannerGrid | None: ...


class PlacedArray(np.ndarray):
    """A mask or labels that know their position, so that `on_grid` can hold it against an image's."""

    georeference: Georeference | None = None
    scanner_grid: ScannerGrid | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Keep the position through `~mask` and the like. Slices and copies have none."""
        if array.shape == self.shape:
            return placed(array, self)
        return np.asarray(array)[()] if return_scalar else np.asarray(array)


def placed(array: np.ndarray, source: Placed) -> np.ndarray:
    """Return `array` with the position of `source`, if that has one."""
    if not (source.georeference or source.scanner_grid):
        return np.asarray(array)
    view = array.view(PlacedArray)
    view.georeference, view.scanner_grid = source.georeference, source.scanner_grid
    return view


def keeps_position(path: str | os.PathLike[str], image: Placed) -> bool:
    """Return False if `image` has a position, on a map or in a scanner, that a result of this name cannot hold."""
    name = os.fspath(path).lower()
    if image.georeference:
        return name.endswith(TIFF_SUFFIXES)
    return image.scanner_grid is None or name.endswith(NIFTI_SUFFIXES)


def on_grid(what: str, array: Any, image: Placed, shape: tuple[int, ...]) -> Any:
    """Return a mask or labels in the image's order of voxels, or raise ValueError if they lie on another grid."""
    ours, theirs = image.scanner_grid, getattr(array, "scanner_grid", None)
    if ours and theirs and ours.axes == theirs.axes == "XYZT":
        array = _reoriented(array, theirs, ours)
    if getattr(array, "ndim", 0) == 2 and (picks := covering_pixels(array, array.shape, image, shape[-2:])):
        return resampled(array, picks) if isinstance(array, Windows) else placed(array[np.ix_(*picks)], image)
    check_same_grid(what, array, image, shape)
    return array


def covering_pixels(
    other: object, own_shape: tuple[int, ...], image: Placed, shape: tuple[int, ...]
) -> list[np.ndarray] | None:
    """Return the row and the column of a coarser or larger map in which each row and column of the image lies.

    The result is None unless the map covers the image, and the edges of its pixels are edges of the image's.
    """
    ours, theirs = image.georeference, getattr(other, "georeference", None)
    if not (ours and theirs and ours.transform and theirs.transform) or len(shape) != 2:
        return None
    grid, their_grid = (np.reshape(each[:9], (3, 3)) for each in (ours.transform, theirs.transform))
    (width, _, left), (_, height, top), _ = np.rint(np.linalg.pinv(grid) @ their_grid).astype(int)
    nested = grid @ [[width, 0, left], [0, height, top], [0, 0, 1]]
    if not (width and height) or (own_shape == shape and (width, height, left, top) == (1, 1, 0, 0)):
        return None
    if _shift(nested, their_grid, own_shape[::-1]) or (ours.crs and theirs.crs and not _is_same_system(ours, theirs)):
        return None
    picks = [
        (2 * (np.arange(n) - at) + 1) // (2 * step)
        for n, at, step in zip(shape, (top, left), (height, width), strict=True)
    ]
    return picks if all(0 <= own.min() <= own.max() < n for own, n in zip(picks, own_shape, strict=True)) else None


def resampled(array: Any, picks: list[np.ndarray]) -> Windows:
    """Return these rows and columns of an array that has them as its first axes."""
    return Windows((*map(len, picks), *array.shape[2:]), array.dtype, partial(_read_picked, array, picks))


def _read_picked(array: Any, picks: list[np.ndarray], slices: Slices) -> np.ndarray:
    rows, columns = picks[0][slices[0]], picks[1][slices[1]]
    part = array[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1, *slices[2:]]
    return part.take(rows - rows.min(), axis=0).take(columns - columns.min(), axis=1)


def _reoriented(array: Any, own: ScannerGrid, wanted: ScannerGrid) -> Any:
    """Programs store the same voxels mirrored, or with their axes in another order. Undo that."""
    steps = np.rint(np.linalg.pinv(wanted.affine[:3, :3]) @ own.affine[:3, :3])  # A column for each axis of `own`.
    if not np.array_equal(steps @ steps.T, np.eye(3)) or np.array_equal(steps, np.eye(3)):
        return array
    order = np.abs(steps).argmax(axis=1)
    shape, times = tuple(own.shape[axis] for axis in order), array.shape[: -3 if own.shape[2] > 1 else -2]
    values = np.asarray(array).reshape(-1, *own.shape[::-1]).T  # In NIfTI's order.
    values = np.flip(values, tuple(np.flatnonzero(steps.sum(axis=0) < 0))).transpose(*order, 3).T
    move = np.eye(4)
    move[:3] = np.column_stack([steps, (steps < 0) @ np.subtract(own.shape, 1)])
    turned = np.ascontiguousarray(values).reshape(*times, *shape[::-1][shape[2] == 1 :]).view(PlacedArray)
    turned.scanner_grid = replace(own, shape=shape, affine=own.affine @ np.linalg.inv(move))
    return turned


def check_same_grid(what: str, other: object, image: Placed, shape: tuple[int, ...]) -> None:
    """Raise ValueError if `other` and an image of this spatial shape both have a position, and not the same one."""
    ours, theirs = image.georeference, getattr(other, "georeference", None)
    grids = image.scanner_grid, getattr(other, "scanner_grid", None)
    if ours and theirs and ours.transform and theirs.transform:
        if ours.crs and theirs.crs and not _is_same_system(ours, theirs):
            cause = f"its coordinate system is {theirs.crs}, and the image's {ours.crs}"
        else:
            cause = _shift(
                np.reshape(ours.transform[:9], (3, 3)), np.reshape(theirs.transform[:9], (3, 3)), shape[:-3:-1]
            )
    else:
        cause = _shift(grids[0].affine, grids[1].affine, grids[0].shape) if grids[0] and grids[1] else ""
    if cause:
        raise ValueError(f"{what} is on another grid: {cause}; resample it onto the image's grid")


def _is_same_system(first: Georeference, second: Georeference) -> bool:
    """Programs describe one system in many ways, so compare where the two put a point."""
    if first.crs == second.crs:
        return True
    from rasterio.warp import transform

    point, neighbor = first.to_map(0, 0), first.to_map(0, 1)
    try:
        moved = np.ravel(transform(first.crs, second.crs, *point[:, None]))
    except Exception:  # PROJ knows no way from one to the other; its errors have no public type.
        return False
    return bool(np.hypot(*(moved - point)) <= _LARGEST_SHIFT * np.hypot(*(neighbor - point)))


def _shift(ours: np.ndarray, theirs: np.ndarray, shape: tuple[int, ...]) -> str:
    """Say how far the corners of two grids lie apart, if they do."""
    corners = np.array([[*np.multiply(corner, shape), 1] for corner in np.ndindex(*[2] * len(shape))]).T
    distance = np.abs(np.linalg.pinv(ours[:-1, :-1]) @ ((theirs - ours) @ corners)[:-1]).max()
    return f"it lies up to {distance:,.1f} pixels from the image" if distance > _LARGEST_SHIFT else ""
