"""Video through FFmpeg, one frame at a time."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from tomato_seg.files.header import Header, Scene, Stored, only_scene
from tomato_seg.files.messages import UnreadableImageError, decoding
from tomato_seg.files.samples import Encoding
from tomato_seg.files.windows import Slices, Windows, shape_of

# Before version 19, PyAV refuses a clip whose title is not UTF-8 unless it is told not to.
_ANY_TEXT: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
# A packet of these need not be one frame, nor have a time stamp. So frames are counted by decoding, and never sought.
_STREAMED = ("asf", "flv", "mpeg", "mpegts")
# EXIF's code for each display matrix, by the signs of its upper left four entries.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


@contextmanager
def open_file(path: Path, container: str) -> Iterator[list[Scene]]:
    """Open the first video stream. Its frames are counted from its packets, since headers often miscount them."""
    path = path.absolute()
    if _stated_size(path, container) > path.stat().st_size:
        raise EOFError("it is shorter than its header says")
    with _open_stream(path, container) as stream:
        first = next(stream.container.decode(stream), None)
        if first is None:
            raise EOFError("it has no frames")
        rate, is_lossy = stream.average_rate or stream.guessed_rate, stream.codec_context.codec.lossy
    with _open_stream(path, container) as stream:
        times = _frame_times(stream, container, first.pts)
    is_grey = first.format.name.startswith("gray")
    is_deep = is_grey and first.format.components[0].bits > 8
    shape = (len(times), first.height, first.width, *[3] * (not is_grey))
    clip = _Clip(path, container, times, shape, "gray16le" if is_deep else "gray" if is_grey else "rgb24")
    matrix = first.side_data.get("DISPLAYMATRIX")
    signs = np.sign(np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]).tolist() if matrix else ()
    header = Header(
        shape,
        clip.dtype,
        "TYX" if is_grey else "TYXS",
        Encoding("bands" if is_grey else "rgb", lossy=is_lossy),
        orientation=_ORIENTATIONS.get(tuple(signs), 1),
        frame_interval=float(1 / rate) if rate else None,
        is_video=True,
    )
    windows = Windows(shape, clip.dtype, clip.read, (1, *shape[1:]), clip.frames)
    yield only_scene(Stored(header, windows.__array__, windows))


@contextmanager
def _open_stream(path: Path, container: str) -> Iterator[Any]:
    # Naming the container keeps FFmpeg from taking the file for a playlist, and opening what that lists.
    with av.open(str(path), format=container, **_ANY_TEXT) as file:
        if not file.streams.video:
            raise UnreadableImageError("the file has no video; it is sound alone, or truncated or damaged")
        yield file.streams.video[0]


def _stated_size(path: Path, container: str) -> int:
    """Return the bytes that an MKV or WMV file claims to have. It is 0 for others, and for live recordings."""
    with path.open("rb") as file:
        start = file.read(1 << 12)
    if container == "matroska" and (at := start.find(b"\x18\x53\x80\x67") + 4) >= 4:  # The segment, and then its size.
        width = 9 - start[at].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(start[at : at + width]) & unknown
        return 0 if size == unknown else at + width + size
    if container == "asf" and (found := re.search(rb"\xa1\xdc\xab\x8c\x47\xa9.{34}(.{8}).{40}(.)", start, re.DOTALL)):
        return 0 if found[2][0] & 1 else int.from_bytes(found[1], "little")  # The file's properties: size, and flags.
    return 0


def _frame_times(stream: Any, container: str, first: int | None) -> np.ndarray:
    """Return the time stamp of each frame, or raise EOFError if the clip ends before its header says."""
    if container in _STREAMED:
        stream.codec_context.thread_type = "AUTO"
        return np.arange(sum(1 for _ in stream.container.decode(stream)))
    times: list[int] = []
    end = 0
    for packet in stream.container.demux(stream):
        if packet.is_corrupt:
            raise EOFError(f"it breaks off after {len(times)} frames")
        if packet.size and not packet.is_discard:
            times.append(packet.dts if container == "avi" else packet.pts)  # AVI stores only the order of decoding.
            end = max(end, times[-1] + (packet.duration or 0))
    stated = stream.frames if container == "avi" else (stream.start_time or 0) + (stream.duration or 0)
    slack = 2 * end / max(len(times), 1)  # The last frame may state no length.
    if container != "matroska" and len(times) < (stream.frames or np.inf) and end + slack < stated:
        raise EOFError(f"it breaks off after {len(times)} frames")
    ordered = np.sort(times)
    return ordered if container == "avi" or first is None else ordered[ordered >= first]


class _Clip(NamedTuple):
    path: Path
    container: str
    times: np.ndarray
    shape: tuple[int, ...]
    pixel_format: str

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint16 if self.pixel_format == "gray16le" else np.uint8)

    def frames(self, start: int = 0) -> Any:
        """Yield the frames from number `start` on."""
        with decoding(), _open_stream(self.path, self.container) as stream:
            stream.codec_context.thread_type = "AUTO"
            frames = self._from(stream, start)
            converter = av.video.reformatter.VideoReformatter()
            for number in range(start, len(self.times)):
                if (frame := next(frames, None)) is None or frame.is_corrupt:
                    raise EOFError(f"frame {number} of {len(self.times)} cannot be decoded")
                yield converter.reformat(frame, self.shape[2], self.shape[1], self.pixel_format).to_ndarray()

    def _from(self, stream: Any, start: int) -> Iterator[Any]:
        """Seek to a key frame, and count on from it. The time stamps of the frames between may be out of order."""
        is_avi, file = self.container == "avi", stream.container
        if start and self.container not in _STREAMED and not (is_avi and stream.codec_context.has_b_frames):
            file.seek(int(self.times[start]), stream=stream)
            packets = file.demux(stream)
            packet = next(packets)
            frames = (frame for each in chain([packet], packets) for frame in each.decode())
            key = next(frames)
            number = int(np.searchsorted(self.times, packet.dts if is_avi else key.pts))
            if number <= start and packet.is_keyframe:
                return islice(chain([key], frames), start - number, None)
            file.seek(int(self.times[0]), stream=stream)
        return islice(file.decode(stream), start, None)

    def read(self, slices: Slices) -> np.ndarray:
        values = np.empty(shape_of(slices), self.dtype)
        with closing(self.frames(slices[0].start)) as frames:
            for index, frame in enumerate(islice(frames, len(values))):
                values[index] = frame[slices[1:]]
        return values
