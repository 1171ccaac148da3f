"""What a volume needs, since the network sees only planes and knows only round objects with clear outlines."""

import math

import numpy as np

from tomato_seg.image.filters import blur
from tomato_seg.image.resize import resize
from tomato_seg.methods.peaks.lattice import working_shape
from tomato_seg.methods.peaks.network import predict
from tomato_seg.methods.peaks.samples import Sample, rounded
from tomato_seg.runtime.threads import Team

BATCH = 1 << 17  # Pixels that the network takes at once.
# Gaussian widths, in object sizes: of noise, of glare along the first axis, and of an outline.
NOISE, GLARE, OUTLINE = 0.06, 0.25, 0.12
SHARPENING = 2.0
ACROSS = 16  # Flatness is measured with this many pixels to an object, at most.
BLURRED = 1.25  # Blur makes objects look this much deeper than they are.
FLATTEST = 4
AGREED = 0.3  # The side views count only if they confirm this share of what all slices show.


def flatness(sample: Sample, size: float, team: Team) -> float:
    """Return by how much to stretch the first axis so that objects look round; at least 1.

    Flat nuclei, or a stack without its spacing, change faster from slice to slice than within a slice. Mixed
    differences measure that, and ignore light that varies along one axis only.
    """
    given, shape = sample.steps[0], sample.values.shape[2:]
    reduced = tuple(map(min, shape, working_shape(shape, sample.steps[1:], size / ACROSS)))
    if min(sample.values.shape[1], *reduced) < 4:
        return 1
    dy, dx = np.multiply(sample.steps[1:], shape) / reduced
    values = blur(resize(sample.values.mean(axis=0), reduced), [0, OUTLINE * size / dy, OUTLINE * size / dx], team)
    step = given
    for _ in range(4):  # The smoothing must be round too, and that depends on the result.
        smooth = blur(values, [OUTLINE * size / step, 0, 0], team)
        across = (_energy(smooth, 0, 1) / dy**2 + _energy(smooth, 0, 2) / dx**2) / 2
        within = _energy(smooth, 1, 2) / (dy * dx) ** 2
        if not across > within * given**2 / BLURRED**2 > 0:
            return 1
        step = min(math.sqrt(across / within), FLATTEST * given)
    return rounded(BLURRED * step / given)


def _energy(values: np.ndarray, *axes: int) -> float:
    """Return the mean square of the known mixed differences along two axes."""
    squares = np.diff(np.diff(values, axis=axes[0]), axis=axes[1]) ** 2
    known = squares[squares == squares]
    return float(known.mean()) if len(known) else 0


def from_three_sides(colors: np.ndarray, dark_objects: bool | None, team: Team) -> np.ndarray:
    """Return the network's two maps of a volume of cubic voxels.

    Those of the three axes are multiplied, since one view takes the top of a nucleus for a peak.
    """
    front, maps = (slice_by_slice(colors, axis, dark_objects, team) for axis in (0, 1))
    maps *= front
    maps *= slice_by_slice(colors, 2, dark_objects, team)
    maps[0], maps[1] = np.sqrt(maps[0]), np.cbrt(maps[1])
    # Objects that run through the whole stack are mere stripes from the side.
    if np.count_nonzero(maps[1] > 0.5) < AGREED * len(front[1]) * np.count_nonzero(front[1].mean(axis=0) > 0.5):
        maps = front
    maps[1] = blur(maps[1], [1.0] * 3, team)
    return maps


def without_glare(colors: np.ndarray, size: float, flatness: float, team: Team) -> np.ndarray:
    """Sharpen along the first axis, where a microscope spreads each nucleus into the slices above and below it.

    Objects that did not look deeper than wide have less glare, and full sharpening would shrink them.
    """
    strength = np.float32(SHARPENING / min(flatness, BLURRED) ** 3)
    smooth = blur(colors, [0, *[NOISE * size] * 3], team)
    return colors + strength * (smooth - blur(smooth, [0, GLARE * size, 0, 0], team))


def slice_by_slice(colors: np.ndarray, axis: int, dark_objects: bool | None, team: Team) -> np.ndarray:
    """Return the network's two maps of the slices across one spatial axis."""
    planes = np.moveaxis(colors, 1 + axis, 1)
    if planes.shape[1] == 1:  # A plane needs no copy.
        return np.moveaxis(predict(planes, dark_objects), 1, 1 + axis)
    maps = np.empty((2, *colors.shape[1:]), np.float32)
    results, count = np.moveaxis(maps, 1 + axis, 1), max(BATCH // math.prod(planes.shape[2:]), 1)

    def run(start: int) -> None:
        results[:, start : start + count] = predict(planes[:, start : start + count], dark_objects)

    team.map(run, range(0, planes.shape[1], count))
    return maps
