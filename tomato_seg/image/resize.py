"""Resampling float32 arrays of any dimension to any shape, on one thread and with the same bits on every call."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tomato_seg.runtime.jit import kernel

f32, u64 = np.float32, np.uint64


def resize(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return `values` with this shape for its last axes: means of areas where it shrinks, and linear where it grows."""
    shape = (*values.shape[: values.ndim - len(shape)], *shape)
    # The last axis does not vectorise, so it has its turn when the array is smallest.
    shrinking = [axis for axis, size in enumerate(shape) if size < values.shape[axis]]
    growing = [axis for axis, size in enumerate(shape) if size > values.shape[axis]]
    for axis in shrinking + growing[::-1]:
        outer, size = math.prod(values.shape[:axis]), shape[axis]
        source = np.require(values, f32, ["C", "W"]).reshape(outer, values.shape[axis], -1)
        values = np.empty((*values.shape[:axis], size, *values.shape[axis + 1 :]), f32)
        _resample(source, *_taps(source.shape[1], size), values.reshape(outer, size, -1))
    return values


@lru_cache(256)
def _taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the old places that make up each new one, and their weights."""
    width = max(old / new, 1)  # A box one old pixel wide interpolates linearly.
    starts = (np.arange(new)[:, None] + 0.5) * (old / new) - width / 2
    places = np.floor(starts) + np.arange(math.ceil(width) + 1)
    weights = (np.minimum(places + 1, starts + width) - np.maximum(places, starts)).clip(0) / width
    used = weights.any(axis=0)
    return places[:, used].clip(0, old - 1).astype(u64, order="C"), weights[:, used].astype(f32, order="C")


@kernel
def _resample(values: np.ndarray, places: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Resample the middle axis."""
    size, inner = out.shape[1:]
    for outer in range(len(out)):
        source, target = values[outer].ravel(), out[outer].ravel()
        for at in range(size):
            if inner == 1:
                total = f32(0)
                for tap in range(places.shape[1]):
                    total += weights[at, tap] * source[places[at, tap]]
                target[at] = total
                continue
            row = u64(at * inner)
            for i in range(u64(inner)):
                target[row + i] = 0
            for tap in range(places.shape[1]):
                start, weight = places[at, tap] * u64(inner), weights[at, tap]
                for i in range(u64(inner)):
                    target[row + i] += weight * source[start + i]
