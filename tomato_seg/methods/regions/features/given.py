"""From the user's own array to maps that do not depend on its unit or its resolution."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from tomato_seg.density.samples import VOID
from tomato_seg.methods.regions.features.jumps import FINE, JUMP, SURE, Jumps
from tomato_seg.methods.regions.features.maps import Maps, Places, cells_at

FEW = 4  # So many channels are measurements, such as depth or flow, and may have far outliers.
MOST_COMPONENTS, EDGE_COMPONENTS, GUIDES = 32, 6, 2
MINOR = 0.02  # Components with less than this share of the first one's variance would add only noise to the jumps.
STANDS_OUT = 7  # times the upper quartile of the slopes
RARE, COMMON = 5e-4, 0.4  # Shares of the cells. Fewer jumps may be chance.
GUIDE_GAIN = 2.0  # A jump counts as this many spreads of colour.
FADE = 15  # Cells into a hole, by which its filling is a blur.
CALM = 0.1  # In deviations. Channels whose neighbours differ by less count alike.


def channels_last(array: Any, shape: tuple[int, ...]) -> Any:
    """Return `array`, which may be lazy, with an axis for each of the image's and one for its channels."""
    array = array if hasattr(array, "dtype") and isinstance(array.dtype, np.dtype) else np.asarray(array)
    if array.dtype.kind not in "biuf" or not array.ndim:
        what = f"of {array.dtype}" if array.ndim else repr(array.item())
        raise ValueError(f'features must be "dinov2", a folder or an array of real numbers, not {what}')
    if array.ndim not in (len(shape), len(shape) + 1) or 0 in array.shape:
        raise ValueError(
            f"features must have the image's {len(shape)} axes, at any resolution, and may have channels last; "
            f"not the shape {array.shape}"
        )

    def distortion(sides: Sequence[int]) -> float:
        return float(np.ptp(np.log(np.divide(sides, shape))))

    if array.ndim > len(shape) and distortion(array.shape[:-1]) > distortion(array.shape[1:]) + math.log(3):
        raise ValueError(
            f"features of shape {array.shape} seem to have their channels first, for an image of shape {shape}; "
            "give np.moveaxis(features, 0, -1)"
        )
    sides = array.shape[: len(shape)]
    if distortion(sides[::-1]) < 0.05 and distortion(sides) > 0.2:
        raise ValueError(
            f"features of shape {array.shape} seem to be turned, for an image of shape {shape}; "
            "transpose or rotate them to match it, or resize them if they are only stretched"
        )
    return array


def sample(array: Any, places: Places, valid: np.ndarray) -> tuple[np.ndarray, Places]:
    """Return (*cells, channels) floats, no finer than the working copy and NaN where unknown, and its places there."""
    places, centers = list(places), []
    for axis, along in enumerate(places):
        if array.shape[axis] >= len(along):
            array = array[(slice(None),) * axis + (cells_at([along], [array.shape[axis]])[0],)]
            places[axis] = (np.arange(len(along)) + 0.5) / len(along)
        centers.append((np.arange(array.shape[axis]) + 0.5) / array.shape[axis])
    array = np.asanyarray(array.compute() if hasattr(array, "compute") else array)
    values = array.reshape(*array.shape[: valid.ndim], -1)
    values = np.ma.filled(values.astype(np.float64 if values.shape[-1] <= FEW else np.float32), np.nan)
    values[~valid[np.ix_(*cells_at(centers, valid.shape))]] = np.nan
    return values, places


def summarize(values: np.ndarray, places: Places, colors: np.ndarray) -> Maps | None:
    """Return the maps of (*cells, channels) `values` for a working copy's `colors`, or None if they are constant."""
    known = ~np.isnan(values) if values.shape[-1] <= FEW else np.isfinite(values)  # A sky may be at inf.
    if not (is_given := known.reshape(-1, known.shape[-1]).any(axis=0)).all():  # An empty channel hides no other.
        return summarize(values[..., is_given], places, colors) if is_given.any() else None
    known = known.all(axis=-1)
    vectors = _components(_standardized(values, known), known) if known.any() else None
    if vectors is None:
        return None
    planes = np.moveaxis(vectors, -1, 0)[:EDGE_COMPONENTS].astype(np.float32)
    powers = (planes**2).mean(axis=tuple(range(1, planes.ndim)))
    planes = planes[powers >= MINOR * powers.max()]
    cell = max(colors[0].size / known.size, 1) ** (1 / known.ndim)
    slopes, ratios, roughness, _ = jumps = Jumps.of(planes, known, cell)
    is_sure = ratios > SURE / len(planes) ** 0.25
    if cell <= FINE:  # A fine array that jumps nearly everywhere is enlarged noise.
        is_sure &= (slopes > STANDS_OUT * np.quantile(slopes[known], 0.75)) & (is_sure[known].mean() < COMMON)
    trust = min(max(float(is_sure[known].mean()) / RARE - 0.5, 0), 1)
    terraces = (jumps.terraces(plane) for plane in planes[: GUIDES if trust else 0])
    guides = [GUIDE_GAIN * trust * _enlarged(plane, places, colors) for plane in terraces]
    edges = [ratios**2 / (ratios**2 + JUMP**2), np.sqrt(slopes)]
    context = trust, math.sqrt(roughness), math.log(cell), math.log(vectors.shape[-1])
    return Maps("array", vectors, edges, places, context, trust, guides)


def _enlarged(terraces: np.ndarray, places: Places, colors: np.ndarray) -> np.ndarray:
    """Return `terraces` on the working copy, with sharp steps that keep to the edges of its `colors` where they can."""
    if terraces.shape == colors.shape[1:]:
        return terraces
    colors = np.where(colors < VOID, colors, 0)
    cells = np.ravel_multi_index(np.ix_(*cells_at(places, terraces.shape)), terraces.shape).ravel()
    counts = np.bincount(cells, minlength=terraces.size).clip(1)
    means = np.array([np.bincount(cells, plane.ravel(), terraces.size) / counts for plane in colors], np.float32)
    softness = 0.02 * means.var(axis=1).sum() + 1e-6
    spots = [(along * side - 0.5).clip(0, side - 1) for along, side in zip(places, terraces.shape, strict=True)]
    total = weights = np.zeros(colors.shape[1:])
    for corner in product((0, 1), repeat=len(spots)):
        sides = [np.floor(along).astype(np.intp) + far for along, far in zip(spots, corner, strict=True)]
        at = np.ravel_multi_index(np.ix_(*sides), terraces.shape, mode="clip")
        near = math.prod(np.ix_(*(1.01 - np.abs(along - own) for along, own in zip(spots, sides, strict=True))))
        weight = near / (softness + ((colors - means[:, at]) ** 2).sum(axis=0)) ** 2
        total, weights = total + weight * terraces.take(at), weights + weight
    smooth = total / weights
    widths = [len(along) // side | 1 for along, side in zip(places, terraces.shape, strict=True)]
    low, high = ndimage.minimum_filter(smooth, widths), ndimage.maximum_filter(smooth, widths)
    return np.where(high - low > 0.25, np.where(smooth - low < high - smooth, low, high), smooth)


def _standardized(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the channels with unit deviation, or 0, and with their holes filled softly."""
    seen = values[known]
    if seen.shape[1] <= FEW:
        seen = np.stack([_without_gaps(own) for own in seen.T], axis=1)
    seen -= seen[0]
    seen /= np.abs(seen).max(axis=0).clip(1e-30)
    filled = np.zeros(values.shape, np.float32)
    filled[known] = (seen - seen.mean(axis=0)) / seen.std(axis=0).clip(1e-30)
    if known.all():
        return filled
    distances, nearest = ndimage.distance_transform_edt(~known, return_indices=True)
    filled = filled[tuple(nearest)]
    blurred = ndimage.uniform_filter(filled, [2 * FADE + 1] * known.ndim + [1])
    return filled + (distances / FADE).clip(0, 1).astype(np.float32)[..., None] * (blurred - filled)


def _without_gaps(values: np.ndarray) -> np.ndarray:
    """Return `values` less their extremes and with wide gaps narrowed, so that a far sky does not flatten the rest."""
    marks = np.unique(np.quantile(values[:: len(values) // 20_000 | 1], np.linspace(0.001, 0.999, 200), method="lower"))
    if len(marks) < 2:
        marks = np.unique([values.min(), values.max()])
    marks = marks.clip(-1e300, 1e300)
    gaps = np.diff(marks)
    order, total = np.argsort(gaps), 0.0
    for at in order:
        is_rounding = total <= 1e-6 * np.abs(marks[at : at + 2]).min()
        gaps[at] = gaps[at] if is_rounding else min(gaps[at], 4 * total)
        total += gaps[at]
    return np.interp(values.clip(marks[0], marks[-1]), marks, np.append(0, gaps.cumsum()) / (total or 1))


def _components(values: np.ndarray, known: np.ndarray) -> np.ndarray | None:
    """Return the principal components, with a variance of 1 in all. A noisy channel counts for less than a calm one."""
    rows = values.reshape(-1, values.shape[-1])
    drawn = np.flatnonzero(known)[:: known.sum() // 5000 | 1]
    weights = 1 / (np.median(np.abs(rows[drawn] - rows[drawn - 1]), axis=0) + CALM)
    covariance = (rows.T @ rows if len(weights) <= FEW else rows[drawn].T @ rows[drawn]) * np.outer(weights, weights)
    variances, axes = np.linalg.eigh(covariance)
    if variances[-1] <= 0:
        return None
    axes = axes[:, variances > 1e-5 * variances[-1]][:, ::-1][:, :MOST_COMPONENTS]
    axes *= np.copysign(1, axes.sum(axis=0))
    vectors = (rows @ (weights[:, None] * axes)).reshape(*known.shape, -1)
    return vectors / np.sqrt(vectors[known].var(axis=0).sum())
