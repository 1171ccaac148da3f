"""Every flag, in the groups that `--help` shows. None has a default: what is not given is left to the API."""

from typing import Any

import click

from tomato_seg import methods
from tomato_seg.cli.values import Numbers, OptionValue
from tomato_seg.image import options
from tomato_seg.methods import METHOD, METHODS
from tomato_seg.runtime.options import Option

_INDEX = click.IntRange(0)


def _flag(names: str, kind: Any, metavar: str, text: str) -> click.Option:
    return click.Option(names.split(), type=kind, metavar=metavar, help=text)


def _choice(name: str, choices: str, text: str) -> click.Option:
    return click.Option([name], type=click.Choice(choices.split(), case_sensitive=False), help=text)


def _switch(names: str, text: str) -> click.Option:
    return click.Option(names.split(), is_flag=True, default=None, help=text)


def flag_of(option: Option) -> click.Option:
    """Return the flag of an option of the API. An array is given as a file."""
    takers = [method.name for method in METHODS.values() if option in method.options]
    text = option.help + (f" For {' and '.join(takers)}." if 0 < len(takers) < len(METHODS) else "")
    if option.is_switch:
        return _switch(option.flag + f"/--no-{option.flag[2:]}" * (option.default is True), text)
    if option.default not in (None, "auto"):
        text += f" Default: {option.default}."
    metavar = "|".join(filter(None, [option.metavar, *option.words, "FILE" * option.is_array]))
    return _flag(option.flag, OptionValue(option), metavar, text)


OUTPUT = [
    _flag(
        "-o --output",
        str,
        "PATH",
        "False-colour picture. Default: NAME.segments.png in the current folder, or .tif for a stack or a map.",
    ),
    _flag("--labels", str, "PATH", "Integer labels, as .tif, .png, .npy or .zarr; 0 is not segmented."),
    _flag("--overlay", str, "PATH", "The image with the boundaries drawn on it."),
    _flag("--mean-color", str, "PATH", "Each segment in its mean colour."),
    _flag("--table", str, "PATH", "CSV of each segment's area, centroid, bounding box, means, peak and prominence."),
    _flag("--diagram", str, "PATH", "Persistence diagram and histogram of prominences, as .png, .svg or .pdf."),
    _flag("--confidence", str, "PATH", "How firmly each pixel keeps its segment under noise, as .tif, .npy or .png."),
    _choice("--label-format", "tif png npy zarr", "Format of labels that go into a folder. Default: tif."),
    _switch("--no-picture", "Leave out the false-colour picture."),
    _switch("--overwrite", "Replace existing label files."),
]
CUT = [flag_of(option) for option in options.CUT]
BUILD = [flag_of(METHOD), *map(flag_of, methods.BUILD)]
INPUT = [
    _flag("--channels", Numbers(int), "I,J,...", "The bands to use, counted from 0."),
    _flag(
        "--axes", str, "LETTERS", "The stored axes, such as ZCYX or TYX, if the file names them wrongly or not at all."
    ),
    _flag("--scene", _INDEX, "N", "Which image of a TIFF file that holds several, counted from 0."),
    *map(flag_of, options.LAYOUT),
]
RUN = [
    flag_of(options.WORKERS),
    _flag(
        "--tile-size",
        Numbers(int),
        "SIDE|(Z,)Y,X",
        "Work in tiles of this size. Default: only if the image does not fit in memory. The labels stay the same.",
    ),
    _flag("--scheduler", str, "ADDRESS", "Work in tiles on the dask cluster with this scheduler."),
    _switch("-q --quiet", "Print only warnings and errors."),
    _switch("--json", "Print a line of JSON for each input instead of the summary."),
]
GROUPS = {"Results": OUTPUT, "Segments": CUT, "Method": BUILD, "Reading": INPUT, "Running": RUN}
ALL = [flag for group in GROUPS.values() for flag in group]
