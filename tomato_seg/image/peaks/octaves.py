"""A first guess of the object size, from how the contrast is spread over the octaves of a pyramid."""

import math
from typing import NamedTuple

import numpy as np

from tomato_seg.image.grid import as_three
from tomato_seg.image.peaks.cells import cell_means, coarser
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

BAND = 2.0  # The first guess of the size, in values of the strongest octave. Trials recover better from a low one.
WHITE = 1.3  # Allows for noise that is not quite white.
TAIL = 0.1  # The weight of the coarsest octave.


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


def rough_size(octaves: list[Octave]) -> float | None:
    """Return the object size of the octave that holds most contrast beyond white noise; None if none does."""
    energies, whites = np.array([_energy(octave) for octave in octaves]).T
    if whites[0] == 0:
        return None
    counts = np.array([octave.values.size for octave in octaves])
    excess = energies - (WHITE + 10 / np.sqrt(counts)) * energies[0] * whites / whites[0]
    # Contrast that still grows at the coarsest octave is lighting, unless finer ones show the edges that go with it.
    has_edges = excess[-1] < 30 * excess[-3:][0]
    crests = excess * np.append(excess[:-1] >= excess[1:], TAIL * has_edges)
    return BAND * octaves[crests.argmax()].width if crests.max() > 0 else None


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
