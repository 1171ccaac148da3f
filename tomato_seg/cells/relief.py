"""From a stain to the relief that cells flood: low inside them, high between them, and closed on the background."""

import math

import numpy as np

from tomato_seg.core.forest import tally
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.flood import LEVELS
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

f32 = np.float32
SAMPLE = 1 << 15  # Levels are measured on about this many pixels.
EDGE = 0.25  # Cytoplasm ends at this share of the way from the background to its level beside the nuclei,
BESIDE = 4  # which is measured this many pixels away from them.


def relief_of(stain: np.ndarray, is_membrane: bool, team: Team) -> np.ndarray:
    """Return levels from 1 to `LEVELS`, which rise towards bright membranes or dim cytoplasm; 0 where it is NaN."""
    sample = _known(_some_rows(stain))
    low, high = np.quantile(sample, [0.01, 0.995]) if len(sample) else (0, 0)
    relief = np.empty(stain.shape, np.uint8)
    scale = f32(1 / (high - low) if high > low else 0)
    team.split(_write_levels, 0, stain.size, stain.ravel(), f32(low), scale, is_membrane, relief.ravel(), cost=0.05)
    return relief


def cytoplasm_threshold(stain: np.ndarray, nuclei: np.ndarray) -> float:
    """Return the level under which a pixel is background. Bright cells do not raise it, as they would Otsu's."""
    values, inside = _some_rows(stain), _some_rows(nuclei) > 0
    if not inside.any():
        values, inside = stain, nuclei > 0
    is_beside = (np.roll(inside, BESIDE, -1) | np.roll(inside, -BESIDE, -1)) & ~inside
    beside, outside = _known(values[is_beside]), _known(values[~inside])
    if not len(beside):
        return -math.inf
    level, dimmest = np.median(beside), np.quantile(outside, 0.02)
    dim, paler = (outside[outside <= dimmest + share * max(level - dimmest, 0)] for share in (1 / 3, 2 / 3))
    if len(paler) > 2 * len(dim):  # A background would be a mode of its own. These are the seams of a confluent sheet.
        return -math.inf
    ground = np.median(dim)
    return float(ground + EDGE * (level - ground))


def background(is_dim: np.ndarray, smallest: float) -> np.ndarray:
    """Return the dim pixels less the patches that are smaller than this: vacuoles, and rings around nuclei."""
    patches = connected_pieces(is_dim.astype(np.int32)).ravel()
    is_large = tally(patches, int(patches.max()) + 1) >= smallest
    return is_dim & is_large.take(patches).reshape(is_dim.shape)


def _some_rows(volume: np.ndarray) -> np.ndarray:
    return volume.reshape(-1, volume.shape[-1])[:: volume.size // SAMPLE | 1]


def _known(values: np.ndarray) -> np.ndarray:
    return values[values == values]


@kernel
def _write_levels(
    start: int, stop: int, stain: np.ndarray, low: float, scale: float, is_membrane: bool, out: np.ndarray
) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        share = np.sqrt(min(max((stain[at] - low) * scale, f32(0)), f32(1)))  # The root evens out dim and bright cells.
        level = np.int32(f32(LEVELS - 1) * (share if is_membrane else f32(1) - share)) + np.int32(1)
        out[at] = level if stain[at] == stain[at] else 0
