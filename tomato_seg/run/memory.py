"""Running a method on an image in memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.hierarchy import Cut
from tomato_seg.files.picture import Picture, without_pillow
from tomato_seg.image.hierarchy import ImageHierarchy
from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.pixels import Pixels, as_pixels
from tomato_seg.run.series import check_trackable, each_steady_frame, is_series
from tomato_seg.run.settings import Settings
from tomato_seg.runtime.progress import Progress
from tomato_seg.runtime.threads import Team


class Frame(NamedTuple):
    """One time point, segmented."""

    image: Any
    settings: Settings  # with this time point's own arrays
    tree: ImageHierarchy
    cut: Cut
    lineage: Any = None  # of the tracks so far, if the labels are their ids

    @property
    def parameters(self) -> dict[str, Any]:
        """The options that repeat the labels."""
        if self.settings.prompts:
            return self.tree.parameters
        tracked = {"track": True} if self.settings.track else {}
        return self.tree.parameters | {"tau": self.cut.tau, "min_size": self.cut.min_size} | tracked

    def parents(self) -> dict[int, int]:
        """Return the mother of each track in this time point that has one."""
        return {} if self.lineage is None else self.lineage.present_daughters()


def segment_frames(image: Any, settings: Settings, progress: Progress) -> Iterator[Frame]:
    """Yield each time point of a series, or else the image, with its hierarchy and its labels."""
    if not settings.track:
        return _one_by_one(image, settings, progress)
    from tomato_seg.run.tracked import are_superpixels, with_tracks

    check_trackable(image)
    method, options = settings.method, settings.build | settings.cut
    settings = replace(settings, is_only_cut=settings.is_only_cut and are_superpixels(method, options))
    return with_tracks(_one_by_one(image, settings, progress), method, options)


def _one_by_one(image: Any, settings: Settings, progress: Progress) -> Iterator[Frame]:
    for frame, own in each_steady_frame(image, settings, progress):
        with progress.part(0, 0.95):
            tree = build_tree(frame, own, progress)
        yield Frame(frame, own, tree, _partition(tree, own))
        del tree  # It is large, and the next is about to be built.


def _partition(tree: ImageHierarchy, settings: Settings) -> Cut:
    if settings.prompts.keys() - {"markers"}:
        return Cut(tree.select(**settings.prompts).astype(np.int32), None, 1)
    return tree.partition(**settings.cut, **settings.prompts)


def _picker_for(pixels: Pixels, tree: ImageHierarchy) -> Any:
    from tomato_seg.selection.choice import picker_for

    return picker_for(pixels, tree)


def build_tree(image: Any, settings: Settings, progress: Progress, *, is_kept: bool = False) -> ImageHierarchy:
    """Return the hierarchy of one time point. One that `is_kept` has its own copy of the pixels, for `select`."""
    image = without_pillow(image)
    pixels = interpret(image, **settings.layout)
    pixels.warn_if_emptied()
    with Team(settings.workers, progress if progress.callback else None) as team:
        tree = settings.in_pixels(image).hierarchy(OneTile(pixels, team, progress))
    layout = image.layout(**settings.layout) if isinstance(image, Picture) else settings.layout
    pixels = pixels.within(settings.build.get("foreground"))  # Nothing else is to be labelled.
    if is_kept:
        pixels = replace(
            pixels, data=pixels.data.copy("K"), valid=None if pixels.valid is None else pixels.valid.copy()
        )
    parameters = settings.parameters(tree.parameters, layout, pixels.color_space)
    return replace(tree, _parameters=parameters, _picker_for=partial(_picker_for, pixels))


def interpret(image: Any, **layout: Any) -> Pixels:
    """Return the pixels of an array or a picture. What is given in `layout` overrides what a file says."""
    image = without_pillow(image)
    if not isinstance(image, Picture):
        return as_pixels(image, **layout)
    if is_series(image):
        raise ValueError("this picture is a series: pass one of its frames(), or use segment() for all of them")
    return as_pixels(image.data, **image.layout(**layout)).within(image.mask)
