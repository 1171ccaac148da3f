"""Pictures as video, written one frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tomato_seg.runtime.extras import needs_extra

_TIME_LAPSE_RATE = 10  # Frames a second, where the real rate is unknown or cannot be watched.
_FASTEST_RATE = 240
_LONGEST_SIDE = 16_384
_H264 = {"crf": "18", "preset": "veryfast", "bf": "0"}
_BT_601, _LIMITED_RANGE = 6, 1  # How FFmpeg converts RGB. Without the tags, players guess another way for large frames.


def check_video(path: Path, axes: str) -> None:
    """Raise an error unless a result with these axes can be written as video."""
    if "T" not in axes or "Z" in axes:
        raise ValueError(f"{path} can hold only a series of planes, with the axes TYX; name the axes, or use .tif")
    with needs_extra("formats"):
        import_module("av")


@contextmanager
def video_writer(
    draft: Path, name: str, frame_interval: float | None, *, software: str
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a call that adds a (Y, X, 3) uint8 frame to `draft`: H.264, in the container that `name` asks for."""
    with needs_extra("formats"):
        import av

    is_watchable = frame_interval is not None and 1 / _FASTEST_RATE <= frame_interval <= 1
    rate = Fraction(1 / frame_interval).limit_denominator(1001) if frame_interval and is_watchable else _TIME_LAPSE_RATE
    with av.open(str(draft.absolute()), "w", format=Path(name).suffix.lower()[1:]) as file:
        file.metadata["comment"] = software
        stream: Any = file.add_stream("libx264", rate, _H264)
        codec = stream.codec_context
        codec.colorspace, codec.color_range = _BT_601, _LIMITED_RANGE
        shapes: list[tuple[int, ...]] = []

        def add(rgb: np.ndarray) -> None:
            if not shapes:
                if max(rgb.shape) > _LONGEST_SIDE:
                    raise ValueError(f"{name} cannot hold a side longer than {_LONGEST_SIDE:,} pixels; use .tif")
                shapes.append((*rgb.shape[:2], 3))
                codec.height, codec.width = rgb.shape[:2]
                # Every player takes halved colours, but they need even sides.
                codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
            if rgb.shape != shapes[0] or rgb.dtype != np.uint8:
                raise ValueError(f"a frame must be uint8 of shape {shapes[0]}, not {rgb.dtype} of shape {rgb.shape}")
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")))

        yield add
        if not shapes:
            raise ValueError("a video needs at least one frame")
        file.mux(stream.encode())


def software_of(path: Path) -> str:
    """Return the `software` that a video was written with, or "" if the file does not say."""
    with suppress(Exception):  # PyAV may be missing, and the file may be anything.
        import av

        with av.open(str(path.absolute()), format="avi" if path.suffix.lower() == ".avi" else "mov") as file:
            return file.metadata.get("comment", "")
    return ""
