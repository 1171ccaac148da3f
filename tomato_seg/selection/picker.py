"""What pickers share: the steps from labels of whole pieces to labels of pixels that obey every mark."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tomato_seg.image.balance import balanced_scale
from tomato_seg.image.box import Box
from tomato_seg.image.colors import load_colors
from tomato_seg.image.flood import LEVELS, flood
from tomato_seg.image.grid import Grid, as_three
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.nearest import nearest_labels
from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.scale import Scale
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team
from tomato_seg.selection.prompts import Prompts, checked_markers

CROSSING = 200  # Crossing a contested piece costs this many levels, so that flat colour is shared evenly.


@dataclass(eq=False)
class Picker(ABC):
    """Answers the prompts on one image."""

    pixels: Pixels
    tree: ImageHierarchy

    def mask_for(self, points: Any, background: Any, box: Any) -> np.ndarray:
        return self.select(Prompts.of(points, background, box, self.pixels))

    def labels_for(self, markers: Any) -> np.ndarray:
        return self.label(*checked_markers(markers, self.pixels))

    @abstractmethod
    def select(self, prompts: Prompts) -> np.ndarray:
        """Return the mask of the object."""

    @abstractmethod
    def label(self, positions: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Return the labels that marks with these `ids` lead to."""

    @cached_property
    def scale(self) -> Scale:
        with Team(self.tree.workers) as team:
            return balanced_scale(OneTile(self.pixels, team))

    def colors_in(self, box: Box) -> np.ndarray:
        return self._colors(self.pixels.crop(box.slices))

    def colors_at(self, positions: np.ndarray) -> np.ndarray:
        """Return the colours at a table of flat positions."""
        data, valid = self.pixels.data, self.pixels.valid
        if data.flags.c_contiguous:
            data = data.reshape(-1, data.shape[-1]).take(positions, axis=0)
        else:
            data = data[np.unravel_index(positions, self.pixels.shape)]
        return self._colors(replace(self.pixels, data=data, valid=None if valid is None else valid.flat[positions]))

    def _colors(self, pixels: Pixels) -> np.ndarray:
        with Team(self.tree.workers) as team:
            return load_colors(pixels, self.scale, Grid.plain(pixels.shape), team).reshape(-1, *pixels.shape)

    def divide(
        self, out: np.ndarray, pieces: np.ndarray, box_of: Callable[[int], Box], positions: np.ndarray, ids: np.ndarray
    ) -> None:
        """Divide each of the `pieces` that has marks of several `ids` between those, along its own edges, in `out`."""
        marked = pieces.ravel()[positions]
        order = np.lexsort((ids, marked))
        names, starts, counts = np.unique(marked[order], return_index=True, return_counts=True)
        is_contested = (ids[order[starts]] != ids[order[starts + counts - 1]]) & (names > 0)
        for name, start, count in np.column_stack([names, starts, counts])[is_contested].tolist():
            box, own = box_of(name - 1), order[start : start + count]
            inside, seeds = pieces[box.slices] == name, np.zeros(box.shape, np.int32)
            places = np.transpose(np.unravel_index(positions[own], box.whole)) - box.start
            seeds[tuple(places.T)] = np.arange(1, count + 1)
            grown = spread(seeds, _relief(self.colors_in(box), inside), self.pixels, CROSSING / max(box.shape))
            out[box.slices][grown > 0] = ids[own][grown[grown > 0] - 1]


def _steps(pixels: Pixels) -> tuple[float, ...]:
    return (1.0,) * (3 - len(pixels.shape)) + tuple(np.divide(pixels.spacing, min(pixels.spacing)))


def spread(seeds: np.ndarray, relief: np.ndarray, pixels: Pixels, compactness: float) -> np.ndarray:
    """Return the watershed of `seeds` on a relief that is 0 where nothing may grow."""
    shape = as_three(seeds.shape, 1)
    return flood(seeds.reshape(shape), relief.reshape(shape), _steps(pixels), compactness, np.inf).reshape(seeds.shape)


def _relief(colors: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return the colour gradient within a piece, high on both sides of an edge."""
    squares = np.zeros(inside.shape, np.float32)
    for axis in range(inside.ndim):
        values, both, out = (
            np.moveaxis(colors, axis + 1, 1),
            np.moveaxis(inside, axis, 0),
            np.moveaxis(squares, axis, 0),
        )
        steps = (np.where(both[1:] & both[:-1], values[:, 1:] - values[:, :-1], 0) ** 2).sum(axis=0)
        out[1:] += steps
        out[:-1] += steps
    slopes = np.sqrt(squares)
    return (inside * (1 + slopes * ((LEVELS - 1) / max(slopes.max(), 10)))).astype(np.uint8)


def completed(labels: np.ndarray, positions: np.ndarray, ids: np.ndarray, pixels: Pixels) -> np.ndarray:
    """Return `labels` with each mark as it was given, and the nearest label on valid pixels that none could reach."""
    labels.ravel()[positions] = ids
    if pixels.valid is not None and (is_left := pixels.valid & (labels == 0)).any():
        nearest = nearest_labels(labels.reshape(as_three(labels.shape, 1)), _steps(pixels), np.inf, Team(1))
        labels[is_left] = nearest.reshape(labels.shape)[is_left]
    return labels


def paint_mask(taken: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Return the mask of the `pieces`, which count from 1, that are `taken`."""
    mask = np.empty(pieces.shape, bool)
    _look_up(np.append(False, taken), pieces.ravel(), mask.ravel())
    return mask


@kernel
def _look_up(table: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(keys)):
        out[at] = table[np.uint32(keys[at])]
