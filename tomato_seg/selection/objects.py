"""Picking among objects that a method has already found, such as nuclei or fields."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from tomato_seg.core.request import missed_cuts_ignored
from tomato_seg.image.box import Box
from tomato_seg.image.flood import LEVELS
from tomato_seg.selection.picker import Picker, completed, paint_mask, spread
from tomato_seg.selection.prompts import Prompts
from tomato_seg.selection.regions import RegionPicker


@dataclass(eq=False)
class ObjectPicker(Picker):
    """The objects are the segments of the default cut. What that cut has missed is left to a `RegionPicker`."""

    @cached_property
    def objects(self) -> np.ndarray:
        with missed_cuts_ignored():
            return self.tree.cut()

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.objects.ravel())

    @cached_property
    def _slices(self) -> list[tuple[slice, ...]]:
        return ndimage.find_objects(self.objects)

    @cached_property
    def _regions(self) -> RegionPicker:
        return RegionPicker.of(self.pixels, self.tree.workers)

    def box_of(self, index: int) -> Box:
        return Box.of(self._slices[index], self.objects.shape)

    def select(self, prompts: Prompts) -> np.ndarray:
        """A point takes its object, and a box the objects that lie mostly inside it."""
        objects, box, taken = self.objects, prompts.box, np.zeros(len(self.sizes), bool)
        if box:
            taken = 2 * np.bincount(objects[box.slices].ravel(), minlength=len(taken)) > self.sizes
        is_empty_box = box is not None and not taken[1:].any() and not len(prompts.on)
        taken[objects.ravel()[prompts.off]], taken[objects.ravel()[prompts.on]] = False, True
        mask = paint_mask(taken[1:], objects)
        self.divide(mask, objects, self.box_of, *prompts.sides())
        if is_empty_box:
            return self._regions.select(prompts)
        if taken[0] and len(missed := self._on_ground(prompts.on)):
            mask |= self._regions.select(prompts._replace(on=missed)) & (objects == 0)
        return prompts.imposed(mask)

    def _on_ground(self, positions: np.ndarray) -> np.ndarray:
        """Return the strokes that meet no object. One that merely strays from an object does not ask for the ground."""
        marked = np.zeros(self.objects.shape, bool)
        marked.ravel()[positions] = True
        strokes = ndimage.label(marked, np.ones((3,) * marked.ndim))[0].ravel()[positions]
        return positions[~np.isin(strokes, strokes[self.objects.ravel()[positions] > 0])]

    def label(self, positions: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The marks flood the image, and cross the rim of an object last. Objects stay whole unless marks differ."""
        objects, seeds = self.objects, np.zeros(self.objects.shape, np.int32)
        seeds.ravel()[positions] = ids
        is_object = objects > 0
        is_rim = is_object & (ndimage.minimum_filter(objects, 3) != ndimage.maximum_filter(objects, 3))
        relief = np.where(is_rim, np.uint8(LEVELS), np.uint8(1))
        relief *= True if self.pixels.valid is None else self.pixels.valid
        labels = spread(seeds, relief, self.pixels, 0.2 * LEVELS / max(objects.shape))
        owners = np.zeros(len(self.sizes), np.int32)
        for part in (is_object, is_object & ~is_rim, seeds > 0):  # Each overrules the one before.
            owners[objects[part]] = labels[part]
        labels[is_object] = owners[objects[is_object]]
        self.divide(labels, objects, self.box_of, positions, ids)
        return completed(labels, positions, ids, self.pixels)
