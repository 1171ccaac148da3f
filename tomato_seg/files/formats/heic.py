"""HEIC photographs, through libheif."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif

from tomato_seg.files.header import Header, Scene, Stored, only_scene
from tomato_seg.files.samples import Encoding


@contextmanager
def open_file(path: Path) -> Iterator[list[Scene]]:
    """Open the main photograph, which libheif turns upright. More than 8 bits are scaled to 16."""
    image = pillow_heif.open_heif(path.read_bytes(), convert_hdr_to_8bit=False)
    letters, _, depth = image.mode.partition(";")
    samples, has_alpha = len(letters), letters[-1] in "Aa"
    header = Header(
        shape=(*image.size[::-1], *[samples] * (samples > 1)),
        dtype=np.dtype(np.uint16 if depth else np.uint8),
        axes="YXS" if samples > 1 else "YX",
        encoding=Encoding(
            model="rgb" if samples > 2 else "bands",
            alpha=samples - 1 if has_alpha else None,
            premultiplied=letters[-1] == "a",
            profile=image.info.get("icc_profile"),
            lossy=True,
        ),
    )
    yield only_scene(Stored(header, lambda: np.array(image)))
