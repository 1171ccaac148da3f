"""A scale on which no band's unit, no noisy band and no stray value decides how far apart colours are."""

from functools import reduce

import numpy as np

from tomato_seg.density.spread import FEWEST_COUNTED, noise_levels
from tomato_seg.image.bulk import ordinary_range, whole_runs
from tomato_seg.image.scale import RAW_SPAN, Extent, Scale, Stretch, find_scale, measure_values, scale_for
from tomato_seg.image.tiles import Tiles

# A band weighs fully if this share of its variance is not noise, and pure noise keeps the second share of its weight.
CLEAN, NOISE_WEIGHT = 2 / 3, 0.05
WIDEST = 100  # The range of a band counts as at most this many of its deviations.
WEIGHT_STEPS = 1 << 12  # Rounding hides what a change of unit does to the last digits.


def balanced_scale(tiles: Tiles, units: np.ndarray | None = None) -> Scale:
    """Return the scale of an image. Bands that are not RGB are weighted by their signal, or else by the given `units`.

    `units` holds, for each band, a step of its values; all those steps are then equally long.
    """
    if tiles.layout.color_space != "raw":
        return find_scale(tiles)
    extents, samples = zip(*tiles.gather(measure_values, tiles.pixels), strict=True)
    extent, runs = reduce(Extent.union, extents), whole_runs(samples, tiles.shape)
    scale = scale_for(extent, tiles.layout)
    if np.isinf(extent.low[0]).any():
        return scale
    # As shares of white, one picture has the same bits in any type.
    least, most = scale.shares(np.stack([extent.low[0], extent.high[0]], axis=1).astype(tiles.layout.data.dtype)).T
    low, high = least, most
    if runs is not None:
        runs = scale.shares(runs)
        limits = np.array([ordinary_range(band) for band in runs]).T
        low, high = np.maximum(least, limits[0]), np.minimum(most, limits[1])
    widths = np.where(high > low, high - low, (high - low).max() or 1)
    if units is not None:
        spans = widths / units
    elif runs is not None and len(runs) > 1:
        spans = np.array([_weighted_span(band) for band in ((runs.T - low) / widths).T])
        spans = np.ceil(spans / spans.max() * WEIGHT_STEPS)
    else:
        spans = np.ones(len(widths))
    # In float32, the units that a result reports give these very spans again.
    spans = (spans / spans.max()).astype(np.float32).clip(1e-30)
    has_outliers = bool((low > least).any() or (high < most).any())
    return scale._replace(stretch=Stretch(low, RAW_SPAN * spans.astype(float) / widths, has_outliers))


def _weighted_span(runs: np.ndarray) -> float:
    """Return the range of a band in deviations, lowered if it is noisy. Its ordinary values lie in 0..1."""
    runs = runs.compress((np.abs(runs - 0.5) < 0.501).all(axis=0), axis=1)
    changing = (runs[0] != runs[1]) | (runs[0] != runs[2])
    if np.count_nonzero(changing) > FEWEST_COUNTED * len(changing):
        runs = runs.compress(changing, axis=1)
    first, second, _, last = runs
    deviation = first.std() if len(first) else 0
    if not deviation:
        return WIDEST
    noise = max(noise_levels(np.abs(second - first).mean(), np.sqrt(np.abs(last - first)).mean()))
    signal = np.clip((1 - (noise / deviation) ** 2) / CLEAN, NOISE_WEIGHT, 1)
    return float(signal * min(1 / deviation, WIDEST))
