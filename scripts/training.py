"""Fitting one scorer to a sample of borders."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.special import expit

from tomato_seg.runtime.lanes import LANES

BATCH = 512


class Borders(NamedTuple):
    """What a scorer learns from: a row or a value for each border."""

    cues: np.ndarray
    discounts: np.ndarray  # log odds that the scorer is to add to those of the target
    targets: np.ndarray
    weights: np.ndarray
    images: np.ndarray  # the number of the image

    @classmethod
    def joined(cls, parts: list["Borders"]) -> "Borders":
        return cls(*(np.concatenate(columns, dtype=np.float32) for columns in zip(*parts, strict=True)))

    def sample(self, count: float, rng: np.random.Generator) -> "Borders":
        """Return about `count` borders, drawn by weight, which weigh as much as all."""
        chances = np.minimum(self.weights / self.weights.sum() * count, 1)
        drawn = rng.random(len(chances)) < chances
        return Borders(*(values[drawn] for values in self._replace(weights=self.weights / chances)))


@numba.njit
def split_entropy(a: float, b: float) -> float:
    return a * np.log(1 + b / a) + b * np.log(1 + a / b)


@numba.njit
def judge(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return the share of a split that the true segments explain, and its entropy, from each side's pixels in them."""
    left = 0.0
    for segment in range(len(first)):
        left += split_entropy(first[segment], second[segment]) if first[segment] and second[segment] else 0.0
    entropy = split_entropy(first.sum(), second.sum())
    return 1 - left / entropy, entropy


def train(borders: Borders, steps: int, rng: np.random.Generator, decay: float = 4e-5) -> np.ndarray:
    """Return the scorer with the least weighted cross-entropy, by Adam."""
    mean, deviation = borders.cues.mean(axis=0), borders.cues.std(axis=0) + np.float32(1e-6)
    inputs, weights = np.insert((borders.cues - mean) / deviation, len(mean), 1, axis=1), borders.weights
    weights = weights / weights.mean() / BATCH
    shapes = (inputs.shape[1], LANES), LANES, 1
    hidden, votes, bias = parts = [rng.normal(0, 0.15, shape).astype("f") for shape in shapes]
    moments = [np.zeros((2, *part.shape), "f") for part in parts]
    for step in range(steps):
        batch = rng.integers(len(inputs), size=BATCH)
        seen = inputs.take(batch, axis=0)
        units = np.maximum(seen @ hidden, 0)
        error = (expit(units @ votes + bias - borders.discounts[batch]) - borders.targets[batch]) * weights[batch]
        slopes = (seen.T @ (error[:, None] * (units > 0))) * votes, error @ units, error.sum(keepdims=True)
        for part, (first, second), slope in zip(parts, moments, slopes, strict=True):
            slope += decay * part
            first += 0.1 * (slope - first)
            second += 0.01 * (slope**2 - second)
            part -= 0.01 * (1 - step / steps) * first / (np.sqrt(second) + 1e-8)
    by_cue = hidden[:-1] / deviation[:, None]
    scorer = np.vstack([by_cue, hidden[-1] - mean @ by_cue, votes, np.resize(bias, LANES)])
    return scorer.astype(np.float16).astype(np.float32)  # As it is stored.


def by_hand(names: tuple[str, ...], bias: float, **weights: float) -> np.ndarray:
    """Return a linear scorer, to make the regions from which the first round learns."""
    scorer = np.zeros((len(names) + 3, LANES), np.float32)
    scorer[[names.index(name) for name in weights], 0] = list(weights.values())
    scorer[-3:, 0] = 20, 1, bias - 20
    return scorer
