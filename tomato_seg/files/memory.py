"""How much memory an image needs, told from its header."""

import math

from tomato_seg.files.header import Header
from tomato_seg.runtime.memory import TRIFLE, available_bytes

_DECODING_COPIES = 3  # The decoder's buffer, the array, and one conversion of it.
_WORKING_BYTES = 8  # Per pixel of one time point, apart from its channels.
_BYTES_PER_CHANNEL = 7  # Its colours, before and after smoothing.
_RESULT_BYTES = 7  # Per pixel of every time point: a label and a false colour.


def bytes_to_read(header: Header) -> int:
    """Return about how much memory decoding the whole image takes, or one frame of a video."""
    return _held_bytes(header) * _DECODING_COPIES * (1 if header.encoding.palette is None else 2)


def bytes_to_segment(header: Header, *, window: int | None = None) -> int:
    """Return about how much memory reading and segmenting take. The results of a long series wait on disk."""
    per_pixel = _WORKING_BYTES + _BYTES_PER_CHANNEL * header.count("CS") + _RESULT_BYTES
    working = per_pixel * header.count("ZYX?") + _window_bytes(header, window or 1)
    return max(_held_bytes(header) + working, bytes_to_read(header))


def _window_bytes(header: Header, window: int) -> int:
    """Each pixel, and each in the padding that the window needs, has a bit for each place in the window."""
    sides = [side for axis, side in zip(header.axes, header.shape, strict=True) if axis in "ZYX?"]
    return math.prod(min(window, 2 * side - 1) * (side + min(window // 2, side - 1)) for side in sides) // 8


def _held_bytes(header: Header) -> int:
    return header.nbytes // header.count("T") if header.is_video or header.is_streamed else header.nbytes


def check_memory(need: int, header: Header, available: int | None = None) -> None:
    """Raise MemoryError, stating the need, if it is more than is available."""
    if need > TRIFLE and need > (free := available_bytes() if available is None else available):
        raise MemoryError(
            f"an image of shape {header.shape} needs about {need / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is available"
        )
