import numpy as np

import tomato_seg as ts
from scripts.benchmark_peaks import grain


def peaks(image, **options):
    return ts.segment(image, method="peaks", **options)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def grainy(shape, sigma):
    return grain(np.random.default_rng(0), shape, sigma)


def discs(apart, radius):
    y, x = np.ogrid[:512, :512]
    return np.hypot(y % apart - apart // 2, x % apart - apart // 2) < radius


def two_discs(scale=1):
    y, x = np.ogrid[: 60 * scale, : 90 * scale]
    left, right = (np.hypot(y / scale - 30, x / scale - middle) for middle in (31, 58))
    return (np.minimum(left, right) < 16) * np.where(left < right, 1, 2)
