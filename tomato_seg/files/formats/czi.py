"""Zeiss's CZI files, put together from their subblocks.

czifile was rewritten in 2026, for Python 3.12 and later. Subblocks are what both of its generations offer.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import czifile.czifile as czifile
import imagecodecs
import numpy as np

from tomato_seg.files.header import Header, Scene, Stored
from tomato_seg.files.samples import Encoding
from tomato_seg.files.units import calibration
from tomato_seg.files.windows import Slices, Windows, shape_of

_AXES = "TCZYX"
_IS_OLD = not hasattr(czifile, "CziSegment")
_JPEG, _ZSTD, _ZSTD_WITH_HEADER = 1, 5, 6
_SPARSE = 10  # An image this many times as large as its tiles may be damaged.


class _Block(NamedTuple):
    scene: tuple[tuple[str, int], ...]  # Its place along all other dimensions: scene, view, phase and so on.
    layer: int  # Where tiles overlap, the highest is seen.
    start: tuple[int, ...]  # Along `_AXES`.
    shape: tuple[int, ...]  # Along `_AXES`, and then the samples.
    dtype: np.dtype
    compression: int
    position: int


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open a file. The tiles of a mosaic are joined where the file puts them."""
    with czifile.CziFile(str(path)) as file:
        if not 0 < file.header.directory_position < path.stat().st_size:
            raise EOFError("its directory is missing")
        notes = ElementTree.fromstring(file.metadata() or "<none/>")
        blocks = [_block(entry) for entry in file.subblock_directory if entry.stored_shape == entry.shape]
    if not blocks:
        raise NotImplementedError("a CZI image that is not stored at its own size; export it from ZEN")
    scenes: dict[Any, list[_Block]] = {}
    for block in sorted(blocks, key=lambda block: (block.scene, block.layer)):
        scenes.setdefault(block.scene, []).append(block)
    names = {each.get("Index"): each.get("Name", "") for each in notes.iterfind(".//Dimensions/S/Scenes/Scene")}
    yield [
        Scene(names.get(str(dict(place).get("S")), ""), partial(_open_image, path.absolute(), own, notes))
        for place, own in scenes.items()
    ]


def _block(entry: Any) -> _Block:
    letters = (entry.axes if _IS_OLD else entry.dims)[:-1]  # The last is for the samples.
    start, shape = (dict(zip(letters, values, strict=False)) for values in (entry.start, entry.shape))
    scene = start.pop("S", -1) if _IS_OLD else entry.scene_index
    return _Block(
        scene=(("S", scene), *sorted((axis, at) for axis, at in start.items() if axis not in _AXES)),
        layer=entry.mosaic_index or 0,
        start=tuple(start.get(axis, 0) for axis in _AXES),
        shape=(*(shape.get(axis, 1) for axis in _AXES), entry.shape[-1]),
        dtype=np.dtype(entry.dtype).base,
        compression=int(entry.compression),
        position=entry.file_position,
    )


def _open_image(path: Path, blocks: list[_Block], notes: ElementTree.Element) -> Stored:
    starts = np.array([block.start for block in blocks])
    first_channel, starts = int(starts[:, 1].min()), starts - starts.min(axis=0)
    stops = starts + [block.shape[:-1] for block in blocks]
    samples = min(max(block.shape[-1] for block in blocks), 3)  # A fourth is only padding.
    shape, dtype = (*stops.max(axis=0).tolist(), samples), np.result_type(*{block.dtype for block in blocks})
    if math.prod(shape) > _SPARSE * sum(math.prod(block.shape) for block in blocks):
        _check_places(path, [blocks[number] for number in {*starts.argmin(axis=0), *stops.argmax(axis=0)}])
    windows = Windows(
        shape, dtype, partial(_read, path, blocks, starts, stops, dtype), (*blocks[0].shape[:-1], samples)
    )
    single = {place: 0 for place, axis in enumerate(f"{_AXES}S") if axis not in "YX" and shape[place] == 1}
    windows = windows.at(single)

    image = "Metadata/Information/Image"
    steps: dict[str, Any] = {"T": (notes.findtext(f"{image}/Dimensions/T/Positions/Interval/Increment"), "s")}
    for axis in "ZYX":
        metres = notes.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value")
        steps[axis] = float(f"{float(metres or 0) * 1e6:.12g}"), "µm"
    bits = int(notes.findtext(f"{image}/ComponentBitCount") or 0)
    names = [each.get("Name") for each in notes.iterfind(f"{image}/Dimensions/Channels/Channel")]
    is_rgb = samples == 3 and shape[1] == 1
    header = Header(
        windows.shape,
        dtype,
        "".join(axis for place, axis in enumerate(f"{_AXES}S") if place not in single),
        Encoding("rgb", bits if 8 < bits < 8 * dtype.itemsize else None) if is_rgb else Encoding(),
        channel_names=names[first_channel : first_channel + shape[1]],
        **calibration(steps),
    )
    return Stored(header, windows.__array__, windows)


def _check_places(path: Path, blocks: list[_Block]) -> None:
    """Each subblock repeats its entry of the directory, where one wrong bit can make the image gigabytes wide."""
    with czifile.CziFile(str(path)) as file:
        if any(_block(_segment(file, block).directory_entry).start != block.start for block in blocks):
            raise ValueError("its directory puts a tile in another place than the tile itself does")


def _segment(file: Any, block: _Block) -> Any:
    return (czifile.Segment(file._fh, block.position) if _IS_OLD else czifile.CziSegment(file, block.position)).data()


def _read(
    path: Path, blocks: list[_Block], starts: np.ndarray, stops: np.ndarray, dtype: np.dtype, slices: Slices
) -> np.ndarray:
    """Return a window, masked where no tile covers it."""
    first, last = np.array([(part.start, part.stop) for part in slices[:-1]]).T
    lows, highs = np.maximum(starts, first), np.minimum(stops, last)
    values, missing = np.zeros(shape_of(slices), dtype), np.ones(shape_of(slices), bool)
    with czifile.CziFile(str(path)) as file:
        for number in np.flatnonzero((lows < highs).all(axis=1)):
            low, high, start = lows[number], highs[number], starts[number]
            tile = _decode(file, blocks[number])[tuple(map(slice, low - start, high - start))]
            target = tuple(map(slice, low - first, high - first))
            values[target], missing[target] = tile[..., slices[-1]] if tile.shape[-1] > 1 else tile, False
    return np.ma.MaskedArray(values, missing) if missing.any() else values


def _decode(file: Any, block: _Block) -> np.ndarray:
    """Return a subblock as grey or RGB. The old czifile lacks Zstandard, ZEN's default, and swaps JPEG's colours."""
    segment = _segment(file, block)
    if block.compression not in (_JPEG, _ZSTD, _ZSTD_WITH_HEADER):
        letters = (segment.directory_entry.axes if _IS_OLD else segment.directory_entry.dims)[:-1]
        order = sorted(range(len(letters)), key=lambda place: _AXES.find(letters[place]))
        return segment.data().transpose(*order, -1).reshape(block.shape)
    content = segment.data(raw=True)
    if block.compression == _JPEG:
        return imagecodecs.jpeg8_decode(content).reshape(block.shape)
    start = content[0] if block.compression == _ZSTD_WITH_HEADER else 0
    plain = np.frombuffer(imagecodecs.zstd_decode(content[start:]), np.uint8)
    if start == 3 and content[2] & 1 and block.dtype.itemsize == 2:  # All low bytes come before all high bytes.
        plain = np.stack(np.split(plain, 2), axis=-1)
    return plain.view(block.dtype).reshape(block.shape)[..., 2::-1]
