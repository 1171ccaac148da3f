"""The table of one time point, from the measures of its segments and what the file says."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tomato_seg.files.georeference import Georeference
from tomato_seg.files.picture import Picture
from tomato_seg.image.measure import basic, intensity, peaks
from tomato_seg.image.measure.groups import GROUPS, Measuring
from tomato_seg.image.measure.tile import Table, Totals, axes_pattern, per_axis
from tomato_seg.image.pixels import check_spacing
from tomato_seg.outputs.base import Job
from tomato_seg.outputs.frame import Frame

_SEPARATORS = str.maketrans(',;"', "   ")
_PLACES = ("centroid_", "bbox_", "map_", "physical_centroid_")
_UNITS = f"(,physical_area)?(,map_x,map_y)?({axes_pattern('physical_centroid')})?"


def header_pattern(channel: str) -> str:
    """Return a regular expression for the columns after `label`, given that for a channel's number or name."""
    groups = "".join(f"({group.HEADER})?" for group in GROUPS.values())
    cell = f"{basic.HEADER}{_UNITS}{groups}".replace(",", ",cell_")
    cytoplasm = f",area(,mean_{{channel}})*(,physical_area)?({intensity.HEADER})?".replace(",", ",cytoplasm_")
    header = f"(,track,parent)?{basic.HEADER}{peaks.HEADER}{_UNITS}(,unit)?{groups}({cell}{cytoplasm})?"
    return header.replace("{channel}", channel)


def frame_table(
    frame: Frame, groups: Sequence[str], channel_names: bool | Sequence[str], *, has_text: bool = False
) -> Table:
    """Return the columns that `region_table` describes. The basic table is all numbers, unless it `has_text` anyway."""
    picture = frame.image if isinstance(frame.image, Picture) else Picture(np.empty(0))
    place = picture.georeference if picture.georeference and picture.georeference.transform else None
    given = frame.settings.layout["spacing"]
    uneven = place if place and place.is_scale_variable and not given else None
    areas = uneven.pixel_areas if uneven else None
    # A segmentation has left out what is masked, so that only the gaps of the other channels remain.
    has_own_gaps = bool(frame.all_channels and frame.parameters)
    totals = frame.totals(Measuring(groups, areas, has_own_gaps, frame.nodata))
    totals = replace(totals, channels=_channel_names(frame, channel_names, totals.channels))
    if given or picture.spacing or uneven:
        spacing = np.tile(check_spacing(given or picture.spacing, len(totals.shape)), (len(totals.labels), 1))
        if uneven:
            spacing[:, -2], spacing[:, -1] = uneven.ground_spacing(*totals.centroids.T[-2:])
        totals = replace(totals, spacing=spacing)
    table = {"label": totals.labels}
    if frame.parents:
        table |= {"track": totals.labels, "parent": frame.parents(totals.labels)}
    table |= basic.columns(totals) | frame.peaks(totals.labels) | _in_units(totals, place)
    if totals.spacing is not None and picture.unit and (groups or has_text):
        table["unit"] = np.full(len(totals.labels), picture.unit)
    for name in groups:
        table |= GROUPS[name].columns(totals)
    return table if frame.cells is None else table | _cell_columns(frame, totals.labels, groups, channel_names)


def _cell_columns(
    frame: Frame, nuclei: np.ndarray, groups: Sequence[str], channel_names: bool | Sequence[str]
) -> Table:
    """Return the columns of each nucleus's whole cell, and the size and values of its cytoplasm."""
    cells = np.ma.filled(frame.cells, 0)
    if cells.shape != frame.segments.shape:
        raise ValueError(f"cells must have the labels' shape {frame.segments.shape}, not {cells.shape}")

    def measured(labels: np.ndarray, wanted: Sequence[str]) -> Table:
        table = frame_table(replace(frame, labels=labels, tree=None, cells=None, parents=None), wanted, channel_names)
        table.pop("unit", None)
        return _in_rows(table, nuclei)

    cytoplasm = measured(cells * (np.ma.filled(frame.labels, 0) == 0), [name for name in groups if name == "intensity"])
    table = {f"cell_{name}": values for name, values in measured(cells, groups).items()}
    return table | {f"cytoplasm_{name}": values for name, values in cytoplasm.items() if not name.startswith(_PLACES)}


def _in_rows(table: Table, labels: np.ndarray) -> Table:
    """Return the other columns with a row for each of `labels`. One that is absent has no area, and no other values."""
    own = table.pop("label")
    rows = np.where(np.isin(labels, own), np.searchsorted(own, labels), len(own))
    if not (rows == len(own)).any():
        return {name: values[rows] for name, values in table.items()}
    blanks = {name: 0 if name.startswith(("area", "physical_area", "sum_")) else np.nan for name in table}
    return {name: np.append(values, blanks[name])[rows] for name, values in table.items()}


def flagged_table(frame: Frame, job: Job) -> Table:
    """Return the table that the command's flags ask for. It is measured once for all outputs."""
    if frame.table is None:
        groups, named = job.given.get("measure", ()), "channel_names" in job.given
        frame.table = frame_table(frame, groups, named, has_text=bool(job.names))
    return frame.table


def join_frames(tables: Sequence[Table]) -> Table:
    """Return the tables of successive time points as one, with a `frame` column."""
    frame = np.repeat(np.arange(len(tables)), [len(table["label"]) for table in tables])
    return {"frame": frame} | {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _in_units(totals: Totals, place: Georeference | None) -> Table:
    table, centroids = {}, totals.centroids
    if totals.spacing is not None and "ground_area" in totals.values:
        table["physical_area"] = totals["ground_area"] * totals.spacing[:, :-2].prod(axis=1)
    elif totals.spacing is not None:
        table["physical_area"] = totals["area"] * totals.spacing.prod(axis=1)
    if place:
        table["map_x"], table["map_y"] = place.to_map(*centroids.T[-2:])
    elif totals.spacing is not None:
        table |= per_axis("physical_centroid", centroids * totals.spacing)
    return table


def _channel_names(frame: Frame, wanted: bool | Sequence[str], numbers: Sequence[str]) -> Sequence[str]:
    """Return distinct names. A channel that has none keeps its number."""
    if isinstance(wanted, bool | np.bool_ | None):
        names = frame.channel_names or ()
        names = names if wanted and len(names) == len(numbers) else ()
    elif isinstance(wanted, str) or len(names := wanted) != len(numbers):
        raise ValueError(f"channel_names must be True, or a name for each of the {len(numbers)} channels")
    own = dict(zip(numbers, (" ".join(str(name).translate(_SEPARATORS).split()) for name in names), strict=False))
    names = [own.get(number) or number for number in numbers]
    return names if len(set(names)) == len(names) else list(map("{}_{}".format, names, numbers))
