"""An image as tiles, which is how a method sees it. An image in memory is the case of one tile.

A method is a chain of steps. A step is a function of a `Tile` and of its inputs, and looks no further than its `halo`.
An input may be the result of an earlier step, and the step then gets that result for its own tile. In memory each step
runs at once and once only, so one that overwrites an input must be the last to use it. On dask, a pass over the tiles
reads each with the halos of the whole chain, and runs the chain again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.core.forest import tally
from tomato_seg.image.box import Box
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Defaults, Method
from tomato_seg.image.patches import Patches, color_sums
from tomato_seg.image.pixels import Pixels
from tomato_seg.image.steady import Steady
from tomato_seg.image.sweep import PixelGraph
from tomato_seg.runtime.progress import Progress
from tomato_seg.runtime.threads import Team

Step = Callable[..., Any]
Local = Any  # Stands for the result of a step on every tile. Only steps look inside it.
Halo = int | Sequence[int]


class Tile(NamedTuple):
    """Where a step runs. Its arrays cover `outer`, and its result has to be right only in `box`."""

    box: Box
    outer: Box
    team: Team

    @property
    def own(self) -> tuple[slice, ...]:
        """The slices of `box` in an array that covers `outer`."""
        return self.box.inside(self.outer)

    def margins(self) -> Iterable[tuple[slice, ...]]:
        """Return slices that together cover the rest of such an array."""
        return () if self.box == self.outer else self.outer.around(self.box)


class HeightTile(NamedTuple):
    """Heights and colours on the grid of a `box`: what ToMATo needs. NaN heights take no part."""

    heights: np.ndarray
    colors: np.ndarray
    grid: Grid
    box: Box

    def sums(self, image: np.ndarray, count: int, tile: Box, with_colors: bool) -> np.ndarray:
        """Return the sums of each value of an `image` over this box, counting only the pixels of `tile`."""
        own = image.copy()
        for strip in self.box.around(tile):
            own[strip] = 0
        if with_colors:
            return color_sums(own, count, self.colors, self.grid)
        return tally(own.ravel(), count)[:, None]


class About(NamedTuple):
    """What a method says about the heights that it gives to ToMATo."""

    method: Method
    parameters: Mapping[str, Any]  # its options as it used them
    defaults: Defaults
    is_log: bool


# Takes the connected pieces of some labels, without colours, and the label of each. Returns the group, from 1, that
# each piece goes to, and a function that makes a hierarchy of any array of these groups less one.
Grouping = Callable[[Patches, np.ndarray], tuple[np.ndarray, Callable[[np.ndarray], Any]]]
# Likewise, but takes the reports of blocks in C order, and returns the group, from 1, of each label of each block.
BlockGrouping = Callable[[list[Any]], tuple[list[np.ndarray], Callable[[np.ndarray], Any]]]


class Tiles(ABC):
    """An image that steps can run on."""

    shape: tuple[int, ...]
    pixels: Local  # the `Pixels` of each tile
    layout: Pixels  # has the image's dtype, channels, colour space and spacing, but need not have its values
    team: Team  # for the work that is not on a tile
    progress: Progress

    @cached_property
    def steady(self) -> Steady:
        """Takes the estimates that should not jump between time points. A series sets its own."""
        return Steady()

    @abstractmethod
    def aligned(self, name: str, array: Any) -> Local:
        """Return the option `name`, an array with a number for each pixel, as an input for steps."""

    @abstractmethod
    def map(self, step: Step, *inputs: Any, halo: Halo = 0) -> Local:
        """Return the result of `step` on each tile, as an input for later steps."""

    @abstractmethod
    def map_blocks(self, step: Step, values: Local, *constants: Any, block: Sequence[int], halo: Halo) -> Local:
        """Like `map`, for a step whose result depends on its box: it runs on blocks, whatever the tiles.

        `values` ends with the spatial axes, and `step` gives a float32 for each pixel of its `box`.
        """

    @abstractmethod
    def gather(self, step: Step, *inputs: Any, halo: Halo = 0) -> list[Any]:
        """Return the small result of `step` for each tile."""

    @abstractmethod
    def fold(self, step: Step, *inputs: Any, finish: Callable[[Any, Team], tuple[Any, Any]]) -> tuple[Any, Any]:
        """Add up the results of `step` by their method `add`, and `finish` the total.

        That gives two things: one that may be large and serves only as an input for steps, and a small one.
        """

    @abstractmethod
    def reduce(self, step: Step, *inputs: Any, block: Sequence[int], box: Box | None = None) -> np.ndarray:
        """Return a value for each block of `box`, along the last axes. `step` gives those of a tile of whole blocks."""

    @abstractmethod
    def cluster(self, heights: Local, graph: PixelGraph, about: About) -> Any:
        """Return the hierarchy that ToMATo makes of each tile's `HeightTile`."""

    @abstractmethod
    def group_pieces(self, labels: Local, grouping: Grouping) -> Any:
        """Return the hierarchy that `grouping` makes of the connected pieces of labels, which it may overwrite."""

    @abstractmethod
    def group_blocks(self, step: Step, grouping: BlockGrouping, *, block: Sequence[int], halo: Halo) -> Any:
        """Return the hierarchy that `grouping` makes of blocks, which are the same whatever the tiles.

        `step` takes a block with its `Pixels`, and gives the labels in its box, from 1, and a small report.
        """

    def share(self, value: Any) -> Any:
        """Return a large value as an input that a worker receives only once."""
        return value

    def keep_margins(self, halo: Halo) -> None:  # noqa: B027
        """Say that several passes will need this halo, so that the stored chunks around a tile need not be decoded."""
