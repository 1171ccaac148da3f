"""The public function that grows cells."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tomato_seg.cells.relief import background, cytoplasm_threshold, relief_of
from tomato_seg.files.picture import Picture
from tomato_seg.image.filters import blur
from tomato_seg.image.flood import LEVELS, flood
from tomato_seg.image.measure import as_segments
from tomato_seg.image.nearest import nearest_labels
from tomato_seg.image.pixels import Pixels, as_pixels
from tomato_seg.run.memory import interpret
from tomato_seg.run.series import each_frame, is_series, joined
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.checks import check_count, check_flag, check_number
from tomato_seg.runtime.options import public
from tomato_seg.runtime.progress import Progress
from tomato_seg.runtime.threads import Team

COMPACTNESS = 0.3  # The share of the relief's range that growing by the usual distance between nuclei costs.


@public()
def grow(
    nuclei: ArrayLike,
    image: ArrayLike | Picture | None = None,
    *,
    membrane: bool = False,
    max_distance: float | None = None,
    channel: int | None = None,
    threshold: float | None = None,
    sigma: float = 1.0,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    workers: int | None = None,
) -> np.ndarray:
    """Grow one cell around each nucleus: along a cytoplasm stain, up to bright membranes, or by distance alone.

    Parameters
    ----------
    nuclei : ndarray of int
        Labels in 2-D or 3-D, with 0 for the background. Single points serve too.
    image : array or Picture, optional
        The stain, of the shape of `nuclei`, or with channels on one more axis at the end or the start. Cells meet
        where it is dim, and end at the background. Without it, each pixel goes to the nearest nucleus. The time points
        of a series from `read_image` are grown one by one.
    membrane : bool
        The stain marks the walls between cells. They meet where it is bright, and there is no background.
    max_distance : float, optional
        How far a cell may reach from its nucleus, in pixels of the finest axis.
    channel : int, optional
        The channel of `image` that holds the stain; by default their mean.
    threshold : float, optional
        The value of the stain under which a pixel is background; higher gives smaller cells. For cytoplasm it is by
        default a quarter of the way from the background to the level beside the nuclei; `-inf` fills the image.
    sigma : float
        Smoothing of the stain, in pixels of the finest axis; larger gives smoother outlines.
    mask : array of bool, optional
        Where cells may grow. Nor do they grow where the image has no data.
    spacing : sequence of float, optional
        Voxel size along each spatial axis; by default that of a `Picture`.
    workers : int, optional
        Threads; all usable cores by default. The labels never depend on it.

    Returns
    -------
    ndarray of int32
        Of the shape of `nuclei`. Each cell has the id of its nucleus and holds all of it; 0 is background. Ids that
        need a wider type keep theirs.

    Examples
    --------
    >>> import numpy as np
    >>> import tomato_seg as ts
    >>> nuclei = np.array([[0, 7, 0, 0, 0, 0, 0, 0, 3]])
    >>> ts.grow(nuclei, max_distance=2)
    array([[7, 7, 7, 7, 0, 0, 3, 3, 3]], dtype=int32)
    >>> ts.grow(nuclei, np.array([[0, 0, 0, 0, 0, 0, 8, 9, 0]]), membrane=True, sigma=0)
    array([[7, 7, 7, 7, 7, 7, 7, 3, 3]], dtype=int32)
    """
    membrane, sigma = check_flag("membrane", membrane), check_number("sigma", sigma)
    limit = math.inf if max_distance is None else check_number("max_distance", max_distance, finite=False)
    if threshold is not None:
        threshold = check_number("threshold", threshold, least=-math.inf, finite=False)
    if image is None and (membrane or channel is not None or threshold is not None):
        raise ValueError("membrane, channel and threshold describe a stain: pass its image after the nuclei")

    def grow_frame(labels: Any, frame: Any, settings: Settings) -> np.ndarray:
        segments, layout = as_segments(labels), {name: settings.layout[name] for name in ("mask", "spacing")}
        pixels, seeds = _pixels(frame, segments.shape, layout), segments.volume
        steps = [1.0, 1.0, *(size / min(pixels.spacing) for size in pixels.spacing)][-3:]
        valid = None if pixels.valid is None else pixels.valid.reshape(seeds.shape)
        if frame is None:
            cells = nearest_labels(seeds, steps, limit, team)
            cells = cells if valid is None else np.where(valid, cells, seeds)
        else:
            stain = blur(_stain(pixels, channel).reshape(seeds.shape), [sigma / step for step in steps], team)
            if valid is not None:
                stain[~valid] = np.nan
            cells = _along_stain(seeds, stain, membrane, threshold, steps, limit, team)
        if segments.ids[-1] >= len(segments.ids):  # Huge ids were renumbered.
            cells = segments.ids.astype(np.int32 if segments.ids[-1] < 2**31 else segments.ids.dtype)[cells]
        return cells.reshape(segments.shape)

    with Team(workers) as team:
        frames = list(each_frame(image, Settings.of({"mask": mask, "spacing": spacing}), Progress()))
        each = np.asanyarray(nuclei) if is_series(image) else [nuclei]
        if len(each) != len(frames):
            raise ValueError(f"the image has {len(frames)} time points, and the nuclei {len(each)}")
        return joined([grow_frame(own, *frame) for own, frame in zip(each, frames, strict=True)], image)


def _along_stain(
    seeds: np.ndarray, stain: np.ndarray, membrane: bool, threshold: float | None, steps: Any, limit: float, team: Team
) -> np.ndarray:
    labels = seeds[seeds > 0]
    starts = labels[np.flatnonzero(np.diff(labels, prepend=0))]
    count = len(np.unique(starts))
    if not count:
        return seeds.copy()
    relief, is_long = relief_of(stain, membrane, team), np.array(seeds.shape) > 1
    if threshold is not None or not membrane:
        level = cytoplasm_threshold(stain, seeds) if threshold is None else threshold
        relief *= ~background((stain < level) & (seeds == 0), len(labels) / count)
    apart = (np.count_nonzero(relief) * np.prod(steps, where=is_long) / count) ** (1 / max(is_long.sum(), 1))
    return flood(seeds, relief, steps, COMPACTNESS * LEVELS / max(apart, 1), limit)


def _pixels(image: Any, shape: tuple[int, ...], layout: dict[str, Any]) -> Pixels:
    """Interpret the image as `segment` does, except that the nuclei tell where its channels are."""
    if image is None:
        return as_pixels(np.broadcast_to(False, shape), channel_axis=None, **layout)
    found = np.shape(image.data if isinstance(image, Picture) else image)
    for axis, rest in ((None, found), (-1, found[:-1]), (0, found[1:])):
        if rest == shape:
            return interpret(image, channel_axis=axis, color_space="raw", **layout)
    raise ValueError(f"the nuclei have shape {shape}, and the image {found}; the nuclei come first")


def _stain(pixels: Pixels, channel: int | None) -> np.ndarray:
    """Return one channel or their mean, as float32 with NaN where there is no data."""
    data = pixels.data
    if channel is not None:
        data = data[..., [check_count("channel", channel, least=-pixels.channels, most=pixels.channels - 1)]]
    with np.errstate(over="ignore", invalid="ignore"):  # Pixels without data may hold anything.
        stain = sum((band.astype(np.float32) for band in np.moveaxis(data, -1, 0)[1:]), data[..., 0].astype(np.float32))
        stain /= data.shape[-1]
    if pixels.valid is not None:
        stain[~pixels.valid] = np.nan
    return stain
