"""DICOM: one file, or the files of a series as a volume."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tomato_seg.files.formats import is_dicom
from tomato_seg.files.formats.dicom.frames import Frame, decode_frames, frames_of
from tomato_seg.files.header import Header, Scene, Stored
from tomato_seg.files.messages import UnreadableImageError
from tomato_seg.files.position import ScannerGrid
from tomato_seg.files.samples import Encoding, rescaled, rescaled_type
from tomato_seg.files.units import calibration
from tomato_seg.files.windows import Slices, Windows, shape_of

_SAME_PLACE = 0.01  # Millimetres.
_UNEVEN = 0.2  # Steps that a slice may lie off the even grid. Scanners round their positions.
_TO_NIFTI = np.diag([-1, -1, 1, 1])  # From left and posterior to right and anterior.


@contextmanager
def open_file(path: Path, *others: Path) -> Iterator[list[Scene]]:
    """Open files, all in a folder, or all that come with a DICOMDIR. Each series is a scene."""
    path = path.parent if _is_index(path) else path
    series: dict[Any, list[Frame]] = {}
    placed: dict[Any, Frame] = {}
    for file in _dicom_files(path) if path.is_dir() else (path, *others):
        for frame in frames_of(file.absolute()):
            twin = placed.setdefault((frame.series, frame.position, frame.order), frame)
            is_copy = twin is not frame and frame.position and filecmp.cmp(twin.path, file, shallow=False)
            if not is_copy:
                series.setdefault(frame.series, []).append(frame)
    in_order = sorted(series.values(), key=lambda frames: frames[0].series_number.zfill(12))
    yield [Scene(f"series {each[0].series_number}".strip(), partial(_open_image, each)) for each in in_order]


def files_of_image(path: Path) -> list[Path]:
    """Return the files of the same series in a file's folder."""
    own, folder = _series_in(path), path.parent
    names = _names_by_series(folder.absolute(), folder.stat().st_mtime_ns).get(own.pop(), []) if len(own) == 1 else []
    return [folder / name for name in names] if path.name in names else [path]


@lru_cache(maxsize=4)  # A batch asks once for each series in the folder.
def _names_by_series(folder: Path, _version: int) -> dict[Any, list[str]]:
    names: dict[Any, list[str]] = {}
    for file in sorted(filter(is_dicom, folder.iterdir())):
        for series in _series_in(file):
            names.setdefault(series, []).append(file.name)
    return names


def is_one_image(paths: list[Path], along: str | None) -> bool:
    """Return whether these are slices of one series, which then go by their places and not by the list's order."""
    first = _series_in(paths[0])
    return along in (None, "Z") and len(first) == 1 and all(_series_in(path) == first for path in paths)


def _is_index(path: Path) -> bool:
    return path.name.upper() == "DICOMDIR" and path.is_file()


def _dicom_files(folder: Path) -> list[Path]:
    """A disc or an export has its index at the top, and its images in folders below."""
    entries = folder.rglob("*") if any(map(_is_index, folder.iterdir())) else folder.iterdir()
    return sorted(filter(is_dicom, entries))


def _series_in(path: Path) -> set[Any]:
    with suppress(UnreadableImageError):
        return {frame.series for frame in frames_of(path)}
    return set()


def _open_image(frames: list[Frame]) -> Stored:
    order, step = _arranged(frames)
    frames = [frames[number] for number in order.flat]
    first, rescales = frames[0], {frame.rescale for frame in frames}
    dtype = rescaled_type(np.result_type(*{each.dtype for each in frames}), rescales, max(each.bits for each in frames))
    shape, is_rgb = order.shape + first.shape, len(first.shape) == 3
    windows = Windows(shape, dtype, partial(_read, frames, order.shape, dtype), (1, 1, *first.shape))
    windows = windows.at({axis: 0 for axis in (0, 1) if shape[axis] == 1})

    has_nodata = first.padding is not None and len(rescales) == 1
    encoding = Encoding(
        model="rgb" if is_rgb else "bands",
        bits=first.bits if is_rgb and first.bits < 8 * dtype.itemsize else None,
        nodata=rescaled(np.array([first.padding]), *first.rescale, dtype).item() if has_nodata else None,
    )
    sizes = dict(zip("YX", first.pixel_size, strict=False)) | {"Z": first.pixel_size and abs(step @ _normal(first))}
    steps = {axis: (size and round(size, 6), "mm") for axis, size in sizes.items()} | {"T": (first.milliseconds, "ms")}
    axes = "T" * (shape[0] > 1) + "Z" * (shape[1] > 1) + "YX" + "S" * is_rgb
    grid = _grid(first, step, shape[1]) if first.position and first.pixel_size else None
    header = Header(windows.shape, dtype, axes, encoding, scanner_grid=grid, **calibration(steps))
    return Stored(header, windows.__array__, windows)


def _normal(frame: Frame) -> np.ndarray:
    return np.cross(frame.directions[:3], frame.directions[3:])


def _arranged(frames: list[Frame]) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames' numbers by time point and slice, and the step from one slice to the next."""
    first, normal = frames[0], _normal(frames[0])
    in_time = np.array(sorted(range(len(frames)), key=lambda number: frames[number].order))
    usual_step = normal * abs(first.slice_step or next(iter(first.pixel_size), 1))
    if not all(frame.position for frame in frames):
        is_one_file = len({frame.path for frame in frames}) == 1
        is_cine = first.milliseconds or (is_one_file and not first.slice_step)
        return in_time[:, None] if is_cine else in_time[None], usual_step

    positions = np.array([frame.position for frame in frames])
    depths = positions @ normal
    by_depth = in_time[np.argsort(depths[in_time], kind="stable")]
    places = np.split(by_depth, np.flatnonzero(np.diff(depths[by_depth]) > _SAME_PLACE) + 1)
    fewest, most = min(places, key=len), max(places, key=len)
    if len(fewest) != len(most):
        raise UnreadableImageError(
            f"a slice is missing or doubled: the series has {len(most)} at the place of {frames[most[0]].path.name}, "
            f"and {len(fewest)} at that of {frames[fewest[0]].path.name}"
        )
    order = np.array([sorted(place, key=lambda number: frames[number].order) for place in places]).T
    if len(places) == 1:
        return order, usual_step
    gaps = np.diff(depths[order[0]])
    if np.abs(np.cumsum(gaps - gaps.mean())).max() > _UNEVEN * gaps.mean():
        before, after = (frames[number].path.name for number in order[0, gaps.argmax() :][:2])
        raise UnreadableImageError(
            f"a slice is missing, or the slices are uneven: {before} and {after} are {gaps.max():g} mm apart, "
            f"and others {gaps.min():g} mm; add the missing file, put each evenly spaced part in a folder of its own, "
            "or resample the series to NIfTI, as dcm2niix does"
        )
    return order, (positions[order[0, -1]] - positions[order[0, 0]]) / len(gaps)


def _grid(first: Frame, step: np.ndarray, slices: int) -> ScannerGrid:
    (height, width), along_row, down_column = first.pixel_size, *np.reshape(first.directions, (2, 3))
    affine = np.eye(4)
    affine[:3] = np.transpose([along_row * width, down_column * height, step, first.position])
    affine = _TO_NIFTI @ affine
    return ScannerGrid((first.shape[1], first.shape[0], slices), affine, (affine, 1), (affine, 1))


def _read(frames: list[Frame], counts: tuple[int, ...], dtype: np.dtype, slices: Slices) -> np.ndarray:
    numbers = np.arange(len(frames)).reshape(counts)[slices[:2]].ravel()
    values = np.empty((len(numbers), *shape_of(slices[2:])), dtype)
    for index, plane in enumerate(decode_frames([frames[number] for number in numbers], dtype)):
        values[index] = plane[slices[2:]]
    return values.reshape(shape_of(slices))
