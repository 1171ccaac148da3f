"""A set of ROIs for the ROI manager of Fiji and ImageJ."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from tomato_seg.outlines.features import Add, Canvas, Features, in_pixels

MOVE, LINE, CLOSE = 0, 1, 4  # The steps of a Java path.
LARGEST_SHORT = 32_767


@contextmanager
def writer(draft: Path, canvas: Canvas) -> Iterator[Add]:
    """Yield a function that appends features."""

    def add(features: Features) -> None:
        frame, z = features.frame + 1, features.slice + 1
        prefix = f"t{frame}-" * canvas.is_series + f"z{z}-" * canvas.is_volume
        for parts, label in zip(in_pixels(features.shapes), features.columns["label"].tolist(), strict=True):
            roi = _roi([ring[:-1] for rings in parts for ring in rings])
            roi.name = f"{prefix}{label}"
            if prefix:  # Channel 0 is every channel. A stack without axes goes by `position` alone.
                roi.t_position, roi.z_position = frame, z
                roi.position = 0 if canvas.is_series and canvas.is_volume else frame * z
            archive.writestr(ZipInfo(f"{roi.name}.roi"), roi.tobytes())

    with ZipFile(draft, "w") as archive:
        yield add


def _roi(rings: list[np.ndarray]) -> ImagejRoi:
    """Return a polygon, or a composite for what that cannot hold: holes, parts, and coordinates of over 16 bits."""
    points = np.concatenate(rings)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    roi = ImagejRoi(left=left, top=top, right=right, bottom=bottom)
    if len(rings) == 1 and max(right, bottom, len(points)) <= LARGEST_SHORT:
        roi.roitype, roi.n_coordinates, roi.integer_coordinates = ROI_TYPE.POLYGON, len(points), points - (left, top)
        return roi
    steps = np.insert(points.astype(np.float32), 0, LINE, axis=1)
    stops = np.cumsum(list(map(len, rings)))
    steps[[0, *stops[:-1]], 0] = MOVE
    roi.roitype, roi.multi_coordinates = ROI_TYPE.RECT, np.insert(steps.ravel(), 3 * stops, CLOSE)
    roi.shape_roi_size = len(roi.multi_coordinates)
    return roi
