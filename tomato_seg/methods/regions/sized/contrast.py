"""The contrast around each border, against which it is judged. No statistic of the whole image enters."""

import numpy as np
from scipy import ndimage

from tomato_seg.methods.regions.rows import set_row
from tomato_seg.methods.regions.sized.blocks import Pieces, regions_of
from tomato_seg.methods.regions.sized.graph import Borders, BorderSums, Regions, pooled_variance, squared_distance
from tomato_seg.runtime.jit import kernel

NEAR, FAR = 3, 16  # The sigmas of two windows, in widths of an object.
CALM = 0.3  # A calm place, such as a lake, counts as having this share of the contrast in the far window.


def with_contrast(pieces: Pieces, borders: Borders, least: np.ndarray) -> tuple[Borders, np.ndarray]:
    """Return the borders with all their columns, and the contrast in each cell.

    A cell with under the `least` area of borders is partly flat, and the rest counts as borders without contrast.
    """
    totals = _total_contrasts(regions_of(pieces), borders)
    cell_of = np.ravel_multi_index(tuple(pieces.places.T.astype(np.int32)), least.shape, mode="clip")
    areas, sums = (np.bincount(cell_of, own, least.size).reshape(least.shape) for own in totals)
    contrast = np.maximum(_mean(sums, areas, least, NEAR), CALM * _mean(sums, areas, least, FAR))
    around = ndimage.map_coordinates(contrast, pieces.places.T - 0.5, np.float32, order=1, mode="nearest")
    return borders._replace(sums=_complete(pieces, borders, around)), contrast


def _mean(sums: np.ndarray, areas: np.ndarray, least: np.ndarray, sigma: float) -> np.ndarray:
    sums, areas, least = (ndimage.gaussian_filter(own, sigma, output=float, truncate=3) for own in (sums, areas, least))
    return np.divide(sums, np.maximum(areas, least), out=np.zeros_like(sums), where=areas > 0)


@kernel
def _total_contrasts(regions: Regions, borders: Borders) -> np.ndarray:
    """Return the area of each piece's borders with larger ones, and the contrast summed over that."""
    totals = np.zeros((2, len(regions.sizes)))
    for border in range(len(borders.pairs)):
        a, b = borders.pairs[border, 0], borders.pairs[border, 1]
        area, step = borders.sums[border, 0], borders.sums[border, 1]
        if step > 0:  # Else it is a seam.
            distance = np.sqrt(squared_distance(regions.means, a, b))
            contrast = np.sqrt(distance * step / area) + np.sqrt(pooled_variance(regions, a, b))
            smaller = a if regions.sizes[a] < regions.sizes[b] else b  # Its centroid is near the border.
            totals[0, smaller] += area
            totals[1, smaller] += area * contrast
    return totals


@kernel
def _complete(pieces: Pieces, borders: Borders, contrasts: np.ndarray) -> np.ndarray:
    sums, inner = np.empty((len(borders.sums), 4), np.float32), pieces.inner
    for border in range(len(sums)):
        a, b = borders.pairs[border, 0], borders.pairs[border, 1]
        area, step, faces = borders.sums[border, 0], borders.sums[border, 1], inner[a, 0] + inner[b, 0]
        inner_step = area * (inner[a, 1] + inner[b, 1]) / faces if faces else np.float32(0)
        contrast = area * contrasts[a if pieces.sizes[a] < pieces.sizes[b] else b]
        set_row(sums, border, BorderSums(area, step, inner_step, contrast))
    return sums
