"""Windows of a TIFF image, from just the tiles or strips that they touch."""

import math
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.formats.tiff.series import open_scenes
from tomato_seg.files.windows import LARGEST_CHUNK, Slices, Windows, mapped, shape_of


class _Index(NamedTuple):
    """Where the segments of a series lie. The axes are (page, separate sample, depth, row, column, sample)."""

    shape: tuple[int, ...]
    segment: tuple[int, ...]
    files: list[str]  # of each page
    spans: np.ndarray  # (pages, segments, 2): offset and length
    decoders: list[partial[Any]]  # of each page, which may have JPEG tables of its own
    blank: np.ndarray  # what fills the segments that a sparse file leaves out


def windows_of(series: Any, source: Path, scene: int) -> Windows | None:
    """Return the tifffile series of a scene of `source` as windows, if its layout allows."""
    page, path = series.keyframe, Path(series.parent.filehandle.path).absolute()
    if series.transform is not None:
        return None
    if series.dataoffset is not None and not series.is_multifile:
        return mapped(path, series.dataoffset, series.shape, series.dtype.newbyteorder(series.parent.byteorder))
    segment = _segment_shape(page)
    own = [axis for axis, length in enumerate(series.shape) if length > 1]
    stored = [axis for axis, length in enumerate(page.shaped) if length > 1]
    leading, within = own[: len(own) - len(stored)], own[len(own) - len(stored) :]
    fits = [series.shape[axis] for axis in within] == [page.shaped[axis] for axis in stored]
    if not fits or math.prod(segment) * series.dtype.itemsize > LARGEST_CHUNK:
        return None
    places = dict(zip(stored, within, strict=True))
    chunks = np.ones(len(series.shape), int)
    chunks[within] = np.take(segment, stored)
    status = path.stat()
    key = source.absolute(), scene, (status.st_ino, status.st_mtime_ns, status.st_size)
    read = partial(_read, key, {axis: series.shape[axis] for axis in leading}, places)
    return Windows(series.shape, series.dtype, read, tuple(chunks.tolist()))


def _segment_shape(page: Any) -> tuple[int, ...]:
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[-1]
    return 1, 1, min(page.rowsperstrip, page.imagelength), page.imagewidth, page.shaped[-1]


@lru_cache(maxsize=4)  # The tables of a slide take longer to parse than a window takes to decode.
def _index(path: Path, scene: int, _version: tuple[int, ...]) -> _Index:
    with open_scenes(path) as scenes:
        series = scenes[scene][1]()
        page = series.keyframe
        spans = np.array([np.stack([each.dataoffsets, each.databytecounts], axis=1) for each in series], np.int64)
        files = [each.parent.filehandle.path for each in series]
        decoders = [partial(page.decode, jpegtables=each.jpegtables, jpegheader=page.jpegheader) for each in series]
        return _Index(page.shaped, _segment_shape(page), files, spans, decoders, np.array(page.nodata, series.dtype))


def _read(key: tuple[Any, ...], leading: dict[int, int], places: dict[int, int], slices: Slices) -> np.ndarray:
    index = _index(*key)
    window = tuple(slices[places[axis]] if axis in places else slice(0, 1) for axis in range(len(index.shape)))
    numbers = np.arange(len(index.files)).reshape(list(leading.values()))[tuple(slices[axis] for axis in leading)]
    pages = np.empty((numbers.size, *shape_of(window)), index.blank.dtype)
    for number, out in zip(numbers.ravel().tolist(), pages, strict=True):
        _read_page(index, number, window, out)
    return pages.reshape(shape_of(slices))


def _read_page(index: _Index, page: int, window: Slices, out: np.ndarray) -> None:
    counts = [-(-length // size) for length, size in zip(index.shape, index.segment, strict=True)]
    ranges = [
        range(part.start // size, -(-part.stop // size)) for part, size in zip(window, index.segment, strict=True)
    ]
    with Path(index.files[page]).open("rb") as file:
        for place in product(*ranges):
            source, target = [], []
            for at, size, part in zip(place, index.segment, window, strict=True):
                start, stop = max(at * size, part.start), min((at + 1) * size, part.stop)
                source.append(slice(start - at * size, stop - at * size))
                target.append(slice(start - part.start, stop - part.start))
            number = int(np.ravel_multi_index(place, counts))
            offset, length = index.spans[page, number].tolist()
            if offset and length:
                file.seek(offset)
                out[tuple(target)] = index.decoders[page](file.read(length), number)[0][None][tuple(source)]
            else:
                out[tuple(target)] = index.blank
