"""The Python call and the command line that reproduce a cut."""

import math
import shlex
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.files.picture import Picture
from tomato_seg.files.read import read_image
from tomato_seg.methods import METHODS
from tomato_seg.napari_plugin.layers import is_lazy
from tomato_seg.napari_plugin.sample import file_behind
from tomato_seg.napari_plugin.segmentation import Segmentation
from tomato_seg.napari_plugin.selection import Selection
from tomato_seg.run.memory import interpret
from tomato_seg.run.settings import OPTIONS


class Edit(NamedTuple):
    """One call of `split_segment` or `merge_segment`."""

    function: str
    frame: int
    label: int
    options: dict[str, Any]


class Origin(NamedTuple):
    """Where a picture came from, in plain values."""

    names: list[str]
    reading: dict[str, Any]  # the options of `read_layers`
    path: str | None  # a file that may hold the same pixels
    reread: Callable[[], Picture] | None  # the layers as they are now, if that is cheap
    has_lost_mask: bool

    @classmethod
    def of(cls, selection: Selection, layers: Container[Any]) -> "Origin":
        mask = None if selection.mask is None else selection.mask.name
        reading = {"axes": selection.axes, "level": selection.level or None, "frame": selection.frame, "mask": mask}
        given = {name: value for name, value in reading.items() if value is not None}
        is_whole = len(selection.layers) == 1 and list(given) == ["axes"]
        path = file_behind(selection.layers[0]) if is_whole else None
        reread = None if any(map(is_lazy, selection.layers)) else selection.reader()
        has_lost_mask = mask is not None and selection.mask not in layers
        return cls([layer.name for layer in selection.layers], given, path, reread, has_lost_mask)


class Reading(NamedTuple):
    """How the script and the command come by the pixels."""

    call: str
    layout: dict[str, Any]  # build options that say what the pixels are
    arguments: list[str]
    flags: dict[str, Any]
    imports: tuple[str, ...] = ()
    saves: tuple[str, ...] = ()  # statements that write the command's input


def reproduction(
    segmentation: Segmentation, origin: Origin, cut: Mapping[str, Any], edits: Sequence[Edit] | None
) -> str:
    """Return a Python script that sets `labels`, with the command line in its last comment.

    `edits` is None if the labels were changed in a way that no call repeats.
    """
    reading = _from_file(segmentation, origin) or _from_layers(segmentation.picture, origin)
    caveats = ["# This is the cut as it was before it was edited by hand."] if edits is None else []
    if origin.has_lost_mask:
        caveats.append("# The mask's layer was removed; add it again first.")
    elif reading.saves and origin.reread and not _is_current(segmentation.picture, origin.reread()):
        caveats.append("# The layers have changed since Segment was pressed, so this gives other labels.")
    if METHODS[segmentation.options["method"]].count_option and "n_segments" in cut:
        # Asked for more segments than its hierarchy holds, the command would build a finer one.
        holds = [max(tree.most_segments, 1) for tree in segmentation.trees]
        cut = {**cut, "n_segments": min(cut["n_segments"], max(holds))}
        if cut["n_segments"] > min(holds):
            caveats.append("# The command goes on to that count in the frames that fall short of it here.")

    lead_in = "# In a shell" + ", without the splits and merges" * bool(edits)
    lead_in += f", after: {'; '.join(reading.saves)}" if reading.saves else ":"
    files = {"foreground": "mask.npy"} if "foreground" in segmentation.options else {}
    flags = _flags({**reading.flags, **segmentation.options, **cut, **files, "labels": "labels.tif"})
    command = f"# {shlex.join(['segment-image', *reading.arguments, *flags])}"
    return "\n".join([*_python(segmentation, reading, cut, edits or ()), "", *caveats, lead_in, command, ""])


def _python(segmentation: Segmentation, reading: Reading, cut: Mapping[str, Any], edits: Sequence[Edit]) -> list[str]:
    is_series, lines = segmentation.picture.is_series, ["import tomato_seg as ts", *reading.imports]
    lines += ["", f"image = {reading.call}"]
    options = {**reading.layout, **segmentation.options}
    inputs = ["image", "foreground=image.mask"] if options.pop("foreground", False) else ["image"]
    if is_series:
        stream = _call("ts.segment_stream", *inputs, **options, **cut)
        lines += [
            f"frames = list({stream})",
            "trees, labels = [one.tree for one in frames], [one.labels for one in frames]",
        ]
    else:
        lines += [f"tree = {_call('ts.build_hierarchy', *inputs, **options)}", f"labels = {_call('tree.cut', **cut)}"]
    for function, frame, label, options in edits:
        tree, labels = (f"trees[{frame}]", f"labels[{frame}]") if is_series else ("tree", "labels")
        lines.append(f"{labels} = {_call(f'ts.{function}', tree, labels, str(label), **options)}")
    return lines


def _from_layers(picture: Picture, origin: Origin) -> Reading:
    saves = ["import numpy as np", "np.save('image.npy', image.data)"]
    flags = {"axes": _axes(picture), "color_space": picture.color_space, "spacing": picture.spacing}
    if picture.mask is not None:
        saves.append("np.save('mask.npy', image.mask)")
        flags["mask"] = "mask.npy"
    call = _call("read_layers", "viewer", repr(origin.names), **origin.reading)
    imports = ("from tomato_seg.napari_plugin.selection import read_layers",)
    return Reading(call, {}, ["image.npy"], flags, imports, tuple(saves))


def _is_current(built: Picture, now: Picture) -> bool:
    has_same_mask = built.mask is None or now.mask is None or np.array_equal(built.mask, now.mask)
    return built.spacing == now.spacing and has_same_mask and np.array_equal(built.data, now.data, equal_nan=True)


def _from_file(segmentation: Segmentation, origin: Origin) -> Reading | None:
    """Return how to read and interpret the layer's file so that it gives the very pixels that were segmented.

    There may be no way: the layer may have been changed since, and napari ignores orientation tags and colour profiles.
    """
    if origin.path is None or not origin.path.isprintable() or not Path(origin.path).is_file():
        return None
    ours, axes = segmentation.picture, origin.reading["axes"]
    for reading in ({}, {"axes": axes + "C" * (ours.color_space == "rgb")}):
        try:
            theirs = read_image(origin.path, **reading)
            layout: dict[str, Any] = {} if theirs.color_space == ours.color_space else {"color_space": ours.color_space}
            if theirs.spacing != ours.spacing:
                layout["spacing"] = ours.spacing or (1.0,) * segmentation.trees[0].basins.ndim
            given = {
                name: segmentation.options[name]
                for name in ("color_space", "value_range")
                if name in segmentation.options
            }
            pairs = zip(ours.frames(), theirs.frames(), strict=True)
            if ours.is_series == theirs.is_series and all(
                _same(interpret(own, **given), interpret(other, **(layout | given))) for own, other in pairs
            ):
                return Reading(
                    _call("ts.read_image", repr(origin.path), **reading), layout, [origin.path], reading | layout
                )
        except (OSError, ValueError, MemoryError):
            continue
    return None


def _same(ours: Any, theirs: Any) -> bool:
    has_same_tags = replace(ours, data=None, valid=None) == replace(theirs, data=None, valid=None)
    return (
        has_same_tags
        and ours.data.dtype == theirs.data.dtype
        and np.array_equal(ours.valid, theirs.valid)
        and np.array_equal(ours.data, theirs.data, equal_nan=True)
    )


def _axes(picture: Picture) -> str:
    time, channels = "T" * picture.is_series, "C" * (picture.channel_axis is not None)
    return time + "ZYX"[len(time + channels) - picture.data.ndim :] + channels


def _call(function: str, *arguments: str, **options: Any) -> str:
    written = (f"{name}={_literal(value)}" for name, value in options.items())
    return f"{function}({', '.join([*arguments, *written])})"


def _literal(value: Any) -> str:
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)


def _flags(options: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words += [f"--{flag}"] if value else [f"--no-{flag}"] * (OPTIONS[name].default is True)
        elif value is not None:
            words += [f"--{flag}", ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
    return words
