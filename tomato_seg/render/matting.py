"""A soft edge for a mask: near it, each pixel is taken as a mix of the object's colour and the background's."""

import numpy as np
from scipy import ndimage

from tomato_seg.image.box import Box
from tomato_seg.runtime.threads import Team

f32 = np.float32
WIDEST = 24  # An edge is soft for at most this many pixels on each side.
SAMPLES = 2000  # Places along the edge at which its width is measured.
FAINT = 3 * 12.0**2  # Colours whose squared distance is less say little about the mix.
BLOCK = {1: 4096, 2: 128, 3: 48}


def cut_out(mask: np.ndarray, rgb: np.ndarray, team: Team) -> np.ndarray:
    """Return the uint8 RGBA of the `mask`ed part of `rgb`. Only blocks near the edge take any work."""
    rgba = np.zeros((*mask.shape, 4), np.uint8)
    for channel in range(4):
        np.multiply(rgb[..., channel] if channel < 3 else np.uint8(255), mask, out=rgba[..., channel])
    reach = edge_width(mask, rgb)

    def soften(box: Box) -> None:
        near = mask[box.grown(reach).slices]
        if near.any() and not near.all():
            outer = box.grown(3 * reach + 1)
            is_soft, mixed = _unmix(mask[outer.slices], rgb[outer.slices], reach)
            np.copyto(rgba[box.slices], mixed[box.inside(outer)], where=is_soft[box.inside(outer)][..., None])

    team.map(soften, Box((0,) * mask.ndim, mask.shape, mask.shape).split([BLOCK[mask.ndim]] * mask.ndim))
    return rgba


def edge_width(mask: np.ndarray, rgb: np.ndarray) -> int:
    """Return how far from the mask's edge the colour still changes from one side's to the other's."""
    for axis in reversed(range(mask.ndim)):  # Along the last axis that crosses the edge.
        rows = np.moveaxis(mask, axis, -1).reshape(-1, mask.shape[axis])
        y, x = np.nonzero(rows[:, 1:] != rows[:, :-1])
        if len(y):
            break
    else:
        return 2
    colors = np.moveaxis(rgb, axis, -2).reshape(*rows.shape, 3)
    y, x = y[:: len(y) // SAMPLES + 1, None], x[:: len(y) // SAMPLES + 1, None]
    across = (x + np.arange(-WIDEST, WIDEST + 2)).clip(0, rows.shape[1] - 1)
    steps = np.diff(colors[y, across].astype(f32), axis=1)
    change = steps[:, WIDEST - 3 : WIDEST + 4].sum(axis=1, keepdims=True)
    slopes = np.median((steps * change).sum(axis=2) / (np.linalg.norm(change, axis=2) + 1), axis=0)
    # Shading also changes the colour, but seldom on both sides and never as steeply.
    is_steep = np.minimum(slopes[WIDEST + 1 :], slopes[WIDEST - 1 :: -1]) > max(0.1 * slopes.max(), 0.5)
    return int(is_steep.cumprod().sum()) + 2


def _unmix(mask: np.ndarray, rgb: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Return which pixels are within `reach` of the edge, and RGBA that holds for those."""
    colors = np.moveaxis(rgb, -1, 0).astype(f32, order="C")
    depths = [ndimage.distance_transform_edt(side).astype(f32) for side in (mask, ~mask)]
    (front, front_spread), (back, back_spread) = (_usual_color(colors, depth, reach) for depth in depths)
    rough = (0.5 + (depths[0] - depths[1]) / 3).clip(0, 1)
    contrast, doubt = front - back, FAINT + front_spread + back_spread
    squared = (contrast**2).sum(axis=0)
    share = (((colors - back) * contrast).sum(axis=0) / (squared + 1e-3)).clip(0, 1)
    alpha = rough + (share - rough) * squared**2 / (squared**2 + doubt**2)
    # The result is the object's own colour where it is faint, and the pixel's where it is opaque.
    front += alpha * (colors - back - alpha * contrast)
    rgba = np.moveaxis(np.concatenate([front, 255 * alpha[None]]), 0, -1)
    return depths[0] + depths[1] <= reach, rgba.clip(0, 255).round().astype(np.uint8)


def _usual_color(colors: np.ndarray, depth: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the local mean and variance of one side's colour. Pixels near the edge count only where it is thin."""
    weights = np.minimum(depth / (reach + 1), 1).astype(np.float64) ** 8
    moments = np.concatenate([weights[None], colors * weights, [(colors**2).sum(axis=0) * weights]])
    for side in (2 * reach + 1, 2 * reach + 1):
        for axis in range(1, moments.ndim):
            moments = ndimage.correlate1d(moments, np.ones(side), axis, mode="constant")
    means = (moments[1:] / np.maximum(moments[0], 1e-30)).astype(f32)
    return means[:3], (means[3] - (means[:3] ** 2).sum(axis=0)).clip(0)
