"""Where generated objects lie, and their outlines."""

from typing import NamedTuple

import cv2
import numba
import numpy as np

from scripts.fit_peaks.chance import SIDE, Chance, f32


class Layout(NamedTuple):
    """Objects on a scene. `u` and `v` run from -1 to 1 along and across each, and `radius` is 1 at its outline."""

    labels: np.ndarray
    radius: np.ndarray
    u: np.ndarray
    v: np.ndarray
    layers: np.ndarray  # how many objects cover a pixel

    @property
    def inside(self) -> np.ndarray:
        return (self.labels > 0).astype(f32)

    @property
    def count(self) -> int:
        """The number of labels, with the background."""
        return int(self.labels.max()) + 1

    @property
    def widths(self) -> np.ndarray:
        return np.sqrt(np.bincount(self.labels.ravel()) * 4 / np.pi).astype(f32)


def depth(labels: np.ndarray) -> np.ndarray:
    """Return the distance to the nearest border between labels, which is half a pixel next to one."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    is_inner = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, cross) == 0
    return np.minimum(cv2.distanceTransform(is_inner.view(np.uint8), cv2.DIST_L2, 5), 200) + f32(0.5)


def territories(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest label of each pixel, and the distance to it."""
    far, nearest = cv2.distanceTransformWithLabels(
        (labels == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.append(np.uint16(0), labels[labels > 0])[nearest], np.minimum(far, SIDE)


def scatter(
    rng: Chance, size: float, cover: float, *, squeeze: float, stretch: float, lumps: float, angle: float | None = None
) -> Layout:
    """Return objects of about this width, evenly spread, in clumps or in rows.

    `squeeze` is the share of an object that its neighbours may take, `stretch` the logarithm of the longest ratio of
    axes, `lumps` the roughness of outlines, and `angle` the direction of the long ones.
    """
    count = int(np.clip((3 + 25 * cover) * cover * (SIDE / size) ** 2, 3, 20000))
    widths = size * rng.spread(rng.pick(0.05, 0.12, 0.2, 0.2, 0.3, 0.42), count)
    if rng.happens(0.2):  # A few of quite another size.
        ratio = rng.between(2, 10) ** (1 if size < 28 else -1)
        others = max(int(count / ratio**2 * rng.uniform(0.03, 0.3)), 2) if ratio > 1 else rng.integers(5, 80)
        rare = size * ratio * rng.spread(0.15, others)
        widths = np.concatenate([rare, widths] if ratio > 1 else [widths[: count // 8], rare, widths[count // 8 :]])
    widths, count = widths.clip(4.2, 170), len(widths)

    centers = rng.uniform(-0.3 * size, SIDE + 0.3 * size, (count, 2))
    if rng.happens(0.06):
        pitch = size * rng.uniform(1.15, 4)
        centers = (centers // pitch + 0.5) * pitch + rng.normal(0, rng.maybe(0.7, 0.08) * pitch, (count, 2))
        squeeze = min(squeeze, 0.1)
    else:
        if rng.happens(0.4):
            crowded = np.argwhere(rng.grain(size * rng.uniform(1, 3))[::2, ::2] > rng.uniform(-0.8, 0.5)) * 2
            moved = (rng.random(count) < 0.93) & (len(crowded) > 0)
            centers[moved] = crowded[rng.integers(max(len(crowded), 1), size=moved.sum())] + rng.random((1, 2))
        for follower in np.flatnonzero(rng.random(count) < rng.maybe(0.7, 0.6)):  # It touches the one before it.
            turn, apart = rng.uniform(0, 2 * np.pi), (widths[follower] + widths[follower - 1]) * rng.uniform(0.38, 0.52)
            centers[follower] = centers[follower - 1] + apart * np.array([np.cos(turn), np.sin(turn)])

    long = np.exp(stretch * rng.random(count) ** rng.pick(0.5, 1, 2) / 2)
    angles = rng.uniform(0, np.pi, count) if angle is None else rng.normal(angle, rng.uniform(0.1, 0.6), count)
    bends = rng.normal(0, 2.5 * lumps, count)
    objects = np.column_stack([centers, widths / 2 * long, np.maximum(widths / 2 / long, 1.7), angles, bends])
    waves = rng.normal(0, lumps, (count, 5, 2)) * np.array([0.7, 0.5, 0.3, 0.2, 0.15])[:, None]
    return Layout(*_draw(objects, waves, cover, squeeze, rng.happens(0.3), rng.maybe(0.25, 1.4)))


@numba.njit
def _draw(objects, waves, cover, squeeze, are_stacked, boxy):
    """Draw each object that has room. Neighbours share their overlap, or if `are_stacked` the first hides the rest."""
    labels, layers = np.zeros((SIDE, SIDE), np.uint16), np.zeros((SIDE, SIDE), np.float32)
    radius, us, vs = np.ones_like(layers), np.zeros_like(layers), np.zeros_like(layers)
    found, count, covered = np.empty((SIDE * SIDE, 5)), 0, 0
    for index, (cy, cx, long, short, angle, bend) in enumerate(objects):
        if covered > cover * SIDE**2 and count > 1:
            break
        if 0 <= cy < SIDE and 0 <= cx < SIDE and labels[int(cy), int(cx)]:
            continue
        far, cos, sin, area, taken = 1.4 * max(long, short) + 1, np.cos(angle), np.sin(angle), 0, 0
        for y in range(max(int(cy - far), 0), min(int(cy + far) + 1, SIDE)):
            for x in range(max(int(cx - far), 0), min(int(cx + far) + 1, SIDE)):
                u = ((x - cx) * cos + (y - cy) * sin) / long
                v = ((y - cy) * cos - (x - cx) * sin) / short + bend * (u * u - 0.3)
                if u * u + v * v > 2:
                    continue
                turn = complex(u, v) / (np.sqrt(u * u + v * v) + 1e-9)
                outline, harmonic = 1.0, turn * turn
                for real, imaginary in waves[index]:
                    harmonic *= turn
                    outline += real * harmonic.real + imaginary * harmonic.imag
                here = np.sqrt(np.sqrt((u * u + v * v) ** 2 - boxy * (u * v) ** 2)) / outline
                if 0 <= here < 1:
                    found[area] = (float(y), float(x), here, u, v)
                    area, taken = area + 1, taken + (labels[y, x] > 0)
        if area < 6 or taken > squeeze * area:
            continue
        count, covered = count + 1, covered + area - taken
        for row, column, here, u, v in found[:area]:
            at = int(row), int(column)
            layers[at] += 1
            if labels[at] == 0 or (here < radius[at] and not are_stacked):
                labels[at], radius[at], us[at], vs[at] = count, here, u, v
    return labels, radius, us, vs, layers
