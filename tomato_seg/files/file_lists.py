"""One image from many files: a file per slice, time point or channel."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.axes import ChannelAxis, name_axes
from tomato_seg.files.decode import decode_picture, lazy_picture, masked_data, picture_without_values
from tomato_seg.files.formats import open_scene, open_scenes
from tomato_seg.files.header import Header, Stored
from tomato_seg.files.messages import UnreadableImageError
from tomato_seg.files.picture import Picture
from tomato_seg.files.position import check_same_grid, covering_pixels, resampled
from tomato_seg.files.samples import Encoding
from tomato_seg.files.windows import Slices, Windows, shape_of

_SEEN = 1024  # Pixels along each side.
_OFF_TINT = 0.01  # Of the brightest value. It allows for JPEG and for a scale bar.


class Opening(NamedTuple):
    """How to open each file of a list."""

    axes: str | None
    channel_axis: ChannelAxis
    scene: int | str | None

    @contextmanager
    def __call__(self, path: Path) -> Iterator[Stored]:
        try:
            with open_scenes(path) as scenes:
                stored = open_scene(scenes, self.scene)
                plain = name_axes(stored, None, "auto")
                is_named = self.axes == plain.header.axes.removesuffix("S")  # A pixel's colours need no letter.
                yield plain if is_named and self.channel_axis == "auto" else name_axes(stored, *self[:2])
        except ValueError as error:
            raise UnreadableImageError(f"{path}: {error}") from error


def as_grid(files: Sequence[Any]) -> np.ndarray:
    """Return a list of files, or nested lists, as an array of paths."""
    rows: list[Any] = [Path(each) if isinstance(each, str | os.PathLike) else as_grid(each) for each in _as_list(files)]
    if not rows:
        raise ValueError("the list of files is empty")
    longest = max(rows, key=lambda row: np.size(row))
    for row in rows:
        if np.shape(row) != np.shape(longest):
            raise ValueError(
                f"a file is missing: the list with {np.ravel(row)[0]} has {np.size(row)}, "
                f"and the one with {np.ravel(longest)[0]} has {np.size(longest)}"
            )
    return np.array(rows, object)


def _as_list(files: Any) -> list[Any]:
    try:
        return list(files)
    except TypeError:
        raise ValueError(f"expected a file name or a list of them, not {files!r}") from None


def gather(files: np.ndarray, along: str | None, opening: Opening) -> Stored:
    """Open files as one image, whose first axes are those of `files` and have the letters `along`."""
    pictures, sizes = [], None
    for path in files.flat:
        with opening(path) as stored:
            if "?" in stored.header.axes:
                raise ValueError(f"the file does not say what the axes of its shape {stored.header.shape} are")
            pictures.append(picture_without_values(stored))
            sizes = sizes or stored.header.voxel_size
    first = pictures[0]
    own = "T" * first.is_series + "ZYX"[first.is_series - len(first.shape) :]
    along = _checked_letters(along or _usual_letter(first, own) * files.ndim, files.ndim, own)
    resamplers = np.full(files.shape, None)  # For the bands of a map that are coarser than others.
    if "C" in along:
        starts = np.arange(files.size).reshape(files.shape)[_each_channel(along)].ravel()
        tinted = [_is_tinted(files.flat[at], opening) for at in starts if _has_colors(pictures[at])]
        if 2 * sum(tinted) > len(tinted):  # One may be from a colour camera.
            pictures = [_without_tint(each) if _has_colors(each) else each for each in pictures]
        first = min(pictures, key=lambda each: each.spacing or ()) if first.georeference else pictures[0]
        for at, picture in enumerate(pictures):
            if found := covering_pixels(picture, picture.shape[-2:], first, first.shape):
                data: Any = resampled(picture.data, found)
                resamplers.flat[at] = partial(resampled, picks=found)
                pictures[at] = replace(picture, data=data, georeference=first.georeference, spacing=first.spacing)
    first_path = files.flat[pictures.index(first)]
    for path, picture in zip(files.flat, pictures, strict=True):
        _check_alike(path, picture, first_path, first, may_differ_in_type="C" in along)

    shape, dtype = files.shape + first.data.shape, np.result_type(*{each.data.dtype for each in pictures})
    header = _header(pictures, files.shape, along, own, dtype, (sizes or {}).get("Z"))
    chunks: Any = first.data.chunks  # type: ignore[attr-defined]
    windows = Windows(
        shape, dtype, partial(_read, np.vectorize(Path.absolute)(files), resamplers, opening, shape, dtype)
    )
    is_cheap_in_parts = chunks != first.data.shape or along != "C"
    return Stored(
        header,
        lambda: windows[()],
        replace(windows, chunks=chunks and (1,) * files.ndim + chunks) if is_cheap_in_parts else None,
    )


def _each_channel(along: str) -> tuple[slice, ...]:
    """Return the index of the first file of each channel."""
    return tuple(slice(None if letter == "C" else 1) for letter in along)


def _has_colors(picture: Picture) -> bool:
    return picture.color_space in ("rgb", "bgr") and not picture.georeference


def _is_tinted(path: Path, opening: Opening) -> bool:
    """Microscopes export a channel in its display colour. Return whether the middle of a file has just one hue."""
    with opening(path) as stored:
        data: Any = lazy_picture(stored).data
        middle = tuple(slice(max(size - _SEEN, 0) // 2, (size + _SEEN) // 2) for size in data.shape[-3:-1])
        colors = np.asarray(data[*[0] * (data.ndim - 3), *middle], np.float32).reshape(-1, data.shape[-1])
    values = colors.max(axis=1, keepdims=True)
    tint = colors.sum(axis=0) / (values.sum() or 1)
    return bool(np.abs(colors - values * tint).mean() <= _OFF_TINT * values.max())


def _without_tint(picture: Picture) -> Picture:
    """Return the layout of a tinted file as the one channel that it is."""
    data: Any = picture.data
    grey: Any = data.at({data.ndim - 1: 0})
    return replace(picture, data=grey, channel_axis=None, color_space="raw", channel_names=None)


def _usual_letter(first: Picture, own: str) -> str:
    """As with the pages of a TIFF file, grey planes are a volume and photographs a series. Maps are bands."""
    letters = "TZC" if first.color_space in ("rgb", "bgr") else "CTZ" if first.georeference else "ZTC"
    return next(letter for letter in letters if letter not in own)


def _checked_letters(along: str, depth: int, own: str) -> str:
    if len(along) != depth or len(set(along)) != depth or not set(along) <= set("TZC") - set(own):
        raise ValueError(
            f"axes must start with one of T, Z and C for each of the {depth} levels of the list, "
            f"and each file has the axes {own} itself; {along!r} does not fit"
        )
    return along


def _check_alike(path: Path, picture: Picture, first_path: Path, first: Picture, *, may_differ_in_type: bool) -> None:
    def facts(each: Picture) -> dict[str, Any]:
        kind = {} if may_differ_in_type else {"type": each.data.dtype}
        return {"shape": each.data.shape, "time axis": each.is_series, "channel axis": each.channel_axis, **kind}

    for (name, value), expected in zip(facts(picture).items(), facts(first).values(), strict=True):
        if value != expected:
            raise UnreadableImageError(f"{path} has the {name} {value}, but {first_path} has {expected}")
    if picture.georeference:
        check_same_grid(str(path), picture, first, first.shape)


def _header(
    pictures: list[Picture], counts: tuple[int, ...], along: str, own: str, dtype: np.dtype, depth: float | None
) -> Header:
    first, space = pictures[0], own.removeprefix("T")
    model = "bands" if "C" in along else {"raw": "bands", "auto": "unknown"}.get(first.color_space, first.color_space)
    sizes = {axis: size for axis, size in zip(space, first.spacing or (), strict=False) if axis != "Z"}
    bits = int(first.value_range[1]).bit_length() if first.value_range else None
    per_channel = np.array(pictures, object).reshape(counts)[_each_channel(along)]
    return Header(
        shape=counts + first.data.shape,
        dtype=dtype,
        axes=along + own + "S" * (first.channel_axis is not None),
        encoding=Encoding(model if first.channel_axis is not None else "bands", bits),
        voxel_size=sizes | ({"Z": depth} if depth else {}),  # A file of one slice may state the step too.
        origin=dict(zip(space, first.origin or (), strict=False)),
        unit=first.unit,
        frame_interval=first.frame_interval,
        georeference=first.georeference,
        scanner_grid=None if "Z" in along else first.scanner_grid,
        channel_names=[name for each in per_channel.flat for name in each.channel_names or ()],
    )


def _read(
    files: np.ndarray, resamplers: np.ndarray, opening: Opening, shape: tuple[int, ...], dtype: np.dtype, slices: Slices
) -> np.ndarray:
    within = slices[files.ndim :]
    is_whole = shape_of(within) == shape[files.ndim :]
    values: np.ndarray = np.empty(shape_of(slices), dtype)
    for place, path in np.ndenumerate(files[slices[: files.ndim]]):
        with opening(path) as stored:
            data = masked_data((decode_picture if is_whole else lazy_picture)(stored))
            resample: Any = resamplers[slices[: files.ndim]][place]
            part = (resample(data) if resample else data)[within]
        if part.ndim > len(within):  # A tinted channel has its full value in at least one colour.
            part = reduce(np.maximum, np.moveaxis(part, -1, 0))
        if np.ma.is_masked(part):
            values = np.ma.asarray(values)
        values[place] = part
    return values
