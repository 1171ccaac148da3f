"""Generated arrays for `features`: some that tell things apart, as depth does, and some of no use."""

import bsds
import numpy as np
from PIL import Image
from scenes import scatter, waves
from scipy.ndimage import gaussian_filter, label


def shrunk(planes: np.ndarray, factor: float) -> np.ndarray:
    """Return (height, width, channels) `planes` at a lower resolution."""
    size = [max(round(side / factor), 4) for side in planes.shape[1::-1]]
    return np.dstack(
        [Image.fromarray(plane).resize(size, Image.Resampling.BOX) for plane in np.moveaxis(planes, -1, 0)]
    )


def depth(truth: np.ndarray, known: float, rng: np.random.Generator) -> np.ndarray:
    """Return slanted, curved surfaces, as a sensor or a network gives them. A `known` share of things stands out."""
    shape, channels, count = np.array(truth.shape), rng.choice([1, 1, 1, 2, 6]), truth.max() + 1
    things = (np.arange(count) * (rng.random(count) < known))[truth]
    y, x = (np.indices(shape, np.float32) / shape.max() - 0.5)[..., None]
    level, down, across = rng.normal(size=(3, count, channels)).astype("f")[:, things]
    values = level + rng.choice([0, 0.5, 2]) * (down * y + across * x)
    values += rng.choice([0, 0.05, 0.2]) * waves(shape, rng.uniform(20, 100), rng)[..., None]
    softness = rng.choice([0, 0, 0, 1, 2.5, 4])
    values = shrunk(gaussian_filter(values.astype("f"), (softness, softness, 0)), rng.choice([1, 1, 1, 2, 4, 8, 12]))
    return values + rng.choice([0, 0.01, 0.03, 0.1, 0.25]) * rng.standard_normal(values.shape)


def useless(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return noise that is white, smooth, in blocks or with outliers; or a ramp."""
    kind, side, channels = rng.integers(6), rng.integers(6, 30), rng.choice([1, 1, 2, 8])
    coarse = rng.normal(size=(shape[0] // side + 1, shape[1] // side + 1, channels))
    if kind < 2:
        return coarse if kind else coarse.repeat(side, axis=0).repeat(side, axis=1)
    if kind == 2:
        return np.dstack([waves(np.array(shape), 3 * side, rng) for _ in range(channels)])
    if kind == 3:
        return np.tensordot(rng.normal(size=2), np.indices(shape), 1)
    return rng.normal(size=(*shape, channels)) if kind == 4 else rng.standard_cauchy(shape)


def lookalikes(rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a scene whose things share a few colours and one texture, and its labels."""
    shape = rng.integers(90, 360, 2)
    kinds = scatter(shape, shape.min() * rng.uniform(0.05, 0.22), rng)
    if rng.random() < 0.5:  # A straight cut through the things.
        side = np.tensordot(rng.permutation([1, rng.choice([0, 0.7])]), np.indices(shape), 1)
        kinds = np.where((side > np.median(side[kinds > 0])) & (kinds > 0), kinds + 15, kinds)
    truth = np.zeros(shape, int)
    for kind in np.unique(kinds):
        truth += np.where(kinds == kind, label(kinds == kind)[0] + truth.max() if kind else 0, 0)
    palette = rng.uniform(30, 225, (rng.choice([1, 2, 2, 4]), 3))
    image = palette[np.append(0, rng.integers(len(palette) > 1, len(palette), 30))][kinds]
    image += rng.choice([0, 0, 0, 5, 15]) * waves(shape, rng.uniform(1, 6), rng)[..., None]
    image = bsds.with_noise(image, rng.choice([0, 0, 2, 5, 12]), rng)
    return image if rng.random() < 0.7 else image[..., 0], [truth]
