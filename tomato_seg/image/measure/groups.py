"""The groups of columns that `measure` names.

Each is a module with `parts(tile)`, `columns(totals)`, and `HEADER`: a regular expression for its columns' names, by
which a table of ours is told from one that somebody has worked on.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.image.measure import Segments, basic, intensity, neighbors, shape
from tomato_seg.image.measure.tile import Nodata, Part, Tile, with_own_gaps
from tomato_seg.image.pixels import Pixels
from tomato_seg.runtime.checks import check_choice
from tomato_seg.runtime.threads import Team

GROUPS = {"shape": shape, "intensity": intensity, "neighbors": neighbors}


def check_measure(measure: str | Iterable[str] | None) -> list[str]:
    """Return the names of the groups, in the order of the table."""
    names = [] if measure is None else measure.split(",") if isinstance(measure, str) else measure
    wanted = {check_choice("measure", name, GROUPS) for name in (names if isinstance(names, Iterable) else [names])}
    return [name for name in GROUPS if name in wanted]


class Measuring(NamedTuple):
    """What to measure in each tile, besides the basic columns."""

    groups: Sequence[str]
    pixel_areas: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # by row and column, if they differ
    has_own_gaps: bool = False  # whether a gap in one channel leaves the others valid
    nodata: Nodata = None  # which marks such a gap, as NaN does

    def parts(
        self, labels: Segments, pixels: Pixels | None, team: Team, **place: Any
    ) -> tuple[np.ndarray, dict[str, Part]]:
        """Return the labels that occur in a tile, and its parts. `place` is as for `Tile`."""
        channels = [] if pixels is None else with_own_gaps(pixels, self.nodata) if self.has_own_gaps else [pixels]
        tile = Tile(labels, channels, team, **place)
        parts = basic.parts(tile) | (basic.ground_area(tile, self.pixel_areas) if self.pixel_areas else {})
        for name in self.groups:
            parts |= GROUPS[name].parts(tile)
        return tile.labels, parts
