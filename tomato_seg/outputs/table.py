"""A row of measures for each segment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tomato_seg.files.suffixes import TABLE_SUFFIXES
from tomato_seg.image.options import AXES, CHANNEL_AXIS, COLOR_SPACE, MASK, SPACING, VALUE_RANGE, WORKERS
from tomato_seg.outputs.base import KEEPING_IDS, Flags, Job, Joint, not_ours
from tomato_seg.outputs.cells import GROWING
from tomato_seg.runtime.options import Option, public, switch

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from tomato_seg.core.hierarchy import Hierarchy
    from tomato_seg.files.picture import Picture
    from tomato_seg.outputs.frame import Frame

Group = Literal["shape", "intensity", "neighbors"]


def _check_measure(name: str, value: Any) -> list[str]:
    from tomato_seg.image.measure.groups import check_measure

    return check_measure(value)


MEASURE = Option(
    "measure",
    'More columns for the table: any of "shape", "intensity" and "neighbors".',
    "str or sequence of str",
    check=_check_measure,
    metavar="GROUP,...",
)
CHANNEL_NAMES = switch("channel_names", "Head the table's channels with their names, not their numbers.", default=False)


class RegionTable(Joint):
    name = "table"
    help = "CSV of each segment's area, centroid, bounding box, means, peak and prominence; one for all images."
    suffixes = TABLE_SUFFIXES
    options = (MEASURE, CHANNEL_NAMES, *GROWING)
    needs = ("channels",)

    def __init__(self, path: Path, job: Job) -> None:
        super().__init__(path, job)
        self._frames: list[Any] = []

    def add(self, frame: Frame) -> None:
        import numpy as np

        from tomato_seg.files.csv_output import as_rows
        from tomato_seg.outputs.columns import flagged_table

        job, table = self.job, flagged_table(frame, self.job)
        names = {**job.names, **({"frame": len(self._frames)} if job.picture.is_series else {})}
        self._frames.append(as_rows({name: np.full(len(table["label"]), own) for name, own in names.items()} | table))

    def part(self) -> Any:
        return self._frames[0]._replace(lines="".join(rows.lines for rows in self._frames))

    @classmethod
    def save(cls, draft: Path, path: Path, parts: Iterable[Any], given: Flags) -> None:
        from tomato_seg.files.csv_output import save_rows
        from tomato_seg.outputs.own_table import column_rank, had_rows_deleted, read_header

        save_rows(draft, parts, column_rank)
        if "overwrite" in given or not path.exists():
            return
        if not given.keys().isdisjoint(KEEPING_IDS) and had_rows_deleted(path, draft):
            raise not_ours(path)
        if "channel_names" in given:
            # Only now can a channel's name be told from a column that somebody added, such as `mean_ratio`.
            old, new = ({name.partition("mean_")[2] for name in read_header(file)} for file in (path, draft))
            if not all(channel.isdigit() for channel in old - new):
                raise not_ours(path)

    @classmethod
    def is_own(cls, path: Path, given: Flags) -> bool:
        from tomato_seg.outputs.own_table import is_own_table

        return is_own_table(path, given)


@public(MEASURE, AXES, COLOR_SPACE, CHANNEL_AXIS, MASK, SPACING, VALUE_RANGE, WORKERS)
def region_table(
    labels: ArrayLike,
    image: ArrayLike | Picture | None = None,
    tree: Hierarchy | Sequence[Hierarchy] | None = None,
    *,
    cells: ArrayLike | None = None,
    lineage: Mapping[str, ArrayLike] | None = None,
    channel_names: bool | Sequence[str] = False,
    measure: Group | Sequence[Group] | None = None,
    axes: str | None = None,
    color_space: Literal["auto", "rgb", "bgr", "raw"] = "auto",
    channel_axis: int | Literal["auto"] | None = "auto",
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
) -> dict[str, np.ndarray]:
    """Measure each segment.

    Parameters
    ----------
    labels : ([T,] [Z,] Y, X) array of int
    image : ([Z,] Y, X[, C]) array or Picture, optional
        Adds the mean of each channel, in the image's own values.
    tree : Hierarchy, optional
        The hierarchy that `labels` was cut from, or a list with one per time point. Adds peaks and prominences.
    cells : ([T,] [Z,] Y, X) array of int, optional
        From `grow`, if `labels` are nuclei. Adds the `cell_` columns, and the `cytoplasm_`: a cell without its nucleus.
    lineage : dict of arrays, optional
        From `track`, with its labels. Adds `track`, which is the label, and its `parent`.
    channel_names : bool or sequence of str
        End the channels' columns in these names instead of numbers; True takes those of the file.

    Returns
    -------
    dict of (n,) ndarray
        Columns with a row per segment, ready for `pandas.DataFrame` or `write_table`. Positions and lengths are in
        pixels, with a column per axis (`_z`, `_y`, `_x`) or per channel (`_0`, `_1`, ...).

        - `label`, `area`, `centroid`; for a series `frame`.
        - `bbox_start`, `bbox_stop`: the bounding box as a slice, so `stop` is past the last pixel.
        - With `image`: `mean`. With `tree`: `peak`, its `prominence`, and the network's `score`.
        - "shape": `perimeter` or `surface_area`, `axis_major_length`, `axis_minor_length`, `eccentricity`,
          `orientation`, `solidity`, `touches_frame`.
        - "intensity": `sum`, `std`, `min`, `max`, `median`.
        - "neighbors": `neighbors`, the count of segments that share a pixel face with this one.
        - With a spacing: `physical_area`, and so for the centroid and the lengths. With `measure`, their `unit`.
        - With a georeference: `map_x` and `map_y`, the centroid in its coordinates.

    Examples
    --------
    >>> import tomato_seg as ts
    >>> table = ts.region_table([[1, 1, 1, 2]], [[1, 2, 9, 5]], measure="intensity")
    >>> table["area"].tolist(), table["mean_0"].tolist(), table["median_0"].tolist()
    ([3, 1], [4.0, 5.0], [2.0, 5.0])
    """
    from tomato_seg.files.arrays import with_axes
    from tomato_seg.outputs.columns import frame_table, join_frames
    from tomato_seg.outputs.frame import frames_of
    from tomato_seg.run.series import is_series
    from tomato_seg.tracking.lineage import parents_in

    if axes is not None and image is None:
        raise ValueError("axes names those of image; give one, or the labels again")
    image, groups, tables = with_axes(image, axes), MEASURE.checked(measure) or (), []
    if lineage is not None and not is_series(image):
        raise ValueError('with a lineage, image must be the series: from read_image, or an array with axes="TYX"')
    for frame in frames_of(labels, image, locals()):
        frame.parents = None if lineage is None else partial(parents_in, lineage)
        tables.append(frame_table(frame, groups, channel_names))
    return join_frames(tables) if is_series(image) else tables[0]
