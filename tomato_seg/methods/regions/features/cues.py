"""What features add to the plain cues of a border, from sums that are added when regions merge."""

from typing import NamedTuple

import numpy as np

from tomato_seg.runtime.jit import helper
from tomato_seg.runtime.lanes import LANES, lane_sum, load

f32 = np.float32


class FeatureSums(NamedTuple):
    """All are float32."""

    vectors: np.ndarray  # (regions, a multiple of LANES), summed over pixels
    squares: np.ndarray  # (regions, 1): their squared lengths, likewise
    along: np.ndarray  # (borders, values), summed over faces; each mean is a cue

    def copy(self) -> "FeatureSums":
        return FeatureSums(*(sums.copy() for sums in self))


class Contrast(NamedTuple):
    """How two regions differ."""

    plain_odds: float
    distance: float
    distance_against_spread: np.floating
    small_spread: float
    large_spread: float


N_CONTRASTS = len(Contrast._fields)


@helper
def describe_features(
    sums: FeatureSums,
    a: int,
    b: int,
    sizes: tuple[float, ...],
    border: int,
    length: float,
    odds: float,
    out: np.ndarray,
) -> None:
    """Write the `Contrast` of a region `a` with one no smaller, `b`, and then the means along their border."""
    vectors, squares, along = sums
    width, aa, ab, bb = vectors.shape[1], f32(0), f32(0), f32(0)
    for at in range(0, width, LANES):
        ours = load(vectors, a * width + at) * (f32(1) / sizes[0])
        theirs = load(vectors, b * width + at) * (f32(1) / sizes[1])
        aa, ab, bb = aa + lane_sum(ours * ours), ab + lane_sum(ours * theirs), bb + lane_sum(theirs * theirs)
    step = max(aa + bb - f32(2) * ab, f32(0))
    small, large = max(squares[a, 0] / sizes[0] - aa, f32(0)), max(squares[b, 0] / sizes[1] - bb, f32(0))
    seen = Contrast(odds, np.sqrt(step), step / (step + small + large + f32(0.01)), np.sqrt(small), np.sqrt(large))
    for cue in range(N_CONTRASTS):
        out[cue] = seen[cue]
    for column in range(along.shape[1]):
        out[N_CONTRASTS + column] = along[border, column] / length
