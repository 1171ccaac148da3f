"""Which picker answers the prompts on a hierarchy."""

from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.pixels import Pixels
from tomato_seg.methods.regions.hierarchy import RegionHierarchy
from tomato_seg.selection.objects import ObjectPicker
from tomato_seg.selection.picker import Picker
from tomato_seg.selection.regions import RegionPicker


def picker_for(pixels: Pixels, tree: ImageHierarchy) -> Picker:
    """Return the picker of `tree`. The modes of colour say little about objects, so regions stand in for those."""
    if tree._method.has_background or tree.parameters.get("object_size"):
        return ObjectPicker(pixels, tree)
    return RegionPicker(pixels, tree) if isinstance(tree, RegionHierarchy) else RegionPicker.of(pixels, tree.workers)
