"""A first guess of the object size, from how the contrast is spread over the octaves of a pyramid."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.image.filters import blur
from tomato_seg.image.grid import as_three
from tomato_seg.methods.peaks.cells import cell_means, coarser
from tomato_seg.methods.peaks.summaries import known, quantiles
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

BAND = 1.5  # The size of objects, in values of the octave that holds most of their contrast.
WHITE = 1.3  # Allows for noise that is not quite white.
TAIL = 0.1  # The weight of the coarsest octave.
NEAR = 0.69  # The widest blur that looks only one value away.
OUTLIER = 4.5  # In deviations of an octave's noise.
OUTLIER_BAND = 3.0  # Higher than `BAND`, since faint objects show only in a trial that smooths enough.


class Octave(NamedTuple):
    """One level of a pyramid of means."""

    values: np.ndarray
    steps: tuple[float, ...]
    width: float  # of a value, along the axes that are fine enough to be halved


def pyramid(sample: np.ndarray, steps: tuple[float, ...], team: Team) -> list[Octave]:
    """Return the sample, halved again and again. Coarse axes wait for the others to catch up."""
    octaves = [Octave(sample, steps, min(steps))]
    while max(octaves[-1].values.shape) >= 8:
        values, steps, width = octaves[-1]
        halve = [1 + (step <= 1.45 * width) for step in steps]
        octaves.append(Octave(cell_means(values, halve, team), coarser(steps, halve), 2 * width))
    return octaves


def rough_size(octaves: list[Octave]) -> float:
    """Return the object size of the octave that holds most contrast beyond white noise; 0 if none does."""
    energies, whites = np.array([_energy(octave) for octave in octaves]).T
    if whites[0] == 0:
        return 0
    counts = np.array([octave.values.size for octave in octaves])
    excess = energies - (WHITE + 10 / np.sqrt(counts)) * energies[0] * whites / whites[0]
    # Contrast that still grows at the coarsest octave is lighting, unless finer ones show the edges that go with it.
    has_edges = excess[-1] < 30 * excess[-3:][0]
    crests = excess * np.append(excess[:-1] >= excess[1:], TAIL * has_edges)
    if crests.max() <= 0:
        return 0
    # The balance of the crest and its neighbours places the size between two octaves.
    first = max(min(int(crests.argmax()) - 1, len(octaves) - 3), 0)
    near = slice(first, first + 3)
    scales = np.log([octave.width for octave in octaves[near]])
    return BAND * math.exp(np.average(scales, weights=excess[near].clip(0)))


def size_of_outliers(octaves: list[Octave], team: Team) -> float:
    """Return the object size of the octave with most contrast beyond noise of any grain; 0 if none has any.

    This sees only sparse objects, since it takes the middle of each octave's values for noise.
    """
    energies = [0.0]  # Single pixels are left out, since counts of photons have a long tail.
    for values, steps, width in octaves[1:]:
        detail = values - blur(values, [NEAR * min(width / step, 1) for step in steps], team)
        # The outermost values stand out on any slope.
        detail = known(detail[tuple(slice(1, -1) if size > 3 else slice(None) for size in values.shape)])
        if len(detail) < 50:
            break
        low, usual, high = quantiles(detail, 0.16, 0.5, 0.84)
        energies.append(float(np.mean(np.maximum(np.abs(detail - usual) - OUTLIER * (high - low) / 2, 0) ** 2)))
    return OUTLIER_BAND * octaves[np.argmax(energies)].width if max(energies) > 0 else 0


def _energy(octave: Octave) -> tuple[float, float]:
    """Return the variance of the Laplacian, and what white noise of one deviation in a unit of volume would give."""
    shape = octave.values.shape
    weights = [min(octave.width / step, 1) ** 2 * (n > 2) for step, n in zip(octave.steps, shape, strict=True)]
    total = 2 * sum(weights) or 1
    shares = np.array([0] * (3 - len(shape)) + [weight / total for weight in weights], np.float32)
    volume = np.ascontiguousarray(octave.values).reshape(as_three(shape, 1))
    white = (1 + 2 * sum((weight / total) ** 2 for weight in weights)) / math.prod(octave.steps)
    return (_laplacian_variance(volume, shares), white) if any(weights) else (0, 0)


@kernel
def _laplacian_variance(volume: np.ndarray, shares: np.ndarray) -> float:
    dz, dy, dx = int(shares[0] > 0), int(shares[1] > 0), int(shares[2] > 0)
    depth, height, width = volume.shape[0], volume.shape[1], volume.shape[2] - 2 * dx
    counts, sums, squares = np.zeros(width, np.float32), np.zeros(width, np.float32), np.zeros(width, np.float32)
    for z in range(dz, depth - dz):
        for y in range(dy, height - dy):
            left, here, right = volume[z, y], volume[z, y, dx:], volume[z, y, 2 * dx :]
            up, down = volume[z, y - dy, dx:], volume[z, y + dy, dx:]
            front, back = volume[z - dz, y, dx:], volume[z + dz, y, dx:]
            for x in range(width):
                around = shares[0] * (front[x] + back[x]) + shares[1] * (up[x] + down[x])
                detail = here[x] - around - shares[2] * (left[x] + right[x])
                counts[x] += np.float32(detail == detail)
                detail = detail if detail == detail else np.float32(0)
                sums[x] += detail
                squares[x] += detail * detail
    count = max(counts.sum(), 1)
    return squares.sum() / count - (sums.sum() / count) ** 2
