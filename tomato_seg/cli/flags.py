"""Every flag, in the groups that `--help` shows. None has a default: what is not given is left to the API."""

from typing import Any

import click

from tomato_seg import methods
from tomato_seg.cli.pattern import Pattern
from tomato_seg.cli.values import Numbers, OptionValue
from tomato_seg.image import options
from tomato_seg.methods import METHOD, METHODS
from tomato_seg.outputs import BY_NAME
from tomato_seg.outputs.base import Output
from tomato_seg.outputs.cells import number_or_name
from tomato_seg.runtime.lengths import spelled
from tomato_seg.runtime.options import Option, as_flag


def _scene(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _flag(names: str, kind: Any, metavar: str, text: str) -> click.Option:
    return click.Option(names.split(), type=kind, metavar=metavar, help=text)


def _switch(names: str, text: str) -> click.Option:
    return click.Option(names.split(), is_flag=True, default=None, help=text)


def _points(names: str, text: str) -> click.Option:
    return click.Option(names.split(), type=Numbers(float), multiple=True, metavar="(PLANE,)ROW,COLUMN", help=text)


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


def _output_flag(output: type[Output]) -> click.Option:
    return _flag("-o " * (output.name == "output") + as_flag(output.name), str, "PATH", output.help)


_OUTPUTS = [outputs[0] for outputs in BY_NAME.values()]
OUTPUT = [
    *map(_output_flag, _OUTPUTS),
    *map(flag_of, {option.name: option for output in _OUTPUTS for option in output.options}.values()),
    _switch("--no-picture", "Leave out the false-colour picture."),
    _switch("--overwrite", "Replace labels, and files that this program did not write."),
]
CUT = [flag_of(option) for option in (*options.CUT, options.TRACK)]
PROMPTS = [
    _points("--point points", "Select the object at this pixel: the row first, then the column, from 0. Repeat it."),
    _points("--background-point background", "A pixel that is not on the object. Repeat it."),
    _flag(
        "--box",
        Numbers(float),
        "TOP,LEFT,BOTTOM,RIGHT",
        "Select the object in this box: its first row and column, then those at which it stops.",
    ),
    flag_of(options.MARKERS),
]
BUILD = [flag_of(METHOD), *map(flag_of, methods.BUILD)]
INPUT = [
    _flag(
        "--pattern",
        Pattern,
        "NAME",
        "File names such as {well}_w{c}.tif. {c}, {z} and {t} gather files into one image; other fields name it.",
    ),
    _switch("--recursive", "Enter subfolders."),
    _flag(
        "--from-labels",
        str,
        "PATH",
        "Measure, draw or export these labels or ROIs instead of segmenting: a file or folder.",
    ),
    _flag(
        "--channels",
        Numbers(number_or_name),
        "I,J,...",
        "The bands to segment: by number, from 0, or by name. The table has all.",
    ),
    flag_of(options.AXES),
    _flag(
        "--scene", _scene, "N|NAME|all", "Which image of a file that holds several, counted from 0; or each in turn."
    ),
    *map(flag_of, options.LAYOUT),
    _flag("--unit", spelled, "UNIT", "The unit of --spacing, such as um or mm. By default the file's."),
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
GROUPS = {"Results": OUTPUT, "Segments": CUT, "Selecting": PROMPTS, "Method": BUILD, "Reading": INPUT, "Running": RUN}
ALL = [flag for group in GROUPS.values() for flag in group]
