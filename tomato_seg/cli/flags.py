"""Every flag, in the groups that `--help` shows. None has a default: what is not given is left to the API."""

from typing import Any

import click

from tomato_seg.cli.values import NumberOrWord, Numbers
from tomato_seg.image.options import DENSITIES

_ABOVE_ZERO, _FROM_ZERO = click.FloatRange(0, min_open=True), click.FloatRange(0)
_COUNT, _INDEX = click.IntRange(1), click.IntRange(0)


def _flag(names: str, kind: Any, metavar: str, text: str) -> click.Option:
    return click.Option(names.split(), type=kind, metavar=metavar, help=text)


def _choice(name: str, choices: str, text: str) -> click.Option:
    return click.Option([name], type=click.Choice(choices.split(), case_sensitive=False), help=text)


def _switch(names: str, text: str) -> click.Option:
    return click.Option(names.split(), is_flag=True, default=None, help=text)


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
CUT = [
    _flag(
        "--tau",
        NumberOrWord(_FROM_ZERO, {"gap": "gap"}),
        "LEVEL|gap",
        "Merge below this level; larger gives fewer segments.",
    ),
    _flag("--n-segments", _COUNT, "N", "Instead of --tau: give exactly this many segments."),
    _flag("--min-size", _INDEX, "PIXELS", "No segment is smaller."),
    _flag("--min-height", float, "HEIGHT", "Discard clusters whose peak is lower."),
    _choice("--small", "discard merge", "Make small clusters black, or join them to the most similar neighbour."),
    _switch("--connected", "Split segments whose pixels do not touch."),
]
BUILD = [
    _choice(
        "--method",
        "modes regions peaks",
        "Clusters of colour (default), whole objects, or bright blobs such as nuclei.",
    ),
    _flag(
        "--bandwidth",
        _ABOVE_ZERO,
        "WIDTH",
        "Of the density's Gaussian, in Luv or data units; larger merges close colours.",
    ),
    _flag("--color-threshold", _FROM_ZERO, "DISTANCE", "Largest colour step within a segment; inf for no limit."),
    _flag("--window", _COUNT, "PIXELS", "Odd width of the window in which pixels are neighbours."),
    _flag("--sigma", _FROM_ZERO, "PIXELS", "Edge-preserving smoothing; 0 is none."),
    _flag(
        "--density",
        str,
        f"[{'|'.join(DENSITIES)}|FILE]",
        "How to estimate the density, or a file with your own heights.",
    ),
    _switch("--log-density/--no-log-density", "Cluster on the density's logarithm (default), so that tau is a ratio."),
    _flag("--max-segments", _COUNT, "N", "With --method regions: start fine enough to reach this many segments."),
    _switch("--dark-objects", "With --method peaks: the objects are darker than the ground."),
    _flag("--object-size", _ABOVE_ZERO, "DIAMETER", "With --method peaks: the typical diameter of an object."),
    _choice("--height", "auto distance intensity both", "With --method peaks: what rises toward an object's middle."),
]
INPUT = [
    _flag("--channels", Numbers(int), "I,J,...", "The bands to use, counted from 0."),
    _flag("--mask", str, "FILE", "An image that is 0 or black where pixels are to be left out."),
    _flag(
        "--axes", str, "LETTERS", "The stored axes, such as ZCYX or TYX, if the file names them wrongly or not at all."
    ),
    _flag(
        "--channel-axis",
        NumberOrWord(click.INT, {"none": "none", "auto": "auto"}),
        "N|none",
        "Instead of --axes: which stored axis holds the channels.",
    ),
    _flag("--scene", _INDEX, "N", "Which image of a TIFF file that holds several, counted from 0."),
    _choice("--color-space", "auto rgb bgr raw", "What the channels are. Default: what the file says."),
    _flag("--spacing", Numbers(float), "(Z,)Y,X", "Voxel size. Default: what the file says."),
    _flag("--value-range", Numbers(float), "BLACK,WHITE", "The values that mean black and white."),
]
RUN = [
    _flag("--workers", _COUNT, "N", "Threads. Default: all usable cores. The labels never depend on it."),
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
