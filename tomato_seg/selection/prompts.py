"""What the user has marked, checked against the image and put in one order."""

from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.image.contacts import distinct
from tomato_seg.image.pixels import Pixels, check_aligned

AXES = ("plane", "row", "column")


class Prompts(NamedTuple):
    """Marked pixels as sorted, distinct positions in the flat image."""

    on: np.ndarray
    off: np.ndarray
    box: Box | None = None

    @classmethod
    def of(cls, points: Any, background: Any, box: Any, pixels: Pixels) -> "Prompts":
        """Return the prompts, or raise a ValueError that names the point that cannot be obeyed."""
        shape = pixels.shape
        on, off = _positions("points", points, shape), _positions("background", background, shape)
        if points is None and background is None and box is None:
            raise ValueError("give points on the object, or a box around it")
        box = None if box is None else _as_box(box, shape)

        def refuse(positions: np.ndarray, reason: str) -> None:
            if len(positions):
                raise ValueError(f"the point {_written(np.unravel_index(positions[0], shape))} {reason}")

        refuse(np.intersect1d(on, off, assume_unique=True), "is given both on the object and on the background")
        if box and len(on):
            refuse(on[~is_inside(on, box)], "lies outside the box, whose stops are exclusive; widen the box")
        if pixels.valid is not None:
            refuse(on[~pixels.valid.flat[on]], "is on a pixel that is masked or has no value")
            off = off[pixels.valid.flat[off]]
        return cls(on, off, box)

    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all marked positions, and whether each is on the object."""
        return np.append(self.on, self.off), np.arange(len(self.on) + len(self.off)) < len(self.on)

    def imposed(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask`, changed in place so that it obeys these prompts."""
        whole = Box((0,) * mask.ndim, mask.shape, mask.shape)
        for outside in whole.around(self.box or whole):
            mask[outside] = False
        mask.ravel()[self.on], mask.ravel()[self.off] = True, False
        return mask

    def within(self, window: Box) -> "Prompts":
        """Return these prompts for a crop of the image that holds their box."""
        on, off = (np.array(np.unravel_index(side[is_inside(side, window)], window.whole)) for side in self[:2])
        on, off = (np.ravel_multi_index(tuple((side.T - window.start).T), window.shape) for side in (on, off))
        return Prompts(on, off, self.box and Box.of(self.box.inside(window), window.shape))


def is_inside(positions: np.ndarray, box: Box) -> np.ndarray:
    coordinates = np.transpose(np.unravel_index(positions, box.whole))
    return np.all((coordinates >= box.start) & (coordinates < box.stop), axis=1)


def checked_markers(markers: Any, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat positions of the valid pixels that are marked, and their int32 ids."""
    markers = check_aligned("markers", np.ma.filled(markers, 0), pixels.shape)
    positions = np.flatnonzero(markers != 0)
    ids = markers.flat[positions]
    if len(ids) and not (ids.min() > 0 and int(min(ids.max().item(), 2**31)) < 2**31 and (ids % 1 == 0).all()):
        raise ValueError(f"markers must hold whole ids from 1 to {2**31 - 1}, and 0 where nothing is marked")
    if pixels.valid is not None:
        is_valid = pixels.valid.flat[positions]
        positions, ids = positions[is_valid], ids[is_valid]
    if not len(ids):
        raise ValueError("the markers mark no valid pixel; give each object, and the background, an id above 0")
    return positions, ids.astype(np.int32)


def _numbers(value: Any) -> np.ndarray:
    """Return `value` as an array, which holds NaN if it is not one of real numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        return np.array(np.nan)
    return array if array.dtype.kind in "biuf" else np.array(np.nan)


def _written(numbers: Any) -> str:
    return f"({', '.join(f'{number:.10g}' for number in np.ravel(numbers))})"


def _positions(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    points, order = _numbers(() if given is None else given), ", ".join(AXES[-len(shape) :])
    if points.dtype == bool and points.shape == shape:
        return np.flatnonzero(points)
    if not points.size:
        return np.empty(0, np.intp)
    if points.dtype == bool or points.ndim not in (1, 2) or points.shape[-1] != len(shape):
        raise ValueError(f"{name} must be a list of ({order}), or a boolean mask of shape {shape}")
    points = np.atleast_2d(points)
    nearest = np.floor(points + 0.5)
    for point in points[~((nearest >= 0) & (nearest < shape)).all(axis=1)]:
        raise ValueError(f"the point {_written(point)} is outside the image of shape {shape}; points are ({order})")
    return distinct(np.ravel_multi_index(tuple(nearest.astype(np.intp).T), shape))


def _as_box(given: Any, shape: tuple[int, ...]) -> Box:
    """A box may reach past the image's edge, as a dragged one often does."""
    corners, order = _numbers(given), ", ".join(AXES[-len(shape) :])
    if corners.shape not in ((2 * len(shape),), (2, len(shape))) or not np.isfinite(corners).all():
        raise ValueError(f"box must be {2 * len(shape)} numbers: its first ({order}), then those at which it stops")
    start, stop = np.floor(corners.reshape(2, -1) + 0.5).clip(0, shape).astype(int).tolist()
    if (np.subtract(stop, start) <= 0).any():
        raise ValueError(
            f"the box {_written(corners)} holds no pixel of the image of shape {shape}; "
            f"give its first ({order}), then those at which it stops"
        )
    return Box(tuple(start), tuple(stop), shape)
