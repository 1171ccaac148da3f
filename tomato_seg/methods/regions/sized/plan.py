"""The sizes that follow from `object_size`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.methods.regions.working import extended_axes

ATOMS_PER_OBJECT = 10  # A region stops growing at this part of an object.
MARGIN = 4  # Widths of such a region.
LARGEST_ATOM = {1: 400, 2: 400, 3: 100}  # Pixels, by dimension; this bounds the margins.
BLOCK_PIXELS = {1: 1 << 18, 2: 1 << 18, 3: 1 << 21}


class Plan(NamedTuple):
    """An object is as wide along each axis, but no thinner than a pixel and no wider than the image."""

    widths: np.ndarray  # of an object, in pixels
    faces: np.ndarray  # float32: by axis, the area of a pixel's face, where that of an object is 1
    atom_size: float
    block: tuple[int, ...]
    margin: tuple[int, ...]

    @classmethod
    def of(cls, object_size: float, shape: Sequence[int], spacing: Sequence[float], fewest_atoms: int) -> "Plan":
        axes = extended_axes(shape)
        widths = np.clip(object_size * min(spacing[-axes:]) / np.array(spacing), 1, shape)
        most = min(LARGEST_ATOM[axes], math.prod(shape) / (4 * fewest_atoms))
        atom_size = float(min(widths.prod() / ATOMS_PER_OBJECT, most))
        margin = np.ceil(MARGIN * _sides(widths, max(atom_size, 4), axes))
        block = 2 ** np.rint(np.log2(_sides(widths, BLOCK_PIXELS[axes], axes)))
        faces = (widths / widths.prod()).astype(np.float32)
        return cls(widths, faces, atom_size, tuple(map(int, block)), tuple(map(int, margin)))

    @property
    def ndim(self) -> int:
        """The number of axes along which objects extend."""
        return max(int((self.widths > 1).sum()), 1)

    @property
    def cell(self) -> tuple[int, ...]:
        """The sides of the cells in which contrast is gathered."""
        return tuple(map(round, self.widths.tolist()))

    @property
    def usual_atom(self) -> float:
        return max(2 * self.atom_size, 4)

    @property
    def border_density(self) -> float:
        """The least area of borders per pixel where there is any noise or texture: that of cubes as atoms."""
        pixels = self.widths.prod()
        return self.ndim * (pixels / self.usual_atom) ** (1 / self.ndim) / pixels

    @property
    def rounds(self) -> int:
        return math.ceil(math.log(max(self.atom_size, 1), 3)) + 1


def _sides(widths: np.ndarray, pixels: float, axes: int) -> np.ndarray:
    """Return the sides of a box of so many pixels that has an object's shape."""
    return widths * (pixels / widths.prod()) ** (1 / axes)
