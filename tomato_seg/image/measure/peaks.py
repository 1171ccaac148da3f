"""What a hierarchy knows of each segment: its highest pixel, that peak's prominence, and its score."""

from typing import Any

import numpy as np

from tomato_seg.image.measure import VALUES_AT_ONCE, Segments
from tomato_seg.image.measure.tile import Table, axes_pattern, per_axis
from tomato_seg.runtime.jit import kernel

HEADER = f"({axes_pattern('peak')},prominence(,score)?)?"


def peak_columns(segments: Segments, labels: np.ndarray, tree: Any) -> Table:
    """Return the columns for these `labels`, which occur in `segments`."""
    if tree.basins.shape != segments.shape:
        raise ValueError(f"the tree has shape {tree.basins.shape}, and the labels {segments.shape}")
    if not tree.has_pixel_heights:
        return {}
    peaks = _highest_pixels(segments, tree.density)[np.searchsorted(segments.ids, labels)]
    places = np.stack(np.unravel_index(peaks, segments.shape), axis=1)
    scores = {} if tree.default_min_score is None else {"score": tree.density[tuple(places.T)].astype(np.float64)}
    return per_axis("peak", places) | {"prominence": _prominences(places, tree)} | scores


def _highest_pixels(segments: Segments, density: np.ndarray) -> np.ndarray:
    heights, peaks = np.full(len(segments.ids), -np.inf), np.full(len(segments.ids), -1)
    size = segments.volume.size // len(segments.volume)
    for index, plane in enumerate(density.reshape(segments.volume.shape)):
        step = max(VALUES_AT_ONCE // plane.shape[1], 1)
        for row in range(0, len(plane), step):
            owners, values = segments.volume[index, row : row + step], plane[row : row + step].astype(np.float64)
            _raise_peaks(owners.ravel(), values.ravel(), index * size + row * plane.shape[1], heights, peaks)
    return peaks


def _prominences(places: np.ndarray, tree: Any) -> np.ndarray:
    """Return the prominence of each of these pixels that is a peak of the diagram, and NaN for the others."""
    merges = tree.merges
    if merges.peak is None or not len(merges.peak):
        return np.full(len(places), np.nan)
    nodes = tree.basins[tuple(places.T)]  # Not through `tree.peaks`, which sorts every peak of the image.
    is_peak = (tree.peaks_of(nodes) == places).all(axis=1) & (merges.level[nodes] > 0)
    return np.where(is_peak, merges.level[nodes], np.nan)


@kernel
def _raise_peaks(owners: np.ndarray, values: np.ndarray, first: int, heights: np.ndarray, peaks: np.ndarray) -> None:
    """Move each label's peak to a strictly higher pixel, so that ties go to the lower index as in the sweep."""
    for pixel, label in enumerate(owners):
        if values[pixel] > heights[label]:
            heights[label], peaks[label] = values[pixel], first + pixel
        elif peaks[label] < 0:
            peaks[label] = first + pixel
