"""The persistence diagram and the histogram of prominences, of the first time point."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from tomato_seg.outputs.base import Flags, Output

if TYPE_CHECKING:
    from tomato_seg.outputs.frame import Frame

_PLOTTING = Lock()  # matplotlib is not thread-safe.

# Only a PNG plot has our mark. The others are told by what matplotlib wrote, the page's size and a title.
_TITLE = rb"Prominences|Segments at each level"
_SVG = rb'<\?xml [^>]*>\s*<!DOCTYPE[^>]*>\s*<svg xmlns:xlink="[^"]*" width="(720|432)pt" height="302.4pt".*Matplotlib'
_PDF = rb"%PDF.*/MediaBox \[ 0 0 (720|432) 302.4 \].*/Count 1\b.*/Creator \(Matplotlib"
_LARGEST_PLOT = 1 << 23  # Bytes.


class Diagram(Output):
    name = "diagram"
    help = "Persistence diagram and histogram of prominences, as .png, .svg or .pdf."
    suffixes = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
    needs = ("hierarchy",)

    _is_drawn = False

    def add(self, frame: Frame) -> None:
        from tomato_seg.files.marks import SIGNATURE
        from tomato_seg.render.plots import plot_hierarchy

        if self._is_drawn:
            return
        self._is_drawn, suffix = True, self.path.suffix.lower()[1:]
        with _PLOTTING:
            figure: Any = plot_hierarchy(frame.tree, frame.parameters["tau"])
            if self.job.picture.is_series:
                figure.suptitle("First time point")
            figure.savefig(self.draft(), format=suffix, metadata={"Software": SIGNATURE} if suffix == "png" else None)

    def finish(self) -> None:
        pass

    @classmethod
    def is_own(cls, path: Path, given: Flags) -> bool:
        from tomato_seg.files.marks import is_own_picture

        return is_own_picture(path) or (path.stat().st_size < _LARGEST_PLOT and _is_plot(path))


def _is_plot(path: Path) -> bool:
    import zlib

    from PIL import Image

    content = path.read_bytes()
    if re.match(_SVG, content, re.DOTALL):
        return bool(re.search(_TITLE, content))
    with suppress(OSError, zlib.error, IndexError):
        if re.match(_PDF, content, re.DOTALL) and content.count(b"%%EOF") == 1:  # Annotations add another end.
            page = zlib.decompressobj().decompress(content.split(b"stream\n", 1)[1], _LARGEST_PLOT)
            return bool(re.search(_TITLE, b"".join(re.findall(rb"\(([^)]*)\)", page))))
        with Image.open(path, formats=["JPEG"]) as image:
            is_bare = all(str(name).startswith(("jfif", "dpi")) for name in image.info)
            return is_bare and image.size in ((1100, 462), (660, 462)) and image.info.get("dpi") == (110, 110)
    return False
